"""Tuned kernels for the CPU. Importing this package registers them; each is compiled when used.

A module holds the kernels of one family, and the functions that lower nodes to launches of them.
"""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
