import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import brew, core, workspace
from blobgraph.errors import Error
from blobgraph.model_helper import ModelHelper
from blobgraph.net_builder import NetBuilder, ops
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.workspace import Workspace
from tests.support import assert_close, dense_gradient, random

NAMES = ("a", "b", "c")
PLAIN = {"Add": np.add, "Mul": np.multiply, "Sub": np.subtract, "Tanh": np.tanh, "Copy": np.copy}

names = st.sampled_from(NAMES)
assignments = st.one_of(
    st.tuples(
        st.sampled_from(["Add", "Mul", "Sub"]), st.lists(names, min_size=2, max_size=2), names
    ),
    st.tuples(st.sampled_from(["Tanh", "Copy"]), st.lists(names, min_size=1, max_size=1), names),
)
programs = st.recursive(
    st.lists(assignments, min_size=1, max_size=3),
    lambda block: st.lists(
        st.one_of(
            assignments,
            st.tuples(st.just("if"), st.booleans(), block, st.none() | block),
            st.tuples(st.just("while"), st.integers(0, 2), block),
        ),
        min_size=1,
        max_size=3,
    ),
    max_leaves=4,
)


def interpret(program, values):
    for kind, *rest in program:
        if kind == "if":
            interpret((rest[1] if rest[0] else rest[2]) or [], values)
        elif kind == "while":
            for _ in range(rest[0]):
                interpret(rest[1], values)
        else:
            values[rest[1]] = PLAIN[kind](*(values[name] for name in rest[0]))
    return values


def with_blocks(program):
    for kind, *rest in program:
        if kind == "if":
            with ops.IfNet(ops.Const(rest[0])):
                with_blocks(rest[1])
            if rest[2]:
                with ops.Else():
                    with_blocks(rest[2])
        elif kind == "while":
            count = ops.Const(0)
            with ops.WhileNet():
                with ops.Condition():
                    ops.LE([ops.Add([count, ops.Const(1)], count), ops.Const(rest[0])])
                with_blocks(rest[1])
        else:
            getattr(ops, kind)(*rest)


def built_with_blocks(program):
    with NetBuilder(initial_scope=NAMES, _use_control_ops=True) as builder:
        with_blocks(program)
    return builder.get()[0]


def built_by_hand(program):
    """Its If and While operators list none of the blobs that their nets use."""
    net = core.Net("hand")
    for kind, *rest in program:
        if kind == "if":
            then_net, else_net = (block and built_by_hand(block).Proto() for block in rest[1:])
            net.If(net.Const(rest[0]), [], then_net=then_net, else_net=else_net)
        elif kind == "while":
            count, more, test = net.Const(0), net.Const(True), core.Net("test")
            test.LE([test.Add([count, test.Const(1)], count), test.Const(rest[0])], more)
            net.While(more, [], loop_net=built_by_hand(rest[1]).Proto(), cond_net=test.Proto())
        else:
            getattr(net, kind)(*rest)
    return net


@pytest.mark.parametrize("build", [built_with_blocks, built_by_hand])
@given(program=programs)
def test_random_programs_match_python_and_finite_differences(build, program):
    def loss(start):
        return sum(np.tanh(x).sum() for x in interpret(program, dict(start)).values())

    start = {n: random(2, seed=i, dtype=np.float64) / 2 for i, n in enumerate(NAMES)}
    net, ws = core.Net("whole"), Workspace()
    for name in NAMES:
        ws.FeedBlob(f"{name}0", start[name])
        net.Copy(f"{name}0", name)
    net.AppendNet(build(program))
    net.SumElements(net.Sum([net.Tanh(name) for name in NAMES]), "loss")
    ws.RunNetOnce(net)
    assert ws.FetchBlob("loss") == pytest.approx(loss(start))

    gradients = net.AddGradientOperators({"loss": net.Const(1, dtype=np.float64)})
    ws.CreateNet(net)
    ws.RunNet(net, 2)
    assert ws.FetchBlob("loss") == pytest.approx(loss(start))
    for name in NAMES:
        got = ws.FetchBlob(gradients[f"{name}0"]) if f"{name}0" in gradients else np.zeros(2)
        for index, step in enumerate(1e-6 * np.eye(2)):
            above, below = (loss(start | {name: start[name] + s}) for s in (step, -step))
            assert got[index] == pytest.approx((above - below) / 2e-6, rel=1e-4, abs=1e-7)


