"""Detectron's files of proposals: a pickle with the lists "ids", "boxes" and "scores"."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blobgraph.boxes import clip
from blobgraph.detection.config import Stage
from blobgraph.errors import Error, require
from blobgraph.experiments.coco import Dataset, Image
from blobgraph.files import PathLike, naming, without_secrets
from blobgraph.io import download_weights, is_address, read_pickle, write_pickle
from blobgraph.ops import Array

_SMALLEST_SIDE = 2


def proposals_of(dataset: Dataset, stage: Stage) -> list[Array]:
    """Each image's boxes. A single data set has all the files, and several have one each."""
    key, files = stage.key("proposal_files"), stage.proposal_files
    require(
        files,
        f"This model has no RPN, and needs proposals. Give their file with --proposals, or as "
        f"{key}. To make the proposals in the model, set MODEL.FASTER_RCNN True.",
    )
    paths = [Path(path).resolve() for path in stage.datasets]
    if len(paths) <= 1:
        return read_proposals(files, dataset)
    require(
        len(files) == len(paths) and dataset.path.resolve() in paths,
        f'{key} must hold a file for each of {stage.key("datasets")}, and "{dataset.path}" must '
        "be one of those.",
    )
    return read_proposals([files[paths.index(dataset.path.resolve())]], dataset)


def read_proposals(sources: Sequence[PathLike], dataset: Dataset) -> list[Array]:
    """Each image's boxes, made `tidy`, from the one of these files or addresses that has them."""
    images = {str(image.id): image for image in dataset.images}
    found: dict[str, Array] = {}
    for source in sources:
        path = download_weights(str(source), read_pickle) if is_address(source) else source
        content = read_pickle(path)
        with naming("read the proposals", source):
            for key, boxes, name in _entries(content):
                if key in images:
                    require(key not in found, f"The image {key} is given twice.")
                    found[key] = _boxes_of(images[key], boxes, name)
    with naming("read the proposals", '" and "'.join(map(without_secrets, sources))):
        for key in images:
            require(key in found, f'There are none for the image {key} of "{dataset.path}".')
        require(
            not found or any(map(len, found.values())),
            f"None of them is over {_SMALLEST_SIDE} pixels wide and high.",
        )
    return [found[key] for key in images]


def _entries(content: Any) -> list[tuple[str, Any, Any]]:
    """Each image's id, its boxes, and its file's name if that is recorded."""
    try:
        ids = content["ids" if "ids" in content else "indexes"]
        names = content.get("file_names", [None] * len(ids))
        return list(zip(map(str, ids), content["boxes"], names, strict=True))
    except (TypeError, ValueError, LookupError):
        wanted = 'a dict, with lists "ids" and "boxes" of the same length'
        raise Error(f"It must hold {wanted}.") from None


def _boxes_of(image: Image, given: object, name: object) -> Array:
    """Data sets often count their images from 1, so an id alone may be another picture's."""
    require(
        name is None or str(name) == image.path.name,
        f'It is for other data: its image {image.id} is "{name!s:.200}", not "{image.path.name}".',
    )
    boxes = as_boxes(given, f"The proposals of the image {image.id}")
    return tidy(boxes, image.width, image.height)


def as_boxes(given: object, subject: str) -> Array:
    try:
        boxes = np.asarray(given, np.float32)
    except (ValueError, TypeError, OverflowError):
        raise Error(f"{subject} must be rows of numbers.") from None
    boxes = boxes if boxes.size else boxes.reshape(0, 4)
    require(
        boxes.shape[1:] == (4,),
        f"{subject} must be rows (x1, y1, x2, y2), but have the shape {boxes.shape}.",
    )
    require(np.isfinite(boxes).all(), f"{subject} must be finite.")
    require(
        (boxes[:, 2:] + 1 >= boxes[:, :2]).all(),
        f"{subject} must be rows (x1, y1, x2, y2), but one ends before it starts. If they hold "
        "widths and heights, convert them.",
    )
    return boxes


def tidy(boxes: Array, width: int, height: int) -> Array:
    """The proposals cut to their image, without slivers and those that repeat an earlier one."""
    boxes = clip(boxes, (width, height))
    places = np.ravel_multi_index(tuple(np.round(boxes).astype(np.intp).T), (width, height) * 2)
    boxes = boxes[np.sort(np.unique(places, return_index=True)[1])]
    return np.asarray(boxes[(boxes[:, 2:] - boxes[:, :2] + 1 > _SMALLEST_SIDE).all(axis=1)])


def write_proposals(
    path: PathLike, dataset: Dataset, boxes: Sequence[Array], scores: Sequence[Array]
) -> None:
    """Detectron passes over the further list "file_names"."""
    ids, names = [x.id for x in dataset.images], [x.path.name for x in dataset.images]
    write_pickle({"ids": ids, "boxes": [*boxes], "scores": [*scores], "file_names": names}, path)
