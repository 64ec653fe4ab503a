"""The GPU's memory, its launcher, and how it is chosen."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cuda.device import count_gpus, open_gpu
from blobgraph.backends.cuda.signature import read_signatures
from blobgraph.backends.cuda.source import Grid
from blobgraph.backends.interface import Buffer, Storage, allocate
from blobgraph.errors import Error
from blobgraph.graph.spec import FLOAT32, INT32, Spec
from blobgraph.sizes import FIXED
from blobgraph.workspace import Workspace
from tests.cuda.support import GPU, at_length, given, on_standin
from tests.support import random, run_python


def moved(contents, make_launch):
    """What a launch from a buffer with these contents leaves in a buffer of zeros."""
    gpu, spec = open_gpu(0), Spec.of(contents)
    source, target = (Buffer(Storage(gpu, spec.nbytes), spec.dtype) for _ in range(2))
    locate = {buffer.storage: gpu.allocate(spec.nbytes) for buffer in (source, target)}.get
    gpu.upload(source.view(locate, spec), contents)
    gpu.upload(target.view(locate, spec), np.zeros_like(contents))
    gpu.compile([make_launch(gpu, source, target)])(locate, FIXED)(1)
    return gpu.download(target.view(locate, spec))


@given(st.sampled_from([0, 1, 16]), st.sampled_from([0, 3, 32]), st.integers(1, 5000))
def test_copy(cupy, start, at, count):
    contents = np.random.default_rng(count).integers(1, 256, count + 40, np.uint8)
    got = moved(contents, lambda gpu, source, target: gpu.copy(source + start, target + at, count))
    assert np.array_equal(got, np.pad(contents[start : start + count], (at, 40 - at)))


@given(st.integers(1, 3), st.integers(1, 70), st.integers(1, 70))
def test_transpose(cupy, batch, rows, columns):
    x = random(batch, rows, columns)
    got = moved(x, lambda gpu, *buffers: gpu.transpose(*buffers, batch, rows, columns))
    assert np.array_equal(got.ravel(), x.swapaxes(1, 2).ravel())


@pytest.mark.parametrize(
    "array",
    [np.array(2.5), np.zeros((0, 3), np.int16), random(4, 6).T[::2], np.array([True, False])],
)
def test_blobs_come_back_as_they_were_fed(cupy, array):
    ws = Workspace()
    ws.FeedBlob("x", array, GPU)
    assert ws.blob("x").contents().form.device is open_gpu(0)
    np.testing.assert_array_equal(ws.FetchBlob("x"), array, strict=True)


def test_running_out_of_memory(cupy):
    with pytest.raises(Error, match="cuda device is out of memory: a test needs"):
        allocate(open_gpu(0), 1 << 40, "a test")


def test_running_out_of_memory_without_a_pool(standin, monkeypatch):
    def fail(*_):
        raise standin.cuda.runtime.CUDARuntimeError(2)

    gpu = open_gpu(0)
    monkeypatch.setattr(standin, "empty", fail)
    with pytest.raises(Error, match="cuda device is out of memory: a test needs"):
        allocate(gpu, 1, "a test")


@pytest.mark.parametrize(("before", "used", "after"), [(None, 0, 0), (None, 1, 1), (0, 1, 0)])
def test_a_thread_gets_a_context_on_no_gpu_but_those_it_uses(standin, before, used, after):
    def work():
        if before is not None:
            standin.cuda.runtime.setDevice(before)
        open_gpu(used).synchronize()
        return standin.cuda.driver.ctxGetCurrent(), standin.cuda.runtime.getDevice()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == (1, after)


QUESTIONS = """
import cupy
from blobgraph import workspace as w
print(w.has_gpu_support, w.NumCudaDevices(), w.GetCUDAVersion(), w.GetCuDNNVersion(), cupy.contexts)
"""


def test_questions_about_the_gpus_open_no_context(compiler):
    done = run_python("-c", QUESTIONS, env=on_standin(STANDIN_GPUS="4"))
    assert done.stdout == "True 4 13000 91900 set()\n"


def test_a_new_thread_feeds_an_array_without_a_context_on_another_gpu(standin):
    with standin.cuda.Device(1):
        array = standin.empty(3, np.float32)
    standin.contexts.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(
            Workspace().FeedBlob, "x", array, core.DeviceOption(GPU.device_type, 1)
        ).result()
    assert standin.contexts == {1}


def test_a_fork_after_a_mere_question_is_told_to_spawn(cupy, monkeypatch):
    count = count_gpus()
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(Error, match=r"forked process.*spawn"):
        open_gpu(count)


def test_waiting_for_a_gpu_ends_with_its_fault(standin, monkeypatch):
    stream = open_gpu(0).stream
    monkeypatch.setattr(stream.native, "fault", 700)
    with pytest.raises(Error, match="GPU 0 reports cudaErrorIllegalAddress"):
        stream.wait_for(lambda: False)


def test_a_forked_process_is_told_to_spawn(cupy, monkeypatch):
    gpu = open_gpu(0)
    with monkeypatch.context() as patch, pytest.raises(Error, match=r"forked process.*spawn"):
        patch.setattr("os.getpid", lambda: -1)
        Workspace().FeedBlob("x", random(3), GPU)
    gpu.synchronize()


def test_a_gpu_that_is_not_there(cupy):
    with pytest.raises(Error, match=r"finds \d+ GPUs?, numbered from 0"):
        open_gpu(cupy.cuda.runtime.getDeviceCount())


SOURCE = """
struct Pair { int y, x; };
struct Nest {
    unsigned count;  // padding follows (four bytes)
    double scale;
    Pair pair;
};
KERNEL example(Run run, const Item* __restrict__ items, void* raw, Nest nest,
               float rate) {
    if (run.has_ended()) return;
}
"""
FLOATS, INTS = (Buffer(Storage(HOST, 4), dtype) for dtype in (FLOAT32, INT32))


def match(*arguments):
    return list(read_signatures(SOURCE, {"Item": "int"})["example"].match(arguments))


def test_arguments_take_the_places_and_types_in_the_source():
    matched = match(INTS, None, 7, 2, -1, True, 0.5)
    assert [(number, offset, field.stored.name) for number, offset, field, _ in matched] == [
        (0, 0, "uint64"),
        (1, 0, "uint64"),
        (2, 0, "uint32"),
        (2, 8, "float64"),
        (2, 16, "int32"),
        (2, 20, "int32"),
        (3, 0, "float32"),
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((FLOATS, FLOATS, 7, 2, 1, 1, 0.5), "items of example points to int32, .* float32"),
        ((INTS, 0, 7, 2, 1, 1, 0.5), "raw of example points to memory"),
        ((INTS, FLOATS, -7, 2, 1, 1, 0.5), "takes uint32, but was given -7"),
        ((INTS, FLOATS, 7, 2, 2**31, 1, 0.5), "takes int32"),
        ((INTS, FLOATS, 7, 2, 1.0, 1, 0.5), "takes int32"),
        ((INTS, FLOATS, 7, 2, 1, 1, FLOATS), "rate of example takes float32"),
        ((INTS, FLOATS, 7, 2, 1), "lacks an argument for nest"),
        ((INTS, FLOATS, 7, 2, 1, 1, 0.5, 1), "too many"),
    ],
)
def test_wrong_arguments_are_refused(arguments, complaint):
    with pytest.raises(TypeError, match=complaint):
        match(*arguments)


def test_a_kernel_must_stop_once_the_run_has_ended():
    with pytest.raises(TypeError, match="example must begin with"):
        read_signatures(SOURCE.replace("if (run.has_ended()) return;", "return;"), {"Item": "int"})


@pytest.mark.parametrize("grid", [Grid(0), Grid(2**31), Grid(1, 48), Grid(1, 512)])
def test_impossible_grids_are_refused(grid):
    with pytest.raises(ValueError, match="No kernel can run"):
        grid.check()


PROGRAM = """
import warnings
warnings.simplefilter("always")
from blobgraph import core, workspace
for _ in range(2):
    workspace.FeedBlob("x", [3.0])
    workspace.RunOperatorOnce(core.CreateOperator("Copy", "x", "y"))
