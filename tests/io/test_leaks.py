"""No export holds the data that was fed, and no Predictor answers with what a call left out."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import brew, core, model_helper, optimizer, utils, workspace
from blobgraph.errors import Error
from blobgraph.predictor import mobile_exporter, predictor_exporter
from blobgraph.proto.caffe2_pb2 import CPU, NetDef
from tests.io.support import needs_caffe2, run_in_caffe2

SECRET = np.float32(4321.25)
ONE = np.ones((1, 1), np.float32)
USES = [("Sub", "x", "fed"), ("Sub", "fed", "x"), ("FC", "x", "fed", "b"), ("Gather", "fed", "x")]


def net_of(op_type, *inputs):
    net = core.Net("net")
    getattr(net, op_type)(list(inputs), "y")
    return net


def feed(**blobs):
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)


def to_database(net, parameters, inputs, outputs=("y",), **options):
    meta = predictor_exporter.PredictorExportMeta(net, parameters, inputs, outputs, **options)
    predictor_exporter.save_to_db("minidb", "model", meta)
    return Path("model").read_bytes()


def to_pair(net, parameters, inputs):
    pair = mobile_exporter.Export(workspace, net, parameters, inputs=inputs)
    return b"".join(each.SerializeToString() for each in pair)


@pytest.mark.parametrize("export", [to_database, to_pair])
@pytest.mark.parametrize("use", USES, ids="-".join)
def test_an_unlisted_blob_is_asked_about(export, use):
    feed(x=ONE, fed=ONE * SECRET, b=ONE[0])
    net = net_of(*use)
    with pytest.raises(Error, match=r'reads "fed", which may be.*`inputs`'):
        export(net, ["b"], ["x"])
    assert SECRET.tobytes() not in export(net, ["b"], ["x", "fed"])
    assert SECRET.tobytes() in export(net, ["b", "fed"], ["x"])


@given(st.data())
def test_only_listed_blobs_and_statistics_are_ever_stored(data):
    ws, net, names = workspace.Workspace(), core.Net("random"), list("abcdef")
    arities = {"FC": 3, "Conv": 2, "Gather": 2, "Mul": 2, "Relu": 1, "Accuracy": 2, "SpatialBN": 5}
    statistics = set()
    for index, kind in enumerate(data.draw(st.lists(st.sampled_from(list(arities)), min_size=1))):
        inputs = data.draw(st.permutations(names))[: arities[kind]]
        net.Proto().op.add(type=kind, input=inputs, output=[f"y{index}"])
        statistics.update(inputs[3:])
    for name in names:
        ws.FeedBlob(name, ONE * SECRET)
    listed = data.draw(st.sets(st.sampled_from(names)))
    try:
        init_net, _ = mobile_exporter.Export(ws, net, listed)
    except Error as error:
        assert "which may be" in str(error)
    else:
        stored = {op.output[0] for op in init_net.op if SECRET.tobytes() in op.SerializeToString()}
        assert listed <= stored <= listed | statistics


def test_evident_data_and_training_nets_need_no_answer():
    model = model_helper.ModelHelper("classifier")
    scores = brew.fc(model, model.net.Scale("x", "scaled"), "y", 1, 2)
    _, loss = model.SoftmaxWithLoss([scores, "label"], ["p", "loss"])
    feed(x=ONE * SECRET, label=np.int32([1]))
    workspace.RunNetOnce(model.param_init_net)
    assert SECRET.tobytes() not in to_pair(model.net, model.params, None)
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.1, momentum=0.9)
    workspace.RunNetOnce(model.param_init_net)
    assert SECRET.tobytes() not in to_database(model.net, model.params, [])


def test_a_branchs_blobs_count_too():
    branch, net = net_of("Mul", "x", "fed"), core.Net("branching")
    net.If(["flag"], ["y"], then_net=branch.Proto())
    feed(fed=ONE * SECRET)
    with pytest.raises(Error, match='reads "fed"'):
        to_pair(net, [], ["flag", "x"])


def test_misspelt_names_are_refused():
    net = net_of("Relu", "data")
    with pytest.raises(Error, match='Did you mean "data"'):
        to_pair(net, [], ["dta"])
    with pytest.raises(Error, match='no blob "yy"'):
        to_database(net, [], ["data"], ["yy"])
    with pytest.raises(Error, match='no blob "dta"'):
        to_database(net, [], ["data"], shapes={"dta": (1,)})


def test_a_loaded_model_is_on_the_scopes_device_unless_one_is_given():
    to_database(net_of("Relu", "x"), [], ["x"])
    with core.DeviceScope(core.DeviceOption(CPU, 1)):
        for option, want in (None, 1), (core.DeviceOption(CPU, 0), 0):
            nets = predictor_exporter.load_from_db("model", "minidb", option).nets
            assert {op.device_option.device_id for net in nets for op in net.value.op} == {want}


def assert_needs(predictor, name, inputs):
    """Before and after a call that gave it."""
    for _ in range(2):
        with pytest.raises(Error, match=f"'{name}'"):
            predictor.run({key: value for key, value in inputs.items() if key != name})
        predictor.run(inputs)


@pytest.mark.parametrize("use", USES, ids="-".join)
@pytest.mark.parametrize("name", ["x", "fed"])
def test_an_exported_input_is_needed_in_every_call(use, name):
    feed(b=ONE[0])
    predictor = workspace.Predictor(*mobile_exporter.Export(workspace, net_of(*use), ["b"]))
    assert_needs(predictor, name, {"x": np.int32([0]) if use[0] == "Gather" else ONE, "fed": ONE})


@pytest.mark.parametrize(
    "fill",
    [
        {"type": "GivenTensorFill", "arg": [{"name": "shape", "ints": [0]}, {"name": "values"}]},
        {"type": "ConstantFill", "arg": [{"name": "shape", "ints": [1]}]},
    ],
    ids=["Detectron", "model zoo"],
)
def test_published_placeholders_are_known_even_when_declared_last(fill):
    init, net = NetDef(), net_of("Add", "offset", "data")
    mobile_exporter.add_tensor(init, "offset", np.float32([3]))
    init.op.add(output=["data"], **fill)
    predictor = workspace.Predictor(init, net)
    assert_needs(predictor, "data", {"data": ONE})
    assert predictor.run([ONE]) == [4]


@needs_caffe2
def test_the_placeholders_of_real_caffe2_are_told_from_its_zeros(tmp_path):
    program = """
