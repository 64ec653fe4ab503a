"""The import hook behind the name `caffe2`."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from blobgraph.compat import extension
from blobgraph.compat.lacking import explain_lacking_attributes, lack_of
from blobgraph.errors import require

_PACKAGES = ("caffe2", "caffe2.proto", "caffe2.python", "caffe2.python.helpers")
_EXTENSION = "caffe2.python._import_c_extension"

# The modules of blobgraph that have Caffe2's names. Its others are no part of `caffe2.python`.
_FACES = (
    "attention",
    "brew",
    "cnn",
    "core",
    "data_parallel_model",
    "gradient_checker",
    "gru_cell",
    "memonger",
    "model_helper",
    "modeling",
    "net_builder",
    "net_drawer",
    "optimizer",
    "predictor",
    "recurrent",
    "rnn_cell",
    "scope",
    "utils",
    "visualize",
    "workspace",
)

# Caffe2 spreads the layers of `brew` over these modules of `helpers`.
_HELPERS = (
    *("algebra", "arg_scope", "array_helpers", "control_ops", "conv", "db_input", "dropout"),
    *("elementwise_linear", "fc", "nonlinearity", "normalization", "pooling", "tools", "train"),
)


def is_package(name: str) -> bool:
    """Whether this is one of Caffe2's packages that only hold modules."""
    return name in _PACKAGES


def _exists(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its package is missing too
        return False


def stand_in_for(name: str) -> str | None:
    """The name of the module that takes the place of one of Caffe2's, if there is one."""
    candidates = []
    match name.split(".", 2):
        case _ if name == _EXTENSION:
            candidates = [extension.__name__]
        case ["caffe2", "proto", module] if module.endswith("_pb2"):
            candidates = [f"blobgraph.proto.{module}"]
        case ["caffe2", "python", module] if module.startswith("helpers."):
            candidates = ["blobgraph.brew"] * (module.removeprefix("helpers.") in _HELPERS)
        case ["caffe2", "python", module]:
            candidates = [f"blobgraph.compat.legacy.{module}"]
            candidates += [f"blobgraph.{module}"] * (module.partition(".")[0] in _FACES)
    return next(filter(_exists, candidates), None)


class _Caffe2Importer(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if is_package(name) or stand_in_for(name):
            return ModuleSpec(name, self, is_package=True)
        if name.startswith("caffe2."):
            # Not ModuleNotFoundError, whose message `from package import name` would discard.
            raise ImportError(lack_of(name, _FACES), name=name)
        return None

    def exec_module(self, module: ModuleType) -> None:
        alias = module.__name__
        if stand_in := stand_in_for(alias):
            sys.modules[alias] = importlib.import_module(stand_in)
        explain_lacking_attributes(sys.modules[alias], alias)


_IMPORTER = _Caffe2Importer()


def install() -> None:
    """Make `caffe2.python` and `caffe2.proto` import as blobgraph, here and in child processes."""
    if _IMPORTER not in sys.meta_path:
        require(
            "caffe2" not in sys.modules,
            "Another caffe2 is already imported. Call blobgraph.compat.install() before that.",
        )
        sys.meta_path.insert(0, _IMPORTER)
        explain_lacking_attributes(extension, _EXTENSION)
        _hand_down()


def _hand_down() -> None:
    """A new interpreter reads PYTHONPATH, and one that multiprocessing spawns gets `sys.path`."""
    folder = str(Path(__file__).with_name("search_path"))
    paths = [folder, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))
    if folder not in sys.path:
        sys.path.insert(1, folder)  # the first entry is the program's own folder
