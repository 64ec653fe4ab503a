"""An experiment's settings, with the keys and defaults of pysot's and NanoTrack's YAML files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from blobgraph.errors import require
from blobgraph.experiments import Overrides, Section, from_mapping, load_settings, other_sections
from blobgraph.files import PathLike
from blobgraph.tracking.model.backbones import BACKBONES, Backbone
from blobgraph.tracking.model.heads import HEADS, AnchorHead, Head
from blobgraph.tracking.model.mask_heads import MaskCorr
from blobgraph.tracking.model.necks import NECKS, AdjustLayer, Neck
from blobgraph.tracking.model.point_heads import DepthwiseBAN
from blobgraph.tracking.schedules import SCHEDULES, Schedule

LARGEST_SIDE = 4096
"""The longest side of a picture that a net takes, in pixels."""

ScheduleType = Literal["log", "step", "multi-step", "linear", "cos"]


@dataclass(frozen=True)
class BackboneSettings(Section):
    group = "BACKBONE"
    obsolete_keys = ("CHANNELS",)

    type: Literal[
        "resnet18",
        "resnet34",
        "resnet50",
        "alexnet",
        "alexnetlegacy",
        "mobilenetv2",
        "mobilenetv3_small_v3",
    ] = "resnet50"
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    pretrained: str = ""
    train_layers: tuple[str, ...] = ("layer2", "layer3", "layer4")
    layers_lr: float = 0.1
    train_epoch: int = 10

    def __post_init__(self) -> None:
        self.limit("layers_lr train_epoch", 0)
        self.build()

    def build(self) -> Backbone:
        return from_mapping(BACKBONES[self.type], self.kwargs, "BACKBONE.KWARGS")


def _check_restated(key: str, value: object, part: object, argument: str) -> None:
    """pysot's long-term experiment repeats two of its KWARGS under older keys."""
    require(
        value is None or value == getattr(part, argument, None),
        f"{key} is {value}, but it is {key.partition('.')[0]}.KWARGS.{argument} that counts. "
        f"Set that, and remove {key}.",
    )


@dataclass(frozen=True)
class AdjustSettings:
    adjust: bool = True
    type: Literal["AdjustAllLayer", "AdjustLayer"] = "AdjustAllLayer"
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    adjust_channel: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        _check_restated("ADJUST.ADJUST_CHANNEL", self.adjust_channel, self.build(), "out_channels")

    def build(self) -> Neck | None:
        return from_mapping(NECKS[self.type], self.kwargs, "ADJUST.KWARGS") if self.adjust else None


@dataclass(frozen=True)
class RpnSettings:
    type: Literal["MultiRPN", "DepthwiseRPN", "UPChannelRPN"] = "MultiRPN"
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    weighted: bool | None = None

    def __post_init__(self) -> None:
        _check_restated("RPN.WEIGHTED", self.weighted, self.build(), "weighted")

    def build(self) -> AnchorHead:
        return from_mapping(HEADS[self.type], self.kwargs, "RPN.KWARGS")


@dataclass(frozen=True)
class BanSettings:
    """With BAN true, an anchor-free head takes the place of RPN, and POINT that of ANCHOR."""

    ban: bool = False
    type: Literal["DepthwiseBAN"] = "DepthwiseBAN"
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.build()

    def build(self) -> DepthwiseBAN | None:
        return from_mapping(DepthwiseBAN, self.kwargs, "BAN.KWARGS") if self.ban else None


@dataclass(frozen=True)
class PointSettings(Section):
    group = "POINT"

    stride: int = 16

    def __post_init__(self) -> None:
        self.limit("stride", 1)


@dataclass(frozen=True)
class MaskSettings:
    mask: bool = False
    type: Literal["MaskCorr"] = "MaskCorr"
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.build()

    def build(self) -> MaskCorr | None:
        return from_mapping(MaskCorr, self.kwargs, "MASK.KWARGS") if self.mask else None


@dataclass(frozen=True)
class RefineSettings:
    refine: bool = False
    type: Literal["Refine"] = "Refine"


