"""CUDA C, built with the host's compiler and run through ctypes."""

import atexit
import ctypes
import hashlib
import json
import os
import re
import subprocess
import tempfile
import threading
from collections import Counter
from pathlib import Path

import numpy as np

from . import cuda
from .arrays import ndarray

_HEADER = Path(__file__).with_name("host.h")
_FLAGS = [
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"),
    *("-Werror=double-promotion", "-Werror=return-type"),
    "-U_FORTIFY_SOURCE",  # which forbids longjmp from one stack to another
    "-fcf-protection=none",
]
_KERNEL = re.compile(r"^KERNEL (\w+)", re.MULTILINE)

launches = Counter()
_one_at_a_time = threading.Lock()


class CompileException(Exception):
    pass


class LaunchFailure(RuntimeError):
    """What a GPU would not report, or only now and then."""


def _cache_folder():
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    folder = Path(os.environ.get("BLOBGRAPH_CACHE_DIR") or home / "blobgraph", "standin")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _build(code):
    exports = (f"STANDIN_EXPORT({name})" for name in _KERNEL.findall(code))
    text = "\n".join([_HEADER.read_text(), code, *exports])
    command = [os.environ.get("STANDIN_COMPILER", "g++"), *_FLAGS, "-x", "c++", "-"]
    digest = hashlib.sha256(repr((command, text)).encode()).hexdigest()
    library = _cache_folder() / f"{digest[:32]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, library.name)
            done = subprocess.run(
                [*command, "-o", built], input=text, capture_output=True, text=True
            )
            if done.returncode:
                raise CompileException(done.stderr)
            built.replace(library)
    return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, *, code):
        self._code, self._library = code, None

    def get_function(self, name):
        self._library = self._library or _build(self._code)
        return RawKernel(self._library, name)


class RawKernel:
    def __init__(self, library, name):
        self.name = name
        self._launch, describe = library[f"launch_{name}"], library[f"describe_{name}"]
        self._launch.restype = describe.restype = ctypes.c_char_p
        self._launch.argtypes = [ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_bool]
        # From the compiler, and so independent of how the caller reads the source.
        self._parameters = describe().decode().split()

    def __call__(self, grid, block, args):
        cuda.current_stream()
        if not all(isinstance(part, tuple) for part in (grid, block, args)):
            raise TypeError("The grid, the block and the arguments must be tuples.")
        (blocks,), (threads,) = grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024):
            raise LaunchFailure(f"{self.name} cannot run {blocks} blocks of {threads} threads.")
        if len(args) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments.")
        values = [self._value(*pair) for pair in zip(args, self._parameters)]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        with _one_at_a_time:
            launches[self.name] += 1
            is_backwards = launches[self.name] % 2 == 0
            failure = self._launch(blocks, threads, addresses.ctypes.data, is_backwards)
        if failure:
            raise LaunchFailure(f"In {self.name}, {failure.decode()}.")
        if not all(arg.allocation.is_intact() for arg in args if isinstance(arg, ndarray)):
            raise LaunchFailure(f"{self.name} wrote outside its arrays.")

    def _value(self, argument, parameter):
        if parameter == "pointer" and argument is None:
            return np.array(0, np.uintp)
        if parameter == "pointer" and isinstance(argument, ndarray):
            argument.allocation.check_stream()
            return np.array(argument.data.ptr, np.uintp)
        is_typed = isinstance(argument, np.number | np.ndarray) and argument.size == 1
        if is_typed and f"{argument.dtype.kind}{argument.itemsize}" == parameter:
            return np.array(argument)
        raise TypeError(f"{self.name} was given {argument!r} for a parameter of {parameter}.")


@atexit.register
def _report():
    target = os.environ.get("STANDIN_LAUNCHES")
    report = json.dumps(launches, indent=1, sort_keys=True)
    if target == "-":
        print(f"{launches.total()} launches: {report}")
    elif target:
        Path(target).write_text(report)
