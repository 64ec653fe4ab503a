"""Memory comes back when its owner goes, and not before."""

import copy
import gc
import weakref

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.backends.cpu.device import HOST
from blobgraph.errors import Error
from tests.runtime.test_running import small_lenet, train


@pytest.fixture
def living_bytes(monkeypatch):
    """Counts what the engine has allocated and still holds, with the collector switched off."""
    blocks, allocate = [], HOST.allocate

    def recorded(nbytes):
        memory = allocate(nbytes)
        blocks.append((weakref.ref(memory.allocation), nbytes))
        return memory

    monkeypatch.setattr(HOST, "allocate", recorded)
    gc.disable()
    with core.DeviceScope(core.DeviceOption(0)):
        yield lambda: sum(nbytes for block, nbytes in blocks if block() is not None)
    gc.enable()


def branching(ws):
    net, branch = core.Net("outer"), core.Net("branch")
    branch.Relu("x", "y")
    net.If(net.Const(True), ["y"], then_net=branch.Proto())
    net.Python(lambda inputs, outputs: outputs[0].feed(inputs[0].data))(["y"], ["z"])
    ws.FeedBlob("x", np.ones(1000, np.float32))
    ws.CreateNet(net)
    ws.RunNet(net)
    return ws


def watched(ws):
    with workspace.StopAtNaN():
        return branching(ws)


@pytest.mark.parametrize("use", [branching, watched, lambda _: train(small_lenet(), [2])])
def test_a_dropped_workspace_frees_everything_at_once(living_bytes, use):
    ws = use(workspace.Workspace())
    assert living_bytes() > 0
    del ws
    assert living_bytes() == 0


def test_a_handle_keeps_its_workspace():
    net = core.Net("fill")
    net.ConstantFill([], "x", shape=[1])
    workspace.C.Workspace().create_net(net).run()


def test_a_cell_that_runs_again_frees_the_older_net_which_still_works(living_bytes):
    def cell(scale):
        net = core.Net("rerun")
        net.SumElements(net.Scale("x", "scaled", scale=scale), "total")
        workspace.CreateNet(net, keep=["total"])
        workspace.RunNet(net)
        return net, living_bytes()

    workspace.FeedBlob("x", np.ones(100_000, np.float32))
    nets, sizes = zip(*map(cell, [1.0, 2.0, 3.0]))
    assert len(set(sizes)) == 1
    workspace.RunNet(nets[0])
    assert workspace.FetchBlob("total") == 100_000


def test_a_dropped_net_gives_up_its_working_memory_whatever_its_name(living_bytes):
    workspace.FeedBlob("x", np.ones(100_000, np.float32))
    sizes = set()
    for number in range(3):
        net = core.Net(f"try {number}")
        net.SumElements(net.Sqr("x", "squared"), "total")
        workspace.CreateNet(net, keep=["total"])
        workspace.RunNet(net)
        sizes.add(living_bytes())
    assert len(sizes) == 1


class Lookup:
    def __init__(self):
        self.table = np.float32([7])

    def forward(self, inputs, outputs):
        outputs[0].feed(self.table)


def looking_up(tables):
    net, lookup = core.Net("lookup"), Lookup()
    tables.append(weakref.ref(lookup.table))
    net.Python(lookup.forward)([], ["y"])
    return net


def copied_by_hand(net):
    other = core.Net("other")
    other.Proto().op.extend(net.Proto().op)
    return other


def nested(net):
    other = core.Net("other")
    other.If(other.Const(True), ["y"], then_net=net.Proto())
    return other


@pytest.mark.parametrize(
    "derive",
    [
        lambda net: net,
        lambda net: net.Proto(),
        lambda net: net.Clone("clone"),
        lambda net: net.Clone("clone").Proto(),
        lambda net: core.Net("other").AppendNet(net),
        lambda net: core.execution_step("step", net),
        copied_by_hand,
        nested,
    ],
)
def test_a_python_function_lives_as_long_as_a_net_names_it(derive):
    tables, ws = [], workspace.Workspace()
    held = derive(looking_up(tables))
    workspace.ResetWorkspace()
    gc.collect()
    ws.run(held)
    assert ws.FetchBlob("y") == [7]
    del held, ws
    gc.collect()
    workspace.ResetWorkspace()
    assert tables[0]() is None


def test_created_nets_and_predictors_keep_their_functions():
    ws, net = workspace.Workspace(), looking_up([])
    ws.CreateNet(net.Proto().SerializeToString())
    predictor, name = workspace.Predictor({}, looking_up([])), net.Name()
    del net
    workspace.ResetWorkspace()
    ws.RunNet(name)
    assert ws.FetchBlob("y") == predictor.run({})[0] == [7]


def test_a_copy_runs_while_its_function_lives_and_never_runs_another():
    lookup, net = Lookup(), core.Net("original")
    net.Python(lookup.forward)([], ["y"])
    copied = copy.deepcopy(net.Proto())
    del net
    workspace.ResetWorkspace()
    workspace.RunNetOnce(copied)
    del lookup
    other = looking_up([])
    with pytest.raises(Error, match="hold on to the Net"):
        workspace.RunNetOnce(copied)
    workspace.RunNetOnce(other)
