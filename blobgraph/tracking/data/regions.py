"""Text files with a region for each frame: ground truth, and trackers' results."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box

Region = Sequence[float]
"""x, y, width and height; or the four corners of a rotated box; or one of VOT's marks."""

LARGEST_FILE = 64 << 20
_FARTHEST = 1e9
_BLOCK = re.compile(r"(?s).{1,32768}[^\r\n]*\r?\n?")
"""Whole lines: enough to be parsed quickly, and few enough to be searched for a mistake."""
_LONGEST_BLOCK = 1 << 20
_SEPARATORS = str.maketrans(
    dict.fromkeys(';"\t\xa0\u2009\u202f\u3000', " ") | dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n")
)
_COMMA, _SPACE, _NEWLINE = b", \n"


class Regions(Sequence[Region]):
    """Like a list of tuples, but in one array, since a file may hold millions."""

    def __init__(self, numbers: Array, sizes: Array) -> None:
        self.numbers, self._ends = numbers, np.cumsum(sizes)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[place] for place in at]
        return tuple(self.numbers[self._ends[at - 1] if at else 0 : self._ends[at]].tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Regions) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


def read_regions(path: PathLike, counts: Sequence[int] = (4, 8)) -> Regions:
    """A region for each line that is not empty. `counts` says how many numbers a line may have.

    Commas, semicolons, tabs and spaces all separate numbers. NaN marks an invisible target.
    """
    with naming("read the boxes in", path):
        return _read(path, counts)


def read_flags(path: PathLike) -> Array:
    """Whether each of a file's numbers is above 0, be they in one line or in many."""
    with naming("read the flags in", path):
        return _read(path, ()).numbers > 0


def _read(path: PathLike, counts: Sequence[int]) -> Regions:
    with Path(path).open("rb") as file:
        data = file.read(LARGEST_FILE + 1)
    require(len(data) <= LARGEST_FILE, f"It is larger than {LARGEST_FILE >> 20} MiB.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Error(f"It is not text.{guess_kind(data)}") from None
    parts = []
    for block in _BLOCK.finditer(text):
        try:
            parts.append(_parse(block[0], counts, "It"))
        except Error:
            first = sum(len(b[0].splitlines()) for b in _BLOCK.finditer(text, 0, block.start())) + 1
            for number, line in enumerate(block[0].splitlines(), first):
                _parse(line, counts, f"Line {number}, {line[:60]!r:.60},")
            raise
    require(any(len(sizes) for _, sizes in parts), "The file is empty.")
    return Regions(*map(np.concatenate, zip(*parts)))


def _parse(text: str, counts: Sequence[int], place: str) -> tuple[Array, Array]:
    """All the numbers in these lines, and how many each has. With no `counts`, any will do."""
    require(not counts or len(text) <= _LONGEST_BLOCK, f"{place} is too long.")
    codes = np.frombuffer(text.translate(_SEPARATORS).encode("ascii", "replace"), np.uint8)
    is_word = (codes != _COMMA) & (codes != _SPACE) & (codes != _NEWLINE)
    starts, ends = np.flatnonzero(np.diff(is_word, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return np.zeros(0), np.zeros(0, int)
    lines = np.cumsum(codes == _NEWLINE, dtype=np.int32)[starts]
    sizes = np.bincount(lines)
    if (is_long := sizes > 4).any():
        is_inner = lines[1:] == lines[:-1]
        is_comma = (starts[1:] == ends[:-1] + 1) & (codes[ends[:-1]] == _COMMA)
        commas = np.bincount(lines[1:][is_inner & is_comma], minlength=len(sizes))
        require(
            not (is_long & (commas > 0) & (commas < sizes - 1)).any(),
            f"{place} seems to have decimal commas. Write 1.5, and one kind of separator.",
        )
    sizes = sizes[sizes > 0]
    if counts and len(wrong := sizes[~np.isin(sizes, counts)]):
        raise Error(f"{place} must hold {' or '.join(map(str, counts))} numbers, not {wrong[0]}.")
    try:
        words = np.where(is_word, codes, _SPACE).astype(np.uint8).tobytes().decode()
        numbers = np.loadtxt([words], comments=None, ndmin=1)
    except ValueError:
        numbers = np.zeros(0)
    require(len(numbers) == len(starts), f"{place} must hold nothing but numbers.")
    require(not (abs(numbers) > _FARTHEST).any(), f"{place} has a number that is too large.")
    return numbers, sizes


def parse_box(text: str) -> Box:
    place = f'The box "{text}"'
    numbers, _ = _parse(" ".join(text.strip("()[] ").splitlines()), (4,), place)
    require(len(numbers), f"{place} must hold 4 numbers.")
    return Box(*numbers.tolist())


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
