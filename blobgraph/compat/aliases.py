"""The import hook behind the name `caffe2`."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from blobgraph.errors import require

# Where to look for the modules of each of Caffe2's packages.
_HOMES = {
    "caffe2.proto": ("blobgraph.proto",),
    "caffe2.python": ("blobgraph.compat.legacy", "blobgraph"),
}


def _exists(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its package is missing too
        return False


def stand_in_for(name: str) -> str | None:
    """The name of the module that takes the place of one of Caffe2's, if there is one."""
    for package, homes in _HOMES.items():
        if name.startswith(package + "."):
            candidates = (home + name.removeprefix(package) for home in homes)
            return next(filter(_exists, candidates), None)
    return None


class _Caffe2Importer(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "caffe2" or name in _HOMES or stand_in_for(name):
            return ModuleSpec(name, self, is_package=True)
        if name.startswith("caffe2."):
            # Not ModuleNotFoundError, whose message `from package import name` would discard.
            raise ImportError(f"blobgraph does not provide Caffe2's {name}.", name=name)
        return None

    def exec_module(self, module: ModuleType) -> None:
        if stand_in := stand_in_for(module.__name__):
            sys.modules[module.__name__] = importlib.import_module(stand_in)


_IMPORTER = _Caffe2Importer()


def install() -> None:
    """Make `caffe2.python` and `caffe2.proto` import as blobgraph, from now on in this process."""
    if _IMPORTER not in sys.meta_path:
        require(
            "caffe2" not in sys.modules,
            "Another caffe2 is already imported. Call blobgraph.compat.install() before that.",
        )
        sys.meta_path.insert(0, _IMPORTER)
