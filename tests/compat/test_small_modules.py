"""Contexts, operators as functions, worker threads, and the options of clipping."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from blobgraph import core, scope, workspace
from blobgraph.compat.legacy import context, parallel_workers
from blobgraph.compat.legacy.functional import Functional
from blobgraph.compat.legacy.modeling.gradient_clipping import GradientClipping
from blobgraph.errors import Error
from tests.support import random


def test_a_context_is_current_within_its_block_and_thread():
    class Base(context.Managed):
        pass

    class Derived(Base):
        pass

    with Base() as outer, ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), Derived() as inner:
            assert Base.current() is Derived.current() is inner
            raise KeyError
        assert Base.current() is outer
        assert Derived.current(required=False) is None
        assert pool.submit(Base.current, required=False).result() is None
    with pytest.raises(Error, match="with Base"):
        Base.current()


def test_a_default_context_lasts():
    class Settings(context.DefaultManaged):
        pass

    default = Settings.current()
    assert Settings()(Settings.current)() is not default
    assert Settings.current() is default


def test_operators_as_functions_leave_the_workspace_alone():
    x = random(4, 3)
    with core.NameScope("scope"):
        result = Functional.Split(x, axis=0, num_output=2)
    np.testing.assert_array_equal(result, [x[:2], x[2:]])
    assert result[1] is result["output_1"] is result.output_1
    assert workspace.Blobs() == []
    with pytest.raises(Error, match="num_output"):
        Functional.Split(x, axis=0)
    with pytest.raises(Error, match="axis"):
        Functional.Softmax(x, axsi=1)
    with pytest.raises(AttributeError, match="Relu"):
        Functional.Rellu(x)


def test_only_the_default_engine_exists():
    found = [core.IsOperatorWithEngine("Conv", engine) for engine in ("", "DEFAULT", "NNPACK")]
    assert found == [True, True, False]
    assert not core.IsOperatorWithEngine("Convolve", "")


def test_workers_repeat_in_the_scope_that_made_them_until_they_are_stopped():
    seen, events, before = queue.SimpleQueue(), [], set(threading.enumerate())
    with core.NameScope("feeder"):
        workers = parallel_workers.init_workers(
            lambda worker_id: seen.put((worker_id, scope.CurrentNameScope())),
            init_fun=lambda *_: events.append(("init", seen.empty())),
            shutdown_fun=lambda: events.append("shutdown"),
        )
    counts = {(worker_id, "feeder/"): 0 for worker_id in workers.get_worker_ids()}
    workers.start()
    workers.start()
    try:
        while min(counts.values()) < 3:
            counts[seen.get(timeout=30)] += 1
    finally:
        assert workers.stop()
    assert (len(counts), events) == (2, [("init", True), "shutdown"])
    assert set(threading.enumerate()) <= before


def test_a_failing_worker_is_reported_and_ends_its_group(monkeypatch):
    errors, groups = queue.SimpleQueue(), []
    monkeypatch.setattr(threading, "excepthook", lambda info: errors.put(info.exc_type))
    workers = parallel_workers.init_workers(
        lambda _: 1 / 0, 1, init_fun=lambda group, _: groups.append(group)
    )
    workers.start()
    assert errors.get(timeout=30) is ZeroDivisionError
    assert not groups[0].is_active()
    assert workers.stop()


def clipped_gradients(**options):
    net = core.Net("clipping")
    gradients = {name: net.Const(np.float32([5]), f"{name}_grad") for name in ("w", "w2")}
    GradientClipping("by_value", **options)(net, grad_map=gradients)
    workspace.RunNetOnce(net)
    return [workspace.FetchBlob(blob).item() for blob in gradients.values()]


def test_clipping_heeds_its_options_or_refuses_them():
    assert clipped_gradients(blobs_to_exclude="w2") == [1, 5]
    assert clipped_gradients(blobs_to_include="w2") == [5, 1]
    with pytest.raises(Error, match='no blob "w22" to exclude'):
        clipped_gradients(blobs_to_exclude=["w22"])
    for option in ("use_parameter_norm", "compute_norm_ratio"):
        with pytest.raises(Error, match=f"{option} has no effect"):
            clipped_gradients(**{option: True})
