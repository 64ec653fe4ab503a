"""A whole training run: epochs, unfreezing, snapshots and resuming."""

import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from blobgraph import experiments, io
from blobgraph.errors import require
from blobgraph.experiments import Position, Prefetcher, ResumeRules, settings_text, world
from blobgraph.files import without_secrets
from blobgraph.ops import Array
from blobgraph.tracking.data.samples import Samples
from blobgraph.tracking.learner import Learner
from blobgraph.tracking.model.checkpoints import (
    OPTIMIZER_PREFIX,
    read_backbone,
    read_checkpoint,
)
from blobgraph.tracking.settings import Settings
from blobgraph.workspace import Workspace

DEFAULT_SEED = 123456
_LARGEST_LOSS = 1e4
_WAS_FROZEN = f"{OPTIMIZER_PREFIX}was_frozen"
_INCIDENTAL = (
    "META_ARC", "CUDA", "TRACK.*", "TRAIN.RESUME", "TRAIN.NUM_WORKERS", "TRAIN.LOG_*",
    "TRAIN.SNAPSHOT_DIR", "TRAIN.PRINT_FREQ", "RPN.WEIGHTED", "ADJUST.ADJUST_CHANNEL",
)  # fmt: skip
_ADJUSTABLE = (
    "TRAIN.EPOCH", "TRAIN.BATCH_SIZE", "TRAIN.BASE_LR", "TRAIN.LR.*", "TRAIN.LR_WARMUP.*",
    "TRAIN.MOMENTUM", "TRAIN.WEIGHT_DECAY", "TRAIN.GRAD_CLIP", "TRAIN.AVERAGE_GRADIENTS",
    "BACKBONE.LAYERS_LR",
)  # fmt: skip
_DATA_PATHS = "DATASET.*.ROOT", "DATASET.*.ANNO"

log = logging.getLogger(__name__)


def train(settings: Settings, seed: int = DEFAULT_SEED) -> Path:
    """Train to the end, and return the last snapshot, which also serves as weights.

    Unless TRAIN.RESUME names a checkpoint, it goes on from the newest in TRAIN.SNAPSHOT_DIR.
    """
    own, trainer = settings.train, _Trainer(settings, seed)
    named, start = Path(own.resume).expanduser(), own.start_epoch
    resume: bool | Path = named if own.resume else True
    if own.resume and named.suffix.lower() != ".safetensors":
        resume, start = False, trainer.take_over(named)
    options = experiments.TrainingOptions(
        Path(own.snapshot_dir).expanduser(),
        own.batch_size,
        seed,
        settings_text(settings),
        log_folder=Path(own.log_dir).expanduser() if own.log_dir else None,
        log_every=own.print_freq,
        resume=resume,
        skips_bad_steps=True,
        start=trainer.start_of(start),
        rules=ResumeRules(_INCIDENTAL, _ADJUSTABLE, _DATA_PATHS, settings_text(Settings())),
    )
    return experiments.train(trainer, options)


