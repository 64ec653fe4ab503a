"""Average precision on a COCO file, as pycocotools measures it."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.detection.config import Config
from blobgraph.detection.data.datasets import are_cocos, keypoint_names
from blobgraph.detection.results import Record
from blobgraph.errors import Error, import_extra
from blobgraph.experiments.coco import Annotation, Dataset

Scores = dict[str, dict[str, float]]
"""By "box", "mask" and "keypoint", and then by "AP", "AP50", ...; -1 where no object counts."""

_KINDS = {"box": "bbox", "mask": "segm", "keypoint": "keypoints"}
_FIELDS = {"box": "bbox", "mask": "segmentation", "keypoint": "keypoints"}
_OTHER_SIGMA = 0.05  # how exactly a keypoint can be labelled, where it is not one of COCO's


def scored_kinds(config: Config, dataset: Dataset) -> list[str]:
    labels = [label for image in dataset.images for label in image.annotations]
    has_masks = config.model.mask_on and any(label.segmentation for label in labels)
    counts = {len(label.keypoints) // 3 for label in labels if config.model.keypoints_on} - {0}
    if counts - {config.krcnn.num_keypoints}:
        raise Error(f'"{dataset.path}" does not have KRCNN.NUM_KEYPOINTS keypoints to an object.')
    return ["box"] + ["mask"] * has_masks + ["keypoint"] * bool(counts)


def score(results: Sequence[Record], dataset: Dataset, kinds: Sequence[str]) -> Scores:
    """An object that lacks a mask or keypoints counts neither for nor against those."""
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools reports every step
        return {kind: _score(results, dataset, kind) for kind in kinds}


def _score(results: Sequence[Record], dataset: Dataset, kind: str) -> dict[str, float]:
    # Ids are counted anew: pycocotools never matches an id of 0, and confuses equal ones.
    numbers = {image.id: number for number, image in enumerate(dataset.images, 1)}
    labels = [(image, label) for image in dataset.images for label in image.annotations]
    count = max(len(label.keypoints) for _, label in labels) // 3
    truth = _indexed(
        dataset,
        [
            _truth(label, kind, count) | {"id": number, "image_id": numbers[image.id]}
            for number, (image, label) in enumerate(labels, 1)
        ],
    )
    found = [
        {key: record[key] for key in ("category_id", "score", _FIELDS[kind])}
        | {"image_id": numbers[record["image_id"]]}
        for record in results
    ]
    judge = import_extra("pycocotools.cocoeval", "detection", "Evaluation").COCOeval(
        truth, truth.loadRes(found) if found else _indexed(dataset, []), _KINDS[kind]
    )
    if kind == "keypoint" and not are_cocos(keypoint_names(dataset.categories, count)):
        judge.params.kpt_oks_sigmas = np.full(count, _OTHER_SIGMA)
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    sizes = ["APm", "APl"] if kind == "keypoint" else ["APs", "APm", "APl"]
    return dict(zip(["AP", "AP50", "AP75", *sizes], map(float, judge.stats)))


def _truth(label: Annotation, kind: str, keypoint_count: int) -> Record:
    x, y, width, height = label.box
    outline = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    is_unlabelled = label.is_ignored or (kind == "mask" and not label.segmentation)
    return {
        "category_id": label.category_id,
        "bbox": list(label.box),
        "area": label.area,
        "iscrowd": int(label.is_crowd or is_unlabelled),
        "segmentation": label.segmentation or outline,
        "keypoints": list(label.keypoints) or [0] * 3 * keypoint_count,
        "num_keypoints": sum(visibility > 0 for visibility in label.keypoints[2::3]),
    }


def _indexed(dataset: Dataset, annotations: list[Record]) -> Any:
    coco = import_extra("pycocotools.coco", "detection", "Evaluation").COCO()
    coco.dataset = {
        "info": {},
        "images": [
            {"id": number, "width": image.width, "height": image.height}
            for number, image in enumerate(dataset.images, 1)
        ],
        "categories": [{"id": category.id} for category in dataset.categories],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
