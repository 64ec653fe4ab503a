"""cuBLAS's products with float32 sums, after its manual."""

import ctypes

import numpy as np
from cupy import memory
from cupy.streams import demand
from numpy import matmul

from .exports import (
    BFLOAT16,
    FLOAT,
    HALF,
    Handle,
    Library,
    as_multiplied,
    blend,
    factor_at,
    floats_at,
)

COMPUTE_32F, COMPUTE_32F_FAST_TF32, GEMM_DEFAULT = 68, 77, -1
DEFAULT_MATH, DISALLOW_REDUCED_PRECISION_REDUCTION = 0, 16
DTYPES = {0: FLOAT, 2: HALF, 14: BFLOAT16}

library = Library(
    "cublas",
    "cublasGetStatusName",
    {
        7: "CUBLAS_STATUS_INVALID_VALUE",
        15: "CUBLAS_STATUS_NOT_SUPPORTED",
        3: "CUBLAS_STATUS_ALLOC_FAILED",
    },
)


@library.export("void*")
def cublasCreate_v2(result):
    library.create(result, Handle())


@library.export("void*, void*")
def cublasGetVersion_v2(handle, result):
    library.get(handle, Handle)
    ctypes.c_int.from_address(result).value = 130100


@library.export("void*, void*")
def cublasSetStream_v2(handle, stream):
    library.get(handle, Handle).set_stream(stream)


@library.export("void*, int")
def cublasSetMathMode(handle, mode):
    demand(mode in (DEFAULT_MATH, DISALLOW_REDUCED_PRECISION_REDUCTION), "It may round factors.")
    library.get(handle, Handle).math = mode


@library.export("void*, void*, size_t")
def cublasSetWorkspace_v2(handle, workspace, nbytes):
    demand(workspace % 256 == 0, "The workspace must be aligned to 256 bytes.")
    library.get(handle, Handle).workspace = memory.Pointer(workspace, nbytes)


class _Matrices:
    """Column-major ones, of which op() has these rows and columns."""

    def __init__(self, operation, rows, columns, batch, address, dtype, leading, stride):
        demand(operation in (0, 1) and dtype in DTYPES, "A wrong operation or data type.")
        least = max(1, columns if operation else rows)
        demand(leading >= least, f"A leading dimension is {leading}, less than {least}.")
        demand(stride >= 0, "A negative stride.")
        self._shape = batch, rows, columns
        self._steps = (stride, leading, 1) if operation else (stride, 1, leading)
        last = sum((size - 1) * step for size, step in zip(self._shape, self._steps))
        self.dtype, self._count = DTYPES[dtype], last + 1
        self.pointer = floats_at(address, self._count, self.dtype, alignment=4)

    def within(self, array):
        strides = [step * array.itemsize for step in self._steps]
        return np.lib.stride_tricks.as_strided(array, self._shape, strides)

    def overlap_each_other(self):
        offsets = self.within(np.arange(self._count))
        return np.bincount(offsets.ravel()).max() > 1


def _multiply(name, handle, ta, tb, m, n, k, alpha, a, b, beta, c, batch, compute, algorithm):
    handle = library.get(handle, Handle)
    demand(min(m, n, k, batch) > 0, "An empty product should not be launched.")
    demand(compute in (COMPUTE_32F, COMPUTE_32F_FAST_TF32), "A wrong compute type.")
    demand(algorithm == GEMM_DEFAULT, "A wrong algorithm.")
    demand(handle.workspace, "Without a workspace of its own, cuBLAS allocates in a capture.")
    a, b = _Matrices(ta, m, k, batch, *a), _Matrices(tb, k, n, batch, *b)
    c = _Matrices(0, m, n, batch, *c)
    demand(a.dtype == b.dtype and c.dtype in (a.dtype, FLOAT), "The data types do not go together.")
    if a.dtype != FLOAT:
        demand(c.dtype == a.dtype, "The stand-in has no wider results.")
        demand(compute == COMPUTE_32F, "TF32 is only for float32.")
        demand(handle.math, "cuBLAS may round the parts of a sum to the result's type.")
    demand(not c.overlap_each_other(), "The matrices of C overlap.")
    demand(not any(c.pointer.overlaps(each.pointer) for each in (a, b)), "C overlaps an operand.")
    alpha, beta, uses_tf32 = factor_at(alpha), factor_at(beta), compute != COMPUTE_32F

    def multiply(left, right, result, _):
        left, right = as_multiplied(left, uses_tf32), as_multiplied(right, uses_tf32)
        blend(c.within(result), alpha, matmul(a.within(left), b.within(right)), beta)

    library.queue(
        handle, name, multiply, a.dtype, a.pointer, b.pointer, c.pointer, handle.workspace
    )


_START, _MATRIX = "void*, int, int, int, int, int, void*", "void*, int, int"


@library.export(f"{_START}, {_MATRIX}, {_MATRIX}, void*, {_MATRIX}, int, int")
def cublasGemmEx(*given):
    a, b, c = ((*given[at : at + 3], 0) for at in (7, 10, 14))
    _multiply("cublasGemmEx", *given[:7], a, b, given[13], c, 1, *given[17:])


@library.export(
    f"{_START}, {_MATRIX}, long long, {_MATRIX}, long long, void*, {_MATRIX}, long long, "
    "int, int, int"
)
def cublasGemmStridedBatchedEx(*given):
    a, b, c = (given[at : at + 4] for at in (7, 11, 16))
    _multiply("cublasGemmStridedBatchedEx", *given[:7], a, b, given[15], c, *given[20:])
