import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.errors import Error
from blobgraph.gradient_checker import GradientChecker, NetGradientChecker
from blobgraph.proto.caffe2_pb2 import CPU
from tests.support import assert_close, random

X = np.array([[1, 2]], np.float32)
CHECKER = GradientChecker(stepsize=0.01, threshold=0.01, device_option=core.DeviceOption(CPU))


@pytest.mark.parametrize(
    ("op_type", "output", "inputs", "expected"),
    [
        ("Mul", "y", [X, 3 * X], [[9, 72]]),
        ("Add", "a", [X, 3 * X], [[4, 8]]),
        ("Gather", "y", [X.T, np.array([1, 1], np.int32)], [[0], [4]]),
    ],
)
def test_check_simple_differentiates_half_the_squared_output(op_type, output, inputs, expected):
    op = core.CreateOperator(op_type, ["a", "b"], output)
    passes, gradient, estimate = CHECKER.CheckSimple(op, inputs, 0, [0])
    assert passes
    assert_close(gradient, expected)
    assert_close(estimate, expected, 1e-3)
    assert workspace.Blobs() == []


@pytest.mark.parametrize(("factor", "passes"), [(3.0, True), (3.1, False), (np.nan, False)])
def test_check_simple_judges_given_gradient_operators(factor, passes):
    op = core.CreateOperator("Scale", "x", "y", scale=3.0)
    backward = core.CreateOperator("Scale", "y_grad", "x_grad", scale=factor)
    assert CHECKER.CheckSimple(op, [X], 0, [0], [backward])[0] is passes


def test_indices_have_no_gradient_to_check():
    op = core.CreateOperator("Gather", ["table", "ids"], "y")
    with pytest.raises(Error, match='"ids" has no gradient'):
        CHECKER.CheckSimple(op, [X.T, np.array([1], np.int32)], 1, [0])


def test_a_net_passes_unless_its_gradient_is_wrong():
    net, values = core.Net("square"), {"x": random(2, 3, dtype=np.float64)}
    net.Mul(["x", "x"], "right")
    net.Mul(["x", net.StopGradient("x", "constant")], "wrong")
    assert max(NetGradientChecker.Check(net, ["right"], values, "x")) < 1e-8
    assert len(net.Proto().op) == 3
    assert np.array_equal(workspace.FetchBlob("x"), values["x"])
    with pytest.raises(AssertionError, match='gradient of "x"'):
        NetGradientChecker.Check(net, ["wrong"], values, "x")


def test_nets_are_compared_in_their_gradients_too():
    added, scaled, stopped = nets = [core.Net(name) for name in ("added", "scaled", "stopped")]
    added.Add(["x", "x"], "y")
    scaled.Scale("x", "y", scale=2.0)
    stopped.Add(["x", stopped.StopGradient("x", "constant")], "y")
    NetGradientChecker.CompareNets(nets[:2], [["y"]] * 2, [0], ["x"], {"x": X})
    with pytest.raises(AssertionError, match="stopped"):
        NetGradientChecker.CompareNets(nets, [["y"]] * 3, [0], ["x"], {"x": X})


def test_check_simple_can_insist_on_inferred_shapes():
    op, insist = core.CreateOperator("Sqr", "x", "y"), {"ensure_outputs_are_inferred": True}
    assert CHECKER.CheckSimple(op, [X], 0, [0], **insist)[0]
    op, inputs = core.CreateOperator("BooleanMask", ["x", "mask"], "y"), [X[0], X[0] > 1]
    assert CHECKER.CheckSimple(op, inputs, 0, [0])[0]
    with pytest.raises(Error, match="cannot be inferred"):
        CHECKER.CheckSimple(op, inputs, 0, [0], **insist)
