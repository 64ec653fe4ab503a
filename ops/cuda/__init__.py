"""Tuned kernels for NVIDIA GPUs: CUDA C in the `.cu` files, and the modules that launch it.

They use no atomics, so that every run gives the same result.
"""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
