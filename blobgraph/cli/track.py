"""Track objects through a video; train, evaluate and export trackers."""

import argparse
from pathlib import Path

from blobgraph.cli.parser import check_overrides
from blobgraph.errors import import_extra

_SUMMARIES = {
    "run": "Follow objects through a video, or in front of a camera.",
    "prepare": "Crop labelled pictures or videos into a data set for training.",
    "train": "Train a tracker, or go on training one. It also runs under mpiexec.",
    "eval": "Score a tracker or its results by the rules of OTB, GOT-10k or VOT.",
    "export": "Write a whole tracker, from frames to boxes, for ONNX Runtime or for Caffe2.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="task", required=True)
    run, prepare, train, score, export = (
        commands.add_parser(name, help=summary, description=summary)
        for name, summary in _SUMMARIES.items()
    )
    run.add_argument(
        "source", metavar="SOURCE", help="a video, a folder of frames, or a camera like 0"
    )
    run.add_argument(
        "--box",
        action="append",
        default=[],
        metavar="X,Y,W,H",
        help="a target in frame 1; may be repeated (default: its ground truth)",
    )
    run.add_argument(
        "--detect", metavar="WEIGHTS", help="follow what this detector finds in frame 1"
    )
    run.add_argument("--detect-config", metavar="FILE", help="the detector's YAML, if it needs one")
    run.add_argument(
        "--class",
        dest="classes",
        action="append",
        metavar="NAME",
        help="to follow; may be repeated",
    )
    run.add_argument("--min-score", type=float, help="of a detection (default: 0.5)")
    run.add_argument("--frames", type=int, metavar="N", help="stop after so many frames")
    run.add_argument("--out", type=Path, required=True, help="gets the boxes")
    run.add_argument("--video", type=Path, metavar="FILE", help="gets the frames with their boxes")

    prepare.add_argument("source", metavar="SOURCE", help="COCO JSON, or a folder of videos")
    prepare.add_argument("--images", type=Path, metavar="FOLDER", help="of the COCO file")
    prepare.add_argument("--out", type=Path, required=True, help="gets crop511/ and train.json")

    train.add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="train on what `prepare` made there; may be repeated",
    )
    train.add_argument("--seed", type=int, default=123456, help="(default: %(default)s)")

    score.add_argument("videos", metavar="VIDEOS", help="a folder of sequences, or pysot's JSON")
    score.add_argument(
        "--protocol", default="otb", help="otb (default), got10k, vot, or vot2016 to vot2019"
    )
    score.add_argument("--out", type=Path, help="for results and plots (default: in results/)")
    score.add_argument(
        "--results",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="score these results too; may be repeated",
    )
    export.add_argument("--out", type=Path, required=True, help="FILE.onnx, or a folder for Caffe2")
    for command in (run, train, score, export):
        command.add_argument(
            "--weights",
            required=command in (run, export),
            help="a .pth or safetensors file, or its https address",
        )
        command.add_argument(
            "--config", "--cfg", help="the experiment's YAML (default: what the weights tell)"
        )
        command.set_defaults(loose="overrides")
        command.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="like TRACK.LR 0.3")
        command.add_argument(
            "--set", nargs=2, action="extend", default=[], metavar=("KEY", "VALUE"), help="the same"
        )


def main(options: argparse.Namespace) -> int:
    from blobgraph.cli.track_tasks import TASKS  # which the other commands need not wait for

    import_extra("cv2", "tracking", "Tracking")
    if "overrides" in options:
        options.overrides += options.set
        check_overrides(options.overrides)
    TASKS[options.task](options)
    return 0
