"""The experiments of published weights, and how to tell which one a file belongs to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from blobgraph.errors import Error, require
from blobgraph.experiments import from_mapping, recorded_settings
from blobgraph.tracking.model.checkpoints import (
    HEAD_PREFIXES,
    Weights,
    described,
    open_weights,
    renamed,
)
from blobgraph.tracking.model.nets import TrackingNets
from blobgraph.tracking.settings import Settings


def _track(penalty_k: float, window_influence: float, lr: float, **others: Any) -> dict[str, Any]:
    return {"penalty_k": penalty_k, "window_influence": window_influence, "lr": lr, **others}


PUBLISHED: Mapping[str, Mapping[str, Any]] = {
    "nanotrackv3": {
        "BACKBONE": {"TYPE": "mobilenetv3_small_v3", "TRAIN_LAYERS": ["features"]},
        "ADJUST": {"ADJUST": False},
        "BAN": {"BAN": True},
        "TRACK": _track(0.138, 0.455, 0.348, type="NanoTracker"),
        "TRAIN": {"OUTPUT_SIZE": 15, "LOC_WEIGHT": 1.0},
        "DATASET": {"SEARCH": {"BLUR": 0.2}},
    },
    "siamrpn_alex_dwxcorr": {
        "BACKBONE": {"TYPE": "alexnetlegacy", "TRAIN_LAYERS": ["features"]},
        "ADJUST": {"ADJUST": False},
        "RPN": {"TYPE": "DepthwiseRPN"},
        "TRACK": _track(0.16, 0.4, 0.3, instance_size=287, base_size=0),
        "TRAIN": {"BASE_SIZE": 0, "OUTPUT_SIZE": 17},
    },
    "siamrpn_mobilev2_l234_dwxcorr": {
        "BACKBONE": {"TYPE": "mobilenetv2", "KWARGS": {"width_mult": 1.4}},
        "TRACK": _track(0.04, 0.4, 0.5),
    },
    "siamrpn_r50_l234_dwxcorr": {
        "RPN": {"KWARGS": {"weighted": True}},
        "TRACK": _track(0.05, 0.42, 0.38),
    },
    "siamrpn_r50_l234_dwxcorr_otb": {"TRACK": _track(0.24, 0.5, 0.25)},
    "siamrpn_r50_l234_dwxcorr_lt": {
        "ADJUST": {"KWARGS": {"out_channels": [128, 256, 512]}},
        "RPN": {"KWARGS": {"weighted": True}},
        "TRACK": _track(0.05, 0.28, 0.22, type="SiamRPNLTTracker", confidence_low=0.8),
    },
    "siammask_r50_l3": {
        "BACKBONE": {"KWARGS": {"used_layers": [0, 1, 2, 3]}},
        "RPN": {"TYPE": "DepthwiseRPN"},
        "MASK": {"MASK": True},
        "REFINE": {"REFINE": True},
        "TRACK": _track(0.1, 0.41, 0.32, type="SiamMaskTracker", mask_thershold=0.15),
    },
}


def published_settings(name: str) -> Settings:
    return from_mapping(Settings, {"META_ARC": name, **PUBLISHED[name]})


def settings_of(weights: Weights) -> Settings:
    """Those that a snapshot records, or else of the published model with these very shapes."""
    checkpoint, subject = open_weights(weights), described(weights)
    require(
        any(name.removeprefix("module.").startswith(HEAD_PREFIXES) for name in checkpoint.weights),
        f"{subject} are not a tracker's: they have no rpn_head and no ban_head.",
    )
    try:
        if recorded := recorded_settings(checkpoint.metadata):
            return replace(from_mapping(Settings, recorded), cuda=True)
    except Error as error:
        raise Error(f"{subject} record settings that cannot be used. {error}") from None
    for settings in map(published_settings, PUBLISHED):
        shapes = TrackingNets(settings).shapes
        if shapes == {name: x.shape for name, x in renamed(checkpoint.weights, shapes).items()}:
            return settings
    raise Error(
        f"{subject} do not say what model they are for, and are none of {', '.join(PUBLISHED)}. "
        "Give their experiment's YAML file as the config, with --config."
    )
