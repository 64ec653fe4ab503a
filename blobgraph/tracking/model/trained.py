"""A trained model, ready to run."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.errors import require, warn
from blobgraph.locks import fork_safe_lock
from blobgraph.model_helper import ModelHelper
from blobgraph.ops import Array
from blobgraph.tracking.data.crops import as_input
from blobgraph.tracking.model.checkpoints import Weights, described, read_checkpoint
from blobgraph.tracking.model.mask_heads import REFINE_WINDOWS
from blobgraph.tracking.model.nets import TrackingNets
from blobgraph.tracking.settings import Settings
from blobgraph.workspace import Workspace


class Prediction(NamedTuple):
    """The raw outputs for A anchors in each of S x S cells."""

    cls: Array
    """[2, A, S, S]: the logits of background and target."""
    loc: Array
    """[4, A, S, S]: dx, dy, dw and dh."""
    mask_features: list[Array]


class Model:
    """The nets of an experiment, with their weights. Trackers and threads may share one."""

    def __init__(self, settings: Settings, weights: Weights) -> None:
        self.settings, self._nets = settings, TrackingNets(settings)
        parameters, self.report = read_checkpoint(weights, self._nets.shapes)
        subject = described(weights)
        require(
            self.report.fits(self._nets.shapes), f"{subject} do not fit the config: {self.report}"
        )
        if self.report.unused:
            warn(f"{subject} have more than the config asks for: {self.report}")
        self._workspace, self._lock = Workspace(), fork_safe_lock()
        for name, array in parameters.items():
            self._workspace.FeedBlob(name, array)

    def template(self, crop: Array) -> list[Array]:
        """All that `search` needs to know of the template, a BGR picture."""
        return self._run(self._nets.template, {"template": as_input([crop])}, self._nets.kernels)

    def search(self, template: Sequence[Array], crop: Array) -> Prediction:
        """Look for what `template` gave in a BGR picture."""
        inputs = dict(zip(self._nets.kernels, template), search=as_input([crop]))
        cls, loc, *features = self._run(self._nets.search, inputs, self._nets.outputs)
        cells = cls.shape[2:]
        return Prediction(cls.reshape(2, -1, *cells), loc.reshape(4, -1, *cells), features)

    def mask(self, prediction: Prediction, row: int, column: int) -> Array:
        """The logits of the square mask that this cell sees."""
        require(prediction.mask_features, "This model has no mask head; see MASK.MASK.")
        correlation, *levels = prediction.mask_features
        inputs = [correlation[:, :, row, column, None, None]]
        for level, window in zip(levels, REFINE_WINDOWS):
            top, left = (window.stride * at - window.pad for at in (row, column))
            inputs.append(_window(level, top, left, window.side))
        nets = self._nets
        (logits,) = self._run(nets.mask, dict(zip(nets.mask_inputs, inputs)), [nets.mask_output])
        return logits.reshape(math.isqrt(logits.size), -1)

    def _run(self, model: ModelHelper, inputs: Mapping[str, Array], keep: list[str]) -> list[Array]:
        with self._lock:
            for name, array in inputs.items():
                self._workspace.FeedBlob(name, array)
            if model.net.Name() not in self._workspace.Nets():
                self._workspace.CreateNet(model.net, keep=keep)
            self._workspace.RunNet(model.net.Name())
            return self._workspace.FetchBlobs(keep)


def _window(maps: Array, top: int, left: int, side: int) -> Array:
    """A square of the maps, with zeros for what lies outside them."""
    window = np.zeros((*maps.shape[:2], side, side), maps.dtype)
    inside = maps[:, :, max(top, 0) : top + side, max(left, 0) : left + side]
    window[:, :, max(-top, 0) :, max(-left, 0) :][:, :, : inside.shape[2], : inside.shape[3]] = (
        inside
    )
    return window


def initial_weights(settings: Settings, seed: int = 0) -> dict[str, Array]:
    """Random parameters, as training starts from. They serve to try a model's shapes and speed."""
    nets, workspace = TrackingNets(settings), Workspace()
    nets.template.param_init_net.set_rand_seed(seed)
    workspace.RunNetOnce(nets.template.param_init_net)
    return {name: workspace.FetchBlob(name) for name in nets.shapes}
