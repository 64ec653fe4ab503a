import re
import runpy
import sys

import numpy as np
import pytest

from blobgraph import (
    core,
    gru_cell,
    memonger,
    model_helper,
    optimizer,
    recurrent,
    rnn_cell,
    workspace,
)
from blobgraph.backends.cpu import table
from blobgraph.errors import Error
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.spec import Spec
from blobgraph.ops.loops.scan import Loop
from blobgraph.proto.arguments import set_argument
from blobgraph.runtime import executor
from tests.recurrent import models
from tests.support import ROOT, assert_close, calls_of, check_gradients, random, run_operator

X, FIRST = random(4, 2, 3), random(2, 3)


def looped(add_step, **options):
    """A workspace, and a net that runs a step from "x_t" and "old" to "new" over "x"."""
    ws, step, net = workspace.Workspace(), core.Net("step"), core.Net("net")
    ws.FeedBlob("x", X)
    ws.FeedBlob("first", FIRST)
    add_step(step)
    recurrent.recurrent_net(
        net, step, [("x_t", "x")], [("old", "first")], {"old": "new"}, **options
    )
    return ws, net


def summing(step):
    step.Add(["x_t", "old"], "new")


@pytest.mark.parametrize("drop_states", [False, True])
@pytest.mark.parametrize(("op_type", "states", "gates"), [("LSTMUnit", 2, 4), ("GRUUnit", 1, 3)])
def test_the_units_gradients(op_type, states, gates, drop_states):
    inputs = [random(1, 3, 2, seed=seed) for seed in range(states)] + [random(1, 3, 2 * gates)]
    inputs += np.int32([3, 2, 0]), np.int32([2])
    for output in range(states):
        check_gradients(op_type, inputs, range(states + 1), states, output, drop_states=drop_states)


def test_what_lies_past_a_sequences_end_does_not_reach_its_state():
    state, gates = random(1, 1, 2), np.full((1, 1, 6), np.nan, np.float32)
    assert_close(run_operator("GRUUnit", [state, gates, np.int32([1]), np.int32([1])]), state)


def test_a_sequence_mask_and_its_gradient():
    x, lengths = random(2, 3), np.int32([1, 3])
    masked = run_operator("SequenceMask", [x, lengths], mode="sequence")
    np.testing.assert_array_equal(masked, [[x[0, 0], -np.inf, -np.inf], x[1]])
    check_gradients("SequenceMask", [x, lengths], mode="window", radius=1, fill_val=2.0)


def test_only_the_recurrent_products_stay_in_the_loops():
    model, compared = models.prepare("stacked lstm")
    models.results_of(model.net, compared)
    proto, found = model.net.Proto(), []
    for index, definition in enumerate(proto.op):
        if definition.type.startswith("RecurrentNetwork"):
            specs = map(Spec.of, workspace.FetchBlobs(definition.input))
            for op in instantiate(proto, index).expand(*specs).ops:
                within = op.scan.body if isinstance(op, Loop) else [op]
                types = [each.definition.type for each in within]
                if products := [name for name in types if re.match("FC|InputGradient", name)]:
                    found.append(products if isinstance(op, Loop) else products[0])
    forward, backward = ([[name], name, [name], name, [name]] for name in ("FC", "InputGradient"))
    assert found == [*forward, *backward, *["FCGradient"] * 5]


def test_a_training_step_is_one_native_call_and_new_sizes_compile_nothing(monkeypatch):
    ws, model = workspace.Workspace(), model_helper.ModelHelper()
    hidden, *_ = rnn_cell.LSTM(model, "x", "lengths", None, 3, [4, 4], "rnn")
    model.AddGradientOperators([hidden.SumElements()])
    optimizer.build_sgd(model, 0.1)
    ws.RunNetOnce(model.param_init_net)
    ws.CreateNet(model.net, input_blobs=["x", "lengths"])
    native = calls_of(monkeypatch, table, "run_table")
    compiled = calls_of(monkeypatch, executor, "CompiledSegment")
    for steps, batch in (5, 2), (7, 3), (9, 4), (6, 5), (11, 6):
        native[:] = compiled[:] = []
        ws.FeedBlob("x", random(steps, batch, 3))
        ws.FeedBlob("lengths", np.full(batch, steps, np.int32))
        ws.RunNet(model.net)
    assert (len(native), compiled) == (1, [])


