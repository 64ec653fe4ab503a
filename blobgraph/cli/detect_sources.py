"""The pictures, videos and cameras that `blobgraph detect run` is given, and their drawings."""

import re
from dataclasses import dataclass
from pathlib import Path

from blobgraph.errors import require
from blobgraph.experiments import MOVIE_SUFFIXES, PICTURE_SUFFIXES, camera_index
from blobgraph.files import naming


@dataclass
class Source:
    origin: Path | int
    """A file, or a camera's index."""
    image_id: int | None = None
    """None if each frame is to get the next number."""
    drawing: Path | None = None

    def __str__(self) -> str:
        return f"camera {self.origin}" if self.is_camera else str(self.origin)

    @property
    def is_camera(self) -> bool:
        return isinstance(self.origin, int)

    @property
    def path(self) -> Path:
        """For a camera, a made-up one, after which its drawing is named."""
        return self.origin if isinstance(self.origin, Path) else Path(f"camera{self.origin}.mp4")

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in MOVIE_SUFFIXES


def find_sources(arguments: list[str]) -> list[Source]:
    """Pictures keep the numbers that they are named by, as COCO's are; or else get 1, 2, ..."""
    origins = dict.fromkeys(origin for argument in arguments for origin in _origins(argument))
    sources = list(map(Source, origins))
    if not any(source.is_video for source in sources):
        numbers = [int(each.path.stem) for each in sources if each.path.stem.isdecimal()]
        ids = numbers if len(set(numbers)) == len(sources) else range(1, len(sources) + 1)
        for source, number in zip(sources, ids):
            source.image_id = number
    return sources


def _origins(argument: str) -> list[Path | int]:
    if (index := camera_index(argument)) is not None:
        return [index]
    path = Path(argument)
    with naming("read", argument):
        hint = " A setting needs --set." if re.fullmatch(r"[A-Z_.]+", argument) else ""
        require(path.exists(), f"There is no such file or folder.{hint}")
        if not path.is_dir():
            return [path]
        files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
        pictures = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
        require(pictures, "The folder holds no pictures. A video must be named by itself.")
        return [*pictures]


def is_drawing(output: str | None) -> bool:
    """Whether an output is named as a picture or a video is."""
    path = Path(output or "")
    return path.suffix.lower() in (*PICTURE_SUFFIXES, *MOVIE_SUFFIXES) and not path.is_dir()


def name_drawing(sources: list[Source], path: Path, is_video: bool) -> None:
    """That of the only video, or of the only picture."""
    kind = "video" if is_video else "picture"
    fitting = [source for source in sources if source.is_video == is_video]
    require(
        len(fitting) == 1,
        f'"{path}" needs one {kind}, not {len(fitting)}. To draw every source, use --draw FOLDER.',
    )
    (source,) = fitting
    require(not source.drawing, f'The {kind} can go to "{source.drawing}" or "{path}", not both.')
    source.drawing = path


def name_drawings(sources: list[Source], folder: Path) -> None:
    """Under the sources' own names, but never on top of each other or of a source's neighbour."""
    files = [source.path for source in sources if not source.is_camera]
    if folder.resolve() in {file.parent.resolve() for file in files}:
        with naming("read", folder):
            files += folder.iterdir()
    taken = {str(file.resolve()).lower() for file in files}
    for source in (each for each in sources if not each.drawing):
        stem, suffix = source.path.stem, source.path.suffix
        if suffix.lower() not in (*PICTURE_SUFFIXES, ".avi", ".mkv", ".mov"):
            suffix = ".mp4" if source.is_video else ".png"
        drawing, number = folder / f"{stem}{suffix}", 1
        while str(drawing.resolve()).lower() in taken:
            number += 1
            drawing = folder / f"{stem}_{number}{suffix}"
        taken.add(str(drawing.resolve()).lower())
        source.drawing = drawing
