"""Training steps as CUDA graphs: what the host asks of the GPU, and when."""

import weakref

import numpy as np
import pytest

from blobgraph import core, model_helper, models, optimizer
from blobgraph.backends.cuda import pinned
from blobgraph.backends.cuda.device import open_gpu
from blobgraph.backends.cuda.launcher import Call, can_refuse
from blobgraph.backends.cuda.source import SOURCES
from blobgraph.backends.interface import Launch
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.ops.cuda.nn import routes
from blobgraph.runtime.profile import profile
from blobgraph.sizes import FIXED
from blobgraph.workspace import Workspace
from tests.cuda.support import CPU, GPU, placements
from tests.cuda.test_nets import IMAGES, LABELS, LeNet, assert_all_close
from tests.support import assert_close, random

pytestmark = pytest.mark.usefixtures("cupy")

SWITCHED_OFF = {"own": [], "cuDNN": ["CUDA_TUNING"], "cuBLAS": ["CUDA_TUNING", "CUDNN"]}


@pytest.fixture(params=SWITCHED_OFF)
def route(request, monkeypatch):
    monkeypatch.setattr(routes, "LEAST_TUNED_FLOPS", 1 << 60)
    for name in SWITCHED_OFF[request.param]:
        monkeypatch.setenv(f"BLOBGRAPH_{name}", "0")
    return request.param


class ResNet(LeNet):
    """A stem, and two residual blocks of which the second halves the image."""

    def __init__(self, device, keep=None):
        self.ws, self.device, model = Workspace(), device, model_helper.ModelHelper("resnet")
        with core.DeviceScope(device):
            layers = models.Layers(model, is_test=False)

            def unit(x, name, channels, kernel, **window):
                x = layers.conv(x, name, channels, kernel, **window)
                return layers.batch_norm(x, f"{name}_bn")

            x = layers.relu(unit(layers.images("data", 1), "stem", 4, 5, stride=2, pad=2))
            x = layers.max_pool(x, "pool", 3, stride=2, pad=1)
            for name, channels, stride in (("first", 4, 1), ("second", 8, 2)):
                y = layers.relu(unit(x, f"{name}_a", channels, 3, stride=stride, pad=1))
                y = unit(y, f"{name}_b", channels, 3, pad=1)
                x = x if stride == 1 else unit(x, f"{name}_shortcut", channels, 1, stride=stride)
                x = layers.relu(layers.add(y, x, name))
            scores = layers.classifier(x, "scores", 10)
            softmax, loss = model.net.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
            model.net.Accuracy([softmax, "label"], "accuracy")
            model.AddGradientOperators([loss])
            optimizer.build_sgd(model, 0.02, weight_decay=0.01, momentum=0.9)
        self.net, self.params = model.net, [*model.params, *model.GetComputedParams()]
        self.ws.RunNetOnce(model.param_init_net)
        for seed, param in enumerate(model.params):
            shape = self.ws.FetchBlob(param).shape
            self.ws.FeedBlob(param, 0.5 * random(*shape, seed=seed), device)
        self.feed(IMAGES, LABELS)
        self.ws.CreateNet(self.net, keep=keep)


def train_on_new_batches(model, steps):
    for step in range(steps):
        model.feed(random(*IMAGES.shape, seed=step), np.roll(LABELS, step))
        results = model.train(1)
    return results


@pytest.mark.parametrize(("kind", "keep"), [(LeNet, None), (ResNet, ["loss", "accuracy"])])
def test_training_equals_that_on_the_cpu(route, kind, keep):
    model = kind(GPU, keep)
    assert_all_close(train_on_new_batches(model, 4), train_on_new_batches(kind(CPU, keep), 4))
    assert {where for _, where in placements(model.ws, model.net)} == {"cuda"}
    timings = profile(model.ws.created_net(model.net), 1)
    assert route in timings[0].kernel
    assert not [timing for timing in timings if "copies" in timing.kernel]


@pytest.mark.parametrize("kind", [LeNet, ResNet])
def test_a_training_step_is_one_graph_and_nothing_else(standin, route, kind):
    model = kind(GPU, ["loss", "accuracy"])
    train_on_new_batches(model, 4)
    standin.calls.clear()
    model.feed(IMAGES, LABELS)
    model.ws.RunNet(model.net)
    assert standin.calls == {"upload": 2, "graph": 1}


def test_the_host_hears_of_bad_labels_before_the_backward_pass():
    lenet = LeNet(GPU)
    lenet.train(2)
    steps = lenet.ws.created_net(lenet.net).segment_at(0).compiled.builder.steps
    launches = [step for step in steps if isinstance(step, Launch)]
    backward = [step.node.op.definition.type for step in launches].index("FCGradient")
    assert any(map(can_refuse, launches[:backward]))
    assert not any(map(can_refuse, launches[backward:]))


def test_kernels_refuse_only_where_the_launcher_expects_it():
    for source in SOURCES:
        assert bool(source.refusing) == (".refuse()" in source.text), source.name


def test_a_bad_label_in_a_replay(route):
    lenet, expected = LeNet(GPU, ["loss", "accuracy"]), LeNet(CPU).train(5)
    lenet.train(4)
    lenet.feed(IMAGES, LABELS + 1)
    for steps in (1, 3):
        with pytest.raises(Error, match="label 10, at position 5"):
            lenet.train(steps)
    lenet.feed(IMAGES, LABELS)
    assert_all_close(lenet.train(1), expected)


