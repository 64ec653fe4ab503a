"""Training a detector, in one process or under mpiexec."""

import itertools
import json
import logging
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from blobgraph import experiments
from blobgraph.detection.config import Config
from blobgraph.detection.data.datasets import keypoint_names, read_datasets
from blobgraph.detection.data.loader import RoIDataLoader
from blobgraph.detection.data.mirroring import mirrored_order
from blobgraph.detection.data.roidb import build_roidb
from blobgraph.detection.geometry import Blobs
from blobgraph.detection.model import solver, weights
from blobgraph.detection.model.layers import scoped, unscoped
from blobgraph.detection.model.nets import build_model
from blobgraph.errors import Error, require
from blobgraph.experiments import (
    Position,
    ResumeRules,
    Snapshot,
    System,
    TrainingOptions,
    data_digest,
    newest_snapshot,
    read_snapshot,
    settings_text,
    world,
)
from blobgraph.files import PathLike, atomic_write, naming
from blobgraph.io import write_net, write_weights
from blobgraph.ops import Array
from blobgraph.workspace import Workspace

_INCIDENTAL = (
    "OUTPUT_DIR", "VIS_TH", "USE_NCCL", "MEMONGER*", "MODEL.EXECUTION_TYPE", "DATA_LOADER.*",
    "TRAIN.SNAPSHOT_ITERS", "TRAIN.AUTO_RESUME", "TEST.*", "MRCNN.THRESH_BINARIZE",
    "KRCNN.INFERENCE_MIN_SIZE", "RETINANET.INFERENCE_TH", "RETINANET.PRE_NMS_TOP_N", "DEDUP_BOXES",
)  # fmt: skip
_ADJUSTABLE = "SOLVER.*", "NUM_GPUS", "TRAIN.IMS_PER_BATCH"
_DATA_PATHS = "TRAIN.DATASETS", "TRAIN.IMAGE_DIRS", "TRAIN.PROPOSAL_FILES"

log = logging.getLogger(__name__)