def conditional(then_model, else_model=None, shared=("x", "y")):
    model = ModelHelper("model")
    brew.cond(model, "flag", shared, then_model, else_model)
    return model


def test_one_created_net_follows_the_condition_and_keeps_locals_local():
    square, negate = ModelHelper("square"), ModelHelper("negate")
    square.net.Copy(square.net.Mul(["x", "x"], "local"), "y")
    negate.net.Negative("x", "y")
    model = conditional(square, negate)
    model.AddGradientOperators(["y"])
    workspace.CreateNet(model.net, input_blobs=["x", "flag"])
    for flag, x in [(True, random(3)), (False, random(3)), (True, random(2, 2))]:
        workspace.FeedBlob("flag", np.array(flag))
        workspace.FeedBlob("x", x)
        workspace.RunNet(model.net)
        assert_close(workspace.FetchBlob("y"), x * x if flag else -x)
        assert_close(workspace.FetchBlob("x_grad"), 2 * x if flag else -np.ones_like(x))
    assert not workspace.HasBlob("local")


def test_the_gradient_uses_the_mask_that_dropout_drew():
    branch = ModelHelper("branch")
    branch.net.Dropout("x", ["y", "mask"], ratio=0.5, is_test=0)
    model = conditional(branch)
    model.AddGradientOperators(["y"])
    workspace.FeedBlob("flag", np.array(True))
    workspace.FeedBlob("x", np.ones(100, np.float32))
    workspace.RunNetOnce(model.net)
    assert set(workspace.FetchBlob("y")) == {0, 2}
    assert_close(workspace.FetchBlob("x_grad"), workspace.FetchBlob("y"))


def test_layers_in_a_branch_train_as_they_do_outside():
    def layers():
        model = ModelHelper("layers")
        rows = model.net.Reshape(model.net.Gather(["table", "ids"]), 2, shape=[2, 2, 3, 3])[0]
        normal = brew.spatial_bn(model, brew.conv(model, rows, "conv", 2, 4, 2), "bn", 4, is_test=0)
        brew.fc(model, brew.relu(model, normal, normal), "y", 16, 3)
        model.param_init_net.set_rand_seed(1)
        return model

    results = []
    for is_nested in (False, True):
        inner, ws = layers(), Workspace()
        net = conditional(inner).net if is_nested else inner.net
        gradients = net.AddGradientOperators([net.SumElements(net.Sqr("y"))])
        ws.RunNetOnce(inner.param_init_net)
        for name, value in {"flag": True, "table": random(3, 18), "ids": [2, 0]}.items():
            ws.FeedBlob(name, value)
        ws.RunNetOnce(net)
        table = dense_gradient(ws, gradients["table"], random(3, 18))
        results.append([table, *ws.FetchBlobs(["conv_w_grad", "bn_s_grad", "y_w_grad", "bn_rm"])])
    for outside, inside in zip(*results):
        assert_close(inside, outside, 1e-4)


def test_do_binds_other_names_and_is_differentiated():
    body, net = core.Net("body"), core.Net("net")
    body.Mul(["u", "v"], "v")
    scope = net.CreateScope([], "scope")
    net.Copy("w", "y")
    net.Do(
        ["x", scope], ["y", scope], net=body.Proto(), inner_blobs=["u", "v"], outer_blobs_idx=[0, 1]
    )
    net.AddGradientOperators(["y"])
    workspace.FeedBlob("x", np.float32([2]))
    workspace.FeedBlob("w", np.float32([3]))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlobs(["y", "x_grad", "w_grad"]) == [[6], [3], [2]]


def test_do_numbers_its_blobs_without_the_scope_as_caffe2_does():
    branch = ModelHelper("branch")
    branch.net.Add(["x", "w"], "y")
    do = conditional(branch).Proto().op[-1].arg[0].n.op[0]
    arguments = {argument.name: argument for argument in do.arg}
    binding = zip(arguments["inner_blobs"].strings, arguments["outer_blobs_idx"].ints)
    assert (do.input[:-1], dict(binding)) == (["w", "x"], {b"w": 0, b"x": 1, b"y": 2})


