import numpy as np
import pytest

from blobgraph import brew, core, model_helper, optimizer, utils, workspace
from blobgraph.errors import Error
from blobgraph.io import write_net
from blobgraph.predictor import mobile_exporter, predictor_exporter, predictor_py_utils
from blobgraph.proto.caffe2_pb2 import NetDef
from tests.io.support import NUMBER_TYPES, assert_same, extremes, needs_caffe2, run_in_caffe2
from tests.support import assert_close, random

X = random(6, 3)


@pytest.fixture
def model():
    """A deployed model that also reads statistics, which its params leave out."""
    model = model_helper.ModelHelper("deploy")
    hidden = brew.spatial_bn(model, brew.fc(model, "data", "fc", 3, 2), "bn", 2, is_test=True)
    model.Mul([model.Dropout(hidden, "dropped", ratio=0.25, is_test=1), "gain"], "y")
    model.AddParameter("gain")
    for seed, (name, shape) in enumerate(SHAPES.items()):
        workspace.FeedBlob(name, np.abs(random(*shape, seed=seed)))
    workspace.FeedBlob("data", X)
    return model


SHAPES = {"fc_w": (2, 3)} | dict.fromkeys(["fc_b", "bn_s", "bn_b", "bn_rm", "bn_riv", "gain"], (2,))


def expected():
    w, b, scale, bias, mean, variance, gain = workspace.FetchBlobs(SHAPES)
    return ((X.astype("f8") @ w.T + b - mean) / np.sqrt(variance + 1e-5) * scale + bias) * gain


def save(model, **options):
    meta = predictor_exporter.PredictorExportMeta(
        model.net, model.params, ["data"], ["y"], **options
    )
    predictor_exporter.save_to_db("minidb", "model", meta)


def test_mobile_export_keeps_all_but_the_data(model):
    init_net, predict_net = mobile_exporter.Export(workspace, model.net, model.params)
    assert_close(workspace.Predictor(init_net, predict_net).run({"data": X})[0], expected())
    assert list(predict_net.external_output) == ["y"]
    workspace.RunNetOnce(init_net)
    assert workspace.FetchBlob("data").tolist() == [[0]]


def test_outputs_that_are_written_in_place_or_declared_are_kept():
    net = core.Net("net")
    net.Relu(net.Scale("x", "y"), "y")
    net.AddExternalOutput(net.Scale("x", "declared"))
    net.Scale("declared", "last")
    outputs = mobile_exporter.Export(workspace, net, [])[1].external_output
    assert list(outputs) == ["last", "y", "declared"]


@pytest.mark.parametrize("name", ["", "named"])
def test_database_export_keeps_all_but_the_data(model, name):
    want = expected()
    save(model, name=name, shapes={"data": (1, 3)})
    workspace.ResetWorkspace()
    net = predictor_exporter.prepare_prediction_net("model", "minidb")
    assert workspace.FetchBlob("data").tolist() == [[0, 0, 0]]
    workspace.FeedBlob("data", X)
    workspace.RunNet(net)
    assert_close(workspace.FetchBlob("y"), want)
    nets = predictor_exporter.load_from_db("model", "minidb")
    assert set(predictor_py_utils.GetBlobsByTypePrefix(nets, "PARAMETERS")) == set(SHAPES)


def test_export_without_statistics_is_refused(model):
    parameters = workspace.FetchBlobs(model.params)
    workspace.ResetWorkspace()
    for name, value in zip(model.params, parameters):
        workspace.FeedBlob(name, value)
    with pytest.raises(Error, match="bn_rm"):
        mobile_exporter.Export(workspace, model.net, model.params)
    with pytest.raises(Error, match="bn_rm"):
        save(model)


def init_net_of_every_type():
    arrays = {dtype: extremes(dtype) for dtype in NUMBER_TYPES}
    arrays |= {"text": np.array([b"a\0", b"b"], object), "scalar": np.array(1, "f4")}
    net = NetDef(name="init")
    for name, array in arrays.items():
        mobile_exporter.add_tensor(net, name, array)
    return net, arrays


