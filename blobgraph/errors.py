"""The engine's errors and warnings, and the helpers that word them."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from blobgraph.interrupts import import_whole

__all__ = ["BlobgraphWarning", "Error", "did_you_mean", "import_extra", "require", "warn"]

_PACKAGE = __name__.partition(".")[0]


class Error(RuntimeError):
    """Something that the engine refuses. The workspace stays usable."""


class BlobgraphWarning(UserWarning):
    """Something that works, but is probably not what was meant."""


def holds(condition: Any) -> bool:
    """Whether all of an array of flags is true. The caller must raise `Error` if it is not.

    A traced operator goes on as if it were, and its kernel does the test.
    """
    if hasattr(condition, "require_later"):
        condition.require_later()
        return True
    return bool(condition.all())


def require(condition: object, complaint: str) -> None:
    """Raise `Error` with the complaint unless the condition holds."""
    if not (holds(condition) if hasattr(condition, "require_later") else condition):
        raise Error(complaint)


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """A sentence, with a leading space, that suggests what `name` may stand for; or nothing."""
    by_lower = {candidate.lower(): candidate for candidate in candidates if candidate != name}
    wanted = name.lower()
    rescoped = [c for c in by_lower if c.endswith("/" + wanted) or wanted.endswith("/" + c)]
    close = rescoped[:3] or difflib.get_close_matches(wanted, by_lower, n=3)
    if not close:
        return ""
    return " Did you mean " + " or ".join(f'"{by_lower[c]}"' for c in close) + "?"


def calling_frame() -> tuple[FrameType, int]:
    """The innermost frame outside this package, and how many levels above the caller it lies."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Warn, blaming the user's line."""
    warnings.warn(message, BlobgraphWarning, stacklevel=calling_frame()[1] + 1)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_whole(module)
    except ImportError as error:
        raise Error(
            f"{purpose} needs the package {module}, which did not load ({error}). Install "
            f"blobgraph's extra '{extra}': {Path(sys.executable).name} -m pip install "
            f"'.[{extra}]' in its checkout."
        ) from error
