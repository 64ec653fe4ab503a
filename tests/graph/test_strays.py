"""An argument that a user types is heeded or refused. Those of stored nets pass."""

import string

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import assume, given
from hypothesis import strategies as st

from blobgraph import brew, cnn, core, model_helper, utils, workspace
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.graph.definitions import FIELDS
from blobgraph.graph.operator import OPERATORS
from blobgraph.graph.strays import customary_strays
from blobgraph.modeling.initializers import Initializer
from blobgraph.proto.caffe2_pb2 import NetDef
from tests.support import assert_close, random, run_operator

IMAGE, FILTERS = random(2, 3, 4, 4), random(5, 3, 3, 3)


@pytest.mark.parametrize(
    ("kind", "arguments", "advice"),
    [
        ("Transpose", {"perm": [1, 0]}, '"axes"'),
        ("ReduceMean", {"axis": 0}, '"axes"'),
        ("ReduceMax", {"keepdim": 0}, '"keepdims"'),
        ("Softmax", {"dim": 2}, '"axis"'),
        ("AveragePool", {"ceil_mode": True}, '"legacy_pad"'),
        ("Conv", {"padding": 1}, '"pad"'),
        ("Conv", {"kernel_size": 3}, '"kernel"'),
        ("Conv", {"groups": 3}, '"group"'),
        ("SpatialBN", {"eps": 0.1}, '"epsilon"'),
        ("Dropout", {"p": 0.1}, '"ratio"'),
        ("Softmax", {"temperature": 2}, "it takes axis"),
        ("FC", {"weight_init": ("XavierFill", {})}, "brew.fc"),
        ("Conv", {"stride": 1, "stride_w": 2}, '"stride" overrules "stride_w"'),
        ("PadImage", {"pads": [0] * 4, "pad_b": 1}, '"pads" overrules "pad_b"'),
        ("MaxPool", {"stride": 2, "strides": [1, 1]}, '"stride" and "strides" differ'),
        ("Mul", {"axis": 0}, "broadcast=1"),
        ("Sum", {"axis": 0}, "cannot heed axis=0"),
        ("Conv", {"no_bias": 1}, "cannot heed no_bias"),
        ("UpsampleNearest", {"order": "NHWC"}, "cannot heed order"),
        ("Adagrad", {"weight_decay_": 0.1}, "cannot heed"),
        ("GivenTensorIntFill", {"dtype": core.DataType.INT64}, "always gives int32"),
        ("LearningRate", {"policy": "fixed", "gamma": 0.5}, 'policy="fixed".*"gamma"'),
        ("LearningRate", {"policy": "cosine", "periode": 5}, '"period"'),
    ],
)
def test_every_way_to_add_an_operator_refuses(kind, arguments, advice):
    model = model_helper.ModelHelper("typed")
    x = model.net.AddExternalInput("x")
    for add in (
        lambda: getattr(model.net, kind)(x, "y", **arguments),
        lambda: getattr(model, kind)(x, "y", **arguments),
        lambda: getattr(x, kind)([], "y", **arguments),
        lambda: workspace.RunOperatorOnce(core.CreateOperator(kind, x, "y", **arguments)),
    ):
        with pytest.raises(Error, match=f"{kind}: .*{advice}"):
            add()
    assert not model.Proto().op


@given(st.sampled_from(sorted(OPERATORS)), st.text(string.ascii_lowercase + "_", min_size=1))
def test_no_operator_takes_a_made_up_argument(kind, name):
    taken = [*OPERATORS[kind].schema().parameters, *customary_strays(kind), *FIELDS]
    assume(kind != "Python" and name not in [*taken, "inputs", "outputs"])
    with pytest.raises(Error, match=f'no argument "{name}"'):
        getattr(core.Net("net"), kind)("x", "y", **{name: 1})


def test_a_created_operator_prints_but_is_refused_in_any_net():
    op = core.CreateOperator("Relu", "x", "y", ceiling=6)
    assert 'name: "ceiling"' in str(op)
    net = core.Net("assembled")
    net.Proto().op.extend([op])
    workspace.FeedBlob("x", IMAGE)
    with pytest.raises(Error, match=r'(?s)no argument "ceiling".*test_strays\.py'):
        workspace.CreateNet(net.Clone("copy"))


def test_a_stored_net_runs_with_its_strays():
    text = 'op { type: "Relu" input: "x" output: "y" arg { name: "ceiling" i: 6 } }'
    net = core.Net(text_format.Parse(text, NetDef()))
    net.Negative("y", "z", arg=net.Proto().op[0].arg)
    gradients = net.AddGradientOperators(["z"])
    workspace.FeedBlob("x", IMAGE * 9)
    workspace.RunNetOnce(net)
    assert_close(workspace.FetchBlob("z"), -np.maximum(IMAGE * 9, 0))
    assert_close(workspace.FetchBlob(gradients["x"]), -1.0 * (IMAGE > 0))


def test_a_stored_near_miss_runs_with_a_warning():
    with pytest.warns(BlobgraphWarning, match=r'"padding" \(did you mean "pad"\?\)'):
        y = run_operator("Conv", [IMAGE, FILTERS], arg=[utils.MakeArgument("padding", 1)])
    assert y.shape == (2, 5, 2, 2)


