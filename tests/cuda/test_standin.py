"""The stand-in notices the mistakes that a GPU would punish."""

import numpy as np
import pytest

from blobgraph.backends.cuda.cublas import Cublas, Gemm, Matrices
from blobgraph.backends.cuda.cudnn import FORWARD, Cudnn, Problem
from blobgraph.backends.cuda.device import open_gpu
from blobgraph.errors import Error

CODE = """
#define KERNEL extern "C" __global__ void
__shared__ float staged[64];
KERNEL reverse(float* x, int has_barrier) {
    staged[threadIdx.x] = x[threadIdx.x];
    if (has_barrier) __syncthreads();
    x[threadIdx.x] = staged[63 - threadIdx.x];
}
KERNEL leave_early(int first) {
    if (threadIdx.x >= first) return;
    __syncthreads();
}
KERNEL poke(float* x, int at) { x[at] = 0; }
struct Order { float* x; int at; };
KERNEL obey(Order order) { order.x[order.at] = 0; }
"""


@pytest.fixture
def module(standin):
    with standin.cuda.Device(0), standin.cuda.Stream(non_blocking=True):
        yield standin.RawModule(code=CODE)
    standin.violations.clear()


def test_a_missing_barrier_reads_dirty_memory(standin, module):
    x = standin.empty(64, np.float32)
    assert np.isnan(x.get()).all()
    x.set(np.arange(64, dtype=np.float32))
    module.get_function("reverse")((1,), (64,), (x, np.int32(1)))
    assert x.get().tolist() == list(reversed(range(64)))
    module.get_function("reverse")((1,), (64,), (x, np.int32(0)))
    assert np.isnan(x.get()).any()


@pytest.mark.parametrize("first", [5, 32])
def test_all_threads_must_reach_a_barrier(module, first):
    kernel = module.get_function("leave_early")
    with pytest.raises(RuntimeError, match="miss a barrier"):
        kernel((1,), (64,), (np.int32(first),))
    kernel((1,), (64,), (np.int32(64),))


@pytest.mark.parametrize("at", [-1, 3])
def test_stray_writes(standin, module, at):
    with pytest.raises(RuntimeError, match="wrote outside"):
        module.get_function("poke")((1,), (1,), (standin.empty(3, np.float32), np.int32(at)))


def test_loose_calls(standin, module):
    poke, x, at = module.get_function("poke"), standin.empty(3, np.float32), np.int32(0)
    for arguments in [(x, 0), (x, np.int64(0)), (x, np.float32(0)), (x.get(), at), (x,)]:
        with pytest.raises(TypeError):
            poke((1,), (1,), arguments)
    for grid, block in [((0,), (1,)), ((1,), (1025,))]:
        with pytest.raises(RuntimeError, match="cannot run"):
            poke(grid, block, (x, at))
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(x)
    x.set(np.zeros(3, np.float32))
    other_stream = standin.cuda.Stream(non_blocking=True)
    with other_stream, pytest.raises(RuntimeError, match="another stream"):
        poke((1,), (1,), (x, at))


def test_a_struct_goes_as_bare_bytes(standin, module):
    obey, x = module.get_function("obey"), standin.empty(3, np.float32)
    order = np.zeros((), np.dtype([("x", np.uintp), ("at", np.int32)], align=True))
    order["x"], order["at"] = x.data.ptr, 1
    with pytest.raises(RuntimeError, match="would list these fields"):
        obey((1,), (1,), (order,))
    obey((1,), (1,), (order.view("V16"),))
    assert np.isnan(x.get()).tolist() == [True, False, True]
    order["at"] = 3
    with pytest.raises(RuntimeError, match="wrote outside"):
        obey((1,), (1,), (order.view("V16"),))


@pytest.mark.parametrize("action", ["allocate", "download", "upload", "wait"])
def test_what_a_capture_forbids(standin, module, action):
    x, stream = standin.empty(3, np.float32), standin.cuda.get_current_stream()
    actions = {"allocate": lambda: standin.empty(1, np.float32), "download": x.get}
    actions |= {"upload": lambda: x.set(np.zeros(3, np.float32)), "wait": stream.synchronize}
    stream.begin_capture()
    with pytest.raises(RuntimeError, match="during a capture"):
        actions[action]()
    with pytest.raises(RuntimeError, match="CaptureInvalidated"):
        stream.end_capture()


def test_a_capture_runs_nothing_and_keeps_nothing_alive(standin, module):
    poke, stream = module.get_function("poke"), standin.cuda.get_current_stream()
    x = standin.empty(1, np.float32)
    stream.begin_capture()
    poke((1,), (1,), (np.uintp(x.data.ptr), np.int32(0)))
    graph = stream.end_capture()
    assert np.isnan(x.get())
    graph.launch(stream)
    assert x.get() == 0
    del x
    with pytest.raises(RuntimeError, match="has been freed"):
        graph.launch(stream)


def test_pinned_memory_must_stay_until_it_has_been_read(standin, module):
    runtime, stream = standin.cuda.runtime, standin.cuda.get_current_stream()
    x, pinned = standin.empty(4, np.uint8), standin.cuda.alloc_pinned_memory(4)
    runtime.memcpyAsync(x.data.ptr, pinned.ptr, 4, runtime.memcpyHostToDevice, stream.ptr)
    np.frombuffer(pinned, np.uint8)[:] = 0
    with pytest.raises(RuntimeError, match="changed before it was read"):
        stream.synchronize()


COLUMNS = Matrices(False, 4, 16)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"a": COLUMNS._replace(leading=3)}, "leading dimension is 3"),
        ({"b": COLUMNS._replace(stride=17)}, "past an allocation"),
        ({"c": COLUMNS._replace(stride=2)}, "matrices of C overlap"),
    ],
)
def test_the_contract_of_cublas(standin, module, change, complaint):
    gpu, gemm = open_gpu(0), Gemm(4, 4, 4, 2, COLUMNS, COLUMNS, COLUMNS, uses_tf32=False)
    regions = [gpu.allocate(2 * 16 * 4) for _ in "abc"]
    with pytest.raises(Error, match="cublasGemmStridedBatchedEx failed"):
        gpu.library(Cublas).product(gemm._replace(**change)).function(*(r.address for r in regions))
    assert complaint in standin.violations[-1]


@pytest.mark.parametrize(
    ("change", "complaint"), [({"y": (1, 2, 4, 4)}, "wrong shape"), ({"groups": 2}, "do not fit")]
)
def test_the_contract_of_cudnn(standin, module, change, complaint):
    shapes = (1, 2, 5, 5), (2, 2, 3, 3), (1, 2, 3, 3)
    problem = Problem(*shapes, (0, 0), (1, 1), (1, 1), 1, False, False)._replace(**change)
    with pytest.raises(Error, match="BAD_PARAM"):
        open_gpu(0).library(Cudnn).describe(problem).product(FORWARD, 0)
    assert complaint in standin.violations[-1]
