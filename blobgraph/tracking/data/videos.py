"""Finding and reading videos: files, folders of frames, and the benchmarks' layouts."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from blobgraph.errors import Error, require
from blobgraph.experiments import (
    MOVIE_SUFFIXES,
    PICTURE_SUFFIXES,
    USUAL_FRAME_RATE,
    Movie,
    read_picture,
)
from blobgraph.files import PathLike, naming
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box
from blobgraph.tracking.data.regions import Region, as_box, read_flags, read_regions

_PICTURES = *PICTURE_SUFFIXES, ".pgm", ".ppm"
_FRAME_FOLDERS = "img", "color", "images", "frames"
_LABEL_FILE = re.compile(r"(?i)groundtruth(?:_rect)?(\.\d+)?\.txt")

# GOT-10k's and LaSOT's files with a number for each frame, and whether 0 means that it shows.
_FLAG_FILES = {
    "cover.label": False,
    "absence.label": True,
    "full_occlusion.txt": True,
    "out_of_view.txt": True,
}

# The sequences of OTB that label only some of their frames.
_OTB_SPANS = {
    "David": slice(299, 770),
    "Diving": slice(0, 215),
    "Football1": slice(0, 74),
    "Freeman3": slice(0, 460),
    "Freeman4": slice(0, 283),
}


@dataclass(frozen=True)
class Video:
    """Frames, and where one target is in them as far as that is known."""

    name: str
    path: Path
    """The video file, or the folder."""
    files: Sequence[Path] = ()
    """The frames, unless it is a video file."""
    truth: Sequence[Region] = ()
    truth_path: Path | None = None

    def frames(self) -> Iterator[Array]:
        """As BGR pictures."""
        if self.files:
            return map(read_picture, self.files)
        return iter(Movie(self.path, len(self.truth)))

    def frame_rate(self) -> float:
        return USUAL_FRAME_RATE if self.files else Movie(self.path).frame_rate

    def frame_size(self) -> tuple[int, int]:
        """The width and height of the first frame."""
        height, width, _ = next(self.frames()).shape
        return width, height

    def visibility(self, flag_files: Collection[str] | None = None) -> list[bool]:
        """For each label, whether the target shows: by its box, and by the benchmark's flags.

        `flag_files` names those that count, if not all do.
        """
        shows = [not as_box(region).is_empty for region in self.truth]
        for path in _entries(self.path) if self.path.is_dir() else ():
            if (name := path.name.lower()) in (flag_files or _FLAG_FILES):
                flags = read_flags(path)
                require(
                    len(flags) == len(shows),
                    f'"{path}" has {len(flags)} numbers, but there are {len(shows)} boxes.',
                )
                shows = ((flags != _FLAG_FILES[name]) & shows).tolist()
        return shows

    def first_box(self) -> Box:
        """The target in the first frame, checked against that frame."""
        require(self.truth, f'"{self.path}" has no ground truth, such as groundtruth_rect.txt.')
        box, size = as_box(self.truth[0]), self.frame_size()
        with naming("start from the first box in", self.truth_path or self.path):
            box.check_within(*size)
        return box

    def check_fully_labelled(self) -> None:
        require(self.truth, f'"{self.path}" has no ground truth, such as groundtruth_rect.txt.')
        count = len(self.files) or sum(1 for _ in self.frames())
        require(
            len(self.truth) == count,
            f'"{self.truth_path}" has {len(self.truth)} boxes, but "{self.path}" {count} frames.',
        )


def _entries(folder: Path) -> list[Path]:
    """The folder's entries without hidden files, in natural order: 2.jpg before 10.jpg."""

    def order(path: Path) -> list[int | str]:
        parts = re.split(r"([0-9]+)", path.name.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    with naming("read the folder", folder):
        return sorted((p for p in folder.iterdir() if not p.name.startswith(".")), key=order)


def _labelled(video: Video, path: Path, target: str = "") -> Video:
    truth, files = read_regions(path), video.files
    if len(span := files[_OTB_SPANS.get(video.name, slice(None))]) == len(truth):
        files = span
    return replace(video, name=video.name + target, files=files, truth=truth, truth_path=path)


def _videos_at(path: Path, with_truth: bool = True) -> list[Video]:
    """A Video for each labelled target, if the path is a video file or a sequence's folder."""
    if not path.is_dir():
        video, beside = Video(path.stem, path), path.with_suffix(".txt")
        return [_labelled(video, beside) if with_truth and beside.is_file() else video]
    entries = _entries(path)
    folders = [p for p in entries if p.name.lower() in _FRAME_FOLDERS and p.is_dir()]
    pictures = ([p for p in _entries(f) if p.suffix.lower() in _PICTURES] for f in [*folders, path])
    if not (files := next(filter(None, pictures), None)):
        return []
    video = Video(path.resolve().name, path, files)
    if not with_truth:
        return [video]
    labels = [(p, match[1] or "") for p in entries if (match := _LABEL_FILE.fullmatch(p.name))]
    # OTB's Human4 has an empty file for a target that was withdrawn.
    kept = [(p, target) for p, target in labels if p.stat().st_size or len(labels) == 1]
    return [_labelled(video, p, target if len(kept) > 1 else "") for p, target in kept] or [video]


def _existing(path: PathLike) -> Path:
    found = Path(path).expanduser()
    require(found.exists(), f'There is no file or folder "{path}".')
    return found


def open_video(path: PathLike, with_truth: bool = True) -> Video:
    """A video file, a folder of frames, or a sequence of OTB, VOT, GOT-10k or LaSOT.

    The ground truth of `clip.mp4` is `clip.txt`. Of several labelled targets, it takes the first.
    """
    videos = _videos_at(_existing(path), with_truth)
    require(videos, f'There are no pictures in "{path}", nor in a folder "img" there.')
    return videos[0]


def find_videos(path: PathLike) -> list[Video]:
    """The labelled videos in a folder or in pysot's JSON listing, or the one that `path` is."""
    root = _existing(path)
    if root.suffix.lower() == ".json":
        return _listed_videos(root)
    videos = [video for video in _videos_at(root) if video.truth]
    if not videos and root.is_dir():
        inside = [p for p in _entries(root) if p.is_dir() or p.suffix.lower() in MOVIE_SUFFIXES]
        videos = [video for entry in inside for video in _videos_at(entry)]
    require(
        any(video.truth for video in videos),
        f'There is no labelled video in "{path}". That is a folder of frames with '
        "groundtruth_rect.txt or groundtruth.txt, or a file clip.mp4 with clip.txt.",
    )
    return videos


def check_names(videos: Sequence[Video]) -> None:
    """Refuse two videos of one name, since their results and crops would overwrite each other."""
    seen: dict[str, Video] = {}
    for video in videos:
        if video.name in seen:
            raise Error(
                f'"{seen[video.name].path}" and "{video.path}" have the same name. Rename one.'
            )
        seen[video.name] = video


def _listed_videos(path: Path) -> list[Video]:
    with naming("read the listing", path):
        try:
            videos = [
                Video(
                    name,
                    path.parent / entry["video_dir"],
                    [path.parent / file for file in entry["img_names"]],
                    [tuple(map(float, region)) for region in entry["gt_rect"]],
                    path,
                )
                for name, entry in json.loads(path.read_bytes()).items()
            ]
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise Error(
                "It must be JSON that gives video_dir, img_names and gt_rect for each video's name "
                f"({type(error).__name__}: {error})."
            ) from None
        require(videos, "It lists no video.")
        for video in videos:
            require(re.fullmatch(r"[^./\\\0][^/\\\0]*", video.name), f"{video.name!r} is no name.")
            require(video.files, f"{video.name} has no frames.")
            require(
                all(len(region) in (4, 8) for region in video.truth),
                f"Each of {video.name}'s gt_rect must have 4 or 8 numbers.",
            )
            for file in video.files:
                require(file.is_file(), f'The frame "{file}" is missing.')
    return videos
