"""Writing a video file that shows what the tracker found."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from blobgraph.errors import require
from blobgraph.experiments import name_for_opencv, opencv
from blobgraph.files import PathLike, naming
from blobgraph.ops import Array
from blobgraph.tracking.tracker import Estimate

_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_GREEN = 0, 255, 0


def draw(frame: Array, estimate: Estimate) -> Array:
    """A copy of the frame with the target's box, or with its mask and rotated box."""
    picture = frame.copy()
    if estimate.mask is not None:
        picture[estimate.mask, 2] = 255
    corners = estimate.box.corners() if estimate.polygon is None else estimate.polygon
    opencv().polylines(picture, [corners.round().astype(np.int32)], True, _GREEN, 2)
    return picture


@contextmanager
def writing_movie(
    path: PathLike, size: tuple[int, int], frame_rate: float
) -> Iterator[Callable[[Array], None]]:
    """Gives a function that adds a frame. The file appears once the block has ended well."""
    cv2, target = opencv(), Path(path).absolute()
    draft = target.with_name(f".{secrets.token_hex(4)}.part{target.suffix}")
    with naming("write the video", path):
        codec = _CODECS.get(target.suffix.lower(), "")
        require(codec, f"Its name must end in one of {', '.join(_CODECS)}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    with name_for_opencv(draft) as name:
        writer = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*codec), frame_rate, size)
    try:
        require(writer.isOpened(), f'OpenCV cannot write the video "{path}". Try .avi.')
        yield lambda frame: writer.write(cv2.resize(frame, size))
        writer.release()
        with naming("write the video", path):
            draft.replace(target)
    finally:
        writer.release()
        draft.unlink(missing_ok=True)
