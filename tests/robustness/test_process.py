"""Threads, forks, Ctrl-C and saves that go wrong: the process lives, and nothing is lost."""

import inspect
import itertools
import os
import resource
import signal
import stat
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.errors import Error
from blobgraph.io import write_net, write_weights
from blobgraph.io.databases import Mode, create_db, read_records, write_records
from blobgraph.io.reader import DBReader
from blobgraph.proto.caffe2_pb2 import NetDef, PlanDef
from tests.io.support import run
from tests.support import ROOT, assert_close, random

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_child(work):
    """Its exit code: 0, 1 for an exception, or the negative of a signal. SIGALRM ends a hang."""
    if (pid := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.skipif("config.getoption('--device') == 'cuda'", reason="no GPU survives a fork")
def test_a_child_uses_a_predictor_that_another_thread_was_running():
    inside, done = threading.Event(), threading.Event()

    def wait_once(inputs, outputs):
        outputs[0].feed(inputs[0].data + 1)
        if not inside.is_set():
            inside.set()
            done.wait()

    net = core.Net("waiting")
    net.Python(wait_once)(["x"], ["y"])
    predictor = workspace.Predictor({}, net)
    thread = threading.Thread(target=predictor.run, args=([np.zeros(1)],))
    thread.start()
    inside.wait()
    code = in_child(lambda: np.testing.assert_equal(predictor.run([np.ones(1)]), [[2]]))
    done.set()
    thread.join()
    assert code == 0


@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
def test_a_child_that_reads_does_not_move_its_parents_reader(db_type):
    records = [(b"%08d" % number, bytes(1008)) for number in range(300)]
    write_records(db_type, "db", records)
    reader = DBReader(db_type, "db")
    reader.read(1)
    assert in_child(lambda: np.testing.assert_equal(reader.read(200), records[1:201])) == 0
    assert reader.read(299) == records[1:]


def test_records_that_wait_at_a_fork_are_written_once():
    transaction = create_db("minidb", "db", Mode.new).new_transaction()
    transaction.put("key", "value")
    assert in_child(transaction.commit) == 0
    transaction.commit()
    assert list(read_records("minidb", "db")) == [(b"key", b"value")]


@pytest.mark.parametrize("content", [b"\x03\0\0\0\x09\0\0\0keycut", b"<!DOCTYPE html>"])
def test_nothing_is_added_to_a_file_that_is_no_whole_minidb(content):
    Path("db").write_bytes(content)
    with pytest.raises(Error, match="is no minidb, or is cut short"):
        create_db("minidb", "db", Mode.write)
    assert Path("db").read_bytes() == content


@contextmanager
def ctrl_c_at(moment):
    """Interrupt the engine where a signal can: as a function starts, or as C returns."""
    moments, engine = itertools.count(), str(ROOT / "blobgraph" / "runtime")

    def watch(frame, event, _):
        is_ours = frame.f_code.co_filename.startswith(engine)
        is_generator = (
            frame.f_code.co_flags & inspect.CO_GENERATOR
        )  # one that is being dropped cannot raise
        if (
            is_ours
            and not is_generator
            and event in ("call", "c_return")
            and next(moments) == moment
        ):
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def test_ctrl_c_at_any_moment_leaves_the_net_usable():
    net = core.Net("interrupted")
    net.Gather([net.Relu(net.FC(["x", "w", "b"])), net.Unique("picks")], "y")

    def step(ws, rows):
        x, w = random(rows, 5), random(3, 5, seed=rows)
        for name, value in {"x": x, "w": w, "b": w[:, 0], "picks": np.int32([1])}.items():
            ws.FeedBlob(name, value)
        ws.RunNet(net)
        assert_close(ws.FetchBlob("y"), np.maximum(x @ w.T + w[:, 0], 0)[1:2])

    for moment in itertools.count(0, 1 if os.environ.get("BLOBGRAPH_FUZZ") == "all" else 37):
        ws = workspace.Workspace()
        ws.CreateNet(net, input_blobs=["x", "w", "b", "picks"], keep=["y"])
        step(ws, 2)
        try:
            with ctrl_c_at(moment):
                step(ws, 40)
            break
        except KeyboardInterrupt:
            step(ws, 40)
            step(ws, 2)
    assert moment > 100


def save(db_type):
    def write(array, path):
        workspace.FeedBlob("w", array)
        run("Save", "w", [], db=path, db_type=db_type)

    return write


WRITERS = {
    "w.minidb": save("minidb"),
    "w.lmdb": save("lmdb"),
    "w.npz": lambda array, path: write_weights({"w": array}, path),
    "w.safetensors": lambda array, path: write_weights({"w": array}, path),
    "w.pkl": lambda array, path: write_weights({"w": array}, path),
    "w.pb": lambda array, path: write_net(
        NetDef(op=[core.CreateOperator("GivenTensorFill", [], "w", values=array)]), path
    ),
}


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_killed", [False, True], ids=["full disk", "killed"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_save_that_cannot_end_leaves_the_previous_file(name, is_killed):
    def save_too_much():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(Error, match=name):
            WRITERS[name](random(100_000), name)

    WRITERS[name](random(3), name)
    before = files()
    # LMDB gives up after the first short write, before the signal would come.
    assert in_child(save_too_much) == -signal.SIGXFSZ * (is_killed and name != "w.lmdb")
    assert before.items() <= files().items() if is_killed else before == files()
    WRITERS[name](random(4), name)


def test_a_replaced_file_keeps_its_mode_and_may_have_a_long_name():
    path = Path("w" * 250 + ".pkl")
    path.touch(0o600)
    write_weights({}, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and path.stat().st_size


def test_a_pipe_is_written_into_and_not_replaced():
    os.mkfifo("pipe")
    reading = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_net(NetDef(name="piped"), "pipe")
    assert NetDef.FromString(os.read(reading, 99)).name == "piped" and Path("pipe").is_fifo()
    os.close(reading)


def test_steps_nest_up_to_their_limit():
    net = core.Net("innermost")
    net.ConstantFill([], "y", shape=[1])
    step = core.execution_step("step", net)
    for _ in range(95):
        step = core.execution_step("step", step)
    assert workspace.RunPlan(core.Plan(step).Proto().SerializeToString()) and workspace.HasBlob("y")
    with pytest.raises(Error, match="96 deep"):
        workspace.RunPlan(core.execution_step("step", step))
    plan = PlanDef()
    inner = plan.execution_step.add()
    for _ in range(2000):
        inner = inner.substep.add()
    with pytest.raises(Error, match="96 deep"):
        workspace.RunPlan(plan)


def test_nets_nested_too_deep_are_refused_wherever_they_enter():
    inner = outer = NetDef(name="nested")
    for _ in range(2000):
        inner = inner.op.add(type="If", input=["yes"]).arg.add(name="then_net").n
    inner.name = "innermost"
    for take in (
        workspace.CreateNet,
        lambda n: workspace.Predictor({}, n),
        lambda n: write_net(n, "n"),
    ):
        with pytest.raises(Error, match="32 deep"):
            take(outer)


@pytest.mark.parametrize("value", ["\ud800", ["\ud800"]], ids=["string", "list"])
def test_text_that_has_no_bytes_is_refused(value):
    with pytest.raises(Error, match='Blob "text"'):
        workspace.FeedBlob("text", value)