import numpy as np
from caffe2.python import core, workspace
from caffe2.python.predictor import mobile_exporter
net = core.Net("net")
net.Mul([net.Add([net.FC(["x", "w", "b"]), "zero"]), "mask"], "y")
for name, value in dict(w=[[0]], b=[2], zero=[[0]]).items():
    workspace.FeedBlob(name, np.float32(value))
for name, part in zip("ab", mobile_exporter.Export(workspace, net, ["w", "b", "zero"])):
    open(name, "wb").write(part.SerializeToString())
"""
    run_in_caffe2(program, tmp_path)
    predictor = workspace.Predictor(Path("a").read_bytes(), Path("b").read_bytes())
    assert_needs(predictor, "mask", {"x": ONE, "mask": ONE})
    assert predictor.run([ONE, 3 * ONE]) == [6]


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_a_parameter_that_is_zero_is_no_placeholder(shape):
    model = model_helper.ModelHelper("gated")
    model.AddParameter(model.param_init_net.ConstantFill([], "gate", shape=shape))
    model.Add(["gate", "x"], "y")
    workspace.RunNetOnce(model.param_init_net)
    exported = mobile_exporter.Export(workspace, model.net, model.params)
    for pair in exported, (model.param_init_net, model.net):
        assert workspace.Predictor(*pair).run([ONE]) == [1]
        assert list(map(str, utils.load_trainable_model(*pair).params)) == ["gate"]


def test_a_blob_that_one_caller_fed_does_not_serve_another():
    predictor = workspace.Predictor({"mask": ONE}, net_of("Mul", "x", "mask"))
    with pytest.raises(Error, match="Mul"):
        predictor.run({"x": np.ones(2, np.float32), "mask": np.ones(3, np.float32)})
    assert predictor.run({"x": 2 * ONE}) == [2]
    assert predictor.run({"x": ONE, "mask": SECRET * ONE}) == [SECRET]
    with pytest.raises(Error, match=r"earlier call fed \['mask'\]"):
        predictor.run({"x": ONE})


def test_a_branch_that_is_not_taken_leaves_no_earlier_answer():
    net = core.Net("branching")
    net.If(["flag"], ["y"], then_net=net_of("Copy", "x").Proto())
    with_default, without = (workspace.Predictor(blobs, net) for blobs in ({"y": ONE}, {}))
    for predictor in with_default, without:
        assert predictor.run({"flag": np.array(True), "x": SECRET * ONE}) == [SECRET]
    assert with_default.run({"flag": np.array(False), "x": ONE}) == [1]
    with pytest.raises(Error, match='"y"'):
        without.run({"flag": np.array(False), "x": ONE})


def test_fine_tuning_asks_where_the_init_net_holds_a_batch():
    init, net = NetDef(), net_of("Sub", "x", "mean")
    for name in "x", "mean":
        mobile_exporter.add_tensor(init, name, ONE)
    with pytest.raises(Error, match="Name the data in `inputs`"):
        utils.load_trainable_model(init, net)
    assert list(map(str, utils.load_trainable_model(init, net, inputs="x").params)) == ["mean"]