def test_init_nets_keep_every_type_exactly():
    net, arrays = init_net_of_every_type()
    workspace.RunNetOnce(net)
    for name, array in arrays.items():
        assert_same(workspace.FetchBlob(name), array)


@needs_caffe2
def test_real_caffe2_runs_our_exports(model, tmp_path):
    save(model)
    for net, name in zip(mobile_exporter.Export(workspace, model.net, model.params), "ab"):
        write_net(net, name)
    types, arrays = init_net_of_every_type()
    write_net(types, "types")
    np.save("x.npy", X)
    program = """
import numpy as np
from caffe2.python import workspace as ws
from caffe2.python.predictor import predictor_exporter
x = np.load("x.npy")
mobile, = ws.Predictor(open("a", "rb").read(), open("b", "rb").read()).run([x])
ws.ResetWorkspace()
net = predictor_exporter.prepare_prediction_net("model", "minidb")
ws.FeedBlob("data", x)
ws.RunNet(net)
ws.RunNetOnce(open("types", "rb").read())
np.savez("out.npz", mobile=mobile, **{name: ws.FetchBlob(name) for name in %r})
"""
    run_in_caffe2(program % ["y", *NUMBER_TYPES], tmp_path)
    with np.load("out.npz") as results:
        assert_close(results["mobile"], expected())
        assert_close(results["y"], expected())
        for name in NUMBER_TYPES:
            assert_same(results[name], arrays[name])


def names(blobs):
    return set(map(str, blobs))


def train_one_step(tuned):
    tuned.AddGradientOperators([tuned.SumElements(tuned.Sqr("y", "square"), "loss")])
    optimizer.build_sgd(tuned, 0.01, momentum=0.9)
    workspace.ResetWorkspace()
    workspace.FeedBlob("data", X)
    workspace.RunNetOnce(tuned.param_init_net)
    assert_same(workspace.FetchBlob("data"), X)
    before = workspace.FetchBlobs(SHAPES)
    workspace.RunNetOnce(tuned.net)
    after = workspace.FetchBlobs(SHAPES)
    return {name for name, a, b in zip(SHAPES, before, after) if np.abs(a - b).max() > 1e-5}


def test_loaded_pair_trains(model):
    init_net, predict_net = mobile_exporter.Export(workspace, model.net, model.params)
    predict_net.op[2].device_option.random_seed = 1
    write_net(predict_net, "predict.pbtxt")
    tuned = utils.load_trainable_model(init_net.SerializeToString(), "predict.pbtxt")
    assert names(tuned.weights) == {"fc_w", "bn_s"}
    assert names(tuned.biases) == {"fc_b", "bn_b"}
    assert names(tuned.GetComputedParams()) == {"bn_rm", "bn_riv"}
    assert train_one_step(tuned) == set(SHAPES) - {"fc_b"}  # the batch's mean cancels that
    assert (workspace.FetchBlob("dropped") == 0).any()


def test_frozen_parts_stay(model):
    want, pair = expected(), mobile_exporter.Export(workspace, model.net, model.params)
    before = [net.SerializeToString() for net in pair]
    tuned = utils.load_trainable_model(*pair, frozen="gain", freeze_batch_norm=True, dropout=False)
    assert train_one_step(tuned) == {"fc_w", "fc_b", "bn_s", "bn_b"}
    assert_close(workspace.FetchBlob("y"), want)
    assert [net.SerializeToString() for net in pair] == before


def test_bad_pairs(model):
    init_net, predict_net = mobile_exporter.Export(workspace, model.net, model.params)
    with pytest.raises(Error, match="swapped"):
        utils.load_trainable_model(predict_net, init_net)
    with pytest.raises(Error, match='Did you mean "fc_w"'):
        utils.load_trainable_model(init_net, predict_net, frozen=["fc_ww"])
    del init_net.op[1]
    with pytest.raises(Error, match='does not fill "fc_b"'):
        utils.load_trainable_model(init_net, predict_net)
