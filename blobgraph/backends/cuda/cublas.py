"""Matrix products through cuBLAS."""

from collections.abc import Callable
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from typing import NamedTuple

from blobgraph.backends.cuda.context import Context
from blobgraph.backends.cuda.launcher import Call
from blobgraph.backends.cuda.libraries import ONE, ZERO, Library, Prototypes
from blobgraph.backends.interface import allocate
from blobgraph.graph.spec import FLOAT32, DType
from blobgraph.sizes import sizing

COMPUTE_32F, COMPUTE_32F_FAST_TF32, GEMM_DEFAULT = 68, 77, -1
MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16  # or the parts of a split sum may be rounded
_DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}  # cudaDataType
_WORKSPACE_BYTES = 32 << 20  # what NVIDIA recommends for Hopper

_MATRIX = c_void_p, c_int, c_int  # address, type and leading dimension
_MATRICES = *_MATRIX, c_longlong
_START = c_void_p, *[c_int] * 5, c_void_p  # handle, transposes, sizes and alpha
PROTOTYPES: Prototypes = {
    "cublasCreate_v2": [c_void_p],
    "cublasGetVersion_v2": [c_void_p, c_void_p],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmEx": [*_START, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int, c_int],
    "cublasGemmStridedBatchedEx": [
        *(*_START, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES),
        *(c_int, c_int, c_int),
    ],
}


class Matrices(NamedTuple):
    """The layout of a batch of matrices: column-major, unless they are transposed."""

    is_transposed: bool
    leading: int
    stride: int


class Gemm(NamedTuple):
    """C[m, n] = A[m, k] · B[k, n], `batch` times. C cannot be transposed. Sums are float32."""

    m: int
    n: int
    k: int
    batch: int
    a: Matrices
    b: Matrices
    c: Matrices
    uses_tf32: bool
    dtype: DType = FLOAT32


class Cublas:
    """A handle on one GPU's stream. It has its own workspace, so a graph never allocates."""

    def __init__(self, gpu: Context) -> None:
        self._library = library = Library("cublas", PROTOTYPES, "cublasGetStatusName")
        self._workspace = allocate(gpu, _WORKSPACE_BYTES, "cuBLAS")
        version = c_int()
        with gpu.stream:
            self._handle = handle = library.create("cublasCreate_v2")
            library.call("cublasGetVersion_v2", handle, byref(version))
            library.call("cublasSetMathMode", handle, MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
            library.call("cublasSetStream_v2", handle, gpu.stream.address)  # resets the workspace
            library.call("cublasSetWorkspace_v2", handle, self._workspace.address, _WORKSPACE_BYTES)
        self.version = version.value

    def product(self, gemm: Gemm) -> Call:
        """A call to launch with the buffers A, B and C."""
        name = "cublasGemmStridedBatchedEx" if gemm.batch > 1 else "cublasGemmEx"
        return Call(name, self._multiplier(name, gemm))

    @sizing
    def _multiplier(self, name: str, gemm: Gemm) -> Callable[..., None]:
        start = self._handle, gemm.a.is_transposed, gemm.b.is_transposed, *gemm[:3], ONE
        uses_tf32 = gemm.uses_tf32 and gemm.dtype == FLOAT32
        end = COMPUTE_32F_FAST_TF32 if uses_tf32 else COMPUTE_32F, GEMM_DEFAULT
        is_batched, kind = gemm.batch > 1, _DATA_TYPES[gemm.dtype.name]
        of_a, of_b, of_c = (
            (kind, each.leading, *[each.stride] * is_batched) for each in (gemm.a, gemm.b, gemm.c)
        )
        end_of_call = (gemm.batch, *end) if is_batched else end

        def multiply(a: int, b: int, c: int) -> None:
            self._library.call(name, *start, a, *of_a, b, *of_b, ZERO, c, *of_c, *end_of_call)

        return multiply
