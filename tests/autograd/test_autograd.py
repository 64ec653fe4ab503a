import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.workspace import Workspace
from tests.support import assert_close, dense_gradient, random

LEAVES = {name: random(4, 4, seed=i, dtype=np.float64) for i, name in enumerate(["x", "z", "w"])}
CONSTANTS = {"b": random(4, dtype=np.float64), "ids": np.int32([3, 0, 3, -2]), "one": np.array(1.0)}


def outline(net, start):
    return [
        f"{op.type}({','.join(op.input)})->{','.join(op.output)}" for op in net.Proto().op[start:]
    ]


def run(net, **changes):
    ws = Workspace()
    for name, value in (LEAVES | CONSTANTS | changes).items():
        ws.FeedBlob(name, value)
    ws.RunNetOnce(net)
    return ws


def halves_swapped(net, a, b, out):
    left, _ = net.Split(a, 2, axis=1)
    return net.Concat([net.Split(b, 2, axis=1)[1], left], [out, f"{out}_sizes"], axis=1)[0]


STEPS = [
    *(
        lambda net, a, b, out, t=t: getattr(net, t)(a, out)
        for t in ("Tanh", "Sigmoid", "Sqr", "Copy", "Softmax")
    ),
    *(
        lambda net, a, b, out, t=t: getattr(net, t)([a, b], out)
        for t in ("Add", "Sub", "Mul", "Sum")
    ),
    lambda net, a, b, out: net.Scale(a, out, scale=0.5),
    lambda net, a, b, out: net.Sum([a, b, a], out),
    lambda net, a, b, out: net.FC([a, b, "b"], out),
    lambda net, a, b, out: net.Gather([a, "ids"], out),
    lambda net, a, b, out: net.Reshape(net.Flatten(a, axis=0), [out, "shape"], shape=[4, 4])[0],
    halves_swapped,
]
picks = st.integers(0, 99)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), picks, picks, picks), min_size=1, max_size=8), picks
)
def test_random_nets_agree_with_finite_differences(steps, second_loss):
    """Any operator may overwrite any blob, and names that look like gradients are taken."""
    net, blobs = core.Net("random"), list(LEAVES)
    for step, a, b, out in steps:
        names = [*blobs, f"h{len(blobs)}", "x_grad", f"{blobs[-1]}_grad"]
        result = str(
            step(net, blobs[a % len(blobs)], blobs[b % len(blobs)], names[out % len(names)])
        )
        blobs = [*(blob for blob in blobs if blob != result), result]
    losses = [net.SumElements(blob) for blob in (blobs[-1], blobs[second_loss % len(blobs)])]
    forward = core.Net(net.Proto())
    gradients = net.AddGradientOperators(dict.fromkeys(losses, "one"))
    ws = run(net)
    read_first = set(forward.Proto().external_input)
    for name, leaf in LEAVES.items():
        step = 1e-6 * random(4, 4, seed=9, dtype=np.float64)
        above, below = (
            sum(run(forward, **{name: leaf + s}).FetchBlobs(losses)) for s in (step, -step)
        )
        measured = (above - below) / 2
        if name in gradients and name in read_first and measured:
            predicted = np.sum(dense_gradient(ws, gradients[name], leaf) * step)
            assert predicted == pytest.approx(measured, rel=1e-4, abs=1e-11)
        else:
            assert measured == pytest.approx(0, abs=1e-11)


def test_fan_out_gets_caffe2s_names():
    net = core.Net("fan")
    net.SumElements(net.Mul([net.Relu("x", "h"), "x"], "y"), "loss")
    gradients = net.AddGradientOperators(["loss"])
    assert outline(net, 3) == [
        "ConstantFill(loss)->loss_autogen_grad",
        "SumElementsGradient(y,loss_autogen_grad)->y_grad",
        "MulGradient(y_grad,h,x)->h_grad,x_grad",
        "ReluGradient(h,h_grad)->_x_grad_autosplit_0",
        "Sum(x_grad,_x_grad_autosplit_0)->x_grad",
    ]
    assert gradients == {"loss": "loss_autogen_grad", "y": "y_grad", "h": "h_grad", "x": "x_grad"}


def test_a_value_that_is_overwritten_in_place_is_saved_first():
    net = core.Net("in place")
    net.Mul([net.Tanh("x", "h"), "z"], "h")
    gradients = net.AddGradientOperators({net.SumElements("h", "loss"): "one"})
    assert outline(net, 0)[:3] == ["Tanh(x)->h", "Copy(h)->_h_autosave_1", "Mul(h,z)->h"]
    assert_close(run(net).FetchBlob(gradients["z"]), np.tanh(LEAVES["x"]))


def test_sparse_gradients_stay_sparse_until_they_meet_a_dense_one():
    net = core.Net("sparse")
    total = net.Sum(
        [net.Gather(["w", "ids"]), net.Gather(["w", "ids"]), net.Gather(["x", "ids"]), "x"]
    )
    gradients = net.AddGradientOperators({net.SumElements(total): "one"})
    assert gradients["w"] == core.GradientSlice("w_grad_indices_concat", "w_grad_values_concat")
    assert run(net).FetchBlob(gradients["x"])[:, 0].tolist() == [2, 1, 2, 3]


def test_stop_gradient():
    net = core.Net("frozen")
    net.StopGradient("w", "w")
    y = net.Mul([net.FC(["x", "w", "b"]), net.StopGradient("x", "fixed")])
    gradients = net.AddGradientOperators({net.SumElements(y): "one"})
    assert "w" not in gradients
    assert_close(run(net).FetchBlob(gradients["x"]), LEAVES["x"] @ LEAVES["w"])


def test_a_second_backward_pass_leaves_the_first_alone():
    net = core.Net("twice")
    losses = [net.SumElements(net.Scale("x", scale=scale)) for scale in (2.0, 3.0)]
    first, second = (net.AddGradientOperators({loss: "one"})["x"] for loss in losses)
    assert [blob[0, 0] for blob in run(net).FetchBlobs([first, second])] == [2, 3]


def test_the_same_loss_twice_is_refused():
    net = core.Net("again")
    net.AddGradientOperators([net.SumElements("x", "loss")])
    with pytest.raises(RuntimeError, match="already added"):
        net.AddGradientOperators(["loss"])


def test_an_operator_without_a_gradient_is_named_and_the_net_is_left_whole():
    net = core.Net("no rule")
    loss = net.Scale(net.Accuracy(["x", "ids"], "hits"), "loss")
    with pytest.raises(RuntimeError, match=r'(?s)Accuracy.*"hits".*StopGradient.*test_autograd.py'):
        net.AddGradientOperators([loss])
    with pytest.raises(RuntimeError, match='Did you mean "loss"'):
        net.AddGradientOperators(["los"])
    assert len(net.Proto().op) == 2
