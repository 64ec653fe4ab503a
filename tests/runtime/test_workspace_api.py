import pickle
import threading

import numpy as np
import pytest

from blobgraph import brew, core, utils, workspace
from blobgraph.errors import Error
from blobgraph.io.mobile import add_tensor
from blobgraph.model_helper import ModelHelper


def scaling(name, scale=2.0):
    workspace.FeedBlob("x", [1.0])
    net = core.Net(name)
    net.Scale("x", "y", scale=scale)
    workspace.CreateNet(net)
    return net


def test_missing_blobs_are_sorted_into_data_and_parameters():
    model = ModelHelper("unprepared")
    brew.fc(model, "pixels", "unprepared", 2, 2)
    with pytest.raises(Error, match=r'Feed "pixels" with .* init net "unprepared_init"'):
        workspace.CreateNet(model.net)


def test_a_feed_without_the_scope_is_recognised():
    net = core.Net("net")
    with core.NameScope("gpu_0"):
        workspace.FeedBlob("data", [1.0])
        net.Relu("data", "y")
    with pytest.raises(Error, match='Did you mean "data" for "gpu_0/data"'):
        workspace.RunNetOnce(net)


def test_a_typed_name_never_runs_the_older_of_two_nets():
    older, newer = scaling("cell"), scaling("cell", 3.0)
    workspace.RunNet(newer.Name())
    for run in workspace.RunNet, workspace.BenchmarkNet, workspace.ProfileNet:
        with pytest.raises(Error, match=newer.Name()):
            run("cell")
    assert workspace.FetchBlob("y") == [3]
    workspace.RunNet(older.Proto().name)
    assert workspace.FetchBlob("y") == [2]


@pytest.mark.parametrize(
    "edit",
    [
        lambda net, proto: net.Negative("y", "y"),
        lambda net, proto: setattr(proto.op[0].arg[0], "f", 5.0),
        lambda net, proto: setattr(net, "_net", type(proto)(name=proto.name)),
    ],
)
def test_a_changed_net_is_refused_until_it_is_created_again(edit):
    net = scaling("changing")
    proto = net.Proto()
    for _ in range(3000):
        workspace.RunNet(net)
    edit(net, proto)
    for _ in range(2):
        with pytest.raises(Error, match="overwrite=True"):
            workspace.RunNet(net.Name())
    workspace.CreateNet(net, overwrite=True)
    workspace.RunNet(net)


def test_declaring_an_output_is_no_change():
    net = scaling("declaring")
    net.AddExternalOutput("y")
    workspace.RunNet(net)
    assert workspace.FetchBlob("y") == [2]


def test_cancel_ends_a_wait_at_a_queue():
    ws, net = workspace.C.Workspace(), core.Net("waiting")
    ws.run(core.CreateOperator("CreateBlobsQueue", [], "queue"))
    net.DequeueBlobs("queue", "x")
    created = ws.create_net(net)
    threading.Timer(0.05, created.cancel).start()
    with pytest.raises(Error, match="closed"):
        created.run()


def test_an_argument_that_is_nan_is_no_change():
    workspace.RunNet(scaling("nan", float("nan")))
    assert np.isnan(workspace.FetchBlob("y"))


def test_an_object_is_described_as_is_an_empty_blob():
    workspace.RunOperatorOnce(core.CreateOperator("CreateMutex", [], "mutex"))
    assert workspace.FetchBlob("mutex") == b"mutex, an object of type Mutex."
    workspace.ResetBlob("mutex")
    assert workspace.FetchBlob("mutex").startswith(b"mutex, an empty blob")


def test_workspace_objects_answer_to_the_extension_modules_names():
    parent = workspace.C.Workspace()
    parent.create_blob("x").feed([-1.0, 2.0])
    child, net = workspace.C.Workspace(parent), core.Net("relu")
    net.Relu("x", "y")
    child.create_net(net).run()
    assert child.blobs["y"].fetch().tolist() == [0, 2]
    assert (list(parent.blobs), list(child.nets), workspace.Blobs()) == (["x"], [net.Name()], [])
    workspace.C.Workspace.current.feed_blob("z", 1)
    assert "z" in workspace.blobs


def test_a_created_net_finds_a_blob_that_was_removed_and_fed_again():
    net, ws = scaling("again"), workspace.C.Workspace.current
    workspace.RunNet(net)
    ws.remove_blob("x")
    ws.feed_blob("x", [4.0])
    workspace.RunNet(net)
    assert ws.fetch_blob("y") == [8]


def test_benchmark_net_gives_the_whole_and_each_operator(capsys):
    net = scaling("benchmarked")
    assert len(workspace.C.benchmark_net(net.Name(), 1, 2, True)) == 2
    assert "Scale y" in capsys.readouterr().out
    assert len(workspace.BenchmarkNet(net, 0, 1, False)) == 1


def test_all_blobs_can_be_pickled():
    workspace.RunOperatorOnce(core.CreateOperator("CreateCounter", [], "counter"))
    pickled = pickle.dumps(workspace.FetchBlobs(workspace.Blobs()))
    assert pickle.loads(pickled) == [b"counter, an object of type Counter."]
    assert b"blobgraph" not in pickled


def test_a_tensor_proto_can_be_fed():
    workspace.FeedBlob("x", utils.NumpyArrayToCaffe2Tensor(np.int32([[1, 2]])))
    assert workspace.FetchBlob("x").tolist() == [[1, 2]]


def test_names_that_the_nets_gave_stay_good():
    names = [scaling("saved", scale).Name() for scale in (2.0, 3.0)]
    for name, result in [*zip(names, (2, 3)), *zip(workspace.Nets(), (2, 3))]:
        workspace.RunNet(name)
        assert workspace.FetchBlob("y") == [result]


def test_no_route_runs_a_changed_net():
    ws, net = workspace.C.Workspace(), core.Net("routes")
    net.ConstantFill([], "x", shape=[1])
    handle = ws.create_net(net)
    workspace.CreateNet(net.Proto().SerializeToString())
    net.Negative("x", "x")
    for run in handle.run, lambda: workspace.RunNet(net), lambda: workspace.RunNet(net.Proto()):
        with pytest.raises(Error, match="overwrite=True"):
            run()


def test_an_empty_blobs_description_is_no_tensor():
    handle = workspace.C.Workspace().create_blob("w")
    for use in handle.tensor, lambda: add_tensor(core.Net("init").Proto(), "w", handle.fetch()):
        with pytest.raises(Error, match="holds no tensor"):
            use()
