"""The stand-in notices the mistakes that a GPU would punish."""

import numpy as np
import pytest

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
