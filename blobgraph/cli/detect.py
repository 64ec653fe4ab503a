"""Find objects, masks and keypoints with R-CNN models; train and evaluate those."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blobgraph.cli.outputs import check_outputs
from blobgraph.cli.parser import check_overrides
from blobgraph.errors import Error, import_extra, require
from blobgraph.files import naming

if TYPE_CHECKING:
    from blobgraph.detection import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def add(name: str, summary: str, weights: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("--config", "--cfg", required=True, help="a YAML file, as Detectron's")
        action.add_argument("--weights", help=weights)
        action.add_argument(
            "--set",
            nargs=2,
            action="extend",
            default=[],
            metavar=("KEY", "VALUE"),
            help="change a setting, as in --set TEST.SCALE 600; may be repeated",
        )
        return action

    trained = "a .pkl or .safetensors file (default: TEST.WEIGHTS)"
    run = add("run", "Find the objects in pictures.", trained)
    run.add_argument("pictures", nargs="+", metavar="IMAGE", help="a picture, or a folder of them")
    run.set_defaults(loose="pictures")
    run.add_argument("--draw", metavar="DIR", help="write the pictures here, with their objects")
    run.add_argument(
        "--min-score", type=float, default=0.5, help="of what is drawn and listed (default: 0.5)"
    )
    train = add(
        "train",
        "Train on a COCO file, or resume.",
        "to start from: a file, or a name like timm/resnet50.a1_in1k (default: TRAIN.WEIGHTS)",
    )
    train.add_argument("--out", metavar="DIR", help="(default: below OUTPUT_DIR, as in Detectron)")
    evaluate = add("eval", "Measure box, mask and keypoint AP on a COCO file.", trained)
    for action in (run, evaluate):
        action.add_argument("--out", metavar="FILE", help="write the results here, as COCO JSON")
    for action in (train, evaluate):
        action.add_argument("--data", action="append", metavar="JSON", help="a COCO file")
        action.add_argument(
            "--images", action="append", metavar="DIR", help="its images (default: sought near it)"
        )
        action.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="the same as --set")
        action.set_defaults(loose="overrides")


def main(options: argparse.Namespace) -> int:
    import_extra("pycocotools", "detection", "Detection")
    return {"run": _run, "train": _train, "eval": _evaluate}[options.action](options)


def _config(options: argparse.Namespace, stage: str) -> "Config":
    from blobgraph.detection import load_config

    overrides: list[Any] = [*options.set, *getattr(options, "overrides", [])]
    for key, name in (("WEIGHTS", "weights"), ("DATASETS", "data"), ("IMAGE_DIRS", "images")):
        if value := getattr(options, name, None):
            overrides += [f"{stage}.{key}", value]
    check_overrides(overrides)
    return load_config(options.config, overrides)


def _train(options: argparse.Namespace) -> int:
    from blobgraph.detection import train
    from blobgraph.experiments import world

    is_first = world().is_first
    weights = train(_config(options, "TRAIN"), options.out)
    if is_first:
        print(f"The trained model: --config {weights.with_name('config.yaml')} --weights {weights}")
    return 0


def _evaluate(options: argparse.Namespace) -> int:
    from blobgraph.detection import Detector, evaluate
    from blobgraph.detection.data.datasets import read_datasets

    config = _config(options, "TEST")
    datasets = read_datasets(config.test)
    require(len(datasets) == 1 or not options.out, "--out takes the results of one data set only.")
    _prepare_file(options.out, options.config, config.test.weights, *config.test.datasets)
    detector = Detector(config)
    for dataset in datasets:
        results = evaluate(detector, dataset, options.out, _show_progress)
        print(f"{dataset.path}: {len(dataset.images)} images")
        for kind, scores in results.items():
            cells = (f"{name} {f'{x:.3f}' if x >= 0 else '  -  '}" for name, x in scores.items())
            print(f"{kind:9}", *cells, sep="  ")
    return 0


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        print(f"{done}/{total} images", end="\r" if done < total else "\n", file=sys.stderr)


def _run(options: argparse.Namespace) -> int:
    from blobgraph.detection import Detector, draw
    from blobgraph.detection.evaluation.average_precision import write_results
    from blobgraph.experiments import read_picture, write_picture

    config, paths = _config(options, "TEST"), _pictures(options.pictures)
    drawings = _drawing_paths(paths, Path(options.draw)) if options.draw else {}
    _prepare_file(options.out, options.config, config.test.weights, *paths)
    detector, results, failures = Detector(config), [], 0
    for path, image_id in zip(paths, _image_ids(paths)):
        try:
            picture = read_picture(path)
        except Error as error:  # which must not cost the results of all the others
            print(f"blobgraph detect: {error}", file=sys.stderr)
            failures += 1
            continue
        found = detector(picture)
        results += [
            record | {"file_name": str(path), "category_name": name}
            for record, name in zip(found.to_coco(image_id), found.names)
        ]
        sure = Counter(
            n for n, score in zip(found.names, found.scores) if score >= options.min_score
        )
        print(f"{path}:", ", ".join(f"{count} {name}" for name, count in sure.items()) or "nothing")
        if drawings:
            write_picture(drawings[path], draw(picture, found, options.min_score))
    if options.out and failures < len(paths):
        write_results(results, options.out)
    return 1 if failures else 0


def _pictures(arguments: list[str]) -> list[Path]:
    from blobgraph.experiments import PICTURE_SUFFIXES

    paths: list[Path] = []
    for path in map(Path, arguments):
        with naming("read the picture", path):
            hint = " A setting needs --set." if re.fullmatch(r"[A-Z_.]+", str(path)) else ""
            require(path.exists(), f"There is no such file or folder.{hint}")
            if path.is_dir():
                files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
                inside = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
                require(inside, "The folder holds no pictures.")
            paths += inside if path.is_dir() else [path]
    return list(dict.fromkeys(paths))


def _image_ids(paths: list[Path]) -> list[int]:
    """The numbers that the files are named by, as COCO's are; or else 1, 2, ..."""
    numbers = [int(path.stem) for path in paths if path.stem.isdecimal()]
    return numbers if len(set(numbers)) == len(paths) else list(range(1, len(paths) + 1))


def _drawing_paths(paths: list[Path], folder: Path) -> dict[Path, Path]:
    """Under the pictures' own names, but never on top of a picture or of each other."""
    from blobgraph.experiments import PICTURE_SUFFIXES

    _make_folder(folder)
    taken, drawings = {str(path.resolve()).lower() for path in paths}, {}
    for path in paths:
        suffix = path.suffix if path.suffix.lower() in PICTURE_SUFFIXES else ".png"
        drawing, number = folder / f"{path.stem}{suffix}", 1
        while str(drawing.resolve()).lower() in taken:
            number += 1
            drawing = folder / f"{path.stem}_{number}{suffix}"
        taken.add(str(drawing.resolve()).lower())
        drawings[path] = drawing
    return drawings


def _make_folder(folder: Path) -> None:
    with naming("make the folder", folder):
        folder.mkdir(parents=True, exist_ok=True)


def _prepare_file(path: str | None, *inputs: str | Path) -> None:
    """Fail before the work, not after it."""
    if path:
        check_outputs([path], inputs)
        _make_folder(Path(path).parent)
