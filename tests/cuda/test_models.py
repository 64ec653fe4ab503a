"""The models' nets are compiled for the GPU alone: no operator on the host, and no copy to it.

They are only compiled and never run, so that they can have their real sizes.
"""

import gzip

import pytest
from google.protobuf import text_format

from benchmarks.architectures import ARCHITECTURES
from blobgraph import core, models, optimizer
from blobgraph.backends.interface import Form, storages_of
from blobgraph.backends.selection import device_for
from blobgraph.compiler.segment import CompiledSegment
from blobgraph.compiler.trace import Placed, trace_segment
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.spec import INT32, Spec
from blobgraph.model_helper import ModelHelper
from blobgraph.proto.caffe2_pb2 import NetDef
from tests.cuda.support import GPU
from tests.support import SHARED, needs_shared

pytestmark = pytest.mark.usefixtures("cupy")

BY_NATURE_ON_THE_HOST = {"Python", "DequeueBlobs", "CreateMutex"}


@pytest.fixture(autouse=True)
def no_autotuning(monkeypatch):
    """They would run each layer at its real size."""
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")


def assert_on_gpu(net, specs):
    """`specs` are those of the inputs, and gain those of the outputs."""
    net, gpu = net if isinstance(net, NetDef) else net.Proto(), device_for(GPU)
    ops = [
        Placed(
            instantiate(net, at),
            device_for(op.device_option if op.HasField("device_option") else GPU),
        )
        for at, op in enumerate(net.op)
        if op.type not in BY_NATURE_ON_THE_HOST
    ]
    trace = trace_segment(ops, lambda name: Form(specs[name], gpu), net.name)
    assert len(trace.nodes) == len(ops)
    specs.update((name, Spec.of(value.spec)) for name, value in trace.outputs.items())
    segment = CompiledSegment(trace, [], net.name)
    b, kernels = segment.builder, segment.kernels
    assert [n.op.definition.type for n, name in kernels.items() if name.split()[0] != "cuda"] == []
    assert {storage.device for step in b.steps for storage in storages_of(step)} == {gpu}


@pytest.mark.parametrize("is_test", [False, True])
@pytest.mark.parametrize("add_classifier", [models.resnet, models.mobilenet_v2])
def test_classifiers(add_classifier, is_test):
    model = ModelHelper("classifier")
    with core.DeviceScope(GPU):
        logits = add_classifier(model, "data", is_test=is_test)
        scores, loss = model.net.SoftmaxWithLoss([logits, "label"], ["scores", "loss"])
        model.net.Accuracy([scores, "label"], "accuracy")
        if not is_test:
            model.AddGradientOperators([loss])
            optimizer.build_sgd(model, 0.1, momentum=0.9, weight_decay=1e-4, max_gradient_norm=5)
    specs = {"data": Spec((2, 3, 64, 64)), "label": Spec((2,), INT32)}
    assert_on_gpu(model.param_init_net, specs)
    assert_on_gpu(model.net, specs | {"iteration_mutex": Spec(())})


@pytest.mark.parametrize("name", ["efficientnet", "unet", "convnext", "transformer", "video"])
def test_the_benchmarks_architectures_forward_and_backward(name):
    model, architecture = ModelHelper(name), ARCHITECTURES[name]
    with core.DeviceScope(GPU):
        scores = architecture.scores(model, is_test=False)
        model.AddGradientOperators([model.AveragedLoss(model.Sqr(scores), "loss")])
    specs = {"data": Spec((2, *architecture.sample))}
    assert_on_gpu(model.param_init_net, specs)
    assert_on_gpu(model.net, specs)


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "siamrpn_alex_dwxcorr",
        "siamrpn_mobilev2_l234_dwxcorr",
        "siamrpn_r50_l234_dwxcorr",
        "siammask_r50_l3",
    ],
)
def test_tracking(name):
    pytest.importorskip("cv2"), pytest.importorskip("yaml")
    from blobgraph.tracking import Settings
    from blobgraph.tracking.model.mask_heads import REFINE_WINDOWS
    from blobgraph.tracking.model.nets import TrackingNets

    settings = Settings.load(SHARED / f"reference/tracking/{name}.yaml")
    nets, search = TrackingNets(settings), settings.track.instance_size
    specs = {"template": Spec((1, 3, 127, 127)), "search": Spec((1, 3, search, search))}
    for net in (nets.template.param_init_net, nets.template.net, nets.search.net):
        assert_on_gpu(net, specs)
    if nets.mask_inputs:
        sides = [1, *(window.side for window in REFINE_WINDOWS)]
        for blob, source, side in zip(nets.mask_inputs, nets.outputs[2:], sides, strict=True):
            specs[blob] = Spec((*specs[source].shape[:2], side, side))
        assert_on_gpu(nets.mask.net, specs)


@needs_shared
def test_training_a_tracker():
    pytest.importorskip("cv2"), pytest.importorskip("yaml")
    from blobgraph.tracking import Settings
    from blobgraph.tracking.model.nets import training_model

    file = SHARED / "reference/tracking/siamrpn_r50_l234_dwxcorr_8gpu.yaml"
    model = training_model(Settings.load(file), ("layer4",))
    model.AddGradientOperators(["total_loss"])
    specs = {"template": Spec((2, 3, 127, 127)), "search": Spec((2, 3, 255, 255))}
    specs["labels"] = Spec((2, 5, 25, 25), INT32)
    specs["is_positive"] = specs["is_negative"] = Spec((2, 5, 25, 25))
    specs["deltas"] = specs["delta_weights"] = Spec((2, 20, 25, 25))
    assert_on_gpu(model.param_init_net, specs)
    assert_on_gpu(model.net, specs)


def detector_inputs(classes):
    """What the loader and the Python operators give. One level of the pyramid has no RoIs."""
    specs = {"data": Spec((2, 3, 128, 192)), "labels_int32": Spec((6,), INT32)}
    for level in range(2, 7):
        specs[f"rpn_labels_int32_wide_fpn{level}"] = Spec((2, 3, 48, 48), INT32)
        for name in ("targets", "inside_weights", "outside_weights"):
            specs[f"rpn_bbox_{name}_wide_fpn{level}"] = Spec((2, 12, 48, 48))
            specs[f"bbox_{name}"] = Spec((6, 4 * classes))
    for rois in ("rois", "mask_rois", "keypoint_rois"):
        specs |= {f"{rois}_fpn{level}": Spec((5 - level, 5)) for level in range(2, 6)}
        specs[f"{rois}_idx_restore_int32"] = Spec((6,), INT32)
    specs["masks_int32"] = Spec((6, classes * 28 * 28), INT32)
    specs["keypoint_locations_int32"] = Spec((6 * 17, 1), INT32)
    specs["keypoint_weights"] = Spec((6 * 17, 1))
    return {f"gpu_0/{name}": spec for name, spec in specs.items()}


@needs_shared
@pytest.mark.parametrize(("kind", "classes"), [("mask", 81), ("keypoint", 2)])
def test_detectrons_own_nets(kind, classes):
    """Faster R-CNN's are a part of each."""
    specs = detector_inputs(classes)
    for name in ["param_init", "train", "test", kind]:
        file = SHARED / f"reference/detection/nets/{kind}.{name}_net.pbtxt.gz"
        assert_on_gpu(text_format.Parse(gzip.decompress(file.read_bytes()), NetDef()), specs)
