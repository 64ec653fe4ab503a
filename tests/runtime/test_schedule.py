import itertools
import threading

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.errors import Error
from blobgraph.net_builder import NetBuilder, ops


def calling(function):
    net = core.Net("calling")
    net.Python(lambda inputs, outputs: function())([], [])
    return net


def counting(name="count"):
    workspace.FeedBlob(name, 0)
    net = core.Net("counting")
    net.Add([name, net.Const(1)], name)
    return net


def test_iterations_multiply_and_a_plan_runs_from_its_bytes():
    inner = core.execution_step("inner", counting(), num_iter=3)
    plan = core.Plan(core.execution_step("outer", [inner, counting("other")], num_iter=2))
    workspace.RunPlan(workspace.StringifyProto(plan))
    assert workspace.FetchBlobs(["count", "other"]) == [6, 2]


@pytest.mark.parametrize(("only_once", "counts"), [(None, [4, 3]), (True, [1, 1])])
def test_the_stop_blob_is_read_after_each_net(only_once, counts):
    first = counting()
    done = first.GE(["count", first.Const(4)], "done")
    nets = [first, counting("other")]
    workspace.RunPlan(core.execution_step("s", nets, should_stop_blob=done, only_once=only_once))
    assert workspace.FetchBlobs(["count", "other"]) == counts


def test_a_stop_blob_that_nothing_writes_is_refused():
    with pytest.raises(Error, match='no blob "done"'):
        workspace.RunPlan(core.execution_step("s", counting(), should_stop_blob="done"))


def test_concurrent_substeps_and_instances_really_overlap():
    barrier = threading.Barrier(4, timeout=30)
    steps = [
        core.execution_step("wait", calling(barrier.wait), create_workspace=True) for _ in range(2)
    ]
    assert workspace.RunPlan(
        core.execution_step("all", steps, concurrent_substeps=True, num_concurrent_instances=2)
    )


def test_a_step_with_a_workspace_writes_old_blobs_and_keeps_new_ones():
    workspace.RunPlan(core.execution_step("s", counting(), num_iter=2, create_workspace=True))
    assert (workspace.Blobs(), workspace.FetchBlob("count")) == (["count"], 2)


def test_reports_run_meanwhile_and_at_the_end():
    reported, seen = threading.Event(), []
    often = core.execution_step("often", calling(reported.set), run_every_ms=1)
    work = calling(lambda: seen.append(reported.wait(30)))
    last = calling(lambda: seen.append("end"))
    workspace.RunPlan(core.execution_step("s", [often, work], report_net=last, report_interval=999))
    assert seen == [True, "end"]


def test_an_error_in_a_thread_ends_endless_and_waiting_ones():
    workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "queue"))
    workspace.FeedBlob("never", False)
    waiting, calls = core.Net("waiting"), itertools.count(-50)
    waiting.DequeueBlobs("queue", "item")
    steps = [
        core.execution_step("waiting", waiting),
        core.execution_step("endless", counting(), should_stop_blob="never"),
        core.execution_step("failing", calling(lambda: 1 / next(calls)), num_iter=99),
    ]
    plan = core.Plan(core.execution_step("all", steps, concurrent_substeps=True))
    plan.AddStep(core.execution_step("after", counting("later")))
    with pytest.raises(ZeroDivisionError):
        workspace.RunPlan(plan)
    assert workspace.FetchBlob("later") == 0
    assert not [thread for thread in threading.enumerate() if thread.name == "blobgraph-plan"]


def test_a_step_cannot_change_once_it_is_added():
    step = core.execution_step("s", counting())
    core.Plan(step)
    with pytest.raises(Error, match="already part"):
        step.SetIter(2)


def test_blocks_run_as_python_would():
    def add(amount):
        ops.Add([total, amount], total)

    with NetBuilder() as builder:
        total = ops.Const(0)
        with ops.loop(5) as outer:
            with ops.If(ops.LT([outer.iter(), ops.Const(1)])) as branch:
                add(ops.Const(100))
            with branch.Elif(ops.LT([outer.iter(), ops.Const(3)])):
                add(ops.Const(1000))
            with branch.Else(), ops.loop() as inner:
                add(inner.iter())
                ops.stop_if(ops.GE([inner.iter(), outer.iter()]))
        with ops.loop(0):
            add(ops.Const(7))
        with ops.stop_guard() as guard:
            ops.stop_if(ops.GT([total, ops.Const(0)]))
            add(ops.Const(7))
        with ops.IfNet(guard.has_stopped()):
            add(ops.Const(10000))
    ws = core.C.Workspace()
    ws.run(core.to_execution_step(builder))
    assert ws.blobs[total].fetch() == 100 + 2000 + np.arange(4).sum() + np.arange(5).sum() + 10000


def test_misplaced_blocks_are_refused():
    with pytest.raises(Error, match="within `with NetBuilder"):
        ops.Const(1)
    with NetBuilder():
        with pytest.raises(Error, match="directly follow"):
            ops.Else()
        with pytest.raises(Error, match="must start with"), ops.WhileNet():
            pass
        with pytest.raises(Error, match="never end"), ops.loop():
            pass
        with pytest.raises(Error, match="single net"), ops.IfNet("x"), ops.loop(2):
            pass
