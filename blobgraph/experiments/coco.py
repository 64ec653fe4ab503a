"""Labels in COCO's JSON format, checked as they are read."""

import json
import math
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, TypeAlias

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.files import PathLike, guess_kind, naming

__all__ = ["Annotation", "Category", "Dataset", "Image", "Segmentation", "read_coco"]

Segmentation: TypeAlias = list[list[float]] | dict[str, Any]
"""Polygons as x, y, x, y, ...; or run lengths, with the keys "size" and "counts"."""

MAX_SIDE = 1 << 16
_FORMS: Final = "NFC", "NFD"
_FARTHEST = 1 << 20  # pixels; rasterising a polygon takes memory in proportion to its outline


@dataclass(frozen=True)
class Category:
    id: int
    name: str
    keypoints: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Annotation:
    id: int | str
    category_id: int
    box: tuple[float, float, float, float]
    """x, y, width and height, as written: it may be empty, or reach over the image's edge."""
    area: float
    """As written; in the place of a missing one or of 0, that of the mask or else of the box."""
    is_crowd: bool = False
    is_ignored: bool = False
    segmentation: Segmentation | None = None
    keypoints: tuple[float, ...] = ()
    """x, y and visibility of each keypoint."""


@dataclass(frozen=True, slots=True)
class Image:
    id: int | str
    path: Path
    width: int
    height: int
    annotations: list[Annotation] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    path: Path
    categories: list[Category]
    """In the order of the file."""
    images: list[Image]
    """In the order of their ids."""


def read_coco(path: PathLike, image_folder: PathLike | None = None) -> Dataset:
    """The data set in a COCO file, all of whose images exist.

    Without `image_folder`, they are sought beside the file and beside its folder: directly, in
    `images`, and in a folder named like the file's end (`val2017` for `instances_val2017.json`).
    """
    with naming("read the annotations", path):
        file = Path(path).expanduser()
        content = _parse(file.read_bytes())
        categories = _categories(_records(content, "categories"))
        listed = _records(content, "images")
        folder = _find_folder(file, listed) if image_folder is None else Path(image_folder)
        images = _images(listed, folder.expanduser())
        labels = _records(content, "annotations") if "annotations" in content else []
        for number, record in enumerate(labels, 1):
            with _about("annotation", record, number):
                image_id = _identifier(record, "image_id")
                require(image_id in images, f'its image_id {image_id!r} is not in "images".')
                image = images[image_id]
                image.annotations.append(_annotation(record, number, image, categories))
        ordered = sorted(images.values(), key=lambda image: (isinstance(image.id, str), image.id))
        if missing := [image.path for image in ordered if not image.path.is_file()]:
            raise Error(
                f'{len(missing)} of its {len(ordered)} images are missing, first "{missing[0]}". '
                "Give the folder in which their file names start."
            )
    return Dataset(file, list(categories.values()), ordered)


def _parse(data: bytes) -> dict[str, Any]:
    require(data.strip(), "The file is empty.")
    try:
        content = json.loads(data)  # which sees to a BOM and to UTF-16
    except (ValueError, RecursionError) as error:
        raise Error(f"It is not valid JSON ({error}).{guess_kind(data)}") from None
    if not isinstance(content, dict):
        raise Error('It must be an object with "images", "annotations" and "categories".')
    return content


def _records(content: dict[str, Any], key: str) -> list[dict[str, Any]]:
    records = content.get(key)
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise Error(f'It needs "{key}", a list of objects.')
    return records