def test_new_weights_reach_a_loop_that_has_prepacked_them():
    ws, net = looped(lambda step: step.Add([step.FC(["old", "w", "b"], axis=2), "x_t"], "new"))
    ws.FeedBlob("b", np.zeros(3, np.float32))
    ws.CreateNet(net, input_blobs=["w"])
    for factor in 0, 1:
        ws.FeedBlob("w", factor * np.eye(3, dtype=np.float32))
        ws.RunNet(net)
        assert_close(ws.FetchBlob("new_all"), FIRST + X.cumsum(0) if factor else X)
    assert "pack (prepacking)" in str(ws.ExplainNet(net))
    assert "RecurrentNetwork" in str(ws.ProfileNet(net, 1))


def test_a_bad_index_in_a_step_is_named_and_the_next_run_is_right():
    ws, net = looped(
        lambda s: s.Add([s.Gather(["x", s.Gather(["ids", "timestep"])]), "old"], "new")
    )
    ws.FeedBlob("ids", np.int32([0, 1, 7, 3]))
    ws.CreateNet(net)
    with pytest.raises(Error, match=r"(?s)Gather: .*7.*test_networks\.py"):
        ws.RunNet(net)
    ws.FeedBlob("ids", np.int32([3, 2, 1, 0]))
    ws.RunNet(net)
    assert_close(ws.FetchBlob("new_all"), FIRST + X[::-1].cumsum(0))


def test_a_step_may_hold_a_recurrent_net():
    def add_step(step):
        inner = core.Net("inner")
        inner.Add(["row", "sum"], "next")
        recurrent.recurrent_net(step, inner, [("row", "x")], [("sum", "old")], {"sum": "next"})
        step.Add(["next_last", "x_t"], "new")

    ws, net = looped(add_step)
    net.AddGradientOperators([net.SumElements("new_last")])
    ws.RunNetOnce(net)
    assert_close(ws.FetchBlob("new_last")[0], FIRST + 5 * X.sum(0))
    assert_close(ws.FetchBlob("x_grad"), np.full(X.shape, 5))


def test_a_branch_may_hold_a_recurrent_net():
    (ws, branch), net = looped(summing), core.Net("whole")
    net.If(net.Const(True), [], then_net=branch.Proto())
    net.AddGradientOperators([net.SumElements("new_all")])
    ws.RunNetOnce(net)
    assert_close(ws.FetchBlob("x_grad")[:, 0, 0], [4, 3, 2, 1])


def test_dropout_draws_anew_in_each_step_and_run_and_its_gradient_has_the_same_masks():
    ws, net = looped(lambda step: step.Dropout("x_t", ["new", "mask"], is_test=0))
    net.set_rand_seed(3)
    net.AddGradientOperators({"new_all": "x"})
    ws.FeedBlob("x", np.ones((4, 2, 50), np.float32))
    ws.FeedBlob("first", np.ones(50, np.float32))
    runs = []
    for is_new in True, False, True:
        if is_new:
            ws.CreateNet(net, overwrite=True)
        ws.RunNet(net)
        runs.append(ws.FetchBlob("new_all"))
        np.testing.assert_array_equal(ws.FetchBlob("x_grad"), runs[-1])
    assert len({step.tobytes() for step in [*runs[0], *runs[1]]}) == 8
    np.testing.assert_array_equal(runs[0], runs[2])


def test_the_gradient_survives_blobs_that_are_overwritten_afterwards():
    ws, net = looped(lambda step: step.Tanh(step.Mul(["x_t", "old"]), "new"))
    wanted = core.Net(net.Proto())
    net.Scale("new_all", "new_all", scale=2.0)
    wanted.Scale("new_all", "doubled", scale=2.0)
    net.ZerosLike("x", "x")
    results = []
    for each, output in (wanted, "doubled"), (net, "new_all"):
        gradient = each.AddGradientOperators([each.SumElements(output)])["first"]
        ws.RunNetOnce(each)
        results.append(ws.FetchBlob(gradient))
    assert_close(*results)


def test_an_output_may_be_the_state_with_its_initial_value():
    ws, net = looped(summing)
    set_argument(net.Proto().op[0], "alias_offset", [0, -1])
    net.AddGradientOperators([net.SumElements("new_all")])
    ws.RunNetOnce(net)
    assert_close(ws.FetchBlob("new_all"), np.cumsum([FIRST, *X], 0))
    assert_close(ws.FetchBlob("first_grad"), np.full((2, 3), 5))
    assert_close(ws.FetchBlob("x_grad")[:, 0, 0], [4, 3, 2, 1])


