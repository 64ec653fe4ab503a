"""Repeated blocks fold alike, and every box can be told from the others."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.view.diagram import panels_of
from blobgraph.view.folding import Flow, fold
from blobgraph.view.labels import labels_for
from blobgraph.view.outline import outline_of
from blobgraph.view.stretches import Cost, find_cuts

# Each operator of a block, with how far back its inputs lie.
ATTENTION = [("Sqr", 1), ("Sqr", 2), ("Sqr", 3), ("Mul", 3, 2), ("Softmax", 1), ("Mul", 1, 3)]
TRANSFORMER = [*ATTENTION, ("Add", 7, 1), ("Tanh", 1), ("Relu", 1), ("Add", 3, 1)]
NAMINGS = {
    "scopes": lambda block, at, number: f"block{block}/{chr(97 + at // 3)}_{chr(97 + at % 3)}",
    "prefixes": lambda block, at, number: f"block{block}_{chr(97 + at // 3)}_{chr(97 + at % 3)}",
    "numbers in scopes": lambda block, at, number: f"block{block}/t{number}",
    "numbers": lambda block, at, number: f"t{number}",
    "none": lambda block, at, number: 1,
}

back = st.integers(1, 4)
operators = st.tuples(st.sampled_from(["Relu", "Tanh"]), back) | st.tuples(
    st.just("Add"), back, back
)
# The Exp keeps a block from being a repeat of a shorter one.
blocks = st.lists(operators, min_size=2, max_size=30).map(lambda ops: [*ops, ("Exp", 1)])


def stack(block, count, naming):
    """A net of that many blocks between a first and a last operator."""
    net = core.Net("stack")
    x = net.Abs("data", "start")
    for number in range(count):
        values = [x]
        for at, (kind, *distances) in enumerate(block):
            inputs = [values[max(len(values) - distance, 0)] for distance in distances]
            name = NAMINGS[naming](number, at, len(net.Proto().op))
            values.append(getattr(net, kind)(inputs, name))
        x = values[-1]
    net.AveragedLoss(x, "loss")
    return net


def drawn(net, most=30):
    return panels_of(outline_of(net, None), most, (), ())


def names(panel):
    return [node.name for node in panel.nodes if node.detail]


@given(blocks, st.integers(2, 12), st.sampled_from(list(NAMINGS)), st.integers(5, 40))
@example(TRANSFORMER * 2 + [("Exp", 1)], 5, "numbers", 30)
def test_like_blocks_fold_alike(block, count, naming, most):
    entries = outline_of(stack(block, count, naming), None).entries
    boxes = fold(Flow(entries), lambda e: e.name.removeprefix("stack/"), most, lambda _: False)
    home = {entry: number for number, box in enumerate(boxes) for entry in box.entries}
    partitions = set()
    for start in range(1, len(entries) - 1, len(block)):
        homes = [home[entry] for entry in entries[start : start + len(block)]]
        partitions.add(tuple(map(homes.index, homes)))
    assert len(boxes) <= most
    assert len(partitions) == 1


@given(blocks, st.integers(1, 6), st.sampled_from(list(NAMINGS)), st.integers(1, 40))
@example(TRANSFORMER * 5, 4, "scopes", 30)
def test_no_two_boxes_look_the_same(block, count, naming, most):
    net = stack(block, count, naming)
    net.AddGradientOperators(["loss"])
    for panel in drawn(net, most):
        assert len({(node.name, node.detail) for node in panel.nodes}) == len(panel.nodes)
        prefixes = [name for name in names(panel) if name.endswith(("/", "*"))]
        assert len(set(prefixes)) == len(prefixes)


@pytest.mark.parametrize("naming", ["scopes", "numbers in scopes"])
def test_large_scopes_are_a_box_each(naming):
    net = stack(TRANSFORMER * 5, 4, naming)
    net.AddGradientOperators(["loss"])
    forward, backward = map(names, drawn(net))
    assert forward == ["start", *(f"block{i}/" for i in range(4)), "loss"]
    assert [name for name in backward if "block" in name] == forward[-2:0:-1]


def test_a_block_with_one_more_operator_opens_with_the_others():
    net, x = core.Net("uneven"), core.BlobReference("data")
    for block, length in enumerate([5, 4, 4]):
        for at in range(length):
            x = net.Relu(x, f"block{block}/{'abcde'[at]}")
    assert len(names(drawn(net)[0])) == 13


def test_many_blocks_share_boxes_that_say_which():
    forward = names(drawn(stack(TRANSFORMER, 42, "scopes"))[0])
    assert forward[1:-1] == [f"block{i}/ to block{i + 2}/" for i in range(0, 42, 3)]


def test_a_label_is_a_prefix_only_if_no_other_box_has_it():
    boxes = [["a/x", "a/y"], ["b/x", "b/y"], ["b/z_1", "b/z_2"], ["c", "c"]]
    assert labels_for(boxes) == ["a/", "b/x to y", "b/z*", "c"]


def test_a_blob_that_is_written_again_is_numbered():
    net = core.Net("again")
    for name in "x", "x (2)", "x", "x":
        net.Relu("data", name)
    net.Tanh("x", "x")
    assert names(drawn(net)[0]) == ["x", "x (2)", "x (3)", "x (4)", "x"]


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=80), st.integers(1, 100))
def test_any_operators_are_cut_into_few_enough_stretches(types, most):
    cuts = find_cuts(types, [Cost(0, 1)] * len(types), most)
    assert cuts == sorted(set(cuts)) and cuts[0] == 0 and cuts[-1] < len(types)
    assert len(cuts) <= most
