"""The tuned kernels on tables' rows, against the plain implementations in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.errors import Error
from blobgraph.workspace import Workspace
from tests.support import assert_close, random, run_operator

ROWS, LR = 70, np.float32([-0.25])


@st.composite
def lookups(draw, lowest=0):
    """A table, and indices with repeats, some enough for several tasks."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    table = random(ROWS, *draw(st.sampled_from([(), (1,), (5,), (16,), (3, 11), (64,)])))
    lengths = rng.integers(0, 7, draw(st.sampled_from([1, 3, 40, 500])))
    lengths[-1] += 1
    integers = st.sampled_from([np.int32, np.int64])
    indices = rng.integers(lowest, ROWS, lengths.sum()).astype(draw(integers))
    return table, indices, lengths.astype(draw(integers))


def created(op_type, inputs, outputs, **arguments):
    ws, net = Workspace(), core.Net(op_type)
    for index, array in enumerate(inputs):
        ws.FeedBlob(f"x{index}", array)
    getattr(net, op_type)([f"x{i}" for i in range(len(inputs))], outputs, **arguments)
    ws.CreateNet(net)
    return ws, net


def check(op_type, inputs, *namings, **arguments):
    """Each naming lists the outputs. The inputs are x0, x1, ..., so it can work in place."""
    precise = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    for outputs in map(str.split, namings or ["y"]):
        wants = run_operator(op_type, precise, len(outputs), **arguments)
        ws, net = created(op_type, inputs, outputs, **arguments)
        assert "plain" not in ws.created_net(net).segment_at(0).compiled.kernels.values()
        ws.RunNet(net)
        for name, want in zip(outputs, wants if len(outputs) > 1 else [wants]):
            assert_close(ws.FetchBlob(name), want)
        for name, before in ((f"x{i}", x) for i, x in enumerate(inputs) if f"x{i}" not in outputs):
            np.testing.assert_array_equal(ws.FetchBlob(name), before)


@given(lookups())
def test_embedding_bags(lookup):
    table, indices, lengths = lookup
    weights, dy = random(len(indices)), random(len(lengths), *table.shape[1:], seed=1)
    stem = "SparseLengthsIndicesInGradient"
    for kind in ("Sum", "Mean"):
        check(f"SparseLengths{kind}", [table, indices, lengths], "y", "x0")
        check(f"{stem}{kind}Gradient", [dy, lengths, indices])
    check("SparseLengthsWeightedSum", [table, weights, indices, lengths])
    check(f"{stem}WeightedSumGradient", [weights, dy, lengths, indices])
    check(f"{stem}WeightedSumWithMainInputGradient", [weights, dy, lengths, table, indices], "a b")


@given(lookups(lowest=-ROWS), st.sampled_from([1, 7]))
def test_gathering(lookup, batch):
    table, indices, _ = lookup
    check("Gather", [table, indices])
    data = random(batch, *table.shape)
    dy = random(batch, len(indices), *table.shape[1:], seed=1)
    own_indices = np.stack([np.roll(indices, shift) for shift in range(batch)])
    for picks, match_outer in ((indices, False), (own_indices, True)):
        check("BatchGather", [data, picks], match_outer=match_outer)
        check("BatchGatherGradient", [data, picks, dy], match_outer=match_outer)


@given(lookups(lowest=-ROWS), st.booleans())
def test_sparse_sgd(lookup, variant):
    table, indices, _ = lookup
    slices, weight = random(len(indices), *table.shape[1:]), np.float32([0.5 if variant else 1])
    terms = [slices, LR, slices * slices, weight]
    check("ScatterWeightedSum", [table, weight, indices, *terms], "y", "x0")
    inputs = [slices, random(*table.shape, seed=1), LR, table, indices]
    check("SparseMomentumSGDUpdate", inputs, "a b c", "x0 x1 x3", momentum=0.5, nesterov=variant)


@given(lookups(lowest=-ROWS), st.sampled_from([0.0, 0.25]))
def test_adagrad(lookup, weight_decay):
    table, indices, _ = lookup
    slices = random(len(indices), *table.shape[1:])
    arguments, namings = {"epsilon": 0.125, "weight_decay": weight_decay}, ("a b", "x0 x1")
    for op_type, shape in (("SparseAdagrad", table.shape), ("RowWiseSparseAdagrad", (ROWS,))):
        moment = random(*shape, seed=1) ** 2
        check(op_type, [table, moment, indices, slices, LR], *namings, **arguments)
    inputs = [slices, random(*slices.shape, seed=1) ** 2, random(*slices.shape, seed=2), LR]
    check("Adagrad", inputs, *namings, decay=0.5, **arguments)


TABLE, SLICES, INDICES = random(4, 3) ** 2, random(3, 3), np.array([0, 3, 1])


@pytest.mark.parametrize("index", [4, -5, 2**32])
@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs"),
    [
        ("Gather", [TABLE, INDICES], "y"),
        ("SparseLengthsSum", [TABLE, INDICES, np.int32([1, 2])], "y"),
        ("ScatterWeightedSum", [TABLE, LR, INDICES, SLICES, LR], "x0"),
        ("SparseMomentumSGDUpdate", [SLICES, TABLE, LR, TABLE, INDICES], "x0 x1 x3"),
        ("SparseAdagrad", [TABLE, TABLE, INDICES, SLICES, LR], "x0 x1"),
        ("RowWiseSparseAdagrad", [TABLE, TABLE[:, 0], INDICES, SLICES, LR], "x0 x1"),
    ],
)
def test_a_bad_index_in_a_later_run_changes_nothing(op_type, inputs, outputs, index):
    ws, net = created(op_type, inputs, outputs.split())
    ws.RunNet(net)
    before = ws.FetchBlobs(outputs.split())
    ws.FeedBlob(f"x{[x is INDICES for x in inputs].index(True)}", np.array([0, 3, index]))
    with pytest.raises(Error, match=f"index {index}, at position 2, is out of range"):
        ws.RunNet(net)
    np.testing.assert_equal(ws.FetchBlobs(outputs.split()), before)
