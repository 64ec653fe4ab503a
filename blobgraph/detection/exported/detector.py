"""ExportedDetector: from an image to its objects, through a model that is one net."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blobgraph import utils
from blobgraph.boxes import clip
from blobgraph.detection.architecture import MAX_SIDE
from blobgraph.detection.config import Config
from blobgraph.detection.data.datasets import assumed_categories
from blobgraph.detection.data.minibatch import prepare
from blobgraph.detection.decoding import find_all_keypoints
from blobgraph.detection.detections import Detections
from blobgraph.detection.exported import foreign
from blobgraph.detection.exported.convention import (
    BOXES,
    CLASSES,
    DATA,
    HEATMAPS,
    INFO,
    KEYPOINTS,
    MASKS,
    NOTE,
    SCORES,
    Note,
)
from blobgraph.detection.loading.overriding import completed
from blobgraph.detection.masks import paste_all
from blobgraph.errors import import_extra, require
from blobgraph.experiments import as_bgr, read_picture
from blobgraph.files import PathLike
from blobgraph.io import read_net, require_harmless
from blobgraph.ops import Array
from blobgraph.workspace import Predictor

_OUTSIDE = "TEST.SCALE", "TEST.MAX_SIZE", "MRCNN.THRESH_BINARIZE", "KRCNN.INFERENCE_MIN_SIZE"
_PATHS = "TEST.WEIGHTS", "TEST.DATASETS", "TEST.IMAGE_DIRS"


class _Model(NamedTuple):
    """A loaded net and how to use it. The defaults hold for the nets that `export` writes."""

    predictor: Predictor
    note: Note
    untold: dict[str, Any]
    """The settings that the user must give, with examples."""
    results: tuple[str, ...] = SCORES, BOXES, CLASSES
    keypoints: str = HEATMAPS
    size_step: int = 1
    gives_scaled_boxes: bool = False


def _load_onnx(path: Path) -> _Model:
    predictor = Predictor(path)
    model = import_extra("onnx", "onnx", "Loading ONNX").load(path, load_external_data=False)
    notes = [entry.value for entry in model.metadata_props if entry.key == NOTE]
    require(notes, "Of ONNX models, only those that `blobgraph detect export` wrote are taken.")
    return _Model(predictor, Note.parse(notes[0]), {})


def _load_nets(*files: Path) -> _Model:
    init_net, net = map(read_net, files)
    results = foreign.result_blobs(net)
    require_harmless(init_net)
    require_harmless(net)
    predictor = Predictor(init_net, net)
    if text := utils.ArgsToDict(net.arg).get(NOTE):
        return _Model(predictor, Note.parse(text), {})
    told, untold = foreign.input_settings(init_net, net)
    return _Model(
        predictor,
        Note(None, told | foreign.output_settings(predictor, net)),
        untold,
        results,
        foreign.keypoint_blob(net),
        foreign.size_step(net),
        foreign.gives_scaled_boxes(net),
    )


def _config_of(model: _Model, given: Mapping[str, Any]) -> Config:
    """Only what a run and an evaluation read of it is true of the model."""
    takes_means = "PIXEL_MEANS" in model.note.settings | model.untold
    free = [*_OUTSIDE, *["PIXEL_MEANS"] * takes_means]
    for key in given:
        require(
            key in (*free, *_PATHS),
            f"{key} is built into an exported net. Only {', '.join(free)} can be set.",
        )
    config = completed({"PIXEL_MEANS": (0, 0, 0)} | model.note.settings, model.untold, given)
    config.test.check()
    config.model.limit("num_classes", 2, 100_000)
    config.mrcnn.limit("thresh_binarize", 0, 1)
    config.krcnn.limit("inference_min_size", 0, MAX_SIDE)
    return config


class ExportedDetector:
    """A model that `export` wrote, or another of Caffe2's convention. Call it like a `Detector`.

    `load_detector` makes one, from an .onnx file or from an init net and a predict net.
    `settings` may change only what is done outside the net, such as TEST.SCALE.
    """

    def __init__(self, files: Sequence[Path], settings: Mapping[str, Any]) -> None:
        self._model = _load_onnx(files[0]) if len(files) == 1 else _load_nets(*files)
        self.config = _config_of(self._model, settings)
        self.categories = self._model.note.categories or assumed_categories(self.config)
        self.knows_categories = self._model.note.categories is not None

    def __call__(self, image: PathLike | Array) -> Detections:
        config, model = self.config, self._model
        picture = read_picture(image) if isinstance(image, str | os.PathLike) else as_bgr(image)
        size, (blobs, scale) = picture.shape[:2], self._run(picture)
        scores, boxes, labels = (blobs[name] for name in model.results)
        unit = np.float32(scale if model.gives_scaled_boxes else 1)
        classes = labels.astype(np.int32)
        require(
            ((classes > 0) & (classes <= len(self.categories))).all(),
            f"The net gives other classes than the {len(self.categories)} that it says it has.",
        )
        boxes, pasted, keypoints = clip(boxes / unit, size[::-1]), None, None
        if MASKS in blobs:
            require(
                blobs[MASKS].shape[1] in (1, config.model.num_classes),
                f'"{MASKS}" must have a mask for each class and the background, or one for all.',
            )
            pasted = paste_all(blobs[MASKS], boxes, classes, size, config.mrcnn.thresh_binarize)
        if HEATMAPS in blobs:
            keypoints = find_all_keypoints(blobs[HEATMAPS], boxes, config.krcnn.inference_min_size)
        if KEYPOINTS in blobs:
            keypoints = blobs[KEYPOINTS] / np.array([[unit], [unit], [1], [1]], np.float32)
        categories = [self.categories[number - 1] for number in classes]
        return Detections(boxes, scores, classes, categories, pasted, keypoints)

    def _run(self, picture: Array) -> tuple[dict[str, Array], float]:
        """The net's results, and the factor by which the picture was scaled for it."""
        config, model = self.config, self._model
        scaled, scale = prepare(picture, config.test.scale, config.test.max_size, config)
        margins = [(0, -side % model.size_step) for side in scaled.shape[:2]]
        data = np.pad(scaled.transpose(2, 0, 1), [(0, 0), *margins])[None]
        # The sides are not rounded, so that the net finds the picture's own size from them.
        info = np.array([[*picture.shape[:2], 1]], np.float32) * np.float32(scale)
        heads = [MASKS] * config.model.mask_on + [model.keypoints] * config.model.keypoints_on
        names = [*model.results, *heads]
        blobs = dict(zip(names, model.predictor.run({DATA: data, INFO: info}, names)))
        for name in heads:
            shape, count = blobs[name].shape, len(blobs[names[0]])
            require(
                len(shape) == (3 if name == KEYPOINTS else 4) and shape[0] == count,
                f'The net finds {count} objects, which the shape {shape} of "{name}" does not fit.',
            )
        return blobs, scale
