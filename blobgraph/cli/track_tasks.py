"""What the subcommands of `blobgraph track` do."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from blobgraph import tracking
from blobgraph.cli.outputs import check_outputs
from blobgraph.errors import import_extra, require
from blobgraph.experiments import world, writing_movie
from blobgraph.tracking.data.regions import parse_box
from blobgraph.tracking.drawing import draw
from blobgraph.tracking.evaluation.protocols import find_protocol

_PROGRESS_EVERY = 100


def _run(options: argparse.Namespace) -> None:
    require(options.frames is None or options.frames > 0, "--frames must be 1 or more.")
    video = tracking.open_video(options.source, with_truth=options.box is None)
    require(options.box or video.truth, f'"{video.path}" has no ground truth. Give --box x,y,w,h.')
    box, size = parse_box(options.box) if options.box else video.first_box(), video.frame_size()
    box.check_within(*size)
    inputs = video.path, *video.files, video.truth_path, options.config, options.weights
    check_outputs([options.out, options.video], inputs)
    with ExitStack() as stack:
        if options.video:
            add_frame = stack.enter_context(writing_movie(options.video, video.frame_rate()))
        tracker = tracking.Tracker.load(options.config, options.weights, options.overrides)
        boxes: list[tracking.Box] = []
        try:
            for frame in itertools.islice(video.frames(), options.frames):
                if not boxes:
                    tracker.init(frame, box)
                estimate = tracker.track(frame) if boxes else tracking.Estimate(box, 1.0)
                boxes.append(estimate.box)
                if options.video:
                    add_frame(draw(frame, estimate))
                if len(boxes) % _PROGRESS_EVERY == 0:
                    print(f"frame {len(boxes)}: score {estimate.score:.2f}", file=sys.stderr)
        except BaseException:
            if len(boxes) > 1:
                tracking.write_regions(boxes, partial := f"{options.out}.partial")
                print(f'The {len(boxes)} boxes so far are in "{partial}".', file=sys.stderr)
            raise
        tracking.write_regions(boxes, options.out)
    print(f'Wrote {len(boxes)} boxes to "{options.out}".')


def _prepare(options: argparse.Namespace) -> None:
    is_coco = Path(options.source).suffix.lower() == ".json"
    require(is_coco or not options.images, "--images goes with a COCO file alone.")
    frames = (
        tracking.coco_frames(options.source, options.images)
        if is_coco
        else tracking.video_frames(options.source)
    )
    made = tracking.prepare(_counted(frames), options.out)
    print("Done. To train on it, add this to the experiment:\n")
    print(f"DATASET:\n    NAMES: [MINE]\n    MINE:\n        ROOT: {json.dumps(made.root)}")
    print(f"        ANNO: {json.dumps(made.anno)}")


def _counted(frames: Iterable[tracking.LabelledFrame]) -> Iterator[tracking.LabelledFrame]:
    for number, frame in enumerate(frames, 1):
        if number % (10 * _PROGRESS_EVERY) == 0:
            print(f"picture {number}: {frame.video}", file=sys.stderr)
        yield frame


def _train(options: argparse.Namespace) -> None:
    world()
    tracking.train(tracking.Settings.load(options.config, options.overrides), options.seed)


def _evaluate(options: argparse.Namespace) -> None:
    require(bool(options.config) == bool(options.weights), "Give both --config and --weights.")
    require(options.config or options.results, "Give --config and --weights, or --results.")
    require(options.config or not options.overrides, f"{options.overrides} needs a --config.")
    find_protocol(options.protocol)
    import_extra("matplotlib", "tracking", "Evaluation")
    videos, folders = tracking.find_videos(options.videos), options.results
    evaluations = {str(f): tracking.evaluate(videos, f, options.protocol) for f in folders}
    out = options.out or Path("results", Path(options.videos).resolve().stem)
    if options.config:
        out = options.out or out / Path(options.weights).stem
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


TASKS = {"run": _run, "prepare": _prepare, "train": _train, "eval": _evaluate}
