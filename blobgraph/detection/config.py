"""Detectron's configuration. A field `max_size` of the section `train` is TRAIN.MAX_SIZE."""

import math
from dataclasses import dataclass, field
from typing import Literal

from blobgraph.detection.architecture import (
    MAX_SIDE,
    BoxHead,
    Fpn,
    GroupNorm,
    KeypointHead,
    MaskHead,
    Model,
    ResNets,
    RetinaNet,
    RoiHead,
    SingleLevelRpn,
)
from blobgraph.detection.combinations import check_body, check_family, check_heads, check_testing
from blobgraph.detection.refinements import (
    BoxAugmentation,
    BoxVoting,
    KeypointAugmentation,
    MaskAugmentation,
    SoftNms,
)
from blobgraph.errors import require
from blobgraph.experiments import Overrides, Section, fixed, load_settings
from blobgraph.files import PathLike

_C4_LEVELS = range(4, 5)


@dataclass(frozen=True)
class Solver(Section):
    group = "SOLVER"
    base_lr: float = 0.001
    lr_policy: Literal[
        "step", "steps_with_decay", "steps_with_lrs", "cosine_decay", "exp_decay"
    ] = "step"
    gamma: float = 0.1
    steps: tuple[int, ...] = ()
    lrs: tuple[float, ...] = ()
    step_size: int = 30000
    max_iter: int = 40000
    momentum: float = 0.9
    weight_decay: float = 0.0005
    weight_decay_gn: float = 0.0
    warm_up_iters: int = 500
    warm_up_factor: float = 1 / 3
    warm_up_method: Literal["linear", "constant"] = "linear"
    scale_momentum: bool = True
    scale_momentum_threshold: float = 1.1
    log_lr_change_threshold: float = fixed(1.1)

    def check(self) -> None:
        self.limit("base_lr lrs weight_decay weight_decay_gn warm_up_iters", 0)
        self.limit("gamma momentum warm_up_factor", 0, 1)
        self.limit("step_size max_iter scale_momentum_threshold", 1)
        if self.lr_policy.startswith("steps_"):
            is_rising = self.steps[:1] == (0,) and list(self.steps) == sorted(self.steps)
            require(is_rising, f"SOLVER.STEPS must start at 0 and rise, but is {self.steps}.")
        has_rates = self.lr_policy != "steps_with_lrs" or len(self.lrs) == len(self.steps)
        require(has_rates, "SOLVER.LRS must hold a rate for each of SOLVER.STEPS.")


@dataclass(frozen=True)
class Stage(Section):
    """What TRAIN and TEST have in common."""

    weights: str = ""
    datasets: tuple[str, ...] = ()
    """Paths of COCO files."""
    image_dirs: tuple[str, ...] = ()
    """Their images' folders, where those are not found beside them."""
    max_size: int = 1000
    rpn_pre_nms_top_n: int = 12000
    rpn_post_nms_top_n: int = 2000
    rpn_nms_thresh: float = 0.7
    rpn_min_size: float = 0
    proposal_files: tuple[str, ...] = ()
    """For a model without an RPN: a file for each of the data sets."""
    generate_proposals_on_gpu: bool = fixed(False)

    def check(self) -> None:
        self.limit("max_size", 1, MAX_SIDE)
        self.limit("rpn_post_nms_top_n", 1)
        self.limit("rpn_nms_thresh", 1e-6, 1)


@dataclass(frozen=True)
class Train(Stage):
    group, obsolete_keys = "TRAIN", ("BBOX_NORMALIZE_TARGETS_PRECOMPUTED",)
    scales: tuple[int, ...] = (600,)
    ims_per_batch: int = 2
    use_flipped: bool = True
    keypoint_pairs: tuple[tuple[str, str], ...] | None = None
    """Pairs of keypoints that swap when an image is mirrored, if their names do not show it."""
    aspect_grouping: bool = True
    freeze_at: Literal[0, 2, 3, 4, 5] = 2
    freeze_conv_body: bool = False
    snapshot_iters: int = 80000
    auto_resume: bool = True
    copy_weights: bool = fixed(False)
    dropout: bool | float = fixed(False)
    gt_min_area: float = -1
    crowd_filter_thresh: float = 0.7
    batch_size_per_im: int = 64
    fg_fraction: float = 0.25
    fg_thresh: float = 0.5
    bg_thresh_hi: float = 0.5
    bg_thresh_lo: float = 0.0
    bbox_thresh: float = 0.5
    rpn_positive_overlap: float = 0.7
    rpn_negative_overlap: float = 0.3
    rpn_fg_fraction: float = 0.5
    rpn_batch_size_per_im: int = 256
    rpn_straddle_thresh: float = 0

    def check(self) -> None:
        super().check()
        self.need("scales")
        self.limit("scales ims_per_batch", 1, MAX_SIDE)
        self.limit("snapshot_iters batch_size_per_im rpn_batch_size_per_im", 1)
        self.limit("fg_fraction", 1 / self.batch_size_per_im, 1)
        self.limit("fg_thresh rpn_fg_fraction rpn_positive_overlap", 1e-6, 1)
        self.limit("bg_thresh_hi bg_thresh_lo bbox_thresh rpn_negative_overlap", 0, 1)


