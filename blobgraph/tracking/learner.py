"""The nets of one training step: gradients first, and then the update or its undoing."""

import math
from collections.abc import Mapping

import numpy as np

from blobgraph.errors import did_you_mean, require
from blobgraph.experiments import world
from blobgraph.model_helper import ModelHelper
from blobgraph.ops import Array
from blobgraph.tracking.model.checkpoints import OPTIMIZER_PREFIX
from blobgraph.tracking.model.nets import LOSSES, new_model, parameter_shapes, training_model
from blobgraph.tracking.settings import Settings
from blobgraph.workspace import Workspace


class Learner:
    """Trains the parameters in a workspace, with the backbone frozen or with TRAIN_LAYERS free.

    The update is PyTorch's SGD, in which the rate is no part of the momentum.
    """

    def __init__(self, settings: Settings, workspace: Workspace, is_frozen: bool) -> None:
        self.settings, self.workspace, self.is_frozen = settings, workspace, is_frozen
        self.model = model = training_model(settings, () if is_frozen else _free_layers(settings))
        self.shapes = parameter_shapes(model)
        self._statistics = [
            name for op in model.net.Proto().op if op.type == "SpatialBN" for name in op.output[1:3]
        ]
        model.AddGradientOperators(["total_loss"])
        world().allreduce_gradients(model)
        self.gradients = {str(p): str(grad) for p, grad in model.param_to_grad.items()}
        self.momenta = {name: f"{OPTIMIZER_PREFIX}{name}" for name in self.gradients}
        self._squares = {name: f"{name}@squared_norm" for name in self.gradients}
        for name, gradient in self.gradients.items():
            model.net.SumSqrElements(gradient, self._squares[name])
        model.net.Sum(list(self._squares.values()), "squared_norm")
        self._norm = math.nan
        self._share = 1 / world().size if settings.train.average_gradients else 1

    def start(self, momenta: Mapping[str, Array] | None = None) -> None:
        """Create the nets, once the parameters are in the workspace. Momenta start at zero."""
        train, workspace = self.settings.train, self.workspace
        for name, blob in self.momenta.items():
            given = (momenta or {}).get(blob)
            workspace.FeedBlob(blob, np.zeros(self.shapes[name], "f") if given is None else given)
        self._feed(one=1, momentum=train.momentum, decay=train.weight_decay)

        update, remember, undo = (new_model(n, self.settings) for n in ("update", "save", "undo"))
        for name, momentum in self.momenta.items():
            terms = [momentum, "momentum", self.gradients[name], "clip", name, "decay"]
            update.net.WeightedSum(terms, momentum)
            step = "backbone_step" if _part_of(name) == "backbone" else "step"
            update.net.WeightedSum([name, "one", momentum, step], name)
        for name in dict.fromkeys(self._statistics):
            undo.net.Copy(remember.net.Copy(name, f"{name}@before"), name)
        kept = [*LOSSES, "squared_norm", *self.gradients.values(), *self._squares.values()]
        self._update, self._remember, self._undo, self._kept = update, remember, undo, kept
        self._created: set[str] = set()

    def compute(self, batch: Mapping[str, Array]) -> dict[str, float]:
        """The losses on a batch, and the norm of all gradients. It moves BatchNorm's statistics."""
        for name, array in batch.items():
            self.workspace.FeedBlob(name, array)
        self._run(self._remember)
        self._run(self.model, self._kept)
        self._norm = self._share * math.sqrt(self._fetch("squared_norm"))
        return {name: self._fetch(name) for name in LOSSES} | {"grad_norm": self._norm}

    def update(self, rate: float) -> None:
        """Step along the clipped gradients, with the backbone at LAYERS_LR times this rate."""
        clip = min(1, self.settings.train.grad_clip / (self._norm + 1e-6))
        self._feed(clip=clip * self._share, step=-rate)
        self._feed(backbone_step=-rate * self.settings.backbone.layers_lr)
        self._run(self._update)

    def undo(self) -> None:
        """Put back the statistics that `compute` has moved."""
        self._run(self._undo)

    def gradient_norms(self) -> dict[str, float]:
        """Of each parameter and each part of the model, before clipping."""
        squares = {name: self._fetch(blob) for name, blob in self._squares.items()}
        for part in dict.fromkeys(map(_part_of, self._squares)):
            squares[part] = sum(squares[name] for name in self._squares if _part_of(name) == part)
        return {name: self._share * math.sqrt(square) for name, square in squares.items()}

    def _run(self, model: ModelHelper, keep: list[str] | None = None) -> None:
        name = model.net.Name()
        if name not in self._created:
            self.workspace.CreateNet(model.net, keep=keep)
            self._created.add(name)
        self.workspace.RunNet(name)

    def _feed(self, **scalars: float) -> None:
        for name, value in scalars.items():
            self.workspace.FeedBlob(name, np.full(1, value, np.float32))

    def _fetch(self, name: str) -> float:
        return float(self.workspace.FetchBlob(name).item())


def _part_of(parameter: str) -> str:
    return parameter.partition(".")[0]


def _free_layers(settings: Settings) -> tuple[str, ...]:
    known = settings.backbone.build().layer_names
    for name in settings.backbone.train_layers:
        require(
            name in known,
            f'BACKBONE.TRAIN_LAYERS lists "{name}", but {settings.backbone.type} has '
            f"{', '.join(known)}.{did_you_mean(name, known)}",
        )
    return settings.backbone.train_layers
