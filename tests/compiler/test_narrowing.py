"""Where only one slice of a value is picked, only that is computed."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.compiler import passes
from blobgraph.graph.operator import OPERATORS
from blobgraph.graph.spec import Spec
from blobgraph.workspace import Workspace
from tests.robustness.examples import examples, write_databases
from tests.support import assert_close, random


def classifier(index):
    net = core.Net("classifier")
    hidden = net.Gelu(net.BatchMatMul(["x", "w"], "product", broadcast=1), "hidden")
    normal, *_ = net.LayerNorm(net.Add([hidden, "x"], "sum"), ["normal", "mean", "std"], axis=-1)
    place = net.Constant([], "place", values=[index], dtype=core.DataType.INT64)
    net.Gather([net.Mul([normal, hidden], "gated"), place], "y", axis=1)
    return net


@pytest.mark.parametrize("index", [0, 2, -1, -3])
@pytest.mark.parametrize(("keep", "rows"), [(["y"], 1), (["y", "mean"], 9)])
def test_only_the_picked_row_is_multiplied_unless_more_is_kept(index, keep, rows):
    net, narrow, whole = classifier(index), Workspace(), Workspace()
    for length in 5, 7, 9:
        for ws in narrow, whole:
            ws.FeedBlob("x", random(2, length, 8))
            ws.FeedBlob("w", random(8, 8))
        if length == 5:
            narrow.CreateNet(net, keep=keep)
        narrow.RunNet(net)
        whole.RunNetOnce(net)
        assert_close(narrow.FetchBlob("y"), whole.FetchBlob("y"))
    assert ("float32[2, 9, 8]" in str(narrow.ExplainNet(net))) == (rows == 9)


@pytest.mark.parametrize("seed", range(8))
def test_the_gradients_are_those_of_the_whole_computation(seed, monkeypatch):
    rng, net = np.random.default_rng(seed), core.Net("training")
    values = [net.BatchMatMul(["x", "w"], broadcast=1)]
    for kind in rng.choice(["Add", "Mul", "Gelu", "Tanh", "LayerNorm", "BatchMatMul"], 7):
        other = [*values, "row", "column"][rng.integers(len(values) + 2)]
        if kind == "LayerNorm":
            y = net.LayerNorm([values[-1], "row", "row"], 3, axis=-1, elementwise_affine=1)[0]
        elif kind == "BatchMatMul":
            y = net.BatchMatMul([values[-1], "w"], broadcast=1)
        else:
            y = getattr(net, kind)([values[-1], other][: 1 + (kind in ("Add", "Mul"))])
        values.append(y)
    if seed % 2:
        start = (-5, -2, 0, 3)[seed // 2]
        picked = net.Slice(values[-1], starts=[0, start], ends=[-1, start + 1])
    else:
        place = net.Constant([], values=[seed - 4], dtype=core.DataType.INT64)
        picked = net.Gather([values[-1], place], axis=1)
    gradients = net.AddGradientOperators([net.SumElements(net.Sin(picked))])
    keep = [str(gradients[name]) for name in ("x", "w", "row", "column") if name in gradients]

    def results():
        ws = Workspace()
        for length in 5, 6, 9:
            shapes = {"x": (2, length, 8), "w": (8, 8), "row": (8,), "column": (length, 1)}
            for name, shape in shapes.items():
                ws.FeedBlob(name, random(*shape) / 2)
            if length == 5:
                ws.CreateNet(net, keep=keep)
            ws.RunNet(net)
        return ws.FetchBlobs(keep), "a slice of" in str(ws.ExplainNet(net))

    narrow, is_narrow = results()
    others = [each for each in passes.PASSES if not each.__name__.startswith("narrow")]
    monkeypatch.setattr(passes, "PASSES", others)
    whole, is_still_narrow = results()
    assert is_narrow > is_still_narrow
    for got, want in zip(narrow, whole):
        assert_close(got, want, 1e-4)


def test_every_operator_that_claims_to_work_by_slices_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_databases()
    checked = set()
    for use in (use for uses in examples().values() for use in uses if not use.needs_workspace):
        op = OPERATORS[use.op_type](use.definition())
        specs = [Spec.of(x)._replace(known=tuple(x.ravel().tolist())) for x in use.inputs]
        for axis in range(-max((x.ndim for x in specs), default=0), 0):
            part, positions = use, op.sliced_with_result(axis, *specs)
            for at in positions:
                part = part.with_input(at, use.inputs[at].take([-1], axis))
            if positions and use.run_plain()[0].ndim >= -axis:
                want = use.run_plain()[0].take([-1], axis)
                np.testing.assert_allclose(part.run_plain()[0], want, 1e-5, 1e-6, err_msg=str(use))
                checked.add(use.op_type)
    assert checked >= {"Add", "Gelu", "LayerNorm", "ReduceAxes"}