@contextmanager
def _about(kind: str, record: dict[str, Any], number: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        which = f"with the id {record['id']!r:.40}" if "id" in record else f"number {number}"
        raise Error(f"In the {kind} {which}, {error}") from None


def _identifier(record: dict[str, Any], key: str) -> int | str:
    return record[key] if isinstance(record.get(key), str) else _whole(record, key)


def _whole(record: dict[str, Any], key: str) -> int:
    require(key in record, f'"{key}" is missing.')
    value = record[key]
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    require(is_whole, f'"{key}" must be a whole number, not {value!r:.40}.')
    return int(value)


def _are_coordinates(values: Any) -> bool:
    return isinstance(values, list) and all(
        type(value) in (int, float) and abs(value) <= _FARTHEST for value in values
    )


def _categories(records: list[dict[str, Any]]) -> dict[int, Category]:
    categories: dict[int, Category] = {}
    for number, record in enumerate(records, 1):
        with _about("category", record, number):
            key, keypoints = _whole(record, "id"), record.get("keypoints") or []
            require(key not in categories, "the id is used twice.")
            require(isinstance(keypoints, list), '"keypoints" must be a list of names.')
            name = str(key if record.get("name") is None else record["name"])
            categories[key] = Category(key, name, tuple(map(str, keypoints)))
    return categories


def _relative_path(record: dict[str, Any]) -> str:
    return str(record.get("file_name", "")).replace("\\", "/")


def _spelt(folder: Path, name: str) -> Path:
    """The file's path, trying each Unicode normal form, since copying from a Mac may change it."""
    forms = [] if name.isascii() else [name, *(unicodedata.normalize(f, name) for f in _FORMS)]
    return folder / next((form for form in forms if (folder / form).is_file()), name)


def _find_folder(file: Path, images: Sequence[dict[str, Any]]) -> Path:
    split = file.stem.rpartition("_")[2]
    roots = file.parent, file.absolute().parent.parent
    folders = [root / name for root in roots for name in ("", split, f"images/{split}", "images")]
    names = [_relative_path(record) for record in images[:20]]
    return max(folders, key=lambda folder: sum((folder / name).is_file() for name in names))


def _images(records: list[dict[str, Any]], folder: Path) -> dict[int | str, Image]:
    images: dict[int | str, Image] = {}
    for number, record in enumerate(records, 1):
        with _about("image", record, number):
            key, sides = _identifier(record, "id"), [_whole(record, s) for s in ("width", "height")]
            require(key not in images, "the id is used twice.")
            require(isinstance(record.get("file_name"), str), '"file_name" is missing.')
            require(
                all(0 < side <= MAX_SIDE for side in sides),
                f"the width and height must lie in 1..{MAX_SIDE}, but are {sides}.",
            )
            images[key] = Image(key, _spelt(folder, _relative_path(record)), sides[0], sides[1])
    return images


def _annotation(
    record: dict[str, Any], number: int, image: Image, categories: dict[int, Category]
) -> Annotation:
    category_id, box = _whole(record, "category_id"), record.get("bbox", [])
    require(category_id in categories, f'its category_id {category_id} is not in "categories".')
    if not (_are_coordinates(box) and len(box) == 4 and min(box[2:]) >= 0):
        raise Error(f'"bbox" must be [x, y, width, height] in pixels, not {box!r:.80}.')
    mask = _segmentation(record.get("segmentation"), image)
    area = record.get("area") or 0
    require(type(area) in (int, float) and abs(area) < 1e30, '"area" must be a number.')
    # Labelling tools write 0 or -1 for what they have not worked out.
    if mask and not any(box[2:]):
        box = _box_of(mask)
    if area <= 0:
        area = (mask and _area_of(mask)) or box[2] * box[3]
    keypoints = record.get("keypoints") or []
    require(
        _are_coordinates(keypoints) and len(keypoints) % 3 == 0,
        '"keypoints" must be numbers: x, y and visibility for each.',
    )
    if keypoints and (named := len(categories[category_id].keypoints)):
        count = len(keypoints) // 3
        require(count == named, f"there are {count} keypoints, but its category names {named}.")
    return Annotation(
        record.get("id", number),
        category_id,
        (box[0], box[1], box[2], box[3]),
        area,
        _flag(record, "iscrowd"),
        _flag(record, "ignore"),
        mask,
        tuple(keypoints),
    )


def _area_of(mask: Segmentation) -> float:
    if isinstance(mask, dict):
        return float(sum(mask["counts"][1::2]))
    corners = [np.array(polygon, float).view(complex) for polygon in mask]
    return float(sum(abs(np.vdot(z, np.roll(z, 1)).imag) for z in corners) / 2)


def _box_of(mask: Segmentation) -> list[float]:
    if isinstance(mask, list):
        points = np.concatenate(mask).reshape(-1, 2)
        return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]
    height, lengths, ends = mask["size"][0], mask["counts"][1::2], np.cumsum(mask["counts"])[1::2]
    filled = np.array(lengths) > 0
    if not filled.any():
        return [0, 0, 0, 0]
    (left, top), (right, bottom) = (
        np.divmod(x[filled], height) for x in (ends - lengths, ends - 1)
    )
    # Runs go down the columns, so one that passes into the next touches both edges.
    y1, y2 = (0, height - 1) if (left < right).any() else (top.min(), bottom.max())
    return [int(x) for x in (left[0], y1, right[-1] - left[0] + 1, y2 - y1 + 1)]


def _flag(record: dict[str, Any], key: str) -> bool:
    value = record.get(key) or 0
    require(value in (0, 1), f'"{key}" must be 0 or 1, not {value!r:.40}.')
    return bool(value)


def _segmentation(value: Any, image: Image) -> Segmentation | None:
    if not value:
        return None
    if isinstance(value, dict):
        size, counts = [image.height, image.width], value.get("counts")
        require(value.get("size") == size, f'the mask\'s "size" must be that of its image, {size}.')
        runs = _unpack_runs(counts) if isinstance(counts, str) else counts
        is_list = isinstance(runs, list) and all(type(run) is int and run >= 0 for run in runs)
        require(
            is_list and sum(runs or ()) == math.prod(size),
            f'the mask\'s "counts" must be run lengths that add up to {math.prod(size)} pixels.',
        )
        return {"size": size, "counts": runs}
    require(
        isinstance(value, list) and all(_are_coordinates(p) and len(p) % 2 == 0 for p in value),
        '"segmentation" must be a list of polygons, each [x, y, x, y, ...], or run lengths.',
    )
    return [polygon for polygon in value if len(polygon) >= 6] or None


def _unpack_runs(text: str) -> list[int] | None:
    """COCO's text form: five bits to a letter, and from the fourth run on a difference."""
    runs: list[int] = []
    value = shift = 0
    for letter in text:
        bits = ord(letter) - 48
        if not 0 <= bits < 64 or shift > 40:
            return None
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32:
            value -= (1 << shift) if bits & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return None if shift else runs
