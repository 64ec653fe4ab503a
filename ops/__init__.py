"""The operators' definitions, a family to a module. Importing this package registers them.

It also offers what a user needs to define another; see `Operator`.
"""

import importlib
import pkgutil

from blobgraph.errors import require
from blobgraph.graph.autograd import Backward, no_gradient, via
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Alike, Flags, Floats, Indices, Numbers, Reals
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.runtime.kernels import provide_kernels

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

for _family in pkgutil.iter_modules(__path__):
    if not _family.ispkg:
        importlib.import_module(f"{__name__}.{_family.name}")

# Kernels wait until they are needed, since Numba and CuPy are slow to import.
provide_kernels("cpu", "blobgraph.ops.cpu")
provide_kernels("cuda", "blobgraph.ops.cuda")
