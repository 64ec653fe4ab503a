"""Tuned kernels for the CPU. Importing this package registers them; each is compiled when used.

A module holds the kernels of one family, and the functions that lower nodes to launches of them.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
