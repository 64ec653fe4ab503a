"""Layouts, fusion and shared memory, on whole nets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobgraph import core, models, optimizer
from blobgraph.model_helper import ModelHelper
from blobgraph.runtime.binding import BoundSegment
from blobgraph.workspace import Workspace
from tests.cpu.compare import compare_net, kernels_of, widened, workspaces
from tests.support import assert_close, random

CHANNELS, IN_THE_ARENA = 10, BoundSegment.locate
PARAMETERS = {
    "w3": random(CHANNELS, CHANNELS, 3, 3) / 9,
    "w1": random(CHANNELS, CHANNELS, 1, 1) / 3,
    "narrowing": random(CHANNELS, 3 * CHANNELS, 1, 1) / 5,
    "depthwise": random(CHANNELS, 1, 3, 3) / 3,
    **{name: random(CHANNELS, seed=i) for i, name in enumerate(["scale", "bias", "mean"])},
    "variance": np.abs(random(CHANNELS)) + 1,
}
NORM = ["scale", "bias", "mean", "variance"]


def regrouped(net, a, b, out):
    joined, _ = net.Concat([a, b], 2)
    net.Split(joined, [net.NextName(), out, net.NextName()], split=[3, CHANNELS, CHANNELS - 3])


def concatenated(net, a, b, out):
    inner, _ = net.Concat([net.Tanh(a, net.NextName()), b], 2)
    outer, _ = net.Concat([inner, net.Sigmoid(b, net.NextName())], 2)
    net.Conv([outer, "narrowing"], out, kernel=1)


def with_derived_weights(net, a, b, out):
    turned = net.Transpose("w1", net.NextName(), axes=[1, 0, 2, 3])
    net.Conv(
        [a, net.Tanh(turned, net.NextName()), net.Negative("bias", net.NextName())], out, kernel=1
    )


STEPS = [
    lambda net, a, b, out: net.Conv([a, "w3", "bias"], out, kernel=3, pad=1),
    lambda net, a, b, out: net.Conv([a, "w1"], out, kernel=1),
    lambda net, a, b, out: net.Conv([a, "depthwise"], out, kernel=3, pad=1, group=CHANNELS),
    lambda net, a, b, out: net.SpatialBN([a, *NORM], out, is_test=True),
    lambda net, a, b, out: net.AffineChannel([a, "scale", "bias"], out),
    lambda net, a, b, out: net.Mul([a, "scale"], out, broadcast=1, axis=1),
    lambda net, a, b, out: net.Add([a, "bias"], out, broadcast=1, axis=1),
    lambda net, a, b, out: net.Sum([a, b], out),
    lambda net, a, b, out: net.Add([b, a], out),
    lambda net, a, b, out: net.Relu(a, out),
    lambda net, a, b, out: net.Clip(a, out, min=-1.0, max=2.0),
    lambda net, a, b, out: net.AveragePool(a, out, kernel=3, pad=1),
    lambda net, a, b, out: net.Copy(a, out),
    lambda net, a, b, out: net.Softmax(a, out, axis=2),
    lambda net, a, b, out: net.Swish(a, out),
    lambda net, a, b, out: net.Mul([a, b], out),
    regrouped,
    concatenated,
    with_derived_weights,
]
names = st.sampled_from(["x", "a", "b", "c"])
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), names, names, st.booleans()), min_size=2, max_size=9
)
shapes = st.lists(
    st.tuples(st.integers(1, 3), st.integers(1, 7), st.integers(1, 7)), min_size=2, max_size=3
)


@settings(max_examples=150)
@given(programs, shapes, st.booleans(), st.booleans(), st.booleans())
def test_random_nets_while_shapes_and_weights_change(program, sizes, keeps_all, goes_back, packs):
    net, latest, written = core.Net("random"), "x", {"x"}
    for step, other, out, branches in program:
        other = other if other in written else "x"
        step(net, *((other, latest) if branches else (latest, other)), out)
        latest = out
        written.add(out)
    keep = [latest]
    if goes_back:
        gradients = net.AddGradientOperators({latest: "dy"})
        keep += [gradients[name] for name in ("x", *PARAMETERS) if name in gradients]
    tuned, plain = workspaces(PARAMETERS)
    tuned.CreateNet(net, input_blobs=["x", "dy"], keep=None if keeps_all else keep)
    with pytest.MonkeyPatch.context() as patch:
        if packs:
            patch.setattr(BoundSegment, "locate", IN_THE_ARENA)
        for seed, (batch, *size) in enumerate([*sizes, sizes[0], sizes[0]]):
            feeds = {
                name: random(batch, CHANNELS, *size, seed=seed + len(name)) for name in ("x", "dy")
            }
            changed = list(PARAMETERS)[(seed + len(program)) % len(PARAMETERS)]
            for name, array in (feeds | {changed: PARAMETERS[changed] * (1 + seed / 8)}).items():
                tuned.FeedBlob(name, array)
                plain.FeedBlob(name, widened(array))
            tuned.RunNet(net)
            plain.RunNetOnce(net)
            for name in plain.Blobs() if keeps_all else keep:
                np.testing.assert_allclose(tuned.FetchBlob(name), plain.FetchBlob(name), 1e-3, 1e-3)


def initialized(model):
    model.param_init_net.set_rand_seed(0)
    ws = Workspace()
    ws.RunNetOnce(model.param_init_net)
    return {name: ws.FetchBlob(name) for name in ws.Blobs() if "mutex" not in name}


@pytest.mark.parametrize(
    "add", [lambda *a, **k: models.resnet(*a, depth=18, **k), models.mobilenet_v2]
)
def test_inference_fuses_all_but_the_products_and_pools(add):
    model = ModelHelper("inference")
    logits = add(model, "data", classes=7, is_test=True)
    kernels = compare_net(model.net, initialized(model) | {"data": random(1, 3, 64, 64)}, [logits])
    *layers, average, _ = (kernel.split()[1] for kernel in kernels)
    assert set(layers) <= {"conv", "pool"} and average == "generated"


def test_a_training_step_is_all_tuned_and_equal_with_and_without_keep():
    model = ModelHelper("training")
    logits = models.resnet(model, "data", depth=18, classes=7)
    model.AddGradientOperators([model.SoftmaxWithLoss([logits, "label"], ["softmax", "loss"])[1]])
    optimizer.build_sgd(model, 1e-3, momentum=0.9, weight_decay=1e-3)
    feeds = {
        "data": random(4, 3, 64, 64),
        "label": np.int32([0, 3, 6, 1]),
        "iteration_mutex": "unused",
    }
    results = []
    for keep in (None, ["loss"]):
        ws = Workspace()
        for name, value in (initialized(model) | feeds).items():
            ws.FeedBlob(name, value)
        ws.CreateNet(model.net, keep=keep)
        ws.RunNet(model.net, 3)
        assert "plain" not in kernels_of(ws, model.net)
        results.append(ws.FetchBlobs(["loss", *model.GetAllParams()]))
    assert results[0][0] < 1
    for everything, kept in zip(*results):
        assert_close(kept, everything, 1e-3)
