"""What `blobgraph track run` does. This is where the tracker and the detector meet."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack

from blobgraph import tracking
from blobgraph.cli.outputs import check_outputs
from blobgraph.errors import require
from blobgraph.experiments import MOVIE_SUFFIXES, Movie, camera_index, until_stopped, writing_movie
from blobgraph.files import PathLike
from blobgraph.graph.spec import Array
from blobgraph.tracking.data.regions import parse_box
from blobgraph.tracking.drawing import draw

PROGRESS_EVERY = 100
_MIN_SCORE = 0.5

_Finder = Callable[[Array], list[tracking.Box]]
_Results = Sequence[Sequence[tuple[tracking.Box, float]]]
"""For each frame, each target's box and score."""


def run(options: argparse.Namespace) -> None:
    require(options.frames is None or options.frames > 0, "--frames must be 1 or more.")
    require(not (options.box and options.detect), "Give either --box or --detect.")
    has_choices = options.classes or options.detect_config or options.min_score is not None
    require(
        options.detect or not has_choices, "--class, --min-score and --detect-config need --detect."
    )
    require(
        options.out.suffix.lower() not in MOVIE_SUFFIXES,
        f'--out gets the boxes, as text. For a video, give --video "{options.out}".',
    )
    boxes, camera = list(map(parse_box, options.box)), camera_index(options.source)
    needs_truth = not (boxes or options.detect)
    inputs = [options.config, options.weights, options.detect_config]
    remedy = "has no ground truth. Give --box x,y,w,h or --detect WEIGHTS."
    if camera is None:
        video = tracking.open_video(options.source, with_truth=needs_truth)
        require(video.truth or not needs_truth, f'"{video.path}" {remedy}')
        boxes = [video.first_box()] if needs_truth else boxes
        inputs += [video.path, *video.files, video.truth_path]
    else:
        require(not needs_truth, f"A camera {remedy}")
    check_outputs([options.out, options.video], inputs)
    model = tracking.Model.load(options.weights, options.config, options.overrides)
    find_targets = _detecting(options) if options.detect else lambda frame: boxes

    with ExitStack() as stack:
        if camera is None:
            frames, rate = video.frames(), video.frame_rate()
        else:  # opened last, since its pictures age while they wait
            movie = Movie(camera)
            frames, rate = stack.enter_context(until_stopped(movie)), movie.frame_rate
        add_frame = options.video and stack.enter_context(writing_movie(options.video, rate))
        tracked = itertools.islice(_tracked(model, frames, find_targets), options.frames)
        results, is_table = [], len(boxes) != 1
        try:
            for frame, found in tracked:
                results.append([estimate[:2] for estimate in found])
                if add_frame:
                    add_frame(draw(frame, found))
                if len(results) % PROGRESS_EVERY == 0:
                    scores = ", ".join(f"{estimate.score:.2f}" for estimate in found)
                    print(f"frame {len(results)}: score {scores}", file=sys.stderr)
        except BaseException:
            if len(results) > 1:
                count = _write(results, partial := f"{options.out}.partial", is_table)
                print(f'The {count} boxes so far are in "{partial}".', file=sys.stderr)
            raise
        count = _write(results, options.out, is_table)
    print(f'Wrote {count} boxes to "{options.out}".')


def _detecting(options: argparse.Namespace) -> _Finder:
    from blobgraph import detection  # whose extra is needed only here
    from blobgraph.detection.loading.detectors import weight_files

    check_outputs([options.out, options.video], weight_files(options.detect))
    detector = detection.load_detector(options.detect, options.detect_config)
    min_score = _MIN_SCORE if options.min_score is None else options.min_score
    wanted = {name.lower() for name in options.classes or ()}

    def find_targets(frame: Array) -> list[tracking.Box]:
        found, boxes = detector(frame), []
        for corners, score, name in zip(found.boxes, found.scores, found.names):
            if score >= min_score and (name.lower() in wanted or not wanted):
                boxes.append(box := tracking.Box.of_pixels(*corners))
                print(f"target {len(boxes)}: {name} at {box}, score {score:.2f}")
        seen = ", ".join(f"{n} {score:.2f}" for n, score in zip(found.names[:5], found.scores))
        require(
            boxes,
            f"The detector finds no target with a score of {min_score} in the first frame. It sees "
            f"{seen or 'nothing'}. Change --min-score or --class, or give --box.",
        )
        return boxes

    return find_targets


def _tracked(
    model: tracking.Model, frames: Iterable[Array], find_targets: _Finder
) -> Iterator[tuple[Array, list[tracking.Estimate]]]:
    tracker = tracking.MultiTracker(model)
    for number, frame in enumerate(frames):
        if number:
            yield frame, tracker.track(frame)
        else:
            tracker.init(frame, boxes := find_targets(frame))
            yield frame, [tracking.Estimate(box, 1.0) for box in boxes]


def _write(results: _Results, path: PathLike, is_table: bool) -> int:
    """A box in each line; in a table, as in MOTChallenge's, between its numbers and its score."""
    rows = [
        (frame, target, *box, score) if is_table else box
        for frame, found in enumerate(results, 1)
        for target, (box, score) in enumerate(found, 1)
    ]
    tracking.write_regions(rows, path)
    return len(rows)
