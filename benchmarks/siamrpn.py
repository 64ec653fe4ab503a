"""SiamRPN++ with ResNet-50, as `blobgraph.tracking` builds it, on random weights and pictures."""

import copy

import numpy as np

from benchmarks.contenders.common import repeating
from blobgraph import core, tracking, workspace
from blobgraph.experiments import opencv
from blobgraph.tracking.data.crops import as_input
from blobgraph.tracking.data.samples import Sample, as_blobs
from blobgraph.tracking.learner import Learner
from blobgraph.tracking.model.anchors import AnchorTargets
from blobgraph.tracking.model.nets import TrackingNets

SETTINGS = tracking.Settings.load(None, {"RPN.KWARGS.weighted": True, "TRAIN.BATCH_SIZE": 4})
RATE = 1e-6  # an untrained net is chaotic: at a usual rate, rounding soon parts any two engines
BOX = 300, 150, 60, 80
BATCH = "template", "search", "labels", "is_positive", "is_negative", "deltas", "delta_weights"


def _feed_weights() -> dict[str, np.ndarray]:
    weights = tracking.initial_weights(SETTINGS)
    weights["backbone.conv1.weight"] /= 255
    for name, array in weights.items():
        if name.endswith("bn3.weight"):  # or the activations would grow without bound
            array /= 4
        workspace.FeedBlob(name, array)
    return weights


def _picture(width: int, height: int, seed: int) -> np.ndarray:
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return opencv().resize(coarse, (width, height))


class _Recording(tracking.Model):
    def search(self, template, crop):
        self.inputs, self.prediction = (template, crop), super().search(template, crop)
        return self.prediction


def _frame_step(weights):
    """A function that tracks from the same state into the same JPEG frame, and its model."""
    cv2, tracker = opencv(), tracking.Tracker(model := _Recording(SETTINGS, weights))
    _, jpeg = cv2.imencode(".jpg", _picture(640, 360, seed=0))
    tracker.init(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), BOX)

    def step():
        copy.copy(tracker).track(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        return model.prediction[:2]

    return step, model


def search_net() -> tuple[core.Net, list[str]]:
    """The net and its outputs. The template's features and the levels' shares are given to it."""
    nets, (step, model) = TrackingNets(SETTINGS), _frame_step(_feed_weights())
    step()
    template, crop = model.inputs
    for name, array in zip([*nets.kernels, "data"], [*template, as_input([crop])]):
        workspace.FeedBlob(name, array)
    net = core.Net("siamrpn")
    for op in nets.search.net.Proto().op:
        if op.type in ("Softmax", "Split"):
            workspace.RunOperatorOnce(op)
        else:
            op.input[:] = ["data" if name == "search" else name for name in op.input]
            net.Proto().op.append(op)
    net.Proto().external_output.extend(nets.outputs)
    return net, nets.outputs


def learner_with_batch(is_frozen: bool) -> Learner:
    _feed_weights()
    targets, random, samples = AnchorTargets(SETTINGS), np.random.default_rng(0), []
    for seed in range(SETTINGS.train.batch_size):
        box = tracking.Box(*random.uniform(60, 130, 2), 64, 64)
        pictures = _picture(127, 127, seed), _picture(255, 255, seed)
        samples.append(Sample(*pictures, box, targets.positive(box, random)))
    for name, array in as_blobs(samples).items():
        workspace.FeedBlob(name, array)
    return Learner(SETTINGS, workspace.Workspace(), is_frozen)


def load(work):
    """Our side of the race, through the tracker's and the trainer's own code."""
    weights = {name: work.blobs[name] for name in TrackingNets(SETTINGS).shapes}
    if work.tracker == "frame":
        return repeating(_frame_step(weights)[0])
    learner = Learner(SETTINGS, workspace.Workspace(), is_frozen=work.tracker == "frozen")
    for name, array in weights.items():
        learner.workspace.FeedBlob(name, array)
    learner.start()
    batch = {name: work.blobs[name] for name in BATCH}

    def step():
        loss = learner.compute(batch)["total_loss"]
        learner.update(RATE)
        return [np.float32(loss)]

    return repeating(step)
