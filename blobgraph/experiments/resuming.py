"""Whether a snapshot belongs to the run that is asked for."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from blobgraph.errors import Error
from blobgraph.experiments.snapshots import Snapshot
from blobgraph.experiments.yaml_files import parse_yaml
from blobgraph.files import naming

_SAMPLED_FILES = 256
_SHOWN_CHANGES = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResumeRules:
    """Which settings may differ from a snapshot's, as patterns like "SOLVER.*"."""

    incidental: Sequence[str] = ()
    """Those that do not change what is learnt."""
    adjustable: Sequence[str] = ("*",)
    """Those that may change while steps are left, and then hold for these steps."""
    data_paths: Sequence[str] = ()
    """Those that say where the data lies. It may move, since its digest is compared."""
    defaults: str = ""
    """Settings as text, to stand in for the keys that an older snapshot lacks."""


def data_digest(labels: Iterable[bytes], files: Sequence[Path]) -> str:
    """A hash of all the labels and of evenly spaced files, since there may be millions of those."""
    digest = hashlib.sha256()
    for label in labels:
        digest.update(label)
    for path in files[:: -(-len(files) // _SAMPLED_FILES) or 1]:
        with naming("read the picture", path):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def check_same_run(
    path: Path,
    saved: Snapshot,
    settings: str,
    data: str,
    rules: ResumeRules,
    has_ended: bool,
    is_named: bool,
) -> None:
    """Refuse to go on from another run's snapshot, or to give it out as this run's result.

    One that the user has named may go on with any data and settings.
    """
    changes = _changes(saved.settings, settings, rules.defaults)
    may_differ = [*rules.incidental]
    if saved.data or not has_ended:  # without a digest, only the paths tell of other data
        may_differ += rules.data_paths
    if not has_ended:
        may_differ += ["*"] if is_named else rules.adjustable
    refused = [
        change
        for key, change in changes.items()
        if not any(fnmatchcase(key, pattern) for pattern in may_differ)
    ]
    if saved.data and saved.data != data and (has_ended or not is_named):
        refused.insert(0, "it was trained on other data")
    if refused:
        listed = "; ".join(refused[:_SHOWN_CHANGES]) + "; ..." * (len(refused) > _SHOWN_CHANGES)
        raise Error(
            f'"{path}", the snapshot to resume from, is of another run'
            f"{', which has ended' * has_ended} ({listed}). Choose another folder to train anew, "
            "or give the snapshot as starting weights there."
        )
    if changes:
        log.warning("These settings differ from the snapshot's: %s", "; ".join(changes.values()))


def _changes(before: str, now: str, defaults: str) -> dict[str, str]:
    """A phrase for each key whose value has changed."""
    if before == now:
        return {}
    old, new = (_values(defaults) | _values(text) for text in (before, now))
    return {
        key: f"{key} was {_shown(old, key)}, and is now {_shown(new, key)}"
        for key in old | new
        if old.get(key) != new.get(key)
    }


def _shown(values: Mapping[str, Any], key: str) -> str:
    return f"{values[key]!r:.80}" if key in values else "not set"


def _values(settings: str) -> dict[str, Any]:
    try:
        return dict(_flattened(parse_yaml(settings), "")) if settings else {}
    except Error:  # a system may describe itself in any words
        return {"the text": settings}


def _flattened(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key.upper()}.")
        else:
            yield prefix + key.upper(), value
