"""Find objects, masks and keypoints in pictures and videos; train, score and export detectors."""

import argparse

from blobgraph.errors import import_extra

_SUMMARIES = {
    "run": "Find the objects in pictures and videos.",
    "train": "Train on a COCO file, or resume.",
    "eval": "Measure box, mask and keypoint AP on a COCO file.",
    "export": "Write a whole detector as an ONNX model, or as Caffe2's two nets.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    run, train, evaluate, export = (
        actions.add_parser(name, help=summary, description=summary)
        for name, summary in _SUMMARIES.items()
    )
    for action in (run, evaluate, export):
        action.add_argument(
            "--weights",
            help="a .pkl, .safetensors or .onnx file, its https address, or the folder of a "
            "training run or of Caffe2's two nets (default: TEST.WEIGHTS)",
        )
        action.add_argument("--config", "--cfg", help="a YAML file, for weights that record none")
    train.add_argument("--config", "--cfg", required=True, help="a YAML file, as Detectron's")
    train.add_argument(
        "--weights",
        help="to start from: a file, an https address, or a name like timm/resnet50.a1_in1k "
        "(default: TRAIN.WEIGHTS)",
    )
    _add_run_arguments(run)
    train.add_argument("--out", metavar="DIR", help="(default: below OUTPUT_DIR, as in Detectron)")
    evaluate.add_argument(
        "--out", metavar="FILE", help="gets COCO JSON, or from an RPN alone a proposal file"
    )
    export.add_argument(
        "-o", "--out", "--output", metavar="PATH", required=True, help="an .onnx file, or a folder"
    )
    for action in (train, evaluate):
        action.add_argument("--data", action="append", metavar="JSON", help="a COCO file")
        action.add_argument(
            "--images", action="append", metavar="DIR", help="its images (default: sought near it)"
        )
        action.add_argument(
            "--proposals", action="append", metavar="FILE", help="its proposals, for Fast R-CNN"
        )
    for action in (run, train, evaluate, export):
        action.add_argument(
            "--set",
            nargs=2,
            action="extend",
            default=[],
            metavar=("KEY", "VALUE"),
            help="change a setting, as in --set TEST.SCALE 600; may be repeated",
        )
    for action in (train, evaluate, export):
        action.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="the same as --set")
        action.set_defaults(loose="overrides")


def _add_run_arguments(run: argparse.ArgumentParser) -> None:
    run.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a picture, a folder of them, a video, or a camera's index",
    )
    run.set_defaults(loose="sources")
    run.add_argument(
        "-o",
        "--out",
        "--output",
        metavar="FILE",
        help="gets the results as COCO JSON; or, if named like x.jpg or x.mp4, the drawing",
    )
    run.add_argument("--draw", metavar="DIR", help="gets each source, with its objects drawn in")
    run.add_argument("--video", metavar="FILE", help="gets the only video, drawn in the same way")
    run.add_argument("--frames", type=int, metavar="N", help="stop each video after so many")
    run.add_argument(
        "--min-score", type=float, default=0.5, help="of what is drawn and listed (default: 0.5)"
    )


def main(options: argparse.Namespace) -> int:
    from blobgraph.cli.detect_tasks import TASKS  # which the other commands need not wait for

    import_extra("pycocotools", "detection", "Detection")
    return TASKS[options.action](options)
