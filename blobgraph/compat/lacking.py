"""The errors for Caffe2's names that blobgraph does not have."""

import dis
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Any

from blobgraph.errors import did_you_mean


def lack_of(name: str, siblings: Iterable[str] = ()) -> str:
    hint = did_you_mean(name.rpartition(".")[2], siblings)
    return f"blobgraph does not provide {name}; docs/from-caffe2.md lists what is missing.{hint}"


def _is_importing(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] == "IMPORT_FROM"


class _Explainer:
    """A module's `__getattr__`. It asks the one that the module had before."""

    def __init__(self, module: ModuleType, alias: str) -> None:
        self._module, self._alias, self._own = module, alias, vars(module).get("__getattr__")

    def __call__(self, name: str) -> Any:
        if self._own is not None:
            with suppress(AttributeError):
                return self._own(name)
        public = vars(self._module).get("__all__", ())
        message = lack_of(f"{self._alias}.{name}", () if name.startswith("_") else public)
        # `from module import name` would put its own words in place of an AttributeError's.
        raise (ImportError if _is_importing(sys._getframe(1)) else AttributeError)(message)


def explain_lacking_attributes(module: ModuleType, alias: str) -> None:
    """Make the module, which Caffe2 calls `alias`, say that it lacks what it does not have."""
    if not isinstance(vars(module).get("__getattr__"), _Explainer):
        vars(module)["__getattr__"] = _Explainer(module, alias)
