"""Whole nets on the GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from blobgraph import brew, core, model_helper, optimizer
from blobgraph.errors import Error
from blobgraph.proto import caffe2_pb2
from blobgraph.workspace import Workspace
from tests.cuda.support import CPU, GPU, placements
from tests.support import assert_close, random

pytestmark = pytest.mark.usefixtures("cupy")

IMAGES, LABELS = random(6, 1, 16, 16), np.int32([3, 1, 4, 1, 5, 9])


class LeNet:
    """A small one, ready to train, whose first weights are the same on all devices."""

    def __init__(self, device, keep=None, momentum=0.9):
        self.ws, self.device, model = Workspace(), device, model_helper.ModelHelper("lenet")
        with core.DeviceScope(device):
            x = brew.conv(model, "data", "conv1", 1, 4, kernel=5)
            x = brew.max_pool(model, x, "pool1", kernel=2, stride=2)
            x = brew.conv(model, x, "conv2", 4, 6, kernel=3)
            x = brew.max_pool(model, x, "pool2", kernel=2, stride=2)
            x = brew.relu(model, brew.fc(model, x, "fc3", 6 * 2 * 2, 20), "fc3")
            x = brew.fc(model, x, "scores", 20, 10)
            softmax, loss = model.net.SoftmaxWithLoss([x, "label"], ["softmax", "loss"])
            model.net.Accuracy([softmax, "label"], "accuracy")
            model.AddGradientOperators([loss])
            schedule = {"policy": "step", "stepsize": 2, "gamma": 0.5}
            optimizer.build_sgd(model, 0.05, weight_decay=0.01, momentum=momentum, **schedule)
        self.net, self.params = model.net, model.params
        self.ws.RunNetOnce(model.param_init_net)
        for param in self.params:
            self.ws.FeedBlob(param, 0.2 * random(*self.ws.FetchBlob(param).shape), device)
        self.feed(IMAGES, LABELS)
        self.ws.CreateNet(self.net, keep=keep)

    def feed(self, images, labels):
        self.ws.FeedBlob("data", images, self.device)
        self.ws.FeedBlob("label", labels, self.device)

    def train(self, steps):
        self.ws.RunNet(self.net, steps)
        return self.ws.FetchBlobs([*self.params, "loss", "accuracy"])


def assert_all_close(results, expected):
    for got, want in zip(results, expected, strict=True):
        assert_close(got, want, 1e-4)


@pytest.mark.parametrize("keep", [None, ["loss", "accuracy"]])
@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_lenet_trains_as_on_the_cpu(keep, momentum):
    lenet = LeNet(GPU, keep, momentum)
    assert {where for _, where in placements(lenet.ws, lenet.net)} == {"cuda"}
    assert_all_close(lenet.train(4), LeNet(CPU, keep, momentum).train(4))


def test_training_repeats_exactly():
    for first, second in zip(LeNet(GPU).train(3), LeNet(GPU).train(3)):
        assert first.tobytes() == second.tobytes()


def test_empty_batches_work_between_full_ones():
    results = []
    for lenet in (LeNet(GPU), LeNet(CPU)):
        lenet.train(1)
        lenet.feed(IMAGES[:0], LABELS[:0])
        lenet.train(1)
        assert lenet.ws.FetchBlob("softmax").shape == (0, 10)
        assert lenet.ws.FetchBlob("loss") == 0
        lenet.feed(IMAGES[:4], LABELS[:4])
        results.append(lenet.train(1))
    assert_all_close(*results)


@pytest.mark.parametrize("keep", [None, ["loss"]])
def test_a_bad_label_stops_the_updates_that_are_queued_behind_it(keep):
    ws, net = Workspace(), core.Net("classifier")
    with core.DeviceScope(GPU):
        blobs = {"x": random(6, 5), "w": random(10, 5), "b": random(10), "label": LABELS}
        blobs |= {"one": np.float32([1]), "rate": np.float32([-0.1]), "steps": np.int64([0])}
        for name, value in blobs.items():
            ws.FeedBlob(name, value)
        net.Iter("steps", "steps")
        _, loss = net.SoftmaxWithLoss([net.FC(["x", "w", "b"], "y"), "label"], ["p", "loss"])
        gradients = net.AddGradientOperators([loss])
        net.WeightedSum(["w", "one", gradients["w"], "rate"], "w")
    ws.CreateNet(net, keep=keep)
    assert {where for _, where in placements(ws, net)} == {"cuda"}
    ws.RunNet(net, 50)
    before = ws.FetchBlob("w")

    ws.FeedBlob("label", np.int32([0, 1, 2, 10, 4, 5]))
    with pytest.raises(
        Error,
        match="label 10, at position 3",
    ):
        ws.RunNet(net, 20)
    assert np.array_equal(ws.FetchBlob("w"), before)
    assert ws.FetchBlob("steps") == 51

    ws.FeedBlob("label", LABELS)
    ws.RunNet(net)
    assert np.isfinite(ws.FetchBlob("w")).all()
    assert not np.array_equal(ws.FetchBlob("w"), before)


def test_lenet_goes_on_after_a_bad_label_as_if_there_had_been_none():
    lenet = LeNet(GPU)
    lenet.feed(IMAGES, LABELS + 1)
    with pytest.raises(Error, match="label 10"):
        lenet.train(3)
    lenet.feed(IMAGES, LABELS)
    assert_all_close(lenet.train(2), LeNet(CPU).train(2))


def run_chain(devices):
    ws, net = Workspace(), core.Net("chain")
    ws.FeedBlob("x", random(2, 3, 9, 9), devices[-1])
    ws.FeedBlob("w", random(8, 3, 3, 3), devices[1])
    net.Conv(["x", "w"], "a", kernel=3, device_option=devices[0])
    net.Tanh("a", "a", device_option=devices[1])
    net.MaxPool("a", "b", kernel=2, device_option=devices[2])
    net.Python(lambda inputs, outputs: outputs[0].feed(inputs[0].data[:, ::-1]))("b", "c")
    net.Sum(["b", "c"], "y", device_option=devices[3])
    ws.CreateNet(net)
    ws.RunNet(net)
    ws.FeedBlob("w", random(8, 3, 3, 3, seed=1))  # a copy of it elsewhere must follow
    ws.RunNet(net)
    return ws.FetchBlob("y")


@pytest.mark.parametrize("pattern", ["gggg", "gcgc", "cgcg", "ccgg"])
def test_operators_of_one_net_on_both_devices(pattern):
    devices = [GPU if letter == "g" else CPU for letter in pattern]
    assert_close(run_chain(devices), run_chain([CPU] * 4))


def test_operators_of_one_net_on_two_gpus(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    second = core.DeviceOption(caffe2_pb2.CUDA, 1)
    assert_close(run_chain([GPU, second, GPU, second]), run_chain([CPU] * 4))


def test_threads_share_a_gpu_but_not_their_refusals():
    good, bad, expected = LeNet(GPU), LeNet(GPU), LeNet(CPU).train(3)
    bad.feed(IMAGES, -LABELS)
    with ThreadPoolExecutor(2) as pool:
        trained, *refused = [pool.submit(lenet.train, 3) for lenet in (good, bad, bad, bad)]
    assert_all_close(trained.result(), expected)
    assert all("label -3" in str(future.exception()) for future in refused)


def test_new_batch_sizes_give_the_bits_of_a_new_net():
    changing = LeNet(GPU, momentum=0)
    for batch in 6, 4, 5, 3, 2:
        fresh = LeNet(GPU, momentum=0)
        for lenet in changing, fresh:
            for param in lenet.params:
                lenet.ws.FeedBlob(param, fresh.ws.FetchBlob(param), GPU)
            lenet.ws.FeedBlob("data", IMAGES[:batch], GPU)
            lenet.ws.FeedBlob("label", LABELS[:batch], GPU)
            lenet.ws.RunNet(lenet.net)
        for name in "loss", "softmax", "conv2_grad":
            np.testing.assert_array_equal(changing.ws.FetchBlob(name), fresh.ws.FetchBlob(name))
