"""The nets to time. Each is built once and saved, so that every contender gets the same work."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from benchmarks import dlrm, lstm, siamrpn
from benchmarks.architectures import ARCHITECTURES, Architecture
from blobgraph import brew, core, models, optimizer, rnn_cell, workspace
from blobgraph.model_helper import ModelHelper
from blobgraph.proto.arguments import argument_value

Description = dict[str, object]


@dataclass(frozen=True)
class Work:
    title: str
    build: Callable[[], Description]


def _random(name: str, *shape: int) -> None:
    workspace.FeedBlob(name, np.random.default_rng(shape).standard_normal(shape, np.float32))


def _labels(count: int, classes: int) -> None:
    workspace.FeedBlob("label", np.random.default_rng(0).integers(0, classes, count, np.int32))


def _listing(net: core.Net) -> list[Description]:
    def plain(value: object) -> object:
        return value.decode() if isinstance(value, bytes) else np.asarray(value).tolist()

    return [
        {
            "type": op.type,
            "inputs": list(op.input),
            "outputs": list(op.output),
            "args": {arg.name: plain(argument_value(arg)) for arg in op.arg},
        }
        for op in net.Proto().op
    ]


def _initialize(model: ModelHelper) -> None:
    model.param_init_net.set_rand_seed(0)
    workspace.RunNetOnce(model.param_init_net)
    for name in map(str, model.params):  # or the activations of a deep net would grow without bound
        if name.endswith(("bn3.weight", "downsample.1.weight")):
            workspace.FeedBlob(name, workspace.FetchBlob(name) / 2)


def _training(
    model: ModelHelper, scores: object, momentum: float, keep: bool, rate: float = 1e-3
) -> Description:
    _, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"], axis=-1)
    forward = _listing(model.net)
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, rate, momentum=momentum, nesterov=False)
    _initialize(model)
    return {
        "kind": "training",
        "net": model.net,
        "forward": forward,
        "parameters": [str(parameter) for parameter in model.params],
        "sgd": {"lr": rate, "momentum": momentum},
        "outputs": ["loss"],
        "keep": keep,
    }


def _inference(model: ModelHelper, *outputs: object) -> Description:
    model.net.AddExternalOutput(*outputs)
    _initialize(model)
    names = [str(output) for output in outputs]
    return {"kind": "inference", "net": model.net, "forward": _listing(model.net), "outputs": names}


def _skip_data_gradient(model: ModelHelper) -> None:
    """PyTorch computes none, so Caffe2 should not have to."""
    model.net.Proto().op[0].arg.add(name="no_gradient_to_input", i=1)


def introductory(in_one_call: bool) -> Description:
    _random("data", 16, 100)
    _labels(16, 10)
    model = ModelHelper("introductory")
    scores = model.Sigmoid(brew.fc(model, "data", "fc1", 100, 10), "pred")
    return _training(model, scores, momentum=0, keep=False) | {"in_one_call": in_one_call}


def lenet(keep: bool) -> Description:
    _random("data", 64, 1, 28, 28)
    _labels(64, 10)
    model = ModelHelper("lenet")
    x = brew.max_pool(
        model, brew.conv(model, "data", "conv1", 1, 20, 5), "pool1", kernel=2, stride=2
    )
    x = brew.max_pool(model, brew.conv(model, x, "conv2", 20, 50, 5), "pool2", kernel=2, stride=2)
    x = brew.relu(model, brew.fc(model, x, "fc3", 800, 500), "fc3")
    if keep:
        _skip_data_gradient(model)
    return _training(model, brew.fc(model, x, "scores", 500, 10), momentum=0.9, keep=keep)


def resnet50_training(batch: int = 8) -> Description:
    _random("data", batch, 3, 224, 224)
    _labels(batch, 1000)
    model = ModelHelper("resnet50")
    logits = models.resnet(model, "data", 50)
    _skip_data_gradient(model)
    # An untrained ResNet is chaotic: at a usual rate, rounding soon parts any two engines.
    return _training(model, logits, momentum=0.9, keep=True, rate=1e-5)


def classifier(add: Callable[..., object]) -> Description:
    _random("data", 1, 3, 224, 224)
    model = ModelHelper("classifier")
    return _inference(model, add(model, "data", is_test=True))


def inference_of(architecture: Architecture) -> Description:
    _random("data", 1, *architecture.sample)
    model = ModelHelper("inference")
    return _inference(model, architecture.scores(model, is_test=True))


def training_of(architecture: Architecture) -> Description:
    """The first bias is an output too, since its gradient passes through every layer."""
    shape, model = (architecture.training_batch, *architecture.sample), ModelHelper("training")
    scores = architecture.scores(model, is_test=False)
    shapes, _ = workspace.InferShapesAndTypes([model.param_init_net, model.net], {"data": shape})
    *rows, classes = shapes[str(scores)]
    _random("data", *shape)
    _labels(math.prod(rows), classes)
    description = _training(model, scores, momentum=0.9, keep=True, rate=1e-5)
    # Where rounding tips a Relu, the gradients differ by much more than the rounding.
    return description | {"outputs": ["loss", str(model.biases[0])], "tolerance": 1e-2}


def siamrpn_frame(is_whole: bool) -> Description:
    """The search net. With `is_whole`, we alone also decode the frame, crop it and choose a box."""
    net, outputs = siamrpn.search_net()
    description = {"kind": "inference", "net": net, "forward": _listing(net), "outputs": outputs}
    return description | {"tracker": "frame"} if is_whole else description


def siamrpn_training(is_frozen: bool) -> Description:
    learner = siamrpn.learner_with_batch(is_frozen)
    forward = list(takewhile(lambda op: op["type"] != "Reshape", _listing(learner.model.net)))
    return {
        "kind": "tracker training",
        "tracker": "frozen" if is_frozen else "unfrozen",
        "net": learner.model.net,
        "forward": forward,
        "parameters": list(learner.gradients),
        "rate": siamrpn.RATE,
        "outputs": ["total_loss"],
    }


def correlation(with_gradients: bool) -> Description:
    _random("data", 28, 256, 29, 29)
    _random("k", 28, 256, 5, 5)
    net = core.Net("correlation")
    net.XCorrDepthwise(["data", "k"], "y")
    if with_gradients:
        _random("dy", 28, 256, 25, 25)
        net.AddGradientOperators({"y": "dy"})
    outputs = ["y", *["data_grad", "k_grad"] * with_gradients]
    return {"kind": "correlation", "net": net, "forward": _listing(net)[:1], "outputs": outputs}


def recommender(batches: int) -> Description:
    """With several batches, the number of indices, and so some shapes, change in every step."""
    net, loss = dlrm.build()
    feeds, rng = [{} for _ in range(batches)], np.random.RandomState(1)
    for number, feed in enumerate(feeds):
        for table in range(dlrm.TABLES):
            for name, array in dlrm.random_bags(f"table{table}", rng).items():
                feed[name] = f"batch{number}/{name}"
                workspace.FeedBlob(feed[name], array)
    return {"kind": "caffe2 only", "net": net, "outputs": [loss], "feeds": feeds}


def recurrent() -> Description:
    """A run is a step for each length, since the best of single steps would be the shortest."""
    model = ModelHelper("lstm")
    lstm.add_training(model, brew, rnn_cell, optimizer)
    _initialize(model)
    for name, array in lstm.inputs():
        workspace.FeedBlob(name, array)
    return {
        "kind": "lstm",
        "modules": {"pytorch": "pytorch_lstm", "caffe": "caffe_lstm"},
        "net": model.net,
        "feeds": [{n: f"{n}{length}" for n in ("data", "label")} for length in lstm.LENGTHS],
        "steps": len(lstm.LENGTHS),
        "outputs": ["loss", "lstm/i2h_b"],
        "keep": True,
    }


BREADTH = {
    name: Work(f"{each.title}, inference, batch 1", partial(inference_of, each))
    for name, each in ARCHITECTURES.items()
}
BREADTH_TRAINING = {
    f"{name}-train": Work(
        f"{each.title}, training step, batch {each.training_batch}", partial(training_of, each)
    )
    for name, each in ARCHITECTURES.items()
}
GROUPS = {"breadth": BREADTH, "breadth-train": BREADTH_TRAINING}

WORKS = {
    "intro": Work("Introductory net, training step", lambda: introductory(False)),
    "intro-loop": Work("The same, many steps in one RunNet", lambda: introductory(True)),
    "lenet-all": Work("LeNet, training step, batch 64, every blob kept", lambda: lenet(False)),
    "lenet": Work("LeNet, training step, batch 64", lambda: lenet(True)),
    "resnet50": Work("ResNet-50, inference, batch 1", lambda: classifier(models.resnet)),
    "resnet50-train": Work("ResNet-50, training step, batch 8", resnet50_training),
    "mobilenet": Work("MobileNetV2, inference, batch 1", lambda: classifier(models.mobilenet_v2)),
    **BREADTH,
    **BREADTH_TRAINING,
    "siamrpn": Work("SiamRPN++ ResNet-50, one frame's net", lambda: siamrpn_frame(False)),
    "track": Work("The whole frame, against the peers' net alone", lambda: siamrpn_frame(True)),
    "track-frozen": Work(
        "Its training step, batch 4, backbone frozen", lambda: siamrpn_training(True)
    ),
    "track-train": Work("Its training step, batch 4", lambda: siamrpn_training(False)),
    "xcorr": Work("Depthwise correlation, batch 28, forward", lambda: correlation(False)),
    "xcorr-train": Work("The same, with both gradients", lambda: correlation(True)),
    "dlrm": Work("DLRM, training step, batch 256", lambda: recommender(0)),
    "dlrm-ragged": Work("The same, with new bag sizes in every step", lambda: recommender(40)),
    "lstm": Work("Two-layer LSTM, 16 training steps of different lengths, batch 32", recurrent),
}


def save(work: Work, folder: Path) -> Description:
    """Write net.pb, blobs.npz and work.json."""
    workspace.ResetWorkspace()
    description = work.build()
    (folder / "net.pb").write_bytes(description.pop("net").Proto().SerializeToString())
    blobs = {name: workspace.FetchBlob(name) for name in workspace.Blobs()}
    arrays = {name: blob for name, blob in blobs.items() if isinstance(blob, np.ndarray)}
    np.savez(folder / "blobs.npz", **arrays)
    description["mutexes"] = sorted(blobs.keys() - arrays.keys())
    (folder / "work.json").write_text(json.dumps(description))
    workspace.ResetWorkspace()
    return description
