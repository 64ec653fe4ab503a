"""The expected nets are those that Caffe2 makes."""

import numpy as np
import pytest

from blobgraph import brew, core, workspace
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.model_helper import ModelHelper
from blobgraph.proto.caffe2_pb2 import CUDA


@pytest.fixture
def net():
    net = core.Net("sample")
    net.FC(["x", "w", "b"], "h")
    net.Relu("h", "h")
    net.Sigmoid("h", "s")
    net.Tanh("z", "u")
    net.AddExternalOutput(net.Add(["s", "u"], "y"))
    return net


def outline(net):
    return [" ".join([op.type, *op.input, ">", *op.output]) for op in net.Proto().op]


def test_clone_renames_masks_and_leaves_the_original(net):
    before = str(net.Proto())
    clone = net.Clone("clone", {"x": "X", core.BlobReference("y"): "Y"}, op_id_mask=[0, 4])
    assert outline(clone) == ["FC X w b > h", "Add s u > Y"]
    assert (clone.external_inputs, clone.external_outputs) == (["X", "w", "b", "z"], ["Y"])
    assert str(net.Proto()) == before


def test_clone_can_work_out_the_external_blobs(net):
    clone = net.Clone("clone", op_id_mask=[1, 0, 3], update_external_list=True)
    assert clone.external_inputs == ["h", "x", "w", "b", "z"]
    assert clone.external_outputs == ["h", "u"]


def test_clone_renames_within_branches():
    model, scoped, bare = ModelHelper("model"), ModelHelper("scoped"), core.Net("bare")
    scoped.net.Negative("x", "y")
    bare.Add(["y", "x"], "y")
    brew.cond(model, "flag", ["x", "y"], scoped)
    model.net.If("flag", [], then_net=bare.Clone("bare", {"x": "y"}).Proto())
    workspace.FeedBlob("flag", True)
    workspace.FeedBlob("X", [3.0])
    workspace.RunNetOnce(model.net.Clone("clone", {"x": "X", "y": "Y"}))
    assert workspace.FetchBlob("Y") == [-6]


def test_clone_partial_keeps_the_path_between(net):
    part, outputs = net.ClonePartial("p", [("s", "S")], ["y"])
    assert outline(part) == ["Tanh z > p/u", "Add S p/u > p/y"]
    assert (part.external_inputs, outputs) == (["S", "z"], ["p/y"])
    assert outline(net.ClonePartial("p", ["x"], ["h"])[0]) == ["FC x w b > p/h", "Relu p/h > p/h"]
    with pytest.raises(Error, match='no blob "yy"'):
        net.ClonePartial("p", [], ["yy"])


def test_append_declares_only_what_is_still_missing(net):
    first = core.Net("first")
    first.AddExternalOutput(first.Relu("a", "x"))
    assert first.AppendNet(net, core.DeviceOption(CUDA, 1)) is first
    assert (first.external_inputs, first.external_outputs) == (["a", "w", "b", "z"], ["x", "y"])
    assert [op.device_option.device_id for op in first.Proto().op] == [0, 1, 1, 1, 1, 1]
    assert first.BlobIsDefined("u")


def test_ssa_counts_writes(net):
    ssa, versions = core.get_ssa(net)
    assert ssa[1] == ([("h", 1)], [("h", 2)])
    assert core.get_undefined_blobs(ssa) == {"x", "w", "b", "z"}
    assert core.get_op_ids_in_path(ssa, versions, ["h"], ["y"]) == [2, 3, 4]


def test_copies_are_injected_once_for_each_value():
    net = core.Net("net")
    net.Relu("x", "a")
    with core.DeviceScope(core.DeviceOption(CUDA, 1)):
        net.Add(["a", "a"], "b")
    net.Relu("b", "c", device_option=core.DeviceOption(CUDA, 0))
    net.Relu("c", "a")
    net.Relu("a", "d", device_option=core.DeviceOption(CUDA, 1))
    [result], devices = core.InjectDeviceCopiesAmongNets([net])
    assert outline(result)[1:] == [
        "CopyCPUToGPU a > a_gpu_1",
        "Add a_gpu_1 a_gpu_1 > b",
        "Copy b > b_gpu_0",
        "Relu b_gpu_0 > c",
        "CopyGPUToCPU c > c_cpu",
        "Relu c_cpu > a",
        "CopyCPUToGPU a > a_gpu_1",
        "Relu a_gpu_1 > d",
    ]
    assert devices["b"] == core.InferBlobDevices(net)["b"] == core.DeviceOption(CUDA, 1)


def classifier(dim_in):
    model = ModelHelper("classifier")
    scores = brew.fc(model, brew.conv(model, "x", "features", 3, 4, 3), "scores", dim_in, 2)
    model.AddGradientOperators([model.net.SoftmaxWithLoss([scores, "label"], ["p", "loss"])[1]])
    return [model.param_init_net, model.net]


def test_inferred_shapes_are_those_of_a_run():
    nets = classifier(144)
    shapes, _ = workspace.InferShapesAndTypes(nets, {"x": [5, 3, 8, 8], "label": [5]})
    workspace.FeedBlob("x", np.zeros((5, 3, 8, 8), np.float32))
    workspace.FeedBlob("label", np.zeros(5, np.int32))
    from_workspace, types = workspace.InferShapesAndTypes(nets)
    for net in nets:
        workspace.RunNetOnce(net)
    assert shapes == from_workspace == {n: list(workspace.blobs[n].shape) for n in workspace.blobs}
    assert (types["label"], types["loss"]) == (core.DataType.INT32, core.DataType.FLOAT)


def test_a_wrong_dim_in_is_reported_and_gives_no_shape():
    with pytest.warns(BlobgraphWarning, match="144"):
        shapes, _ = workspace.InferShapesAndTypes(classifier(100), {"x": [1, 3, 8, 8]})
    assert "features" in shapes
    assert "scores" not in shapes