@dataclass(frozen=True)
class AnchorSettings(Section):
    group = "ANCHOR"

    stride: int = 8
    ratios: tuple[float, ...] = (0.33, 0.5, 1.0, 2.0, 3.0)
    scales: tuple[float, ...] = (8.0,)
    anchor_num: int = 5

    def __post_init__(self) -> None:
        self.limit("stride anchor_num", 1)
        require(
            all(x > 0 for x in self.ratios + self.scales),
            "ANCHOR.RATIOS and SCALES must be positive.",
        )
        count = len(self.ratios) * len(self.scales)
        require(
            count == self.anchor_num,
            f"ANCHOR.ANCHOR_NUM is {self.anchor_num}, but RATIOS and SCALES make {count} anchors.",
        )
        require(min(map(min, self.sizes())) > 0, "One of ANCHOR.RATIOS gives an empty anchor.")

    def sizes(self) -> list[tuple[float, float]]:
        """Each anchor's width and height."""
        widths = [int((self.stride**2 / ratio) ** 0.5) for ratio in self.ratios]
        return [
            (width * scale, int(width * ratio) * scale)
            for width, ratio in zip(widths, self.ratios)
            for scale in self.scales
        ]


@dataclass(frozen=True)
class TrackSettings(Section):
    group = "TRACK"

    type: Literal["SiamRPNTracker", "SiamRPNLTTracker", "SiamMaskTracker", "NanoTracker"] = (
        "SiamRPNTracker"
    )
    penalty_k: float = 0.04
    window_influence: float = 0.44
    lr: float = 0.4
    exemplar_size: int = 127
    instance_size: int = 255
    base_size: int = 8
    output_size: int | None = None
    """The side of the score map. It follows from the model, but must be right if it is given."""
    context_amount: float = 0.5
    lost_instance_size: int = 831
    confidence_low: float = 0.85
    confidence_high: float = 0.998
    mask_thershold: float = 0.30  # spelt as in pysot's files
    mask_output_size: int = 127

    def __post_init__(self) -> None:
        self.limit("window_influence lr confidence_low confidence_high mask_thershold", 0, 1)
        self.limit("penalty_k context_amount", 0, 100)
        self.limit("exemplar_size instance_size lost_instance_size", 1, LARGEST_SIDE)


def _schedule(kind: ScheduleType, kwargs: Mapping[str, Any], where: str) -> Schedule:
    schedule = from_mapping(SCHEDULES[kind], kwargs, where)
    require(
        "mult" not in kwargs or schedule.end_lr is None,
        f"{where} has both mult and end_lr, but each follows from the other. Remove one.",
    )
    return schedule


@dataclass(frozen=True)
class RateSettings:
    type: ScheduleType = "log"
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def build(self) -> Schedule:
        return _schedule(self.type, self.kwargs, "TRAIN.LR.KWARGS")


@dataclass(frozen=True)
class WarmupSettings(Section):
    group = "TRAIN.LR_WARMUP"

    warmup: bool = True
    type: ScheduleType = "step"
    epoch: int = 5
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.limit("epoch", 0)

    def rates(self) -> list[float]:
        schedule = _schedule(self.type, self.kwargs, "TRAIN.LR_WARMUP.KWARGS")
        return schedule.rates(self.epoch) if self.warmup else []


@dataclass(frozen=True)
class TrainSettings(Section):
    group = "TRAIN"
    obsolete_keys = ("NUM_CONVS",)

    thr_high: float = 0.6
    thr_low: float = 0.3
    neg_num: int = 16
    pos_num: int = 16
    total_num: int = 64
    exemplar_size: int = 127
    search_size: int = 255
    base_size: int = 8
    output_size: int = 25
    epoch: int = 20
    start_epoch: int = 0
    batch_size: int = 32
    num_workers: int = 1
    resume: str = ""
    pretrained: str = ""
    log_dir: str = "./logs"
    snapshot_dir: str = "./snapshot"
    print_freq: int = 20
    log_grads: bool = False
    base_lr: float = 0.005
    momentum: float = 0.9
    weight_decay: float = 0.0001
    grad_clip: float = 10.0
    cls_weight: float = 1.0
    loc_weight: float = 1.2
    mask_weight: float = 1.0
    freeze_bn: bool = False
    """Even the batch norms that learn use their running statistics, and leave them as they are."""
    average_gradients: bool = False
    """Average over the processes. pysot sums instead, and its files' rates are made for that."""
    lr: RateSettings = field(default_factory=RateSettings)
    lr_warmup: WarmupSettings = field(default_factory=WarmupSettings)

    def __post_init__(self) -> None:
        self.limit("thr_high momentum", 0, 1)
        self.limit("thr_low", 0, self.thr_high)
        self.limit("exemplar_size search_size batch_size", 1, LARGEST_SIDE)
        self.limit("num_workers", 0, 256)
        self.limit("epoch", 1, 100_000)
        self.limit("pos_num print_freq", 1)
        self.limit("total_num", self.pos_num)
        self.limit("neg_num start_epoch base_lr weight_decay cls_weight loc_weight", 0)
        require(self.grad_clip > 0, f"TRAIN.GRAD_CLIP must be positive, not {self.grad_clip}.")
        self.rates()

    def rates(self) -> list[float]:
        """The rate of neck and head in each epoch. BASE_LR is the first after warming up."""
        warmup, schedule = self.lr_warmup.rates(), self.lr.build()
        table = (warmup + schedule.rates(self.epoch - len(warmup)))[: self.epoch]
        return [self.base_lr * rate / schedule.start_lr for rate in table]


