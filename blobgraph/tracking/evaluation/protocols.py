"""How each benchmark has a tracker run, where it keeps the results, and how it scores them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from blobgraph.errors import require
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box
from blobgraph.tracking.data.regions import Region, as_box
from blobgraph.tracking.data.videos import Video
from blobgraph.tracking.evaluation import measures
from blobgraph.tracking.evaluation.measures import FAILED, SKIPPED, STARTED, Run, Scores
from blobgraph.tracking.evaluation.polygons import region_overlap
from blobgraph.tracking.tracker import Tracker

_RESTART_DELAY = 5


def _start(tracker: Tracker, frame: Array, box: Box) -> None:
    """Start the tracker. Its box centres lie half a pixel up and left of the benchmarks'."""
    tracker.init(frame, box._replace(x=box.x + 0.5, y=box.y + 0.5))


def _one_pass(tracker: Tracker, video: Video) -> Iterator[Region]:
    frames, first = video.frames(), video.first_box()
    _start(tracker, next(frames), first)
    yield first
    for frame in frames:
        yield tracker.track(frame).box


def _with_restarts(tracker: Tracker, video: Video) -> Iterator[Region]:
    next_start: int | None = 0
    for number, (frame, truth, is_visible) in enumerate(
        zip(video.frames(), video.truth, video.visibility())
    ):
        size = frame.shape[1], frame.shape[0]
        if next_start is None:
            box, _, _, polygon = tracker.track(frame)
            found = box if polygon is None else tuple(polygon.ravel())
            if is_visible and region_overlap(truth, found, size) == 0:
                found, next_start = FAILED, number + _RESTART_DELAY
            yield found
        elif number >= next_start and is_visible and as_box(truth).is_within(*size):
            _start(tracker, frame, as_box(truth))
            next_start = None
            yield STARTED
        else:
            yield SKIPPED


@dataclass(frozen=True)
class Protocol:
    pattern: str
    """The place of a video's results, with {0} for its name."""
    score: Callable[[Sequence[Run]], Scores]
    restarts: bool = False
    times_pattern: str | None = None
    flag_files: tuple[str, ...] | None = None
    """The files of flags that mark frames to leave out of the scores. None means all of them."""

    def results_of(self, video: Video, folder: Path) -> Path:
        return folder / self.pattern.format(video.name)

    def follow(self, tracker: Tracker, video: Video) -> tuple[list[Region], list[float]]:
        """Each frame's result, and the seconds that it took."""
        regions, seconds, last = [], [], time.perf_counter()
        for region in (_with_restarts if self.restarts else _one_pass)(tracker, video):
            regions.append(region)
            seconds.append((now := time.perf_counter()) - last)
            last = now
        return regions, seconds


def _vot(shortest: int, longest: int) -> Protocol:
    score = partial(measures.vot_scores, lengths=(shortest, longest))
    return Protocol("baseline/{0}/{0}_001.txt", score, restarts=True)


PROTOCOLS = {
    "otb": Protocol("{0}.txt", measures.otb_scores),
    "got10k": Protocol(
        "{0}/{0}_001.txt",
        measures.got10k_scores,
        times_pattern="{0}/{0}_time.txt",
        flag_files=("cover.label",),
    ),
    "vot": _vot(100, 356),
    "vot2016": _vot(108, 371),
    "vot2017": _vot(100, 356),
    "vot2018": _vot(100, 356),
    "vot2019": _vot(46, 291),
}


def find_protocol(name: str) -> Protocol:
    key = name.lower().replace("-", "")
    require(
        key in PROTOCOLS,
        f'There is no protocol "{name}", only {", ".join(PROTOCOLS)}.',
    )
    return PROTOCOLS[key]
