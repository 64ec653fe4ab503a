"""Tuned kernels for NVIDIA GPUs: CUDA C in the `.cu` files, and the modules that launch it.

They use no atomics, so that every run gives the same result.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
