"""The operators' definitions, a family to a folder. Importing this package registers them.

It also offers what a user needs to define another; see `Operator`.
"""

import importlib
import pkgutil

from blobgraph.autograd import Backward, no_gradient, via
from blobgraph.compiler.lowering import provide_kernels
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Alike, Flags, Floats, Indices, Numbers, Reals
from blobgraph.graph.spec import Array, Result, Spec

__all__ = [
    "Alike",
    "Array",
    "Backward",
    "Flags",
    "Floats",
    "Indices",
    "Numbers",
    "Operator",
    "Reals",
    "Result",
    "Spec",
    "no_gradient",
    "require",
    "via",
]

_KERNEL_PACKAGES = "cpu", "cuda"

for _family in pkgutil.iter_modules(__path__):
    if _family.ispkg and _family.name not in _KERNEL_PACKAGES:
        _package = importlib.import_module(f"{__name__}.{_family.name}")
        for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
            importlib.import_module(_module.name)

# Kernels wait until they are needed, since llvmlite and CuPy are slow to import.
for _device in _KERNEL_PACKAGES:
    provide_kernels(_device, f"{__name__}.{_device}")
