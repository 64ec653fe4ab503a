"""Detectron's files of proposals: a pickle with the lists "ids", "boxes" and "scores"."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blobgraph.boxes import clip
from blobgraph.detection.config import Stage
from blobgraph.errors import Error, require
from blobgraph.experiments.coco import Dataset
from blobgraph.files import PathLike, naming
from blobgraph.io import is_address, read_pickle, write_pickle
from blobgraph.ops import Array

_SMALLEST_SIDE = 2


def proposals_of(dataset: Dataset, stage: Stage) -> list[Array]:
    """Each image's boxes, from the file that stands where the data set does in DATASETS."""
    key, files = stage.key("proposal_files"), stage.proposal_files
    require(
        files,
        f"This model has no RPN, and needs proposals. Give their file with --proposals, or as "
        f"{key}. To make the proposals in the model, set MODEL.FASTER_RCNN True.",
    )
    paths = [Path(path).resolve() for path in stage.datasets]
    if len(files) == 1 and len(paths) <= 1:
        return read_proposals(files[0], dataset)
    require(
        len(files) == len(paths) and dataset.path.resolve() in paths,
        f'{key} must hold a file for each of {stage.key("datasets")}, and "{dataset.path}" must '
        "be one of those.",
    )
    return read_proposals(files[paths.index(dataset.path.resolve())], dataset)


def read_proposals(path: PathLike, dataset: Dataset) -> list[Array]:
    """Each image's boxes, in the file's order."""
    require(
        not is_address(path),
        f'The proposals "{path}" are an address. Download the file, and give its path with '
        "--proposals.",
    )
    content = read_pickle(path)
    with naming("read the proposals", path):
        entries: Any = content if isinstance(content, dict) else {}
        ids, boxes = entries.get("ids", entries.get("indexes")), entries.get("boxes")
        try:
            by_id = dict(zip(map(str, ids), boxes, strict=True))
        except (TypeError, ValueError):
            wanted = 'a dict, with lists "ids" and "boxes" of the same length'
            raise Error(f"It must hold {wanted}.") from None
        require(len(by_id) == len(ids), "It has an image's id twice.")
        return [_boxes_of(image.id, by_id, dataset) for image in dataset.images]


def _boxes_of(image: int | str, by_id: Mapping[str, object], dataset: Dataset) -> Array:
    require(str(image) in by_id, f'It lacks the image {image!r} of "{dataset.path}".')
    return as_boxes(by_id[str(image)], f"The proposals of the image {image!r}")


def as_boxes(given: object, subject: str) -> Array:
    try:
        boxes = np.asarray(given, np.float32)
    except (ValueError, TypeError, OverflowError):
        raise Error(f"{subject} must be rows of numbers.") from None
    boxes = boxes if boxes.size else boxes.reshape(0, 4)
    require(
        boxes.shape[1:] == (4,) and np.isfinite(boxes).all(),
        f"{subject} must be finite rows (x1, y1, x2, y2), but have the shape {boxes.shape}.",
    )
    return boxes


def tidy(boxes: Array, width: int, height: int) -> Array:
    """The proposals cut to their image, without slivers and those that repeat an earlier one."""
    boxes = clip(boxes, (width, height))
    boxes = boxes[np.sort(np.unique(np.round(boxes), axis=0, return_index=True)[1])]
    return np.asarray(boxes[(boxes[:, 2:] - boxes[:, :2] + 1 > _SMALLEST_SIDE).all(axis=1)])


def write_proposals(
    path: PathLike, dataset: Dataset, boxes: Sequence[Array], scores: Sequence[Array]
) -> None:
    ids = [image.id for image in dataset.images]
    write_pickle({"ids": ids, "boxes": list(boxes), "scores": list(scores)}, path)
