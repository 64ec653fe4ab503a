"""What the actions of `blobgraph detect` do."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from blobgraph import detection
from blobgraph.cli.detect_run import Run, show_progress
from blobgraph.cli.detect_sources import find_sources, is_drawing, name_drawing, name_drawings
from blobgraph.cli.outputs import check_outputs
from blobgraph.cli.parser import check_overrides
from blobgraph.detection.data.datasets import read_datasets
from blobgraph.detection.detections import AnyDetector
from blobgraph.detection.exported.writing import files_of_export
from blobgraph.detection.loading.detectors import weight_files
from blobgraph.errors import require
from blobgraph.experiments import MOVIE_SUFFIXES, load_settings, world
from blobgraph.files import PathLike, naming

_SETTINGS_OF_OPTIONS = {
    "weights": "WEIGHTS",
    "data": "DATASETS",
    "images": "IMAGE_DIRS",
    "proposals": "PROPOSAL_FILES",
}


def _overrides(options: argparse.Namespace, stage: str) -> list[Any]:
    overrides: list[Any] = [*options.set, *getattr(options, "overrides", [])]
    for name, key in _SETTINGS_OF_OPTIONS.items():
        if value := getattr(options, name, None):
            overrides += [f"{stage}.{key}", value]
    check_overrides(overrides)
    return overrides


class _Request:
    """What the options say about a trained detector, before it is loaded."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._config, self._overrides = options.config, _overrides(options, "TEST")
        self.test = load_settings(detection.Config, self._config, self._overrides).test

    def load(
        self, outputs: Iterable[PathLike | None], inputs: Iterable[PathLike] = ()
    ) -> AnyDetector:
        """The detector, once it is sure that the outputs can be written, and replace no input."""
        weights = self.test.weights
        check_outputs(outputs, [self._config, *inputs, *(weight_files(weights) if weights else ())])
        require(weights, "There are no weights. Give them with --weights, or as TEST.WEIGHTS.")
        return detection.load_detector(weights, self._config, self._overrides)


def _make_folders(files: Iterable[PathLike | None]) -> None:
    for folder in {Path(file).parent for file in files if file}:
        with naming("make the folder", folder):
            folder.mkdir(parents=True, exist_ok=True)


def _run(options: argparse.Namespace) -> int:
    require(0 <= options.min_score <= 1, "--min-score must be from 0 to 1.")
    require(options.frames is None or options.frames > 0, "--frames must be at least 1.")
    is_folder = options.out and (options.out.endswith(os.sep) or Path(options.out).is_dir())
    require(not is_folder, "--out names a file. For a folder of drawings, use --draw FOLDER.")
    require(not is_drawing(options.draw), "--draw names a folder. For one drawing, use --out FILE.")
    request, sources = _Request(options), find_sources(options.sources)
    if options.video:
        name_drawing(sources, Path(options.video), is_video=True)
    if is_drawing(options.out):
        drawing, options.out = Path(options.out), None
        name_drawing(sources, drawing, drawing.suffix.lower() in MOVIE_SUFFIXES)
    if options.draw:
        name_drawings(sources, Path(options.draw))
    inputs = [source.path for source in sources if not source.is_camera]
    outputs = [options.out, *(source.drawing for source in sources)]
    detector = request.load(outputs, inputs)
    _make_folders(outputs)
    return Run(detector, options).through(sources)


def _train(options: argparse.Namespace) -> int:
    is_first = world().is_first
    config = detection.load_config(options.config, _overrides(options, "TRAIN"))
    weights = detection.train(config, options.out)
    if is_first:
        print(f"The trained model: --weights {weights}")
    return 0


def _evaluate(options: argparse.Namespace) -> int:
    request = _Request(options)
    datasets, test = read_datasets(request.test), request.test
    require(len(datasets) == 1 or not options.out, "--out takes the results of one data set only.")
    detector = request.load([options.out], [*test.datasets, *test.proposal_files])
    _make_folders([options.out])
    for dataset in datasets:
        measured = detection.evaluate(
            detector, dataset, options.out, lambda done, of: show_progress(f"{done}/{of} images")
        )
        print(f"{dataset.path}: {len(dataset.images)} images")
        for kind, scores in measured.items():
            cells = (f"{name} {f'{x:.3f}' if x >= 0 else '  -  '}" for name, x in scores.items())
            print(f"{kind:9}", *cells, sep="  ")
    return 0


def _export(options: argparse.Namespace) -> int:
    files = files_of_export(options.out)
    detection.export(_Request(options).load(files), options.out)
    print(f"Wrote {' and '.join(map(str, files))}.")
    return 0


TASKS = {"run": _run, "train": _train, "eval": _evaluate, "export": _export}
