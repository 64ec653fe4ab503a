"""Snapshots: safetensors files whose metadata says where training stood."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blobgraph import __version__
from blobgraph.errors import Error, import_extra, require, warn
from blobgraph.experiments.order import Position
from blobgraph.experiments.yaml_files import parse_yaml
from blobgraph.files import FileError, PathLike, atomic_write, naming
from blobgraph.graph.spec import Array
from blobgraph.io import read_weights
from blobgraph.io.arrays import write_safetensors
from blobgraph.proto.dtypes import kind_of

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
_KEY = "blobgraph.snapshot"


@dataclass(frozen=True)
class Snapshot:
    """All that the rest of a run depends on. The seed and the position are its random state."""

    state: Mapping[str, Array]
    position: Position
    seed: int
    settings: str = ""
    data: str = ""
    """A digest of what it was trained on, if that is known."""


class _Facts(NamedTuple):
    serial: int
    """Counts the snapshots of a folder, since neither times nor steps need to rise."""
    step: int
    sample: int
    seed: int
    settings: str
    data: str


def write_snapshot(snapshot: Snapshot, path: Path) -> None:
    """Refuses NaN and infinity, so that the newest snapshot is always one to resume from."""
    with naming("write the snapshot", path):
        arrays = {str(name): np.asarray(x, order="C") for name, x in snapshot.state.items()}
        for name, array in arrays.items():
            require(kind_of(array.dtype) in "fiub", f'"{name}" holds no numbers.')
            require(
                np.isfinite(array).all(),
                f'"{name}" holds NaN or infinity. Lower the learning rate, and resume.',
            )
        serial = 1 + max(_serials(path.parent).values(), default=0)
        position = snapshot.position
        facts = _Facts(
            serial, position.step, position.sample, snapshot.seed, snapshot.settings, snapshot.data
        )
        text = json.dumps({"format": FORMAT_VERSION, "version": __version__, **facts._asdict()})
        with atomic_write(path) as file:
            write_safetensors(arrays, file, {_KEY: text})


def read_snapshot(path: PathLike) -> Snapshot:
    """For its weights alone, `io.read_weights` will do."""
    state = read_weights(path, keep_bfloat16=True)
    facts = _read_facts(path)
    if facts is None:
        raise Error(f'"{path}" holds weights, but is no snapshot from which training can resume.')
    return Snapshot(
        state, Position(facts.step, facts.sample), facts.seed, facts.settings, facts.data
    )


def recorded_settings(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in a checkpoint's metadata, if it is a snapshot's; otherwise none."""
    try:
        text = _parse(json.loads(metadata[_KEY])).settings if _KEY in metadata else ""
    except (ValueError, LookupError, TypeError) as error:
        raise Error(f"The snapshot is damaged ({error}).") from None
    return parse_yaml(text) if text else {}


def newest_snapshot(folder: PathLike) -> Path | None:
    """The one that was written last. Damaged ones are passed over, with a warning."""
    serials = _serials(Path(folder), warns=True)
    return max(serials, key=serials.__getitem__, default=None)


class _Damaged(FileError):
    """A file that is no use to any version."""


def _serials(folder: Path, warns: bool = False) -> dict[Path, int]:
    serials = {}
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        try:
            if facts := _read_facts(path):
                serials[path] = facts.serial
        except _Damaged as error:
            if warns:
                warn(f"{error} It is passed over.")
    return serials


def _read_facts(path: PathLike) -> _Facts | None:
    safetensors = import_extra("safetensors", "experiments", "Reading a snapshot")
    with naming("read the snapshot", path):
        try:
            with safetensors.safe_open(path, "numpy") as file:
                text = (file.metadata() or {}).get(_KEY)
            return None if text is None else _parse(json.loads(text))
        except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
            raise _Damaged(f'The snapshot "{path}" is cut short or damaged ({error}).') from None


def _parse(fields: dict[str, Any]) -> _Facts:
    require(
        fields["format"] == FORMAT_VERSION,
        f"It has the format {fields['format']}, but blobgraph {__version__} knows only "
        f"{FORMAT_VERSION}. Resume with the version that wrote it, {fields.get('version')}.",
    )
    fields.setdefault("data", "")  # which the first snapshots lack
    facts = _Facts(*(fields[name] for name in _Facts._fields))
    if (
        list(map(type, facts)) != [int, int, int, int, str, str]
        or min(facts.step, facts.sample) < 0
    ):
        raise ValueError("its position is not valid")
    return facts
