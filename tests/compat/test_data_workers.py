import itertools
import queue
import threading

import numpy as np
import pytest

from blobgraph import core, model_helper, workspace
from blobgraph.compat.legacy import data_workers
from blobgraph.errors import Error


@pytest.fixture(autouse=True)
def no_worker_outlives_a_test():
    yield
    assert data_workers.global_coordinator.stop()


def counting(lengths):
    """Gives numbered samples, along the axes 0 and 1. A length of None stands for none yet."""
    numbers, lengths = itertools.count(), itertools.cycle(lengths)

    def fetch(worker_id, batch_size):
        if (length := next(lengths)) is None:
            return None
        x = np.fromiter(numbers, np.int64, length)
        return [x, np.stack([x, -x]).astype(np.float32)]

    return fetch


def batches(fetch, count, threads=1, **options):
    model = model_helper.ModelHelper("fed")
    options |= {"batch_columns": [0, 1], "max_buffered_batches": 2, "timeout": 30}
    with core.NameScope("scope"):
        workers = data_workers.init_data_input_workers(
            model, ["a", "b"], fetch, 4, threads, **options
        )
    workers.start()
    workspace.CreateNet(model.net)
    for _ in range(count):
        workspace.RunNet(model.net)
        a, b = workspace.FetchBlobs(["scope/a", "scope/b"])
        np.testing.assert_array_equal(b, np.float32([a, -a]), strict=True)
        yield a.tolist()


def test_no_sample_is_lost_between_chunks_of_any_length():
    got = list(batches(counting([3, None, 10, 0, 1, 4]), 12))
    assert got == np.arange(48).reshape(12, 4).tolist()


def test_chunks_as_they_come():
    assert list(batches(counting([3, 1]), 3, dont_rebatch=True)) == [[0, 1, 2], [3], [4, 5, 6]]


def test_several_workers_that_reuse_their_arrays():
    numbers, own = itertools.count(), {}

    def fetch(worker_id, batch_size):
        x = own.setdefault(worker_id, np.zeros(1, np.int64))
        x[0] = next(numbers)
        return [x, np.float32([x, -x])]

    assert len({number for batch in batches(fetch, 10, threads=3) for number in batch}) == 40


def test_a_failing_worker_ends_the_wait_of_the_net(monkeypatch):
    errors = queue.SimpleQueue()
    monkeypatch.setattr(threading, "excepthook", lambda info: errors.put(str(info.exc_value)))
    with pytest.raises(Error, match="closed and empty"):
        list(batches(lambda *_: [np.zeros(2), np.zeros((2, 3))], 1))
    assert "unequal numbers of samples: [2, 3]" in errors.get(timeout=30)