@dataclass(frozen=True)
class Test(Stage):
    group = "TEST"
    scale: int = 600
    nms: float = 0.3
    score_thresh: float = 0.05
    detections_per_im: int = 100
    bbox_reg: bool = True
    force_json_dataset_eval: bool = False
    precomputed_proposals: bool = False
    """It has no effect: MODEL says whether they are needed."""
    soft_nms: SoftNms = field(default_factory=SoftNms)
    proposal_limit: int = 2000
    num_test_images: int = fixed(-1)
    bbox_vote: BoxVoting = field(default_factory=BoxVoting)
    bbox_aug: BoxAugmentation = field(default_factory=BoxAugmentation)
    mask_aug: MaskAugmentation = field(default_factory=MaskAugmentation)
    kps_aug: KeypointAugmentation = field(default_factory=KeypointAugmentation)

    def check(self) -> None:
        super().check()
        self.limit("scale", 1, MAX_SIDE)
        self.limit("nms", 1e-6, 1)
        self.limit("score_thresh", 0, 1)
        for part in self.soft_nms, self.bbox_vote, self.bbox_aug, self.mask_aug, self.kps_aug:
            if part.enabled:
                part.check()


@dataclass(frozen=True)
class DataLoader(Section):
    group = "DATA_LOADER"
    num_threads: int = 4
    minibatch_queue_size: int = 64
    blobs_queue_capacity: int = 8


@dataclass(frozen=True)
class Config(Section):
    """All the settings; see `load_config`."""

    obsolete_keys = ("FINAL_MSG", "ROOT_GPU_ID", "USE_GPU_NMS")
    num_gpus: int = 1
    output_dir: str = "."
    rng_seed: int = 3
    pixel_means: tuple[float, float, float] = (102.9801, 115.9465, 122.7717)
    bbox_xform_clip: float = math.log(1000 / 16)
    # These three are accepted and have no effect: the engine decides.
    use_nccl: bool = False
    memonger: bool = True
    memonger_share_activations: bool = False
    dedup_boxes: float = 1 / 16
    eps: float = fixed(1e-14)
    vis: bool = fixed(False)
    vis_th: float = 0.9
    model: Model = field(default_factory=Model)
    solver: Solver = field(default_factory=Solver)
    train: Train = field(default_factory=Train)
    test: Test = field(default_factory=Test)
    data_loader: DataLoader = field(default_factory=DataLoader)
    fpn: Fpn = field(default_factory=Fpn)
    resnets: ResNets = field(default_factory=ResNets)
    fast_rcnn: BoxHead = field(default_factory=BoxHead)
    mrcnn: MaskHead = field(default_factory=MaskHead)
    krcnn: KeypointHead = field(default_factory=KeypointHead)
    rpn: SingleLevelRpn = field(default_factory=SingleLevelRpn)
    group_norm: GroupNorm = field(default_factory=GroupNorm)
    retinanet: RetinaNet = field(default_factory=RetinaNet)

    @property
    def has_rpn(self) -> bool:
        return (self.model.faster_rcnn or self.model.rpn_only) and not self.retinanet.retinanet_on

    @property
    def has_roi_heads(self) -> bool:
        return not (self.model.rpn_only or self.retinanet.retinanet_on)

    @property
    def takes_proposals(self) -> bool:
        """Whether the RoIs come from outside, as in Fast R-CNN."""
        return self.has_roi_heads and not self.has_rpn

    @property
    def roi_heads(self) -> list[RoiHead]:
        has = self.model
        heads = [self.fast_rcnn, *[self.mrcnn] * has.mask_on, *[self.krcnn] * has.keypoints_on]
        return heads if self.has_roi_heads else []

    @property
    def roi_levels(self) -> range:
        """The levels that RoIs are pooled from. Level L has a stride of 2^L pixels."""
        return self.fpn.roi_levels if self.fpn.fpn_on else _C4_LEVELS

    @property
    def anchor_levels(self) -> range:
        return self.fpn.rpn_levels if self.fpn.fpn_on else _C4_LEVELS

    @property
    def size_step(self) -> int:
        """The sides of the blob `data` are multiples of this."""
        return self.fpn.coarsest_stride if self.fpn.fpn_on else 1

    @property
    def mask_classes(self) -> int:
        """How many masks the head gives for each RoI."""
        return self.model.num_classes if self.mrcnn.cls_specific_mask else 1

    def check(self) -> None:
        """Check the values. Construction does not, since Detectron's defaults are incomplete."""
        for check_combination in check_family, check_body, check_heads, check_testing:
            check_combination(self)
        for section in self.model, self.group_norm, self.solver, self.train, self.test:
            section.check()
        (self.fpn if self.fpn.fpn_on else self.rpn).check()
        for head in self.roi_heads:
            head.check()
        if self.retinanet.retinanet_on:
            self.retinanet.check()
        self.limit("num_gpus", 1)
        self.limit("rng_seed", 0, 2**31)
        self.data_loader.limit("num_threads minibatch_queue_size blobs_queue_capacity", 1, 1024)
        self.resnets.limit("num_groups width_per_group", 1)


def load_config(path: PathLike, overrides: Overrides = ()) -> Config:
    """A YAML file of Detectron's, changed by overrides such as `["TEST.SCALE", 600]` or a dict."""
    config = load_settings(Config, path, overrides)
    config.check()
    return config
