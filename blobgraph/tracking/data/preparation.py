"""Cropping labelled pictures into the layout that training reads."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from blobgraph.errors import require
from blobgraph.experiments import Prefetcher, as_bgr, check_picture, read_picture, write_picture
from blobgraph.experiments.coco import read_coco
from blobgraph.files import PathLike, atomic_write, naming
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box, with_context
from blobgraph.tracking.data.crops import mean_color, warp
from blobgraph.tracking.data.regions import as_box
from blobgraph.tracking.data.videos import Video, check_names, find_videos
from blobgraph.tracking.settings import SetSettings

CROP_SIDE = 511
CONTEXT_SIDE = 127
"""In a crop, the side of the target with its context."""


class LabelledFrame(NamedTuple):
    """A still picture is a video of one frame."""

    video: str
    number: int
    picture: Array | Path
    boxes: Mapping[int, Box]
    """By track: the same number in one video is the same object."""


def crop_name(frame: int, track: str) -> str:
    return f"{frame:06d}.{track}.x.jpg"


def coco_frames(annotations: PathLike, images: PathLike | None = None) -> list[LabelledFrame]:
    """The pictures of a COCO file, with a track for each object that is no crowd, nor ignored."""
    listed, frames = read_coco(annotations, images).images, []
    for image, name in zip(listed, _distinct_names([image.path for image in listed])):
        boxes = {
            track: Box(*a.box)
            for track, a in enumerate(image.annotations)
            if not (a.is_crowd or a.is_ignored)
        }
        if boxes:
            check_picture(image.path, image.width, image.height)
        frames.append(LabelledFrame(name, 0, image.path, boxes))
    return frames


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each path from the folder that they share, without its suffix where that is enough."""
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    start = Path(os.path.commonpath([path.parent for path in whole] or [Path()])).parent
    names, taken = [], set()
    for number, path in enumerate(whole):
        name = str(path.relative_to(start).with_name(path.stem))
        while name.lower() in taken:
            name += f"_{number}"
        taken.add(name.lower())
        names.append(name)
    return names


def video_frames(folder: PathLike) -> Iterator[LabelledFrame]:
    """The frames that show the target, in the videos that `find_videos` finds.

    All their labels are checked first.
    """
    videos = find_videos(folder)
    check_names(videos)
    for video in videos:
        video.check_fully_labelled()
    visibilities = [video.visibility() for video in videos]
    return (
        LabelledFrame(video.name, number, picture, {0: as_box(video.truth[number])})
        for video, shows in zip(videos, visibilities)
        for number, picture in enumerate(_pictures_of(video))
        if shows[number]
    )


def _pictures_of(video: Video) -> Iterable[Array | Path]:
    """The frames: paths where there are files, so that the cropping threads decode them."""
    return video.files or video.frames()


def prepare(frames: Iterable[LabelledFrame], folder: PathLike, threads: int = 2) -> SetSettings:
    """Write `crop511/` and `train.json`, and return them as a data set's settings.

    Boxes that are empty or off their frame mark an invisible target, and are left out.
    """
    root, listing_path = Path(folder, f"crop{CROP_SIDE}"), Path(folder, "train.json")
    require(
        root.is_dir() or not listing_path.exists(),  # without crops, it is no earlier listing
        f'Writing "{listing_path}" would destroy what it holds now. Choose another folder.',
    )
    listing: dict[str, dict[str, dict[str, Any]]] = {}
    with Prefetcher(lambda frame: _write_crops(frame, root), frames, threads) as written:
        for video, number, boxes in written:
            for track, box in boxes.items():
                known = listing.setdefault(video, {}).setdefault(track, {})
                require(
                    f"{number:06d}" not in known,
                    f'Two pictures or videos are both named "{video}". Rename one.',
                )
                known[f"{number:06d}"] = box.corners()[::2].ravel().round(3).tolist()
    require(listing, "There is not one box to crop.")
    with naming("write the listing", listing_path), atomic_write(listing_path) as file:
        file.write(json.dumps(listing).encode())
    return SetSettings(str(root), str(listing_path))


def _write_crops(frame: LabelledFrame, root: Path) -> tuple[str, int, dict[str, Box]]:
    source, folder = frame.picture, root / frame.video
    picture = read_picture(source) if isinstance(source, Path) else as_bgr(source)
    outside, size = mean_color(picture), (picture.shape[1], picture.shape[0])
    boxes = {f"{track:02d}": box for track, box in frame.boxes.items() if box.is_within(*size)}
    for track, box in boxes.items():
        with naming("make the folder", folder):
            folder.mkdir(parents=True, exist_ok=True)
        side = with_context(box.width, box.height) * CROP_SIDE / CONTEXT_SIDE
        crop = warp(picture, Box.around(*box.center, side, side), (CROP_SIDE, CROP_SIDE), outside)
        write_picture(folder / crop_name(frame.number, track), crop)
    return frame.video, frame.number, boxes
