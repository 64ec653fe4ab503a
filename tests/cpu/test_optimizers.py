import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import brew, core, optimizer, workspace
from blobgraph.errors import Error
from blobgraph.model_helper import ModelHelper
from blobgraph.runtime.current import current
from tests.cpu.compare import compare_net, compare_operator, kernels_of
from tests.support import random, run_operator

shapes = st.lists(st.integers(1, 19), max_size=3)
LR = np.float32([-0.3])


def check(op_type, inputs, in_place, **arguments):
    feeds = {f"x{i}": array for i, array in enumerate(inputs)}
    net = core.Net(op_type)
    outputs = [f"{'x' if same else 'y'}{i}" for i, same in enumerate(in_place)]
    getattr(net, op_type)(list(feeds), outputs, epsilon=0.125, **arguments)
    compare_net(net, feeds)


@given(shapes, st.tuples(*[st.booleans()] * 3), st.sampled_from([0, 1, 5000]))
def test_updates(shape, in_place, iteration):
    a, b, c, d = (random(*shape, seed=seed) for seed in range(4))
    b2, c2 = np.asarray(b * b), np.asarray(c * c)
    check("Adam", [a, b, c2, d, LR, np.int64([iteration])], in_place, beta1=0.75, beta2=0.875)
    check("Adagrad", [a, b2, d, LR], in_place[:2], decay=0.5, weight_decay=0.25)
    check("Adadelta", [a, b2, c2, d, LR], in_place, decay=0.75)
    check("RmsProp", [a, b2, c, LR], in_place, decay=0.75, momentum=0.25)


def test_adam_refuses_a_negative_iteration():
    with pytest.raises(Error, match="iteration -1 is negative"):
        run_operator("Adam", [*[random(3) ** 2] * 4, LR, np.int64([-1])], 3)


@given(shapes, st.booleans())
def test_sum_of_squares(shape, average):
    compare_operator("SumSqrElements", [random(*shape)], of=None, average=average)


@pytest.mark.parametrize("name", ["sgd", "adagrad", "adam", "adadelta", "rms_prop"])
def test_no_update_of_a_convolution_is_plain(name):
    model = ModelHelper("trained")
    y = model.Sqr(brew.conv(model, "x", "conv", 3, 5, 3), "y")
    model.AddGradientOperators([model.AveragedLoss(y, "loss")])
    getattr(optimizer, f"build_{name}")(model, 0.1)
    workspace.FeedBlob("x", random(2, 3, 6, 6))
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    assert "plain" not in kernels_of(current(), model.net)


def test_an_infinite_factor_for_a_channel_gives_no_nan():
    factors = np.float32([1, np.inf, 2])
    assert run_operator("Mul", [np.ones((2, 3), np.float32), factors])[0].tolist() == [1, np.inf, 2]
