"""Gathers of one table add up, whatever the shapes and types of their indices."""

import numpy as np
import pytest

from blobgraph import core, data_parallel_model, model_helper, optimizer, workspace
from tests.support import assert_close, random

SHAPES = [(), (1,), (3,), (2, 1), (2, 3), (0,)]


def drawn(seed):
    rng = np.random.default_rng(seed)
    shapes = [SHAPES[i] for i in rng.integers(len(SHAPES), size=3)] if seed else [(), ()]
    picks = [np.array(rng.integers(4, size=shape), rng.choice(["i4", "i8"])) for shape in shapes]
    return random(4, *SHAPES[seed % 5 - 4], seed=seed), picks


def squares_of_rows(model, table, count):
    w = model.param_init_net.Const(table, "w")
    model.AddParameter(w)
    rows = [model.net.Gather([w, f"ids{i}"]) for i in range(count)]
    return [model.net.Sum([model.net.SumElements(model.net.Sqr(x)) for x in rows], "loss")]


def stepped(table, picks):
    counts = np.bincount(np.concatenate([ids.ravel() for ids in picks]), minlength=len(table))
    return (table.T * (1 - 0.2 * counts)).T


@pytest.mark.parametrize("seed", range(8))
def test_a_step_counts_every_lookup(seed):
    table, picks = drawn(seed)
    model = model_helper.ModelHelper("lookups")
    model.AddGradientOperators(squares_of_rows(model, table, len(picks)))
    optimizer.build_sgd(model, 0.1, sparse_dedup_aggregator="sum" if seed % 2 else None)
    for index, ids in enumerate(picks):
        workspace.FeedBlob(f"ids{index}", ids)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, keep=["w"])
    workspace.RunNet(model.net)
    assert_close(workspace.FetchBlob("w"), stepped(table, picks))


def test_replicas_join_single_indices():
    table, picks = drawn(0)
    model = model_helper.ModelHelper("replicas")
    data_parallel_model.Parallelize_CPU(
        model,
        lambda model: None,
        lambda model, scale: squares_of_rows(model, table, 1),
        optimizer_builder_fun=lambda model: optimizer.build_sgd(model, 0.1),
        devices=[0, 1],
    )
    for index, ids in enumerate(picks):
        workspace.FeedBlob(f"cpu_{index}/ids0", ids)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert_close(workspace.FetchBlob("cpu_1/w"), stepped(table, picks))


def test_the_joined_gradient_has_a_gradient_too():
    table, picks = random(4, 3), [np.int32(1), np.int32([[1, 3]])]
    model = model_helper.ModelHelper("twice")
    first = model.net.AddGradientOperators(squares_of_rows(model, table, 2))["w"]
    rows = [op.output[0] for op in model.net.Proto().op if op.type == "Gather"]
    joining = model.net.Proto().op[-1]
    net = core.Net("second")
    net.extend_ops([joining])
    second = net.AddGradientOperators([net.SumElements(net.Sqr(first.values))])
    for index, ids in enumerate(picks):
        workspace.FeedBlob(f"ids{index}", np.array(ids))
    for each in model.param_init_net, model.net, net:
        workspace.RunNetOnce(each)
    for part, row in zip(joining.input, reversed(rows)):
        assert_close(workspace.FetchBlob(second[part]), 4 * workspace.FetchBlob(row))