@pytest.mark.parametrize("add", [gru_cell.GRU, rnn_cell.BasicRNN, rnn_cell.LSTM])
def test_a_stack_with_learned_states_equals_its_unrolled_form(add):
    results, options = [], {"activation": "tanh"} if add is rnn_cell.BasicRNN else {}
    for size in None, len(X):
        ws, model = workspace.Workspace(), model_helper.ModelHelper()
        hidden, last, *_ = add(
            model, "x", "lengths", None, 3, [2, 5], "rnn", static_rnn_unroll_size=size, **options
        )
        gradients = model.AddGradientOperators({hidden: hidden, last: last})
        ws.RunNetOnce(model.param_init_net)
        for name in map(str, model.params):
            ws.FeedBlob(name, models.pattern(name, ws.FetchBlob(name).shape))
        ws.FeedBlob("x", X)
        ws.FeedBlob("lengths", np.int32([4, 2]))
        ws.RunNetOnce(model.net)
        results.append(
            ws.FetchBlobs([hidden, *(gradients[p] for p in sorted(model.params, key=str))])
        )
    for got, want in zip(*results, strict=True):
        assert_close(got, want, 1e-5)


def test_one_blob_may_start_several_states():
    results = []
    for initial in ["h", "h"], ["h", "c"]:
        ws, model = workspace.Workspace(), model_helper.ModelHelper()
        hidden, *_ = rnn_cell.LSTM(model, "x", None, initial, 3, 3)
        gradients = model.AddGradientOperators([hidden.SumElements()])
        model.param_init_net.set_rand_seed(0)
        for name, array in {"x": X, "h": FIRST, "c": FIRST}.items():
            ws.FeedBlob(name, array)
        ws.RunNetOnce(model.param_init_net)
        ws.RunNetOnce(model.net)
        results.append(sum(ws.FetchBlob(gradients[name]) for name in {*initial}))
    assert_close(*results)


def test_a_training_net_can_be_renamed_and_can_share_memory():
    model, compared = models.prepare("gru")
    wanted = models.results_of(model.net, compared)
    for name in model.net.UsedBlobNames():
        workspace.FeedBlob(f"copy/{name}", workspace.FetchBlob(name))
    names = {name: f"copy/{name}" for name in model.net.UsedBlobNames()}
    renamed = model.net.Clone("renamed", names)
    assert models.results_of(renamed, {k: names[v] for k, v in compared.items()}) == wanted
    shared = memonger.optimize_inference_for_dag(model.net, ["x"])
    weights = {"gradient of rnn/i2h_w": compared["gradient of rnn/i2h_w"]}
    assert models.results_of(shared, weights).items() <= wanted.items()


def test_a_predictor_takes_any_length():
    _, net = looped(summing, forward_only=True)
    net.AddExternalOutput("new_last")
    predictor = workspace.Predictor({"first": FIRST}, net)
    for length in 4, 1, 3:
        assert_close(predictor.run({"x": X[:length]})[0][0], FIRST + X[:length].sum(0))


@pytest.mark.parametrize(
    ("add_step", "message"),
    [
        (lambda s: s.Concat(["x_t", "old"], ["new", "sizes"], axis=2), '"old".*must be alike'),
        (lambda s: (s.Unique("timestep"), summing(s)), "Unique: A step net cannot hold it"),
        (lambda s: (s.Sqr("first", "first"), summing(s)), 'must not overwrite the input "first"'),
        (lambda s: s.FC(["old", "x", "x"], "new"), r"(?s)FC: .*test_networks\.py"),
    ],
)
def test_a_bad_step_is_named(add_step, message):
    ws, net = looped(add_step)
    with pytest.raises(Error, match=message):
        ws.RunNetOnce(net)


def test_bad_uses_are_named():
    ws, net = looped(summing, forward_only=True)
    with pytest.raises(Error, match="forward_only"):
        net.AddGradientOperators(["new_all"])
    ws.FeedBlob("first", random(3, 3))
    with pytest.raises(Error, match=r'"first" must have the shape \[1, 2, 3\]'):
        ws.RunNetOnce(net)
    with pytest.raises(Error, match="given 1 initial_states"):
        rnn_cell.LSTM(model_helper.ModelHelper(), "x", None, ["h"], 3, 3)
    with pytest.raises(Error, match="forget_bias must be 0"):
        gru_cell.GRU(model_helper.ModelHelper(), "x", None, None, 3, 3, forget_bias=1)


def test_the_example_learns_a_text(tmp_path, monkeypatch, capsys):
    line, program = "a café, a cab.\n", ROOT / "examples/char_lstm.py"
    (tmp_path / "text.txt").write_text(line * 20, "utf-8")
    sizes = "--steps=200", "--batch=8", "--context=8", "--width=32", "--length=22"
    monkeypatch.setattr(sys, "argv", [str(program), str(tmp_path / "text.txt"), *sizes])
    monkeypatch.syspath_prepend(program.parent)
    workspace.ResetWorkspace()
    runpy.run_path(str(program), run_name="__main__")
    assert capsys.readouterr().out.split("\n\n", 1)[1].startswith(line * 2)
