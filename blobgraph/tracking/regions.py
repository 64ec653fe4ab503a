"""Text files with a region for each frame: ground truth, and trackers' results."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box

Region = Sequence[float]
"""x, y, width and height; or the four corners of a rotated box; or one of VOT's marks."""

LARGEST_FILE = 64 << 20
_FARTHEST = 1e9
_WORD = re.compile(r"[^\s,;]+")


def read_regions(path: PathLike, counts: Sequence[int] = (4, 8)) -> list[Region]:
    """A region for each line that is not empty. `counts` says how many numbers a line may have.

    Commas, semicolons, tabs and spaces all separate numbers. NaN marks an invisible target.
    """
    with naming("read the boxes in", path), Path(path).open("rb") as file:
        data = file.read(LARGEST_FILE + 1)
        require(len(data) <= LARGEST_FILE, f"It is larger than {LARGEST_FILE >> 20} MiB.")
        try:
            lines = data.decode(json.detect_encoding(data)).splitlines()
        except UnicodeDecodeError:
            raise Error(f"It is not text.{guess_kind(data)}") from None
        regions = []
        for number, line in enumerate(lines, 1):
            if _WORD.search(line):
                regions.append(_parse(line, counts, f"Line {number}, {line!r:.60},"))
        require(regions, "The file is empty.")
        return regions


def _parse(text: str, counts: Sequence[int], place: str) -> Region:
    words, wanted = _WORD.findall(text), " or ".join(map(str, counts))
    has_mixed_separators = re.search(r"\d,\d", text) and re.search(r'\d,?[\s;"][\s;",]*-?\d', text)
    require(
        not (has_mixed_separators and len(words) > 4),
        f"{place} seems to have decimal commas. Write 1.5, and one kind of separator.",
    )
    require(len(words) in counts, f"{place} must hold {wanted} numbers, not {len(words)}.")
    try:
        numbers = tuple(float(word.strip('"')) for word in words)
    except ValueError:
        raise Error(f"{place} must hold nothing but numbers.") from None
    require(
        not any(abs(x) > _FARTHEST for x in numbers), f"{place} has a number that is too large."
    )
    return numbers


def parse_box(text: str) -> Box:
    return Box(*_parse(text.strip("()[] "), (4,), f'The box "{text}"'))


def write_regions(regions: Iterable[Region], path: PathLike) -> None:
    lines = (",".join(f"{round(float(x), 4):.12g}" for x in region) + "\n" for region in regions)
    text = "".join(lines)
    with naming("write", path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(text.encode())


def as_polygon(region: Region) -> Array:
    return Box(*region).corners() if len(region) == 4 else np.reshape(region, (4, 2))


def as_box(region: Region) -> Box:
    """For a rotated box, the upright one with its centre and area and its bounds' shape."""
    if len(region) == 4:
        return Box(*region)
    corners = as_polygon(region)
    bounds = np.ptp(corners, axis=0)
    if not bounds.prod() > 0:
        return Box(0, 0, 0, 0)
    area = math.dist(corners[0], corners[1]) * math.dist(corners[1], corners[2])
    return Box.around(*corners.mean(axis=0), *(bounds * math.sqrt(area / bounds.prod()) + 1))