class _Trainer(experiments.System):
    """The tracker's training. Epochs count samples, so a run can resume on any number of ranks."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self._settings, self._seed, self._rates = settings, seed, settings.train.rates()
        self._stride = settings.train.batch_size * world().size
        if settings.backbone.train_epoch < settings.train.epoch:
            Learner(settings, Workspace(), is_frozen=False)  # to fail now, if it will at all
        self._learner = Learner(settings, Workspace(), is_frozen=True)
        self._samples = Samples(settings, seed)
        self._per_epoch = self._samples.mixture.per_epoch
        require(
            self._per_epoch >= self._stride,
            f"An epoch of {self._per_epoch} pairs (DATASET.VIDEOS_PER_EPOCH) is less than one "
            f"step of {self._stride} (TRAIN.BATCH_SIZE in each process).",
        )
        self._batches: Prefetcher[dict[str, Array]] | None = None
        self._taken_over: dict[str, Array] | None = None

    def start_of(self, epoch: int) -> Position:
        sample = epoch * self._per_epoch
        return Position(sample // self._stride, sample)

    def take_over(self, path: Path) -> int:
        """Prepare to resume from a checkpoint of pysot's, and return its number of epochs."""
        weights, entries = io.read_checkpoint(path)
        epoch = entries.get("epoch")
        require(
            type(epoch) is int and epoch >= 0,
            f'TRAIN.RESUME, "{path}", has no epoch. For bare weights, use TRAIN.PRETRAINED.',
        )
        finished = int(epoch or 0)
        was_frozen = finished <= self._settings.backbone.train_epoch
        trained = Learner(self._settings, Workspace(), was_frozen).momenta
        names = [trained[n] for name in weights if (n := name.removeprefix("module.")) in trained]
        momenta = _pytorch_momenta(entries.get("optimizer"), names, path)
        self._taken_over = weights | momenta | {_WAS_FROZEN: np.array(was_frozen)}
        return finished

    def begin(self, position: Position, saved: Mapping[str, Array] | None) -> None:
        for crops in self._samples.mixture.sets:
            log.info("%s: %d videos, used %d times.", crops.name, len(crops.videos), crops.uses)
        saved, self._taken_over = saved or self._taken_over, None
        if saved:
            parameters, report = read_checkpoint(saved, self._learner.shapes)
            require(
                report.fits(self._learner.shapes),
                f"The checkpoint to resume is another model's: {report}",
            )
        else:
            parameters = self._first_parameters()
        is_frozen = self._is_frozen(position)
        continues = saved and saved.get(_WAS_FROZEN) == is_frozen
        self._start_learner(is_frozen, parameters, saved if continues else None)
        own = self._settings.train
        batches = position.batches(own.batch_size)
        self._batches = Prefetcher(self._samples.batch, batches, max(own.num_workers, 1), depth=4)

    def _first_parameters(self) -> dict[str, Array]:
        workspace, model, shapes = Workspace(), self._learner.model, self._learner.shapes
        model.param_init_net.set_rand_seed(self._seed % 2**31)
        workspace.RunNetOnce(model.param_init_net)
        parameters = {name: workspace.FetchBlob(name) for name in shapes}
        sources = self._settings.backbone.pretrained, self._settings.train.pretrained
        for source, read in zip(sources, (read_backbone, read_checkpoint)):
            if source:
                taken, report = read(source, shapes)
                log.info(
                    'Took %d arrays from "%s": %s', len(taken), without_secrets(source), report
                )
                parameters |= taken
        if not any(sources) and self._settings.backbone.train_epoch > 0:
            log.warning("The backbone is random, yet frozen at first. Set BACKBONE.PRETRAINED.")
        return parameters

    def _start_learner(
        self, is_frozen: bool, parameters: Mapping[str, Array], momenta: Mapping[str, Array] | None
    ) -> None:
        self._learner = learner = Learner(self._settings, Workspace(), is_frozen)
        for name, array in parameters.items():
            learner.workspace.FeedBlob(name, array)
        world().broadcast(list(parameters), learner.workspace)
        learner.start(momenta)
        count = sum(math.prod(learner.shapes[name]) for name in learner.gradients)
        state = "frozen" if is_frozen else "among them"
        log.info("Training %s parameters, with the backbone %s.", f"{count:,}", state)

    def _epoch(self, position: Position) -> int:
        return position.sample // self._per_epoch

    def _is_frozen(self, position: Position) -> bool:
        return self._epoch(position) < self._settings.backbone.train_epoch

    def _fetch(self, names: list[str]) -> dict[str, Array]:
        return dict(zip(names, self._learner.workspace.FetchBlobs(names)))

    def compute(self, position: Position) -> Mapping[str, float]:
        if self._learner.is_frozen and not self._is_frozen(position):
            self._start_learner(False, self._fetch(list(self._learner.shapes)), None)
        assert self._batches is not None
        start = time.perf_counter()
        batch = next(self._batches)
        waited = time.perf_counter() - start
        return self._learner.compute(batch) | {"data_time": waited}

    def is_bad(self, statistics: Mapping[str, float]) -> bool:
        return super().is_bad(statistics) or statistics["total_loss"] > _LARGEST_LOSS

    def update(self, position: Position) -> Mapping[str, float]:
        own, epoch = self._settings.train, self._epoch(position)
        is_logged = own.log_grads and (position.step + 1) % own.print_freq == 0
        norms = self._learner.gradient_norms() if is_logged else {}
        self._learner.update(self._rates[epoch])
        values = {"lr": self._rates[epoch], "epoch": epoch + 1}
        return values | {f"grad/{name}": norm for name, norm in norms.items()}

    def skip(self, position: Position) -> None:
        self._learner.undo()

    def state(self) -> Mapping[str, Array]:
        learner = self._learner
        arrays = self._fetch([*learner.shapes, *learner.momenta.values()])
        return arrays | {_WAS_FROZEN: np.array(learner.is_frozen)}

    def data_digest(self) -> str:
        return " ".join(crops.digest() for crops in self._samples.mixture.sets)

    def steps_left(self, position: Position) -> int:
        return math.ceil((len(self._rates) * self._per_epoch - position.sample) / self._stride)

    def snapshot_name(self, position: Position) -> str | None:
        has_just_ended = position.sample % self._per_epoch < self._stride
        return f"checkpoint_e{self._epoch(position)}" if has_just_ended else None

    def close(self) -> None:
        if self._batches is not None:
            self._batches.close()


def _pytorch_momenta(optimizer: Any, names: list[str], path: Path) -> dict[str, Array]:
    """PyTorch's optimizer lists the trained parameters in the order of the state_dict."""
    try:
        keys = [key for group in optimizer["param_groups"] for key in group["params"]]
        momenta = [np.asarray(optimizer["state"][key]["momentum_buffer"], "f") for key in keys]
    except (TypeError, LookupError, ValueError):
        momenta = []
    require(
        len(momenta) == len(names),
        f'TRAIN.RESUME, "{path}", has momenta for {len(momenta)} parameters, but these settings '
        f"train {len(names)}. To go on without them, use TRAIN.PRETRAINED and TRAIN.START_EPOCH.",
    )
    return dict(zip(names, momenta))
