"""Convolutions through cuDNN's classic interface."""

import weakref
from collections.abc import Callable
from ctypes import Structure, byref, c_float, c_int, c_size_t, c_void_p
from functools import lru_cache, partial
from typing import Any, NamedTuple

from blobgraph.backends.cuda.context import Context
from blobgraph.backends.cuda.libraries import ONE, ZERO, Library, Prototypes
from blobgraph.errors import require
from blobgraph.graph.spec import FLOAT32, DType, Shape

DATA_FLOAT, DATA_HALF, DATA_BFLOAT16 = 0, 2, 9
CROSS_CORRELATION, TENSOR_NCHW, TENSOR_NHWC = 1, 0, 1
DEFAULT_MATH, TENSOR_OP_MATH, FMA_MATH = 0, 1, 3  # the default allows TF32
_DATA_TYPES = {"float32": DATA_FLOAT, "float16": DATA_HALF, "bfloat16": DATA_BFLOAT16}
WORKSPACE_ALIGNMENT = 256
_PROBLEMS_KEPT = 1024
_MOST_ALGORITHMS = 16


class Direction(NamedTuple):
    """One of a convolution's three products."""

    name: str
    operands: str
    """In the order in which cuDNN takes them. The last is the result."""
    algorithms: tuple[int, ...]
    """The algorithms that multiply matrices without atomics, and so are deterministic.

    FFT and Winograd are left out, as they spread a NaN or an outlier beyond its windows.
    """


FORWARD = Direction("Forward", "xwy", (0, 1, 2))
BACKWARD_DATA = Direction("BackwardData", "wyx", (1,))
BACKWARD_FILTER = Direction("BackwardFilter", "xyw", (1,))

PROTOTYPES: Prototypes = {
    "cudnnCreate": [c_void_p],
    "cudnnSetStream": [c_void_p, c_void_p],
    "cudnnSetTensor4dDescriptor": [c_void_p, *[c_int] * 6],
    "cudnnSetFilter4dDescriptor": [c_void_p, *[c_int] * 6],
    "cudnnSetConvolution2dDescriptor": [c_void_p, *[c_int] * 8],
    "cudnnSetConvolutionGroupCount": [c_void_p, c_int],
    "cudnnSetConvolutionMathType": [c_void_p, c_int],
    **{
        f"cudnn{verb}{kind}Descriptor": [c_void_p]
        for verb in ("Create", "Destroy")
        for kind in ("Tensor", "Filter", "Convolution")
    },
    **{
        function.format(direction.name): [*[c_void_p] * pointers, c_int, *others]
        for direction in (FORWARD, BACKWARD_DATA, BACKWARD_FILTER)
        for function, pointers, others in (
            ("cudnnConvolution{}", 7, [c_void_p, c_size_t, *[c_void_p] * 3]),
            ("cudnnGetConvolution{}WorkspaceSize", 5, [c_void_p]),
            ("cudnnGetConvolution{}Algorithm_v7", 5, [c_void_p, c_void_p]),
        )
    },
}


class Performance(Structure):
    _fields_ = (
        ("algo", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_size_t),
        ("determinism", c_int),
        ("mathType", c_int),
        ("reserved", c_int * 3),
    )


class Problem(NamedTuple):
    """A convolution of x with w into y. The shapes are in NCHW order, whatever the layout."""

    x: Shape
    w: Shape
    y: Shape
    pads: Shape
    strides: Shape
    dilations: Shape
    groups: int
    is_channels_last: bool
    uses_tf32: bool
    dtype: DType = FLOAT32
    """Of all three tensors. Sums are float32."""

    @property
    def math(self) -> int:
        if self.dtype != FLOAT32:
            return TENSOR_OP_MATH
        return DEFAULT_MATH if self.uses_tf32 else FMA_MATH


def call_name(direction: Direction) -> str:
    return f"cudnnConvolution{direction.name}"


