"""`blobgraph detect run`: going through pictures and videos, and writing what is found."""

import argparse
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from blobgraph.cli.detect_sources import Source
from blobgraph.detection import Detections, draw
from blobgraph.detection.results import Record, writing_results
from blobgraph.errors import Error
from blobgraph.experiments import Movie, read_picture, write_picture, writing_movie
from blobgraph.experiments.signals import StopRequests
from blobgraph.ops import Array
from blobgraph.view.tables import printable


def show_progress(text: str) -> None:
    """On a terminal, in a line that the next one replaces."""
    if sys.stderr.isatty():
        print(f"{text}\x1b[K", end="\r", file=sys.stderr)


class Run:
    """Neither a source that cannot be read, nor Ctrl-C, costs what was found before."""

    def __init__(
        self, detector: Callable[[Array], Detections], options: argparse.Namespace
    ) -> None:
        self._detector, self._options = detector, options
        self._stop, self._outputs = StopRequests(), ExitStack()
        self._add_record: Callable[[Record], None] | None = None
        self._pictures = self._failures = 0

    def through(self, sources: list[Source]) -> int:
        """Returns the exit status."""
        with self._stop, self._outputs:
            for source in sources:
                self._process(source)
                if self._stop.signal and source.is_camera:  # for which that is the usual end
                    break
                if self._stop.signal:
                    print("Stopped. The outputs hold what was found so far.", file=sys.stderr)
                    return 128 + self._stop.signal
        return 1 if self._failures else 0

    def _process(self, source: Source) -> None:
        most, count, min_score = Counter[str](), 0, self._options.min_score
        with ExitStack() as stack:
            for count, (picture, rate) in enumerate(self._read(source), 1):
                found = self._detector(picture)
                self._record(found, source, count)
                most |= Counter(itertools.compress(found.names, found.scores >= min_score))
                if source.drawing and source.is_video:
                    if count == 1:
                        add_frame = stack.enter_context(writing_movie(source.drawing, rate))
                    add_frame(draw(picture, found, min_score))
                elif source.drawing:
                    write_picture(source.drawing, draw(picture, found, min_score))
                if source.is_video:
                    show_progress(f"frame {count}")
                if self._stop.signal:
                    break
        if count:
            objects = ", ".join(f"{number} {printable(name)}" for name, number in most.items())
            frames = f"{count} frame{'s' * (count > 1)}, with {'up to ' * bool(most)}"
            print(f"{source}: {frames * source.is_video}{objects or 'nothing'}")

    def _read(self, source: Source) -> Iterator[tuple[Array, float]]:
        """Each frame, with the frame rate. A picture is one frame."""
        try:
            if isinstance(source.origin, Path) and not source.is_video:
                yield read_picture(source.origin), 0
                return
            movie = Movie(source.origin)
            for frame in itertools.islice(movie, self._options.frames):
                yield frame, movie.frame_rate
        except Error as error:
            print(f"blobgraph detect: {error}", file=sys.stderr)
            self._failures += 1

    def _record(self, found: Detections, source: Source, frame: int) -> None:
        self._pictures += 1
        if not (out := self._options.out):
            return
        # Not before there is a result, so that a run without any leaves an older file alone.
        self._add_record = self._add_record or self._outputs.enter_context(writing_results(out))
        place = {"file_name": str(source)} | ({"frame": frame} if source.is_video else {})
        image_id = self._pictures if source.image_id is None else source.image_id
        for record, name in zip(found.to_coco(image_id), found.names):
            self._add_record(record | place | {"category_name": name})
