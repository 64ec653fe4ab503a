"""Where only one slice of a value is picked, only that is computed."""

import numpy as np
import pytest

from blobgraph import core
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
            if positions:
                want = use.run_plain()[0].take([-1], axis)
                np.testing.assert_allclose(part.run_plain()[0], want, 1e-5, 1e-6, err_msg=str(use))
                checked.add(use.op_type)
    assert checked >= {"Add", "Gelu", "LayerNorm", "Reduce"}
