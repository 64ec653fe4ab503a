"""NVIDIA's libraries, through ctypes. CuPy lacks cuDNN, and refuses cuBLAS during a capture."""

import ctypes
import importlib
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from blobgraph.errors import Error

Prototypes = Mapping[str, Sequence[Any]]
"""The argument types of each function. Without them, ctypes would truncate addresses."""

# The statuses that depend only on the arguments and the GPU's model, so a retry cannot help.
_LASTING = re.compile(
    r"BAD_PARAM|INVALID_VALUE|ARCH_MISMATCH|NOT_SUPPORTED(?!.*(INCOMPATIBLE|MISSING|UNAVAILABLE))"
)


class NotInstalled(Error):
    pass


class Unsuited(Error):
    """An algorithm does not work for this problem on this GPU, and a retry cannot help."""


def load(name: str) -> ctypes.CDLL:
    """Raises `NotInstalled` if the library is absent, and `Error` if it is there but unusable."""
    finder = importlib.import_module("cuda.pathfinder")
    try:
        return ctypes.CDLL(finder.load_nvidia_dynamic_lib(name).abs_path)
    except Exception as error:  # the finder has errors of its own
        reason = str(error).partition("\n")[0]
        complaint = f"The library {name} did not load ({reason:.200})."
        # The error's subclasses mean that the search itself failed.
        if type(error) is finder.DynamicLibNotFoundError and not _has_wheel(name):
            raise NotInstalled(complaint) from error
        raise Error(
            f"{complaint} Install it again, with its dependencies and cuda-pathfinder>=1.7."
        ) from error


def _has_wheel(name: str) -> bool:
    packages = (f"nvidia-{name}{suffix}" for suffix in ("", "-cu12", "-cu13"))
    return any(any(metadata.distributions(name=package)) for package in packages)


class Library:
    def __init__(self, name: str, prototypes: Prototypes, explainer: str) -> None:
        """`explainer` is the function that puts a status into words."""
        self.native = load(name)
        try:
            self._functions = {function: self.native[function] for function in prototypes}
            self._explain = self.native[explainer]
        except AttributeError as error:
            raise Error(f"The library {name} is of the wrong version ({error}).") from error
        self._explain.argtypes, self._explain.restype = [ctypes.c_int], ctypes.c_char_p
        for function, parameters in prototypes.items():
            self._functions[function].argtypes = parameters

    def call(self, function: str, *arguments: Any) -> None:
        if status := self._functions[function](*arguments):
            name = self._explain(status).decode()
            raise (Unsuited if _LASTING.search(name) else Error)(f"{function} failed with {name}.")

    def create(self, function: str) -> ctypes.c_void_p:
        """A new handle or descriptor."""
        created = ctypes.c_void_p()
        self.call(function, ctypes.byref(created))
        return created


# BLAS's alpha and beta, which the libraries read through host pointers.
ONE, ZERO = (ctypes.pointer(ctypes.c_float(factor)) for factor in (1, 0))
