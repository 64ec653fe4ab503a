"""Track an object through a video with SiamRPN++; train and evaluate trackers."""

import argparse
from pathlib import Path

from blobgraph.cli.parser import check_overrides
from blobgraph.errors import import_extra

_SUMMARIES = {
    "run": "Follow one object through a video.",
    "prepare": "Crop labelled pictures or videos into a data set for training.",
    "train": "Train a tracker, or go on training one. It also runs under mpiexec.",
    "eval": "Score a tracker or its results by the rules of OTB, GOT-10k or VOT.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="task", required=True)
    run, prepare, train, score = (
        commands.add_parser(name, help=summary, description=summary)
        for name, summary in _SUMMARIES.items()
    )
    run.add_argument("source", metavar="SOURCE", help="a video file, or a folder of frames")
    run.add_argument("--box", metavar="X,Y,W,H", help="in frame 1 (default: its ground truth)")
    run.add_argument("--frames", type=int, metavar="N", help="stop after so many frames")
    run.add_argument("--out", type=Path, required=True, help="gets x,y,w,h for each frame")
    run.add_argument("--video", type=Path, metavar="FILE", help="gets the frames with their boxes")

    prepare.add_argument("source", metavar="SOURCE", help="COCO JSON, or a folder of videos")
    prepare.add_argument("--images", type=Path, metavar="FOLDER", help="of the COCO file")
    prepare.add_argument("--out", type=Path, required=True, help="gets crop511/ and train.json")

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
    for command in (run, train, score):
        is_needed = command is not score
        command.add_argument("--config", "--cfg", required=is_needed, help="the experiment's YAML")
        if command is not train:
            command.add_argument("--weights", required=is_needed, help="a .pth or safetensors file")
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
