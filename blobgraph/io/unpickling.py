"""Plain values and arrays from a parsed pickle, as NumPy and PyTorch write them."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.spec import Array, DType, Spec
from blobgraph.io.pickles import Call, Name, Reference

MAX_NESTING = 100
MAX_EXPANSION = 16
FREE_BYTES = 64 << 20

_DICTS = {"dict", "OrderedDict", "defaultdict", "Counter", "AttrDict", "EasyDict"}
_VALUE_BYTES = 64


class Allowance:
    """The memory that a file may unfold into, through compression, repetition and views."""

    def __init__(self, file_size: int) -> None:
        self._left = FREE_BYTES + MAX_EXPANSION * file_size

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise Error(
                f"It unfolds into more than the limit of {MAX_EXPANSION} times its size "
                f"plus {FREE_BYTES >> 20} MiB."
            )


class Rebuilder:
    """Makes dicts, lists, numbers, text and arrays. Any other object becomes its class's `Name`.

    `storage` gives the flat array behind a reference, in the named dtype if there is one.
    """

    def __init__(
        self, allowance: Allowance, storage: Callable[[Reference, str], Array] | None = None
    ) -> None:
        self._allowance, self._storage = allowance, storage

    def value(self, node: Any, depth: int = 0) -> Any:
        require(depth <= MAX_NESTING, f"It is nested past the limit of {MAX_NESTING} levels.")
        self._allowance.spend(_VALUE_BYTES + (len(node) if isinstance(node, str | bytes) else 0))
        if isinstance(node, list | tuple):
            return type(node)(self.value(element, depth + 1) for element in node)
        if isinstance(node, Call):
            return self._result(node, depth + 1)
        return Name("storage") if isinstance(node, Reference) else node

    def _result(self, call: Call, depth: int) -> Any:
        package, function = call.function.partition(".")[0], call.function.rpartition(".")[2]
        if function in _DICTS:
            return self._dict(call, depth)
        match package, function, call.arguments:
            case "torch", "_rebuild_tensor" | "_rebuild_tensor_v2", (storage, at, shape, steps, *_):
                return self._tensor(storage, "", at, shape, steps)
            case "torch", "_rebuild_tensor_v3", (storage, at, shape, steps, _, _, Name(dtype), *_):
                return self._tensor(storage, dtype, at, shape, steps)
            case "torch", "_rebuild_parameter" | "_rebuild_parameter_with_state", (tensor, *_):
                return self.value(tensor, depth)
            case "torch", "Parameter" | "Variable", _:  # as PyTorch saved them before 1.0
                match call.arguments or call.state:
                    case (tensor, *_):
                        return self.value(tensor, depth)
            case "torch", _, () if function.endswith("Tensor"):  # and this before 0.2
                match call.state:
                    case (storage, at, shape, steps):
                        return self._tensor(storage, "", at, shape, steps)
            case "torch", "_rebuild_from_type_v2", (Name(inner), _, tuple(arguments), _):
                return self.value(Call(inner, arguments), depth)
            case ("torch", "Size", (items,)) | ("builtins" | "__builtin__", "set", (items,)):
                return self.value(items, depth)
            case "numpy", "_reconstruct" | "ndarray", _:
                match call.state:
                    case (_, shape, dtype, is_fortran, data):
                        return self._array(data, dtype, shape, "F" if is_fortran else "C")
            case "numpy", "_frombuffer", (data, dtype, shape, "C" | "F" as order):
                return self._array(data, dtype, shape, order)
            case "numpy", "scalar", (dtype, data):
                scalar = self._array(data, dtype, (), "C")
                return scalar if isinstance(scalar, Name) else scalar.item()
            case ("_codecs", "encode", _) | ("builtins" | "__builtin__", "bytes", _):
                return self._bytes(call)
        return Name(call.function)

    def _dict(self, call: Call, depth: int) -> dict[Any, Any]:
        entries = call.entries
        match call.arguments:
            case (list(pairs),):  # an OrderedDict of Python 2
                entries = pairs + entries
            case (Call(entries=given),):
                entries = given + entries
        result = {}
        for entry in entries:
            require(isinstance(entry, list | tuple) and len(entry) == 2, "A dict is damaged.")
            key, value = (self.value(part, depth) for part in entry)
            try:
                result[key] = value
            except TypeError:
                raise Error("A dict is damaged.") from None
        return result

    def _bytes(self, node: Any) -> bytes | bytearray:
        match node:
            case Call("_codecs.encode", (str(text), "latin1")) | str(text):
                self._allowance.spend(len(text))
                try:
                    return text.encode("latin1")
                except UnicodeError:
                    pass
            case Call("builtins.bytes" | "__builtin__.bytes", ()):
                return b""
            case bytes() | bytearray():
                return node
        raise Error("An array's data is damaged.")

    def _array(self, data: Any, dtype_call: Any, shape: Any, order: Any) -> Array | Name:
        dtype = _number_type(dtype_call)
        if dtype is None:
            return Name("numpy.ndarray that holds no numbers")
        spec, raw = self._reserve(shape, dtype), self._bytes(data)
        require(len(raw) == spec.nbytes, f"An array of {spec} has {len(raw)} bytes.")
        return _own(np.frombuffer(raw, dtype).reshape(spec.shape, order=order))

    def _tensor(self, reference: Any, dtype: str, offset: Any, shape: Any, steps: Any) -> Array:
        if self._storage is None or not isinstance(reference, Reference):
            raise Error("It holds tensors that `torch.save` did not write.")
        flat = self._storage(reference, dtype)
        spec, steps = self._reserve(shape, flat.dtype), _counts(steps)
        require(len(steps) == spec.ndim, f"The strides of a tensor of {spec} are damaged.")
        if not spec.size:
            return _own(np.empty(spec.shape, spec.dtype))
        steps = tuple(step if size > 1 else 0 for size, step in zip(spec.shape, steps))
        last = _counts((offset,))[0] + sum((n - 1) * step for n, step in zip(spec.shape, steps))
        require(last < flat.size, f"A tensor of {spec} reaches past its data.")
        strides = [step * flat.itemsize for step in steps]
        return _own(np.lib.stride_tricks.as_strided(flat[offset:], spec.shape, strides))

    def _reserve(self, shape: Any, dtype: DType) -> Spec:
        spec = Spec(_counts(shape), dtype)
        spec.check_limits()
        self._allowance.spend(spec.nbytes)
        return spec


def _counts(node: Any) -> tuple[int, ...]:
    match node:
        case Call("torch.Size", (tuple(counts),)) | tuple(counts):
            if all(type(count) is int and 0 <= count < 1 << 63 for count in counts):
                return counts
    raise Error("A tensor's sizes are damaged.")


def _number_type(node: Any) -> DType | None:
    match node:
        case Call("numpy.dtype", (str(code), *_), (_, "<" | ">" | "|" | "=" as byte_order, *_)):
            is_number = re.fullmatch("b1|[iu][1248]|f[248]|c8|c16", code)
            return np.dtype(byte_order + code) if is_number else None
    raise Error("An array's dtype is damaged.")


def _own(view: Array) -> Array:
    """A contiguous, writable copy in this machine's byte order."""
    if view.dtype.kind == "b":  # a byte other than 0 and 1 would upset compiled code
        view = view.view(np.uint8) != 0
    return np.array(view, view.dtype.newbyteorder("="), order="C")
