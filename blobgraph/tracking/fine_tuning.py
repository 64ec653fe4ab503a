"""Settings with which to go on training a tracker that already works."""

from dataclasses import replace

from blobgraph.experiments import Overrides, with_overrides
from blobgraph.files import PathLike
from blobgraph.tracking.model.published import settings_of
from blobgraph.tracking.settings import DatasetSettings, Settings, TrainSettings

# What a model's targets and losses depend on, and so is taken from its own experiment.
_KEPT = (
    "exemplar_size", "search_size", "base_size", "output_size", "thr_high", "thr_low", "neg_num",
    "pos_num", "total_num", "cls_weight", "loc_weight",
)  # fmt: skip
_GENTLE = {
    "BACKBONE.PRETRAINED": "",
    "BACKBONE.TRAIN_EPOCH": 100_000,
    "TRAIN.EPOCH": 5,
    "TRAIN.BATCH_SIZE": 16,
    "TRAIN.FREEZE_BN": True,  # a little data would soon replace the statistics of much
    "TRAIN.BASE_LR": 2e-4,
    "TRAIN.LR.KWARGS": {"start_lr": 2e-4, "end_lr": 2e-5},
    "TRAIN.LR_WARMUP.WARMUP": False,
    "DATASET.VIDEOS_PER_EPOCH": 1600,
}


def fine_tuning_settings(weights: PathLike, overrides: Overrides = ()) -> Settings:
    """For a short training from these weights, at a low rate.

    The backbone and the batch norms' statistics are frozen. The weights must tell their model,
    as for `Model.load`. Name the data in the overrides.
    """
    own = settings_of(weights)
    train = TrainSettings(pretrained=str(weights), **{n: getattr(own.train, n) for n in _KEPT})
    data = DatasetSettings(names=(), template=own.dataset.template, search=own.dataset.search)
    gentle = with_overrides(replace(own, train=train, dataset=data), _GENTLE)
    return with_overrides(gentle, overrides)
