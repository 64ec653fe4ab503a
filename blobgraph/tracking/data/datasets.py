"""Data sets in pysot's layout, and drawing pairs of crops from a mixture of them."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.experiments import Shuffled, data_digest
from blobgraph.files import guess_kind, naming
from blobgraph.ops import Array
from blobgraph.tracking.data.preparation import crop_name
from blobgraph.tracking.settings import DatasetSettings, SetSettings


class Crop(NamedTuple):
    path: Path
    width: float
    height: float
    """The target's size in the original frame."""


class _Track(NamedTuple):
    folder: Path
    name: str
    frames: Array
    """A row of number, width and height for each frame, in order."""

    def crop(self, index: int) -> Crop:
        number, width, height = self.frames[index]
        return Crop(self.folder / crop_name(int(number), self.name), width, height)


class CropSet:
    """One data set, all of whose crops were seen to exist."""

    def __init__(self, name: str, settings: SetSettings) -> None:
        require(settings.root and settings.anno, f"DATASET.{name} needs both ROOT and ANNO.")
        self.name, self.frame_range = name, settings.frame_range
        root = Path(settings.root).expanduser()
        with naming(f"read DATASET.{name}.ANNO,", settings.anno):
            self.videos = _read_listing(Path(settings.anno).expanduser(), root)
        self.uses = len(self.videos) if settings.num_use < 0 else settings.num_use
        require(root.is_dir(), f'DATASET.{name}.ROOT, "{root}", is no folder.')
        for tracks in self.videos:
            self._check_crops(tracks)

    def _check_crops(self, tracks: list[_Track]) -> None:
        folder = tracks[0].folder
        present = set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208
        for track in tracks:
            for number in track.frames[:, 0].astype(int).tolist():
                if (file := crop_name(number, track.name)) not in present:
                    raise Error(
                        f'The crop "{folder / file}" of DATASET.{self.name} is missing. Check '
                        "ROOT, or run `blobgraph track prepare` again."
                    )

    def pair(self, video: int, random: np.random.Generator) -> tuple[Crop, Crop]:
        """One of the video's objects, in two frames that are near each other."""
        tracks = self.videos[video]
        track = tracks[random.integers(len(tracks))]
        first = int(random.integers(len(track.frames)))
        low, high = first - self.frame_range, first + self.frame_range + 1
        second = int(random.integers(max(low, 0), min(high, len(track.frames))))
        return track.crop(first), track.crop(second)

    def digest(self) -> str:
        """A hash of the labels and of some crops, which stays the same if the set is moved."""
        tracks = [track for video in self.videos for track in video]
        firsts = [video[0].crop(0).path for video in self.videos]
        return data_digest((track.frames.tobytes() for track in tracks), firsts)

    def any_crop(self, random: np.random.Generator) -> Crop:
        return self.pair(int(random.integers(len(self.videos))), random)[0]


def _read_listing(path: Path, root: Path) -> list[list[_Track]]:
    data = path.read_bytes()
    try:
        listing = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Error(f"It is not valid JSON ({error}).{guess_kind(data)}") from None
    require(
        not isinstance(_items(listing, "It").get("annotations"), list),
        "It is in COCO's format. Convert it with `blobgraph track prepare`.",
    )
    videos = []
    for video, entry in listing.items():
        folder, tracks = root / video, []
        for name, boxes in _items(entry, f'The video "{video}"').items():
            place = f'Track "{name}" of "{video}"'
            numbered = {int(k): box for k, box in _items(boxes, place).items() if k.isdecimal()}
            rows = sorted((number, *_size_of(box, place)) for number, box in numbered.items())
            if visible := [row for row in rows if min(row[1:]) > 0]:
                tracks.append(_Track(folder, name, np.array(visible, float)))
        videos += [tracks] * bool(tracks)
    require(videos, "It has no box that is not empty.")
    return videos


def _items(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Error(f"{place} must be an object, as in {{video: {{track: {{frame: box}}}}}}.")
    return value


def _size_of(box: Any, place: str) -> tuple[float, float]:
    is_list = isinstance(box, list) and len(box) in (2, 4)
    if not (is_list and all(type(x) in (int, float) and abs(x) < 1e9 for x in box)):
        raise Error(f"{place} has the box {box!r:.60}, which is not [x1, y1, x2, y2] nor [w, h].")
    return (box[0], box[1]) if len(box) == 2 else (box[2] - box[0], box[3] - box[1])


class Mixture:
    """Shuffled passes over a pool, to which each set gives NUM_USE videos."""

    def __init__(self, settings: DatasetSettings, seed: int) -> None:
        require(settings.names, "There is no data to train on. Give --data, or DATASET.NAMES.")
        known = {name.lower(): entry for name, entry in settings.sets.items()}
        for name in settings.names:
            require(
                name.lower() in known,
                f'DATASET.NAMES lists "{name}", but there is no DATASET.{name} with its ROOT and '
                f"ANNO.{did_you_mean(name, settings.sets)}",
            )
        self.sets = [CropSet(name, known[name.lower()]) for name in settings.names]
        self._picks = [Shuffled(len(s.videos), seed, "videos", s.name) for s in self.sets]
        self._starts = np.cumsum([0, *(crops.uses for crops in self.sets)])
        require(self._starts[-1], "DATASET.NAMES and the sets' NUM_USE leave no video to train on.")
        self._order = Shuffled(int(self._starts[-1]), seed, "pool")
        self._negatives = settings.neg
        wanted = settings.videos_per_epoch
        self.per_epoch = wanted if wanted > 0 else self._order.count

    def pair(self, index: int, random: np.random.Generator) -> tuple[Crop, Crop, bool]:
        """A template, a search crop, and whether they show the same object."""
        place = self._order[index]
        which = int(np.searchsorted(self._starts, place, side="right")) - 1
        video = self._picks[which][place - int(self._starts[which])]
        template, search = self.sets[which].pair(video, random)
        if random.random() >= self._negatives:
            return template, search, True
        other = self.sets[random.integers(len(self.sets))].any_crop(random)
        return template, other, _track_of(other) == _track_of(template)


def _track_of(crop: Crop) -> tuple[Path, str]:
    return crop.path.parent, crop.path.name.partition(".")[2]
