"""CUDA C, built with the host's compiler and run through ctypes."""

import ctypes
import itertools
import re

import numpy as np

from . import memory, streams
from .arrays import ndarray
from .building import load_kernels
from .streams import demand, launches

_MOST_BYTES = 4096  # of arguments
_KERNEL = re.compile(r"^KERNEL (\w+)", re.MULTILINE)


class RawModule:
    def __init__(self, *, code):
        self._code, self._library = code, None

    def get_function(self, name):
        streams.forbid_during_capture("Compiling")
        if not self._library:
            exports = (f"STANDIN_EXPORT({name})" for name in _KERNEL.findall(self._code))
            is_generated = "KERNEL generated(" in self._code
            self._library = load_kernels("\n".join([self._code, *exports]), hastily=is_generated)
        return RawKernel(self._library, name, takes_run="struct Run {" in self._code)


class RawKernel:
    def __init__(self, library, name, takes_run):
        self.name, self._takes_run = name, takes_run
        self._launch, describe = library[f"launch_{name}"], library[f"describe_{name}"]
        self._launch.restype, describe.restype = ctypes.c_char_p, ctypes.POINTER(ctypes.c_int)
        self._launch.argtypes = [ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_bool]
        # From the compiler, and so independent of how the caller reads the source.
        types = (divmod(code, 256) for code in itertools.takewhile(bool, describe()))
        self._parameters = [f"{chr(kind)}{size}".replace("P8", "pointer") for size, kind in types]

    def __call__(self, grid, block, args):
        if not all(isinstance(part, tuple) for part in (grid, block, args)):
            raise TypeError("The grid, the block and the arguments must be tuples.")
        (blocks,), (threads,) = grid, block
        is_possible = 0 < blocks < 2**31 and 0 < threads <= 1024
        demand(is_possible, f"{self.name} cannot run {blocks} blocks of {threads} threads.")
        if len(args) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments.")
        values = [self._value(*pair) for pair in zip(args, self._parameters)]
        demand(sum(v.nbytes for v in values) <= _MOST_BYTES, f"{self.name} takes too much.")
        if self._takes_run:
            demand(not any(values[0].tobytes()[12:]), f"The padding of {self.name}'s Run is stray.")
        addresses = [v for v, kind in zip(values, self._parameters) if kind == "pointer"]
        addresses += [
            a for value in values if value.dtype.kind == "V" for a in _addresses_in(value)
        ]
        pointers = [memory.Pointer(int(address)) for address in addresses if address]

        def work(stream):
            allocations = {pointer.use_on(stream) for pointer in pointers}
            places = np.array([value.ctypes.data for value in values], np.uintp)
            launches[self.name] += 1
            stream.milliseconds += 1
            failure = self._launch(
                blocks, threads, places.ctypes.data, launches[self.name] % 2 == 0
            )
            demand(not failure, f"In {self.name}, {(failure or b'').decode()}.")
            is_intact = all(allocation.is_intact() for allocation in allocations)
            demand(is_intact, f"{self.name} wrote outside its arrays.")

        streams.calls["kernel"] += 1
        streams.get_current_stream().queue(work)

    def _value(self, argument, parameter):
        if parameter == "pointer" and (argument is None or isinstance(argument, np.uintp)):
            return np.array(argument or 0, np.uintp)
        if parameter == "pointer" and isinstance(argument, ndarray):
            demand(argument.flags.c_contiguous, f"{self.name} would ignore an array's strides.")
            return np.array(argument.data.ptr, np.uintp)
        is_typed = isinstance(argument, np.number | np.ndarray) and argument.size == 1
        if is_typed and parameter == "pointer" and argument.dtype == np.uintp:
            return np.array(argument).reshape(())
        if is_typed and f"{argument.dtype.kind}{argument.itemsize}" == parameter:
            demand(not argument.dtype.names, f"Each launch of {self.name} would list these fields.")
            return np.array(argument)
        raise TypeError(f"{self.name} was given {argument!r} for a parameter of {parameter}.")


def _addresses_in(struct):
    """The words of a struct that point into memory.

    Its type does not tell them from numbers or from padding, which must therefore be zeros.
    """
    words = np.frombuffer(struct.tobytes(), np.uintp) if struct.itemsize % 8 == 0 else []
    return [word for word in words if word and memory.find(int(word))]
