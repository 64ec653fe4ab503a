"""Finds models of cuBLAS and cuDNN: shared libraries whose functions call back into Python."""

import importlib
import os
from functools import cache
from types import SimpleNamespace

costs = {"cublas": 1.0, "cudnn": 1.0}
"""The milliseconds that events see a call take. Tests change them to steer the choice of routes."""


class DynamicLibNotFoundError(RuntimeError):
    pass


class DynamicLibUnknownError(DynamicLibNotFoundError):
    pass


@cache
def _load(name):
    return importlib.import_module(f"cuda.{name}").library.load()


def load_nvidia_dynamic_lib(name):
    if name in os.environ.get("STANDIN_LACKS", ""):
        raise DynamicLibNotFoundError(f'Failure finding "lib{name}.so"')
    if name in os.environ.get("STANDIN_UNKNOWN", ""):
        raise DynamicLibUnknownError(f"Unknown library name: {name!r}.")
    if name in os.environ.get("STANDIN_DAMAGED", ""):
        raise RuntimeError(f"Failed to dlopen lib{name}.so: file too short")
    return SimpleNamespace(abs_path=_load(name))