@pytest.mark.parametrize(
    ("kind", "inputs", "harmless"),
    [
        ("Relu", [IMAGE], {"order": "NHWC", "use_cudnn": True, "max_num_tasks": 4}),
        ("Conv", [IMAGE, FILTERS], {"no_bias": 1, "exhaustive_search": 1, "force_algo_fwd": 2}),
        ("Conv", [IMAGE, FILTERS], {"stride": 1, "stride_h": 1, "padding": None}),
        ("Sum", [IMAGE, IMAGE], {"axis": 1}),
        ("UpsampleNearest", [IMAGE], {"order": "NCHW"}),
        ("ConstantFill", [IMAGE], {"run_once": 0}),
    ],
)
def test_harmless_arguments_change_nothing(kind, inputs, harmless):
    assert_close(run_operator(kind, inputs, **harmless), run_operator(kind, inputs))


def test_a_policy_may_be_given_what_only_its_later_steps_read():
    parts = {"sub_policy_0_policy": "fixed", "sub_policy_1_policy": "gate"}
    gate = {"sub_policy_1_num_iter": 8, "sub_policy_1_multiplier_2": 0.25}
    schedule = {
        "base_lr": 2,
        "policy": "composite",
        "sub_policy_num_iters": [4, 9],
        **parts,
        **gate,
    }
    assert run_operator("LearningRate", [np.int64([9])], **schedule) == 0.5
    with pytest.raises(Error, match="sub_policy_0_gamma"):
        run_operator("LearningRate", [np.int64([9])], **schedule, sub_policy_0_gamma=0.5)


@pytest.mark.parametrize(
    ("add", "advice"),
    [
        (lambda m: brew.conv(m, "x", "y", 3, 4, kernel_size=3), '"kernel"'),
        (lambda m: brew.conv_transpose(m, "x", "y", 3, 4, 3, bias=False), '"no_bias"'),
        (lambda m: brew.fc(m, "x", "y", 3, 4, weigth_init=("MSRAFill", {})), '"weight_init"'),
        (lambda m: brew.packed_fc(m, "x", "y", in_features=3, dim_out=4), '"dim_in"'),
        (lambda m: brew.prelu(m, "x", "y", num_channel=3), '"num_channels"'),
        (lambda m: brew.accuracy(m, ["x", "label"], "y", topk=5), '"top_k"'),
        (lambda m: m.SpatialBN("x", "y", 3, momentun=0.5), '"momentum"'),
        (lambda m: m.MaxPool("x", "y", kernel=2, ceil_mode=True), '"legacy_pad"'),
        (lambda m: m.FC("x", "y", 3, 4, ("GaussianFill", {"stddev": 0.1})), '"std"'),
        (lambda m: m.create_param("w", [2], Initializer("UniformFill", low=-1)), '"min"'),
    ],
)
def test_a_layer_refuses_before_it_makes_anything(add, advice):
    model = cnn.CNNModelHelper()
    with pytest.raises(Error, match=f"Did you mean {advice}"):
        add(model)
    assert not (model.params or model.Proto().op or model.InitProto().op)


def test_a_misspelt_default_is_refused():
    with pytest.raises(Error, match=r'"ordre".*"order"'):
        brew.relu(model_helper.ModelHelper(arg_scope={"ordre": "NHWC"}), "x", "y")
    with brew.arg_scope([brew.conv], strid=2), pytest.raises(Error, match='"stride"'):
        brew.conv(model_helper.ModelHelper(), "x", "y", 3, 4, 3)


def test_a_models_default_goes_to_the_layers_that_take_it():
    model = model_helper.ModelHelper(arg_scope={"pad": 1, "weight_init": ("ConstantFill", {})})
    brew.relu(model, brew.conv(model, "x", "conv", 3, 5, 3), "y")
    workspace.FeedBlob("x", IMAGE)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob("y").shape == (2, 5, 4, 4) and not workspace.FetchBlob("y").any()


def test_a_models_database_input_shards_its_reader():
    model = model_helper.ModelHelper()
    model.TensorProtosDBInput([], ["x"], 4, "records", "minidb", num_shards=3, shard_id=2)
    arguments = utils.ArgsToDict(model.InitProto().op[0].arg)
    assert (arguments["num_shards"], arguments["shard_id"]) == (3, 2)


@pytest.mark.parametrize(
    ("kind", "inputs", "arguments"),
    [("Split", 2, {"split": [2]}), ("Tile", 2, {"tiles": 3}), ("Slice", 3, {"starts": [0]})],
)
def test_an_argument_that_an_input_overrules_is_refused(kind, inputs, arguments):
    with pytest.raises(Error, match="An input overrules"):
        getattr(core.Net("n"), kind)(["x"] * inputs, "y", **arguments)


def test_a_random_fill_takes_only_its_own_dtype():
    core.Net("n").GaussianFill([], "y", shape=[2], dtype=core.DataType.FLOAT)
    with pytest.raises(Error, match="cannot heed dtype"):
        core.Net("n").GaussianFill([], "y", shape=[2], dtype=core.DataType.DOUBLE)