def load_cudnn() -> tuple[Library, int]:
    """The library and its version. This touches no GPU."""
    library = Library("cudnn", PROTOTYPES, "cudnnGetErrorString")
    get_version = library.native["cudnnGetVersion"]
    get_version.restype = c_size_t
    version: int = get_version()
    require(version // 10000 == 9, f"cuDNN is of version {version}, not 9.")
    return library, version


class Cudnn:
    """A handle on one GPU's stream."""

    def __init__(self, gpu: Context) -> None:
        self.library, self.version = load_cudnn()
        self.stream = gpu.stream
        with gpu.stream:
            self.handle = self.library.create("cudnnCreate")
            self.library.call("cudnnSetStream", self.handle, gpu.stream.address)
        self.describe = lru_cache(_PROBLEMS_KEPT)(lambda problem: Described(self, problem))


class Described:
    """A problem's descriptors. Whatever cuDNN cannot do with them raises `Error`."""

    def __init__(self, cudnn: Cudnn, problem: Problem) -> None:
        self._cudnn, call = cudnn, cudnn.library.call
        x, y, w, self._window = map(self._create, ("Tensor", "Tensor", "Filter", "Convolution"))
        self._tensors = {"x": x, "w": w, "y": y}
        order = TENSOR_NHWC if problem.is_channels_last else TENSOR_NCHW
        kind = _DATA_TYPES[problem.dtype.name]
        call("cudnnSetTensor4dDescriptor", x, order, kind, *problem.x)
        call("cudnnSetTensor4dDescriptor", y, order, kind, *problem.y)
        call("cudnnSetFilter4dDescriptor", w, kind, order, *problem.w)
        geometry = *problem.pads, *problem.strides, *problem.dilations
        call(
            "cudnnSetConvolution2dDescriptor",
            self._window,
            *geometry,
            CROSS_CORRELATION,
            DATA_FLOAT,
        )
        call("cudnnSetConvolutionGroupCount", self._window, problem.groups)
        call("cudnnSetConvolutionMathType", self._window, problem.math)
        self._workspace_sizes: dict[tuple[Direction, int], int] = {}

    def _create(self, kind: str) -> c_void_p:
        library = self._cudnn.library
        descriptor = library.create(f"cudnnCreate{kind}Descriptor")
        destroy = partial(library.call, f"cudnnDestroy{kind}Descriptor", descriptor)
        weakref.finalize(self, destroy).atexit = False
        return descriptor

    def _ask(self, question: str, direction: Direction, *arguments: Any) -> None:
        first, second, result = (self._tensors[operand] for operand in direction.operands)
        function = f"cudnnGetConvolution{direction.name}{question}"
        with self._cudnn.stream:
            descriptors = first, second, self._window, result
            self._cudnn.library.call(function, self._cudnn.handle, *descriptors, *arguments)

    def recommended(self, direction: Direction) -> list[int]:
        """The usable algorithms, in the order of cuDNN's guess at their speed."""
        count, results = c_int(), (Performance * _MOST_ALGORITHMS)()
        self._ask("Algorithm_v7", direction, _MOST_ALGORITHMS, byref(count), results)
        usable = (result.algo for result in results[: count.value] if result.status == 0)
        return [algorithm for algorithm in usable if algorithm in direction.algorithms]

    def workspace_bytes(self, direction: Direction, algorithm: int) -> int:
        if (direction, algorithm) not in self._workspace_sizes:
            size = c_size_t()
            self._ask("WorkspaceSize", direction, algorithm, byref(size))
            self._workspace_sizes[direction, algorithm] = size.value
        return self._workspace_sizes[direction, algorithm]

    def product(self, direction: Direction, algorithm: int) -> Callable[..., None]:
        """A `Call`'s function. The workspace needs `WORKSPACE_ALIGNMENT` bytes to spare."""
        name, cudnn = call_name(direction), self._cudnn
        nbytes = self.workspace_bytes(direction, algorithm)

        def convolve(first: int, second: int, result: int, workspace: int) -> None:
            of_first, of_second, of_result = (self._tensors[each] for each in direction.operands)
            method = self._window, algorithm, workspace + -workspace % WORKSPACE_ALIGNMENT, nbytes
            inputs = ONE, of_first, first, of_second, second
            cudnn.library.call(name, cudnn.handle, *inputs, *method, ZERO, of_result, result)

        return convolve
