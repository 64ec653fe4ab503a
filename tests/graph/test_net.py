import threading

import numpy as np
import pytest

from blobgraph import core, scope, workspace
from blobgraph.proto import caffe2_pb2


def test_net_names_are_unique():
    assert [core.Net("twin").Name() for _ in range(3)] == ["twin", "twin_1", "twin_2"]


def test_strings_get_the_name_scope_and_references_do_not():
    net = core.Net("scoped")
    with core.NameScope("outer"):
        x = net.Relu("in", "x")
        with core.NameScope("inner"):
            y = x.Relu([], "y")
        with core.NameScope("fresh", reset=True):
            assert core.ScopedName("z") == core.ScopedBlobReference("z") == "fresh/z"
    assert (x, y, y.GetNameScope(), y.GetUnscopedName()) == (
        "outer/x",
        "outer/inner/y",
        "outer/inner/",
        "y",
    )
    assert list(net.Proto().op[1].input) == ["outer/x"]
    assert net.external_inputs == ["outer/in"]


def test_scopes_belong_to_their_thread_and_end_with_an_error():
    seen = []
    with (
        pytest.raises(KeyError),
        core.NameScope("a"),
        core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU)),
    ):
        other = threading.Thread(
            target=lambda: seen.extend([scope.CurrentNameScope(), scope.CurrentDeviceScope()])
        )
        other.start()
        other.join()
        assert core.CreateOperator("Relu", "x", "y").HasField("device_option")
        raise KeyError
    assert seen == ["", None] == [scope.CurrentNameScope(), scope.CurrentDeviceScope()]


def test_references_act_like_their_names():
    x = core.BlobReference("x")
    assert {"x": 1}[x] == {x: 1}["x"] == 1
    assert isinstance(x + "_w", core.BlobReference)
    assert ("a/" + x + "_w", f"{x:>2}", sorted([x, core.BlobReference("a")])) == (
        "a/x_w",
        " x",
        ["a", "x"],
    )


def test_outputs_that_are_left_out_get_fresh_names():
    net = core.Net("auto")
    names = [net.Relu("x"), net.Relu("x"), *net.Split("x", 2), *net.Split("x", 2)]
    wanted = ["Relu", "Relu_2", "Split:0", "Split:1", "Split_2:0", "Split_2:1"]
    assert names == [f"{net}/{name}" for name in wanted]
    assert net.Relu("x", []) is None


def test_edits_to_the_proto_count():
    net = core.Net("edited")
    net.Scale("x", "y", scale=2.0)
    proto = net.Proto()
    assert net.BlobIsDefined("y")
    proto.op[0].output[0] = "z"
    proto.op[0].arg[0].f = 5
    proto.op.extend([core.CreateOperator("Negative", "z", "w")])
    assert (net.BlobIsDefined("y"), net.BlobIsDefined("w"), net.UsesBlob("z")) == (
        False,
        True,
        True,
    )
    gradients = net.AddGradientOperators([net.SumElements("w", "loss")])
    workspace.FeedBlob("x", np.float32([1]))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlobs(["w", gradients["x"]]) == [-5, -5]
    assert net.external_inputs == ["x"]


def test_external_outputs_must_be_defined():
    net = core.Net("outputs")
    net.AddExternalOutput(net.Relu("x", "hidden"))
    assert net.external_outputs == ["hidden"]
    with pytest.raises(RuntimeError, match='Did you mean "hidden"'):
        net.AddExternalOutput("hiden")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1.5, "f4"), ([[1, 2]], "i8"), (np.int32([3]), "i4"), ([True], "?"), (np.uint8([7]), "u1")],
)
def test_const(value, dtype):
    net = core.Net("constant")
    blob = net.Const(value)
    workspace.RunNetOnce(net)
    np.testing.assert_array_equal(workspace.FetchBlob(blob), np.array(value, dtype), strict=True)


def test_an_unknown_operator_is_an_attribute_error_with_a_suggestion():
    with pytest.raises(AttributeError, match='Did you mean "Relu"'):
        core.Net("typo").ReLU("x", "y")


def test_operators_document_themselves():
    net = core.Net("documented")
    assert "FC([x, w, b], [y])" in net.FC.__doc__
    assert "axis_w: int = 1" in net.FC.__doc__
    assert "XCorr" in dir(net)


def test_a_device_scope_may_name_only_a_node():
    with core.DeviceScope(0, node_name="trainer"):
        option = core.CreateOperator("Relu", "x", "y").device_option
    assert (option.device_type, option.node_name) == (0, "trainer")
    with pytest.raises(RuntimeError, match="DeviceOption"), core.DeviceScope(1, node_name="gpu"):
        pass


def test_a_given_gradient_is_passed_back_only_once():
    net = core.Net("twice")
    net.Relu(net.Relu("x", "y"), "y")
    net.AddGradientOperators({"y": "y_grad"})
    with pytest.raises(RuntimeError, match='for "y" were already added'):
        net.AddGradientOperators({core.BlobReference("y"): core.BlobReference("y_grad")})
