"""MatMul, BatchMatMul and FCTransposed against the plain forms."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.compiler.explain import explain_segment
from blobgraph.ops.cpu.math.microkernel import PANEL
from tests.cpu.compare import compare_net, compare_operator, workspaces
from tests.support import random

ints = st.integers
sides = st.sampled_from([1, 2, 7, 16, 33, 64, 70])


def steps_of(net, feeds, keep):
    ws, _ = workspaces(feeds)
    ws.CreateNet(net, keep=keep)
    facts = explain_segment(ws.created_net(net).segment_at(0).compiled)
    return [step for operator in facts.operators for step in operator.steps]


def matrices(batch, rows, columns, is_transposed, seed=0):
    return random(*batch, *((columns, rows) if is_transposed else (rows, columns)), seed=seed)


def as_view(net, feeds, name, array, order):
    """The array as the Transpose of one that is fed."""
    feeds[f"{name}_fed"] = np.ascontiguousarray(array.transpose(np.argsort(order)))
    return net.Transpose(f"{name}_fed", name, axes=list(order))


@settings(max_examples=30)
@given(st.data(), sides, sides, sides, st.booleans(), st.booleans())
def test_broadcast_batches_and_vectors(data, rows, depth, columns, trans_a, trans_b):
    batches = st.sampled_from([None, (), (3,), (1, 3), (2, 1), (2, 3)])
    of_a, of_b = data.draw(batches), data.draw(batches)
    a = random(depth) if of_a is None else matrices(of_a, rows, depth, trans_a)
    b = random(depth, seed=1) if of_b is None else matrices(of_b, depth, columns, trans_b, 1)
    compare_operator("BatchMatMul", [a, b], trans_a=trans_a, trans_b=trans_b, broadcast=1)


@settings(max_examples=30)
@given(st.data(), sides, sides, sides, st.booleans(), st.booleans())
def test_views_are_read_as_they_lie(data, rows, depth, columns, trans_a, trans_b):
    net, feeds, orders = core.Net("views"), {}, st.permutations(range(4))
    a = as_view(net, feeds, "a", matrices((2, 3), rows, depth, trans_a), data.draw(orders))
    b = as_view(net, feeds, "b", matrices((2, 3), depth, columns, trans_b, 1), data.draw(orders))
    c = net.BatchMatMul([a, b], "c", trans_a=trans_a, trans_b=trans_b)
    last_order = data.draw(orders.filter(lambda order: order[-1] > 1))
    net.Transpose(c, "y", axes=last_order)
    assume(columns < PANEL or last_order[-1] == 3)  # packed weights give whole rows
    compare_net(net, feeds, keep=["y"])
    steps = [step for step in steps_of(net, feeds, ["y"]) if "prepacking" not in step]
    assert steps == ["multiply_each"]


@pytest.mark.parametrize(("rows", "depth", "columns"), [(3, 1100, 144), (40, 600, 300)])
@pytest.mark.parametrize("trans_b", [False, True])
def test_a_right_operand_of_several_blocks(rows, depth, columns, trans_b):
    net, feeds = core.Net("blocks"), {"a": random(rows, depth)}
    b = as_view(net, feeds, "b", matrices((), depth, columns, trans_b, 1), (0, 1))
    net.MatMul(["a", b], "y", trans_b=trans_b)
    compare_net(net, feeds, keep=["y"])


def test_mat_mul_copies_a_view_whose_axes_do_not_join():
    net, feeds = core.Net("axes"), {"w": random(12, 5)}
    net.MatMul([as_view(net, feeds, "a", random(2, 3, 4), (0, 2, 1)), "w"], "y")
    compare_net(net, feeds, keep=["y"])


@settings(max_examples=15)
@given(sides, sides, sides, st.booleans(), st.booleans())
def test_mat_mul(rows, depth, columns, trans_a, trans_b):
    a, b = matrices((), rows, depth, trans_a), matrices((), depth, columns, trans_b, 1)
    compare_operator("MatMul", [a, b], trans_a=trans_a, trans_b=trans_b)


@pytest.mark.parametrize("terms", [["c", "bias"], ["bias", "c"]])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_weight_is_prepacked_and_has_an_epilogue(terms, batch):
    feeds = {"x": random(3, 29, 9), "w": random(*batch, 9, 70), "bias": random(70)}
    feeds["skip"] = random(3, 29, 70)
    net = core.Net("layer")
    net.BatchMatMul(["x", "w"], "c", broadcast=1)
    net.Relu(net.Add(["skip", net.Add(terms, "d")], "e"), "y")
    compare_net(net, feeds, keep=["y"])
    assert steps_of(net, feeds, ["y"]) == ["pack (prepacking)", "multiply_each"]


def test_a_number_for_each_row_is_no_bias():
    net = core.Net("rows")
    net.Add([net.MatMul(["x", "w"], "c"), "bias"], "y", broadcast=1, axis=0)
    compare_net(net, {"x": random(5, 3), "w": random(3, 5), "bias": random(5)}, keep=["y"])


def test_a_product_with_a_weight_writes_its_transpose():
    net, feeds = core.Net("heads"), {"x": random(2, 5, 9), "w": random(9, 20)}
    net.Transpose(net.BatchMatMul(["x", "w"], "c", broadcast=1), "y", axes=[1, 0, 2])
    assert compare_net(net, feeds, keep=["y"]) == ["cpu batch_mat_mul"]


@settings(max_examples=15)
@given(sides, sides, sides)
def test_fc_transposed(rows, inputs, outputs):
    operands = [random(rows, inputs), random(inputs, outputs, seed=1), random(outputs)]
    assert compare_operator("FCTransposed", operands) == [
        "cpu dense_transposed",
        "cpu dense_gradient",
    ]