class Trainer(System):
    """The data, the model and the workspace of a run. `train` drives it; so can you, by hand.

    With `keep_blobs`, every blob can be fetched after a step, at some cost in time and memory.
    """

    def __init__(self, config: Config, keep_blobs: bool = False) -> None:
        self.config, self._keeps_blobs = config, keep_blobs
        # The rate is meant for the batch of NUM_GPUS devices, and is too high for a smaller one.
        self._rate_factor = min(world().size / config.num_gpus, 1)
        datasets = read_datasets(config.train)
        self.categories = datasets[0].categories
        self.roidb = build_roidb(datasets, config)
        self._images = [image for dataset in datasets for image in dataset.images]
        self.model = build_model(config, is_training=True, keep_blobs=keep_blobs)
        self.workspace = Workspace()
        self.loader: RoIDataLoader | None = None
        self._saved_names = [*map(unscoped, self.model.GetAllParams("") + self.model.momenta), "lr"]

    def begin(self, position: Position, saved: Mapping[str, Array] | None) -> None:
        config, model, workspace = self.config, self.model, self.workspace
        self._describe()
        blobs = self._starting_weights() if saved is None else self._resumed(saved)
        weights.initialize(model, workspace, blobs)
        world().broadcast(model.GetAllParams(""), workspace)
        samples = position.batches(config.train.ims_per_batch)
        self.loader = RoIDataLoader(self.roidb, config, workspace, samples)
        keep = None if self._keeps_blobs else model.losses + model.metrics
        workspace.CreateNet(model.net, keep=keep)

    def _describe(self) -> None:
        config, used = self.config, sum(not entry.flipped for entry in self.roidb)
        log.info("%d of %d images have something to learn from.", used, len(self._images))
        if config.model.keypoints_on and config.train.use_flipped:
            names = keypoint_names(self.categories, config.krcnn.num_keypoints)
            order = mirrored_order(names, config.train.keypoint_pairs)
            swaps = [f"{names[a]} with {names[b]}" for a, b in enumerate(order) if a < b]
            log.info("Keypoints that swap in a mirror: %s.", ", ".join(swaps) or "none")
        if self._rate_factor < 1:
            log.info(
                "The config is for NUM_GPUS %d, but this job has %d. The learning rate is "
                "multiplied by %.3g; to see as many images, divide the steps by that as well.",
                *(config.num_gpus, world().size, self._rate_factor),
            )

    def _starting_weights(self) -> Blobs:
        if not self.config.train.weights:
            if self.config.train.freeze_at or "_gn_" not in self.config.resnets.trans_func:
                log.warning("There are no TRAIN.WEIGHTS. A random backbone will hardly learn.")
            return {}
        found = weights.read_model_weights(self.config.train.weights, self.config)
        return weights.select_for_training(self.model, found)

    def _resumed(self, saved: Mapping[str, Array]) -> Blobs:
        found = weights.read_model_weights(saved, self.config)
        found.origin = "of the snapshot to resume from"
        with found.blamed():
            require(found.categories == self.categories, "They are for other categories.")
        weights.select_all(self.model, found)
        return weights.select_for_training(self.model, found) | {"lr": saved["lr"]}

    def _rate(self, position: Position) -> float:
        return solver.rate_at(position.step, self.config.solver) * self._rate_factor

    def compute(self, position: Position) -> dict[str, float]:
        """Run the net once, which also updates the parameters."""
        model, workspace = self.model, self.workspace
        solver.set_rate(model, workspace, self._rate(position))
        try:
            workspace.RunNet(model.net)
        except Error:
            if self.loader and self.loader.error:
                raise self.loader.error from None
            raise
        losses, metrics = (
            {unscoped(blob): float(workspace.FetchBlob(blob)) for blob in blobs}
            for blobs in (model.losses, model.metrics)
        )
        return {"loss": sum(losses.values()), **metrics, **losses}

    def update(self, position: Position) -> dict[str, float]:
        return {"lr": self._rate(position), "mb_qsize": self.loader.waiting if self.loader else 0}

    def state(self) -> Blobs:
        fetch = self.workspace.FetchBlob
        blobs = {name: fetch(scoped(name)) for name in self._saved_names}
        blobs |= {n: fetch(n) for n in self.workspace.Blobs() if n.startswith(weights.PRESERVED)}
        return blobs | {weights.FACTS: weights.facts_blob(self.config, self.categories)}

    def data_digest(self) -> str:
        labels = (
            (
                image.width,
                image.height,
                [
                    (a.category_id, a.box, a.is_crowd, a.is_ignored, a.segmentation, a.keypoints)
                    for a in image.annotations
                ],
            )
            for image in self._images
        )
        rows = itertools.chain([list(map(astuple, self.categories))], labels)
        texts = (json.dumps(row).encode() for row in rows)
        proposals = (entry.proposals.tobytes() for entry in self.roidb if not entry.flipped)
        return data_digest(itertools.chain(texts, proposals), [x.path for x in self._images])

    def steps_left(self, position: Position) -> int:
        return self.config.solver.max_iter - position.step

    def snapshot_name(self, position: Position) -> str | None:
        if self.steps_left(position) <= 0:
            return "model_final"
        period = max(self.config.train.snapshot_iters // world().size, 1)
        return None if position.step % period else f"model_iter{position.step - 1}"

    def close(self) -> None:
        if self.loader:
            self.loader.close()


class _DescribedTrainer(Trainer):
    """Writes its config and its nets, but not before they are known to suit the folder's run."""

    def __init__(self, config: Config, folder: Path) -> None:
        super().__init__(config)
        self._folder = folder

    def begin(self, position: Position, saved: Mapping[str, Array] | None) -> None:
        super().begin(position, saved)
        if world().is_first:
            path = self._folder / "config.yaml"
            with naming("write the config", path), atomic_write(path) as file:
                file.write(settings_text(self.config).encode())
            write_net(self.model.net, self._folder / "net.pbtxt")
            write_net(self.model.param_init_net, self._folder / "param_init_net.pbtxt")


def train(config: Config, folder: PathLike | None = None) -> Path:
    """Train, or go on from the folder's newest snapshot. Returns the path of the final weights.

    The folder is by default OUTPUT_DIR/train/<data sets>/<MODEL.TYPE>.
    """
    names = ":".join(Path(path).stem for path in config.train.datasets)
    out = Path(folder or Path(config.output_dir, "train", names, config.model.type)).expanduser()
    final, resume = out / "model_final.pkl", config.train.auto_resume
    if resume and world().from_first(lambda: final.exists() and not newest_snapshot(out)):
        raise Error(
            f'"{final}" exists, but no snapshot that tells which run it is from. Choose another '
            "folder, or set TRAIN.AUTO_RESUME False to replace it."
        )
    batch_size, settings = config.train.ims_per_batch, settings_text(config)
    rules = ResumeRules(_INCIDENTAL, _ADJUSTABLE, _DATA_PATHS, settings_text(Config()))
    options = TrainingOptions(
        out, batch_size, config.rng_seed, settings, resume=resume, rules=rules
    )
    snapshot = experiments.train(_DescribedTrainer(config, out), options)
    world().from_first(lambda: _write_for_detectron(read_snapshot(snapshot), config, final))
    return final


def _write_for_detectron(snapshot: Snapshot, config: Config, path: Path) -> None:
    blobs = {name.removeprefix(weights.PRESERVED): x for name, x in snapshot.state.items()}
    del blobs["lr"]
    write_weights(blobs, path, {"cfg": weights.cfg_entry(config)})