def test_do_can_reuse_the_last_workspace():
    first, second, net = core.Net("first"), core.Net("second"), core.Net("net")
    first.Const(5.0, "local")
    second.Copy("local", "out")
    scope = net.CreateScope([], "scope")
    net.Do(scope, scope, net=first.Proto())
    binding = {"inner_blobs": ["out"], "outer_blobs_idx": [0], "reuse_workspace": True}
    net.Do(scope, ["y", scope], net=second.Proto(), **binding)
    workspace.CreateNet(net)
    workspace.RunNet(net, 2)
    assert workspace.FetchBlob("y") == 5
    with pytest.raises(Error, match="reused workspace"):
        net.AddGradientOperators(["y"])


def test_a_failed_differentiation_leaves_the_net_as_it_was():
    branch = ModelHelper("branch")
    branch.net.Python(lambda inputs, outputs: None)("x", "y")
    net = conditional(branch).net
    before = str(net.Proto())
    with pytest.raises(Error, match="no gradient rule"):
        net.AddGradientOperators(["y"])
    assert str(net.Proto()) == before


def test_a_python_operators_exception_passes_through_a_branch():
    branch = ModelHelper("branch")
    branch.net.Python(lambda inputs, outputs: 1 / 0)([], "y")
    workspace.FeedBlob("flag", True)
    with pytest.raises(ZeroDivisionError):
        workspace.RunNetOnce(conditional(branch).net)


def test_keep_spares_what_only_a_branch_reads():
    net, branch = core.Net("net"), core.Net("branch")
    branch.Negative("hidden", "y")
    net.Relu("x", "hidden")
    net.If(net.Const(True), [], then_net=branch.Proto())
    workspace.FeedBlob("x", [2.0])
    workspace.CreateNet(net, keep=["y"])
    workspace.RunNet(net)
    assert workspace.FetchBlob("y") == [-2]


@pytest.mark.parametrize("flag", [1, [True, False], np.zeros(0, bool)])
def test_a_condition_is_one_boolean(flag):
    workspace.FeedBlob("flag", flag)
    with pytest.raises(Error, match='"flag" must hold one boolean'):
        workspace.RunOperatorOnce(core.CreateOperator("If", "flag", [], then_net=NetDef()))


def test_an_unknown_operator_in_any_branch_is_refused_at_creation():
    net = core.Net("net")
    net.If(net.Const(False), [], then_net=NetDef(op=[core.CreateOperator("Rleu", "x", "y")]))
    with pytest.raises(Error, match="Rleu"):
        workspace.CreateNet(net)


def test_nesting_has_a_limit_that_protobuf_can_read_back():
    def nested(depth):
        inner = outer = NetDef()
        for _ in range(depth):
            inner = inner.op.add(type="If", input=["yes"]).arg.add(name="then_net").n
        inner.op.append(core.CreateOperator("Scale", "yes_too", "y", scale=2.0))
        return outer

    workspace.FeedBlob("yes", True)
    workspace.FeedBlob("yes_too", [1.0])
    workspace.RunNetOnce(nested(32).SerializeToString())
    assert workspace.FetchBlob("y") == [2]
    with pytest.raises(Error, match="32 deep"):
        workspace.RunNetOnce(nested(33))


def test_a_loop_that_never_writes_its_condition_is_refused():
    with pytest.raises(Error, match="never end"):
        brew.loop(ModelHelper("model"), "more", ["more"], ModelHelper("body"))


def test_a_blob_that_only_an_inner_branch_writes_is_local_to_the_outer_one():
    inner = ModelHelper("inner")
    inner.net.Negative("x", "between")
    outer = conditional(inner, shared=["x", "between"])
    outer.net.Negative("between", "y")
    workspace.FeedBlob("flag", True)
    workspace.FeedBlob("x", [2.0])
    workspace.RunNetOnce(conditional(outer).net)
    assert (workspace.FetchBlob("y"), workspace.HasBlob("between")) == ([2], False)
