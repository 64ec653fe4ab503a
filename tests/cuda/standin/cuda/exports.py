"""Python functions as a C library. Callers pass through C prototypes, as with the real one."""

import ctypes
import inspect
import itertools

import ml_dtypes
import numpy as np
from cupy import memory, streams
from cupy.building import build
from cupy.cuda import runtime
from cupy.streams import demand

from . import pathfinder

_TYPES = {
    "int": ctypes.c_int,
    "long long": ctypes.c_longlong,
    "size_t": ctypes.c_size_t,
    "void*": ctypes.c_void_p,
}
FLOAT, HALF, BFLOAT16 = map(np.dtype, (np.float32, np.float16, ml_dtypes.bfloat16))
_addresses = itertools.count(1 << 41, 8)  # too large for an int, so that cutting one shows


class NotSupported(Exception):
    """A refusal that the caller must expect."""


class Failure(Exception):
    """With its status."""


class Library:
    def __init__(self, name, explainer, statuses, extra_code=""):
        """`statuses` has the names of their numbers: first for a bad call, then for a refusal."""
        cases = "".join(f'case {number}: return "{text}";' for number, text in statuses.items())
        self.name, self._code = name, extra_code
        self._code += f'const char* {explainer}(int s) {{ switch (s) {{ {cases} }} return "?"; }}'
        self._bad_parameter, self._not_supported, *_ = statuses
        self.prototypes, self._callbacks, self._objects = {}, [], {}
        self.failure = lambda: 0
        """The status of the next product. Tests replace it."""

    def export(self, parameters, name=None):
        """`parameters` are C types with commas between them. Every pointer is a void*."""
        types = parameters.split(", ")

        def register(function):
            inspect.signature(function).bind(*types)

            def guarded(*arguments):
                try:
                    function(*arguments)
                except NotSupported:
                    return self._not_supported
                except Failure as failure:
                    return failure.args[0]
                except Exception as error:
                    streams.violations.append(f"{name or function.__name__}: {error!r}")
                    return self._bad_parameter
                return 0

            self.prototypes[name or function.__name__] = types
            self._callbacks.append(ctypes.CFUNCTYPE(ctypes.c_int, *map(_TYPES.get, types))(guarded))
            return function

        return register

    def load(self):
        lines = ["#include <stddef.h>", "#pragma GCC visibility push(default)", 'extern "C" {']
        lines += [self._code, f"void* callbacks[{len(self._callbacks)}];"]
        for index, (name, types) in enumerate(self.prototypes.items()):
            declared = ", ".join(f"{kind} a{at}" for at, kind in enumerate(types))
            passed = ", ".join(f"a{at}" for at in range(len(types)))
            callback = f"((int (*)({declared}))callbacks[{index}])"
            lines.append(f"int {name}({declared}) {{ return {callback}({passed}); }}")
        path = build("\n".join([*lines, "}"]))
        table = (ctypes.c_void_p * len(self._callbacks)).in_dll(ctypes.CDLL(path), "callbacks")
        table[:] = [ctypes.cast(callback, ctypes.c_void_p) for callback in self._callbacks]
        return path

    def create(self, result, thing):
        streams.forbid_during_capture("Creating a handle or descriptor")
        address = ctypes.c_void_p.from_address(result).value = next(_addresses)
        self._objects[address] = thing

    def get(self, address, kind):
        thing = self._objects.get(address)
        demand(type(thing) is kind, f"{address} is no live {kind.__name__}.")
        return thing

    def destroy(self, address, kind):
        self.get(address, kind)
        del self._objects[address]

    def queue(self, handle, name, compute, dtype, *pointers):
        """Have the handle's stream call `compute` with the numbers behind each pointer."""
        demand(handle.stream, "The handle would use the default stream.")
        demand(dtype != BFLOAT16 or _has_ampere(handle), "This GPU cannot multiply bfloat16.")
        if status := self.failure():
            raise Failure(status)

        def work(stream):
            streams.launches[name] += 1
            stream.milliseconds += pathfinder.costs[self.name]
            with np.errstate(all="ignore"):
                compute(*(pointer.bytes_on(stream).view(dtype) for pointer in pointers))

        streams.calls[self.name] += 1
        handle.stream.queue(work)


class Handle:
    def __init__(self):
        self.device, self.stream, self.workspace = streams.current.device, None, None
        self.math = 0

    def set_stream(self, address):
        self.stream, self.workspace = streams.stream_at(address), None
        demand(self.stream.device_id == self.device, "The stream is another device's.")


def _has_ampere(handle):
    return runtime.getDeviceProperties(handle.device)["major"] >= 8


def floats_at(address, count, dtype, alignment):
    pointer = memory.Pointer(address, dtype.itemsize * count)
    demand(not pointer.is_pinned and address % alignment == 0, "A misplaced or misaligned tensor.")
    return pointer


def factor_at(address):
    demand(address and not memory.find(address), "alpha and beta must be on the host.")
    return ctypes.c_float.from_address(address).value


def as_multiplied(array, uses_tf32):
    """In float64, with only ten bits of mantissa if TF32 is allowed.

    Tensor cores drop the other bits, and a library need not round before they do.
    """
    if uses_tf32 and array.dtype == FLOAT:
        array = (array.view(np.uint32) & 0xFFFFE000).view(np.float32)
    return array.astype(np.float64)


def blend(target, alpha, product, beta):
    """With a beta of zero, the target is not read."""
    target[...] = (alpha * product + (beta * target if beta else 0)).astype(FLOAT)