from blobgraph.backends.selection import default_device
print(default_device().kind, workspace.FetchBlob("y"))
"""


def test_a_gpu_is_chosen_by_itself(compiler):
    done = run_python("-c", PROGRAM, env=on_standin(BLOBGRAPH_DEVICE="auto"))
    assert (done.stdout, done.stderr) == ("cuda [3.]\n", "")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"STANDIN_GPUS": "0"}, "cudaErrorInsufficientDriver"),
        pytest.param({"STANDIN_COMPILER": "false"}, "cannot compile", marks=at_length),
    ],
)
def test_an_unusable_gpu_is_one_warning_unless_it_was_demanded(fault, reason):
    done = run_python("-c", PROGRAM, env=on_standin(BLOBGRAPH_DEVICE="auto", **fault))
    assert done.stdout == "cpu [3.]\n"
    assert done.stderr.count("GPU 0 is unusable") == done.stderr.count(reason) == 1
    done = run_python("-c", PROGRAM, env=on_standin(**fault), check=False)
    assert done.returncode
    assert "BLOBGRAPH_DEVICE is cuda, but" in done.stderr


def test_without_cupy_both_extras_are_named():
    program = f"import sys; sys.modules['cupy'] = None\n{PROGRAM}"
    done = run_python("-c", program, env={"BLOBGRAPH_DEVICE": "cuda"}, check=False)
    assert "'cuda12' or 'cuda13'" in done.stderr
