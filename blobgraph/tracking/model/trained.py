"""A trained model, ready to run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from blobgraph import core
from blobgraph.errors import require, warn
from blobgraph.experiments import Overrides, with_overrides
from blobgraph.files import PathLike
from blobgraph.locks import fork_safe_lock
from blobgraph.ops import Array
from blobgraph.tracking.data.crops import nearest_within
from blobgraph.tracking.model.checkpoints import Weights, described, read_checkpoint
from blobgraph.tracking.model.mask_heads import REFINE_WINDOWS, Window
from blobgraph.tracking.model.nets import TrackingNets
from blobgraph.tracking.model.published import settings_of
from blobgraph.tracking.settings import Settings
from blobgraph.workspace import Workspace


class Prediction(NamedTuple):
    """The raw outputs for A anchors, or for one point, in each of S x S cells."""

    cls: Array
    """[2, A, S, S]: the logits of background and target."""
    loc: Array
    """[4, A, S, S]: dx, dy, dw and dh; or from a point, the distances to the box's sides."""
    mask_features: list[Array]

    @classmethod
    def of(cls, outputs: Sequence[Array]) -> "Prediction":
        """From the search net's outputs for one picture."""
        logits, loc, *features = outputs
        cells = logits.shape[2:]
        return cls(logits.reshape(2, -1, *cells), loc.reshape(4, -1, *cells), features)

    def seen_by(self, row: Any, column: Any) -> list[Array]:
        """The inputs of the mask net for this cell."""
        windows = Window(0, 1, 1, 0, 0), *REFINE_WINDOWS
        return [
            _window(
                maps, *(each.stride * at - each.pad + np.arange(each.side) for at in (row, column))
            )
            for maps, each in zip(self.mask_features, windows)
        ]


def _window(maps: Array, rows: Array, columns: Array) -> Any:
    """These rows and columns of the maps, with zeros for those that lie outside them."""
    (rows, has_row), (columns, has_column) = map(nearest_within, (rows, columns), maps.shape[2:])
    return np.take(np.take(maps, rows, 2), columns, 3) * (has_row.reshape(-1, 1) & has_column)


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
        self._template_net = _on_pictures(self._nets.template.net, "template")
        self._search_net = _on_pictures(self._nets.search.net, "search")
        self._workspace, self._lock = Workspace(), fork_safe_lock()
        for name, array in parameters.items():
            self._workspace.FeedBlob(name, array)

    @classmethod
    def load(
        cls, weights: Weights, config: PathLike | None = None, overrides: Overrides = ()
    ) -> "Model":
        """From weights and an experiment's YAML file; see `Settings.load`.

        Snapshots, and the published weights of NanoTrack V3 and pysot, need no such file.
        """
        if config is None:
            return cls(with_overrides(settings_of(weights), overrides), weights)
        return cls(Settings.load(config, overrides), weights)

    def parameters(self) -> dict[str, Array]:
        """A copy of the weights that it uses."""
        with self._lock:
            return {name: self._workspace.FetchBlob(name) for name in self._nets.shapes}

    def template(self, crop: Array) -> list[Array]:
        """All that `search` needs to know of the template, a BGR picture."""
        return self._run(
            self._template_net, {"template_pictures": np.stack([crop])}, self._nets.kernels
        )

    def search(self, template: Sequence[Array], crop: Array) -> Prediction:
        """Look for what `template` gave in a BGR picture."""
        return self.search_batch([template], [crop])[0]

    def search_batch(
        self, templates: Sequence[Sequence[Array]], crops: Sequence[Array]
    ) -> list[Prediction]:
        """`search` for several pairs at once. The pictures must be of one size."""
        kernels = map(np.concatenate, zip(*templates))
        inputs = dict(zip(self._nets.kernels, kernels), search_pictures=np.stack(crops))
        outputs = self._run(self._search_net, inputs, self._nets.outputs)
        return [Prediction.of([x[n : n + 1] for x in outputs]) for n in range(len(crops))]

    def mask(self, prediction: Prediction, row: int, column: int) -> Array:
        """The logits of the square mask that this cell sees."""
        require(prediction.mask_features, "This model has no mask head; see MASK.MASK.")
        nets, inputs = self._nets, prediction.seen_by(row, column)
        (logits,) = self._run(
            nets.mask.net, dict(zip(nets.mask_inputs, inputs)), [nets.mask_output]
        )
        return logits.reshape(nets.mask_side, -1)

    def _run(self, net: core.Net, inputs: Mapping[str, Array], keep: list[str]) -> list[Array]:
        with self._lock:
            for name, array in inputs.items():
                self._workspace.FeedBlob(name, array)
            if net.Name() not in self._workspace.Nets():
                self._workspace.CreateNet(net, keep=keep)
            self._workspace.RunNet(net.Name())
            return self._workspace.FetchBlobs(keep)


def _on_pictures(net: core.Net, blob: str) -> core.Net:
    """The net for a stack of pictures as they are, which it converts faster than NumPy would."""
    whole = net.Clone(f"{blob}_pictures", op_id_mask=[])
    floats = whole.Cast(f"{blob}_pictures", f"{blob}_floats", to=core.DataType.FLOAT)
    whole.Transpose(floats, blob, axes=[0, 3, 1, 2])
    whole.AppendNet(net)
    return whole


def initial_weights(settings: Settings, seed: int = 0) -> dict[str, Array]:
    """Random parameters, as training starts from. They serve to try a model's shapes and speed."""
    nets, workspace = TrackingNets(settings), Workspace()
    nets.template.param_init_net.set_rand_seed(seed)
    workspace.RunNetOnce(nets.template.param_init_net)
    return {name: workspace.FetchBlob(name) for name in nets.shapes}
