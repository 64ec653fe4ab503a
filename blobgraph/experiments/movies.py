"""Reading video files and cameras, and writing video files."""

import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from blobgraph.errors import Error, require, warn
from blobgraph.experiments.pictures import name_for_opencv, opencv
from blobgraph.experiments.signals import StopRequests
from blobgraph.files import PathLike, guess_kind, naming
from blobgraph.graph.spec import Array

MOVIE_SUFFIXES = (
    ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".ogv", ".ts", ".webm", ".wmv",
)  # fmt: skip
USUAL_FRAME_RATE = 25.0

_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_CAMERAS = 100  # OpenCV takes the hundreds of an index for the choice of a driver

T = TypeVar("T")


def camera_index(source: PathLike | int) -> int | None:
    """The camera that a source like 0 or "0" means. A file or folder of that name comes first."""
    if isinstance(source, int):
        return source
    is_number = isinstance(source, str) and source.isdecimal() and not Path(source).exists()
    return int(str(source)) if is_number else None


class Movie:
    """A video file, or the camera with that index. Iterate over it once for its BGR frames.

    A file that ends before the length in its header is refused, unless it has `length` frames.
    """

    def __init__(self, source: PathLike | int, length: int = 0) -> None:
        self._source, self._length = source, length
        if isinstance(source, int):
            require(0 <= source < _CAMERAS, f"There is no camera {source}, nor a file so named.")
            self._capture = opencv().VideoCapture(source)
        else:
            with naming("read the video", source), name_for_opencv(source) as name:
                Path(source).stat()
                self._capture = opencv().VideoCapture(name)
        rate = float(self._capture.get(opencv().CAP_PROP_FPS))
        self.frame_rate = rate if 0 < rate < 1000 else USUAL_FRAME_RATE

    def __iter__(self) -> Iterator[Array]:
        try:
            if isinstance(self._source, int):
                yield from self._live_frames()
            else:
                yield from self._stored_frames(Path(self._source))
        finally:
            self._capture.release()

    def _frames(self) -> Iterator[Array]:
        while (result := self._capture.read())[0]:
            yield result[1]

    def _live_frames(self) -> Iterator[Array]:
        first = next(self._frames(), None)
        if first is None:
            raise Error(
                f"Camera {self._source} gives no picture. Is it plugged in, and free? "
                "The first camera is 0."
            )
        yield first
        yield from self._frames()
        warn(f"Camera {self._source} has stopped giving pictures.")

    def _stored_frames(self, path: Path) -> Iterator[Array]:
        count = reached = 0
        for count, frame in enumerate(self._frames(), 1):
            # A file may leave out frames on purpose, and then their times count.
            reached = max(count, _place_of_frame(self._capture))
            yield frame
        if not count:
            with naming("read the video", path), path.open("rb") as file:
                raise Error(f"OpenCV finds no frame in it.{guess_kind(file.read(1024))}")
        if count != self._length:
            _check_end(path, count, reached, self._capture.get(opencv().CAP_PROP_FRAME_COUNT))


def _place_of_frame(capture: Any) -> int:
    """The number, from 1, of the last frame that was read, computed from its timestamp."""
    seconds = capture.get(opencv().CAP_PROP_POS_MSEC) / 1000
    return int(1 + round(seconds * capture.get(opencv().CAP_PROP_FPS)))


def _check_end(path: Path, count: int, reached: int, stated: float) -> None:
    complaint = f'"{path}" ends after {count} of {stated:.0f} frames.'
    if path.suffix.lower() == ".avi":
        remedy = f"It is cut short or damaged; --frames {count} takes what is there."
        require(reached >= stated, f"{complaint} {remedy}")
    elif reached < 0.95 * stated - 1:  # an estimate, which a sound file may miss too
        warn(f"{complaint} Is it cut short?")


@contextmanager
def until_stopped(frames: Iterable[T]) -> Iterator[Iterator[T]]:
    """Gives the frames of a camera so that Ctrl-C or SIGTERM ends them, as a file's end would."""
    with StopRequests() as stop:
        yield itertools.takewhile(lambda _: stop.signal is None, frames)


def _count_frames(path: Path) -> int:
    with name_for_opencv(path) as name:
        capture = opencv().VideoCapture(name)
    count = sum(iter(capture.grab, False))
    capture.release()
    return int(count)


@contextmanager
def writing_movie(path: PathLike, frame_rate: float) -> Iterator[Callable[[Array], None]]:
    """Gives a function that adds a frame. The file appears once the block has ended well.

    All frames get the size of the first.
    """
    cv2, target = opencv(), Path(path).absolute()
    draft = target.with_name(f".{secrets.token_hex(4)}.part{target.suffix}")
    with naming("write the video", path):
        codec = _CODECS.get(target.suffix.lower(), "")
        require(codec, f"Its name must end in one of {', '.join(_CODECS)}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    writer, size, count = cv2.VideoWriter(), None, 0

    def add(frame: Array) -> None:
        nonlocal size, count
        if size is None:
            size = frame.shape[1::-1]
            with name_for_opencv(draft) as name:
                writer.open(name, cv2.VideoWriter.fourcc(*codec), frame_rate, size)
            require(writer.isOpened(), f'OpenCV cannot write the video "{path}". Try .avi.')
        writer.write(cv2.resize(frame, size))
        count += 1

    try:
        yield add
        writer.release()
        with naming("write the video", path):
            require(count, "It would have no frame.")
            stored = _count_frames(draft)  # since OpenCV does not tell when writing fails
            require(stored == count, f"It got {stored} of {count} frames. Is the disk full?")
            draft.replace(target)
    finally:
        writer.release()
        draft.unlink(missing_ok=True)
