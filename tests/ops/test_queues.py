import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.errors import Error
from tests.io.support import run

feed, fetch = workspace.FeedBlob, workspace.FetchBlob


def enqueue(value, blob="in"):
    feed(blob, value)
    run("EnqueueBlobs", ["queue", blob], [blob])


def test_threads_pass_every_record_once_and_in_order():
    def produce(producer):
        for index in range(50):
            enqueue([producer, index], f"in{producer}")

    def consume(name):
        records = []
        while True:
            run("SafeDequeueBlobs", "queue", [name, f"{name}_closed"])
            if fetch(f"{name}_closed"):
                return records
            records.append(fetch(name).tolist())

    run("CreateBlobsQueue", [], "queue", capacity=2)
    with ThreadPoolExecutor(4) as pool:
        consumers = pool.map(consume, "ab")
        try:
            list(pool.map(produce, range(2)))
        finally:
            run("CloseBlobsQueue", "queue", [])
        first, second = consumers
    assert sorted(first + second) == [[p, i] for p in range(2) for i in range(50)]
    indices = [index for producer, index in first if producer == 0]
    assert indices == sorted(indices)


def test_closed_queue_behaves_as_recorded_from_caffe2():
    run("CreateBlobsQueue", [], "queue", capacity=3)
    run("CloseBlobsQueue", "queue", [])
    for index, is_refused in enumerate([False, False, False, True]):
        feed("in", [[index]])
        run("SafeEnqueueBlobs", ["queue", "in"], ["in", "closed"])
        assert fetch("closed").tolist() is is_refused
    with pytest.raises(Error, match="closed"):
        enqueue([[9]])
    for want in [([[0], [1]], False), ([[2]], False), ([[2]], True)]:
        run("SafeDequeueBlobs", "queue", ["out", "closed"], num_records=2)
        assert (fetch("out").tolist(), fetch("closed").tolist()) == want
    with pytest.raises(Error, match="closed and empty"):
        run("DequeueBlobs", "queue", "out")


def test_refusals():
    run("CreateBlobsQueue", [], "queue", num_blobs=2)
    with pytest.raises(Error, match="num_blobs=2"):
        enqueue([1])
    with pytest.raises(Error, match=r"timeout_secs=0\.01"):
        run("DequeueBlobs", "queue", ["a", "b"], timeout_secs=0.01)
    with pytest.raises(Error, match="CreateBlobsQueue"):
        run("DequeueBlobs", "in", "a")
    with pytest.raises(Error, match="capacity=0"):
        run("CreateBlobsQueue", [], "queue", capacity=0)


def test_ctrl_c_ends_the_wait_and_loses_nothing():
    run("CreateBlobsQueue", [], "queue")
    enqueue([5])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            run("SafeDequeueBlobs", "queue", ["out", "closed"], num_records=2)
    finally:
        signal.signal(signal.SIGINT, handler)
    run("DequeueBlobs", "queue", "out", timeout_secs=1)
    assert fetch("out").tolist() == [5]


def test_counter_behaves_as_recorded_from_caffe2():
    run("CreateCounter", [], "counter", init_count=1)
    for op, want in [
        ("CheckCounterDone", False),
        ("CountDown", False),
        ("CheckCounterDone", True),
        ("CountDown", True),
        ("CountUp", -1),
        ("RetrieveCount", 0),
    ]:
        run(op, "counter", "result")
        assert (fetch("result").dtype, fetch("result").tolist()) == (np.dtype(type(want)), want)
    run("ResetCounter", "counter", [], init_count=4)
    run("ResetCounter", "counter", "result")
    assert fetch("result") == 4
    with pytest.raises(Error, match="CreateCounter"):
        run("CountUp", "result", "result")


def test_queues_are_drawn_from_by_their_weights():
    queues, drawn = ["a", "b", "c"], []
    for number, name in enumerate(queues):
        run("CreateBlobsQueue", [], name, capacity=200, num_blobs=2)
        feed("in", np.float32([number]))
        workspace.RunOperatorMultiple(
            core.CreateOperator("EnqueueBlobs", [name, "in", "in"], []), 200
        )
    for _ in range(200):
        outputs = ["value", "source", "closed"]
        run("WeightedSampleDequeueBlobs", queues, outputs, weights=[1, 0, 4], table_idx_blob=1)
        assert (fetch("value"), fetch("closed")) == (fetch("source"), False)
        drawn.append(fetch("source").item())
    assert drawn.count(1) == 0
    assert 5 < drawn.count(0) < 90


def test_a_ring_keeps_the_latest_rows_where_caffe2_does():
    workspace.CreateBlob("ring")
    feed("cursor", np.array(0, np.int32))
    feed("seen", np.array(0, np.int64))
    run("CreateMutex", [], "mutex")
    state, total = ["ring", "cursor", "seen"], 0
    inputs = ["ring", "cursor", "new", "mutex", "seen"]
    for count, rows, cursor in [
        (2, [0, 1], 2),
        (0, [0, 1], 2),
        (1, [0, 1, 2], 3),
        (2, [4, 1, 2, 3], 1),
        (9, [10, 11, 12, 13], 0),
        (1, [14, 11, 12, 13], 1),
        (4, [18, 15, 16, 17], 1),
    ]:
        feed("new", np.arange(total, total := total + count, dtype=np.float32))
        run("LastNWindowCollector", inputs, state, num_to_collect=4)
        assert [fetch(name).tolist() for name in state] == [rows, cursor, total]
    feed("new", np.zeros((1, 2), np.float32))
    with pytest.raises(Error, match=r'"new".* do not suit "ring"'):
        run("LastNWindowCollector", inputs, state, num_to_collect=4)
