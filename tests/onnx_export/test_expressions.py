"""Operators without a rule, which are converted from their expressions."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.backends.loops import FLOAT_PRIMITIVES
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.graph.operator import OPERATORS
from blobgraph.io.onnx import export_onnx
from blobgraph.ops import Operator, Spec
from tests.onnx_export.support import check_export, declared_shapes, run_model
from tests.support import random


@pytest.fixture
def net_of(monkeypatch):
    """A net of one operator of the user's, which computes y as this function of x and z."""
    monkeypatch.setitem(OPERATORS, "Own", None)
    del OPERATORS["Own"]

    def make(function):
        class Own(Operator):
            def infer(self, x: Spec, z: Spec) -> Spec:
                with np.errstate(all="ignore"):
                    y = function(np.ones(x.shape, x.dtype), np.ones(z.shape, z.dtype))
                return Spec(np.shape(y), y.dtype)

            def run(self, x, z):
                return function(x, z)

        net = core.Net("own")
        net.Own(["x", "z"], "y")
        return net

    return make


def feeds(*batches):
    return [{"x": random(n, 3, 4), "z": random(n, 3, 4)} for n in batches]


FUNCTIONS = {
    "broadcasts": lambda x, z: x * z[:, :1] + np.arange(4, dtype=np.float32),
    "only a broadcast": lambda x, z: np.broadcast_to(-x[:, :1], x.shape),
    "a fill": lambda x, z: np.full_like(x, 3),
    "standardizing": lambda x, z: (x - x.mean((1, 2), keepdims=True)) / x.std(2, keepdims=True),
    "a mean over the batch": lambda x, z: x - z.mean(0),
    "counts": lambda x, z: x.sum() * (0.1 / x.size) + z.astype(bool).sum(0) * len(z),
    "extrema": lambda x, z: np.maximum(x.max(0), z.min((0, 2))[:, None]),
    "flags": lambda x, z: np.where(x > 0, z > 0, (x <= z).any(1, keepdims=True) ^ (z != x)),
    "integers": lambda x, z: (x * 50).astype(np.int32) % 7 + ((z * 50).astype(np.int32) & 5),
    "slices": lambda x, z: x[:, ::-1, 1::2] + z[0, :, 3:0:-2],
    "transposing": lambda x, z: np.moveaxis(x, 0, 2).reshape(4, -1),
    "joining": lambda x, z: np.concatenate([x, np.pad(z[:, 1:], [(0, 0), (1, 0), (0, 0)])]) * 2,
    "pairs": lambda x, z: abs(x[:, None] - z).sum((2, 3)).reshape(len(x), -1, 1) / len(x) ** 2,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_users_operator_exports_for_any_batch(net_of, name):
    model = check_export(net_of(FUNCTIONS[name]), {}, feeds(1, 2, 5), ["y"])
    assert declared_shapes(model.graph.input) == [["batch", 3, 4]] * 2


@pytest.mark.parametrize("name", sorted(FLOAT_PRIMITIVES - {"erf"}))
def test_each_primitive_has_numpys_results(net_of, name):
    ufunc = getattr(np, name)
    function = (lambda x, z: ufunc(x)) if ufunc.nin == 1 else (lambda x, z: ufunc(x, z))
    x = np.float32([-np.inf, -30, -2.5, -0.7, -1e-4, 0, 1e-9, 0.5, 1.5, 7, np.inf, np.nan])
    feed = {"x": x, "z": np.full_like(x, 3)}
    (y,) = run_model(export_onnx({}, net_of(function), feed), feed)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(y, function(x, feed["z"]), rtol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, z: x / (len(x) + 1),
        lambda x, z: x + np.arange(len(x), dtype=np.float32)[:, None, None],
        lambda x, z: x[::-1],
        lambda x, z: x - x[-1],
        lambda x, z: x[:100],
        lambda x, z: x if len(x) == 1 else x - z,
        lambda x, z: x * (2 if len(x) == 1 else 3),
        lambda x, z: x * min(len(x), 100),
        lambda x, z: z if len(x) == 37 else x,
    ],
)
def test_the_batch_stays_fixed_if_the_expression_depends_on_it(net_of, function):
    with pytest.warns(BlobgraphWarning, match="Own.*depends on the batch size"):
        model = check_export(net_of(function), {}, feeds(4), ["y"])
    assert declared_shapes(model.graph.input)[0] == [4, 3, 4]


def test_sizes_that_depend_on_data_are_told_apart(net_of):
    net = core.Net("masked")
    net_of(lambda x, z: x.sum() / len(z))
    net.Own([net.BooleanMask(["x", "first"]), net.BooleanMask(["x", "second"])], "y")
    masks = {"first": np.array([1, 1, 0, 1], bool), "second": np.array([0, 1, 1, 0], bool)}
    check_export(net, {}, [{"x": random(4, 2), **masks}], ["y"], free_batch=False)
    net_of(lambda x, z: np.concatenate([x, z]).mean())
    with pytest.raises(Error, match="another size that varies"):
        export_onnx({}, net, {"x": (4, 2), **masks}, free_batch=False)


def test_an_operator_that_cannot_be_traced_is_named_with_the_reason(net_of):
    with pytest.raises(Error, match=r'Own, at "y": it calls np\.sort'):
        export_onnx({}, net_of(lambda x, z: np.sort(x)), feeds(1)[0])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 4e-3), (np.float64, 1e-12)])
def test_other_floats(dtype, tolerance):
    net = core.Net("floats")
    net.Log1p(net.Mean([net.Cube("x"), net.Rsqrt("x"), net.Cbrt("x")]), "y")
    net.SquaredL2Distance(["x", "y"], "distance")
    inputs = [{"x": (np.abs(random(n, 4)) + 0.5).astype(dtype)} for n in (1, 3)]
    check_export(net, {}, inputs, ["y", "distance"], tolerance)
