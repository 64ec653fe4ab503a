"""What the subcommands of `blobgraph track` do."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from blobgraph import tracking
from blobgraph.cli.outputs import check_outputs
from blobgraph.cli.parser import check_overrides
from blobgraph.cli.track_run import PROGRESS_EVERY, run
from blobgraph.errors import import_extra, require
from blobgraph.experiments import world
from blobgraph.files import without_secrets
from blobgraph.tracking.evaluation.protocols import find_protocol
from blobgraph.tracking.exporting.files import exported_files


def _prepare(options: argparse.Namespace) -> None:
    is_coco = Path(options.source).suffix.lower() == ".json"
    require(is_coco or not options.images, "--images goes with a COCO file alone.")
    frames = (
        tracking.coco_frames(options.source, options.images)
        if is_coco
        else tracking.video_frames(options.source)
    )
    made = tracking.prepare(_counted(frames), options.out)
    print("Done. Give the folder to `track train --data`, or add this to the experiment:\n")
    print(f"DATASET:\n    NAMES: [MINE]\n    MINE:\n        ROOT: {json.dumps(made.root)}")
    print(f"        ANNO: {json.dumps(made.anno)}")


def _counted(frames: Iterable[tracking.LabelledFrame]) -> Iterator[tracking.LabelledFrame]:
    for number, frame in enumerate(frames, 1):
        if number % (10 * PROGRESS_EVERY) == 0:
            print(f"picture {number}: {frame.video}", file=sys.stderr)
        yield frame


def _train(options: argparse.Namespace) -> None:
    require(options.config or options.weights, "Give --config, or --weights to fine-tune.")
    world()
    overrides = [*options.overrides, *_data_overrides(options.data)]
    overrides += ["TRAIN.PRETRAINED", options.weights] if options.weights else []
    check_overrides(overrides)
    if options.config:
        settings = tracking.Settings.load(options.config, overrides)
    else:
        settings = tracking.fine_tuning_settings(options.weights, overrides)
    tracking.train(settings, options.seed)


def _data_overrides(folders: list[Path]) -> list[str]:
    names, words = [f"DATA{number}" for number in range(1, len(folders) + 1)], []
    for name, folder in zip(names, folders):
        require(
            (folder / "train.json").is_file(),
            f'"{folder}" has no train.json. --data takes what `blobgraph track prepare` has made.',
        )
        words += [f"DATASET.{name}.ROOT", f"{folder}/crop511"]
        words += [f"DATASET.{name}.ANNO", f"{folder}/train.json"]
    return words and [*words, "DATASET.NAMES", json.dumps(names)]


def _export(options: argparse.Namespace) -> None:
    check_outputs(exported_files(options.out), [options.config, options.weights])
    model = tracking.Model.load(options.weights, options.config, options.overrides)
    for path in tracking.export(model, options.out):
        print(f'Wrote "{path}".')


def _evaluate(options: argparse.Namespace) -> None:
    require(options.weights or not options.config, "--config needs --weights.")
    require(options.weights or options.results, "Give --weights, or --results.")
    require(options.weights or not options.overrides, f"{options.overrides} needs --weights.")
    find_protocol(options.protocol)
    import_extra("matplotlib", "tracking", "Evaluation")
    videos, folders = tracking.find_videos(options.videos), options.results
    evaluations = {str(f): tracking.evaluate(videos, f, options.protocol) for f in folders}
    out = options.out or Path("results", Path(options.videos).resolve().stem)
    if options.weights:
        out = options.out or out / Path(without_secrets(options.weights).partition("?")[0]).stem
        tracker = tracking.Tracker.load(options.config, options.weights, options.overrides)
        tracking.run_benchmark(tracker, videos, out, options.protocol, print)
        if any(len(video.truth) == 1 for video in videos):
            print(f'Only first frames are labelled, so the results in "{out}" have no score.')
            return
        evaluations[str(out)] = tracking.evaluate(videos, out, options.protocol)
    for name, evaluation in evaluations.items():
        print(f"\n{name}\n{evaluation}")
    names = {Path(folder).resolve().name: scores for folder, scores in evaluations.items()}
    plots = tracking.write_plots(names if len(names) == len(evaluations) else evaluations, out)
    print("\nPlots:", *plots)


TASKS = {"run": run, "prepare": _prepare, "train": _train, "eval": _evaluate, "export": _export}
