"""Whole models on ONNX Runtime, at the batch size that they were exported with and at another."""

import json

import numpy as np
import pytest

from blobgraph import model_helper, models, workspace
from blobgraph.io import read_net
from blobgraph.tracking import Settings, TrackingNets
from blobgraph.tracking.model.mask_heads import REFINE_WINDOWS
from tests.onnx_export.support import check_export, declared_shapes, run_net
from tests.support import SHARED, needs_shared, random, slow
from tests.tracking.support import tiny

CLASSIFIERS = (
    "bvlc_alexnet densenet121 inception_v1 inception_v2 mobilenet_v2 resnet50 squeezenet tiny_yolo "
    "vgg19 zfnet512"
)


def published(name):
    """The net, with narrow random weights, and its input's name and shape."""
    folder = SHARED / "conformance/models" / name
    net = read_net(next(folder.glob("predict_net.*")))
    shapes, data = json.loads((folder / "shapes.json").read_text()), net.op[0].input[0]
    scales = {op.input[i] for op in net.op if op.type in ("SpatialBN", "Mul") for i in (1, -1)}
    rng, data_shape = np.random.default_rng(0), shapes.pop(data)
    weights = {
        blob: rng.uniform(0.8, 1.2, shape)
        if blob in scales
        else rng.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:] or [100]))
        for blob, shape in shapes.items()
    }
    return net, {blob: x.astype(np.float32) for blob, x in weights.items()}, data, data_shape


@needs_shared
@pytest.mark.parametrize("name", CLASSIFIERS.split())
def test_published_classifiers(name):
    net, weights, data, shape = published(name)
    feeds = [{data: random(batch, *shape[1:])} for batch in (1, 2)]
    model = check_export(net, weights, feeds, [net.op[-1].output[0], net.op[-2].output[0]], 1e-3)
    assert declared_shapes(model.graph.input) == [["batch", *shape[1:]]]
    assert declared_shapes(model.graph.output)[0][0] == "batch"


@needs_shared
@pytest.mark.filterwarnings("ignore:.*nms_thres")
def test_the_published_faster_rcnn():
    net, weights, data, shape = published("faster_rcnn_c4")
    weights["anchor"] = np.float32([[-24, -24, 39, 39]])
    feed = {data: random(*shape), "im_info": np.float32([[224, 224, 1]])}
    check_export(net, weights, [feed], list(net.external_output), 1e-3, free_batch=False)


@needs_shared
@pytest.mark.parametrize("name", ["pinn_hemt", "pinn_transixor"])
def test_published_trained_models(name):
    folder = SHARED / "conformance/models" / name
    net = read_net(folder / "predict_net.pb")
    workspace.RunNetOnce(read_net(folder / "init_net.pb"))
    weights = {blob: workspace.blobs[blob] for blob in workspace.blobs}
    inputs = "DBInput_train/tanh_input", "DBInput_train/sig_input", "adjoint_input"
    inputs = [blob for blob in inputs if any(blob in op.input for op in net.op)]
    feeds = [{blob: random(n, 1, seed=len(blob)) for blob in inputs} for n in (2, 5)]
    check_export(net, weights, feeds, [net.op[-1].output[0]])


def initialized(model, *sharing):
    """Its parameters, with batch normalization that does something."""
    ws, rng = workspace.Workspace(), np.random.default_rng(0)
    model.param_init_net.set_rand_seed(0)
    ws.RunNetOnce(model.param_init_net)
    weights = {name: ws.FetchBlob(name) for name in ws.Blobs()}
    for op in (op for each in (model, *sharing) for op in each.Proto().op):
        for name in op.input[1:] if op.type == "SpatialBN" else ():
            weights[name] = weights[name] * 0.5 + rng.random(weights[name].shape, np.float32) / 4
    return weights


def test_resnet50():
    model = model_helper.ModelHelper("resnet50")
    logits = models.resnet(model, "data", 50, 10, is_test=True)
    feeds = [{"data": random(batch, 3, 32, 32)} for batch in (1, 3)]
    exported = check_export(model.net, initialized(model), feeds, [logits], 1e-3)
    assert declared_shapes(exported.graph.output) == [["batch", 10]]


def check_tracker(settings):
    nets, sizes = TrackingNets(settings), settings.track
    weights = initialized(nets.template, nets.search, nets.mask)

    def pictures(name, side):
        return [{name: random(batch, 3, side, side)} for batch in (1, 2)]

    templates, searches = (
        pictures("template", sizes.exemplar_size),
        pictures("search", sizes.instance_size),
    )
    check_export(nets.template.net, weights, templates, nets.kernels, 1e-3)
    for template, search in zip(templates, searches):
        search.update(
            zip(nets.kernels, run_net(nets.template.net, weights | template, nets.kernels))
        )
    model = check_export(nets.search.net, weights, searches, nets.outputs, 1e-3)
    assert {shape[0] for shape in declared_shapes([*model.graph.input, *model.graph.output])} == {
        "batch"
    }
    if nets.mask_inputs:
        maps = [
            x.shape[1] for x in run_net(nets.search.net, weights | searches[0], nets.outputs[2:])
        ]
        sides = [1, *(window.side for window in REFINE_WINDOWS)]
        inputs = list(zip(nets.mask_inputs, maps, sides))
        feeds = [
            {name: random(batch, depth, side, side) for name, depth, side in inputs}
            for batch in (1, 2)
        ]
        check_export(nets.mask.net, weights, feeds, [nets.mask_output], 1e-3)


def test_a_small_siamrpn():
    check_tracker(tiny())


@needs_shared
@slow
@pytest.mark.parametrize(
    "name",
    [
        "siamrpn_r50_l234_dwxcorr",
        "siamrpn_mobilev2_l234_dwxcorr",
        "siamrpn_alex_dwxcorr",
        "siammask_r50_l3",
    ],
)
def test_published_trackers_at_full_size(name):
    check_tracker(Settings.load(SHARED / f"reference/tracking/{name}.yaml"))