@dataclass(frozen=True)
class Augmentation(Section):
    group = "DATASET.<TEMPLATE or SEARCH>"

    shift: float = 4.0
    scale: float = 0.05
    blur: float = 0.0
    flip: float = 0.0
    color: float = 1.0

    def __post_init__(self) -> None:
        self.limit("blur flip color", 0, 1)
        self.limit("scale", 0, 0.99)
        self.limit("shift", 0)


@dataclass(frozen=True)
class SetSettings(Section):
    group = "DATASET.<set>"

    root: str = ""
    anno: str = ""
    frame_range: int = 100
    num_use: int = -1

    def __post_init__(self) -> None:
        self.limit("frame_range", 0)
        self.limit("num_use", -1)


def _usual_sets() -> dict[str, SetSettings]:
    def usual(folder: str, listing: str, frame_range: int, num_use: int = -1) -> SetSettings:
        place = f"training_dataset/{folder}"
        return SetSettings(f"{place}/crop511", f"{place}/{listing}.json", frame_range, num_use)

    return {
        "VID": usual("vid", "train", 100, 100_000),
        "YOUTUBEBB": usual("yt_bb", "train", 3),
        "COCO": usual("coco", "train2017", 1),
        "DET": usual("det", "train", 1),
    }


@dataclass(frozen=True)
class DatasetSettings(Section):
    group = "DATASET"

    names: tuple[str, ...] = ("VID", "COCO", "DET", "YOUTUBEBB")
    videos_per_epoch: int = 600_000
    neg: float = 0.2
    gray: float = 0.0
    template: Augmentation = field(default_factory=Augmentation)
    search: Augmentation = field(default_factory=lambda: Augmentation(shift=64.0, scale=0.18))
    sets: Mapping[str, SetSettings] = other_sections(_usual_sets())

    def __post_init__(self) -> None:
        self.limit("neg gray", 0, 1)


@dataclass(frozen=True)
class Settings:
    """A key of the YAML file is a field in lower case: TRACK.PENALTY_K is `track.penalty_k`."""

    meta_arc: str = "siamrpn_r50_l234_dwxcorr"
    cuda: bool = True
    backbone: BackboneSettings = field(default_factory=BackboneSettings)
    adjust: AdjustSettings = field(default_factory=AdjustSettings)
    rpn: RpnSettings = field(default_factory=RpnSettings)
    ban: BanSettings = field(default_factory=BanSettings)
    mask: MaskSettings = field(default_factory=MaskSettings)
    refine: RefineSettings = field(default_factory=RefineSettings)
    anchor: AnchorSettings = field(default_factory=AnchorSettings)
    point: PointSettings = field(default_factory=PointSettings)
    track: TrackSettings = field(default_factory=TrackSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    dataset: DatasetSettings = field(default_factory=DatasetSettings)

    def __post_init__(self) -> None:
        anchors = self.rpn.build().anchor_num
        require(
            anchors == self.anchor.anchor_num,
            f"RPN.KWARGS.anchor_num is {anchors}, but ANCHOR.ANCHOR_NUM {self.anchor.anchor_num}.",
        )
        require(
            self.mask.mask or self.track.type != "SiamMaskTracker",
            "TRACK.TYPE SiamMaskTracker needs MASK.MASK true.",
        )
        require(not (self.mask.mask and self.ban.ban), "MASK.MASK true needs BAN.BAN false.")

    def head(self) -> Head:
        return self.ban.build() or self.rpn.build()

    def neck(self) -> Neck | None:
        """NanoTrack passes over an AdjustLayer that would keep the number of channels."""
        neck = self.adjust.build()
        is_idle = isinstance(neck, AdjustLayer) and neck.in_channels == neck.out_channels
        return None if self.ban.ban and is_idle else neck

    @classmethod
    def load(cls, path: PathLike | None, overrides: Overrides = ()) -> "Settings":
        """A YAML file over the defaults, and over that `overrides`: a dict, or KEY VALUE pairs."""
        return load_settings(cls, path, overrides)