def test_libraries_do_not_overwrite_the_label_that_the_error_is_to_name(route):
    ws, net = Workspace(), core.Net("computed_labels")
    with core.DeviceScope(GPU):
        for name, value in {"x": random(4, 3), "w": random(3, 3), "b": random(3)}.items():
            ws.FeedBlob(name, value)
        ws.FeedBlob("given", np.float32([0, 1, 7, 2]))
        net.Cast("given", "label", to=core.DataType.INT32)
        y, _ = net.SoftmaxWithLoss(["x", "label"], ["softmax", "loss"])
        for layer in range(3):
            y = net.FC([y, "w", "b"], f"y{layer}")
    ws.CreateNet(net, keep=[y, "softmax"])
    with pytest.raises(Error, match="label 7, at position 2"):
        ws.RunNet(net)


def test_a_new_shape_or_address_is_captured_again(standin):
    results = []
    for lenet in (LeNet(CPU), LeNet(GPU)):
        lenet.train(1)
        lenet.train(2)
        standin.calls.clear()
        lenet.feed(IMAGES[:4], LABELS[:4])
        lenet.train(3)
        lenet.ws.ResetBlob("data")
        lenet.feed(IMAGES[2:], LABELS[2:])
        results.append(lenet.train(3))
    assert (standin.calls["capture"], standin.calls["graph"]) == (2, 4)
    assert_all_close(*results)


def test_shapes_that_change_in_every_run_are_not_captured(standin):
    lenet = LeNet(GPU)
    lenet.train(1)
    standin.calls.clear()
    for batch in (3, 4, 5, 3, 4, 5):
        lenet.feed(IMAGES[:batch], LABELS[:batch])
        lenet.train(1)
    assert not standin.calls["capture"]


def test_minibatches_whose_sizes_come_back_are_one_graph_each(standin):
    results = []
    for device in (CPU, GPU):
        lenet, net, batches = LeNet(device), core.Net("loading"), iter((6, 5, 4) * 4)

        def load(_, outputs, batches=batches):
            batch = next(batches)
            outputs[0].feed(IMAGES[:batch])
            outputs[1].feed(LABELS[:batch])

        net.Python(load)([], ["data", "label"], device_option=CPU)
        net.Proto().op.extend(lenet.net.Proto().op)
        lenet.ws.CreateNet(net, keep=["loss"])
        lenet.ws.RunNet(net, 11)
        standin.calls.clear()
        lenet.ws.RunNet(net)
        assert (standin.calls["graph"], standin.calls["kernel"]) == (device is GPU, 0)
        results.append(lenet.ws.FetchBlobs([*lenet.params, "loss"]))
    assert_all_close(*results)


def test_a_remembered_graph_keeps_no_memory_alive(standin):
    lenet = LeNet(GPU)
    lenet.train(3)
    old = weakref.ref(lenet.ws.blob("data").tensor.memory.allocation)
    lenet.feed(IMAGES[:4], LABELS[:4])
    lenet.train(1)
    assert old() is None


def test_capture_can_be_switched_off(standin, monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CUDA_GRAPHS", "0")
    standin.calls.clear()
    assert_all_close(LeNet(GPU).train(3), LeNet(CPU).train(3))
    assert not standin.calls["capture"]


def test_work_that_cannot_be_captured_is_launched_with_a_warning(cupy):
    gpu, done = open_gpu(0), []
    waiting = Call("wait", lambda: done.append(gpu.synchronize()))
    run = gpu.compile([Launch(gpu, waiting, None, ())] * 2)(None, FIXED)
    with pytest.warns(BlobgraphWarning, match="BLOBGRAPH_CUDA_GRAPHS=0") as warnings:
        run(4)
    assert (len(done), len(warnings)) == (8, 1)
    getattr(cupy, "violations", []).clear()


def test_a_fault_on_the_gpu_is_our_error(standin, monkeypatch):
    lenet = LeNet(GPU)
    monkeypatch.setattr(open_gpu(0).stream.native, "fault", 700)
    with pytest.raises(Error, match="GPU 0 reports cudaErrorIllegalAddress"):
        lenet.ws.BenchmarkNet(lenet.net)


def test_feeds_wait_only_when_all_pinned_memory_is_in_use(cupy, monkeypatch):
    monkeypatch.setattr(pinned, "SLOT_BYTES", 1000)
    gpu, ws = open_gpu(0), Workspace()
    monkeypatch.setattr(gpu, "_staging", pinned.Staging(cupy, gpu.stream))
    arrays = [random(size, seed=size) for size in (3, 250, 251, 9000, 5)]
    for index, array in enumerate(arrays):
        source = array.copy()
        ws.FeedBlob(f"x{index}", source, GPU)
        source[:] = 0
    for index, array in enumerate(arrays):
        assert np.array_equal(ws.FetchBlob(f"x{index}"), array)
    assert len(gpu._staging._slots) <= pinned.MOST_SLOTS


def test_the_profile_shows_every_copy():
    ws, net = Workspace(), core.Net("mixed")
    ws.FeedBlob("x", random(2, 5), CPU)
    net.Relu("x", "a", device_option=GPU)
    net.Tanh("a", "b", device_option=CPU)
    net.Sum(["a", "b"], "c", device_option=GPU)
    net.Python(lambda inputs, outputs: outputs[0].feed(inputs[0].data))("c", "d")
    ws.CreateNet(net)
    notes = [timing.kernel.partition("; ")[2] for timing in profile(ws.created_net(net), 1)]
    there, back = "copies 40 B cpu to cuda", "copies 40 B cuda to cpu"
    assert notes == [f"{there} when changed", back, there, back]
    assert_close(ws.FetchBlob("d"), (a := np.maximum(random(2, 5), 0)) + np.tanh(a))
