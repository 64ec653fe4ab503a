"""Detectron's configuration. A field `max_size` of the section `train` is TRAIN.MAX_SIZE."""

import math
import re
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from blobgraph.detection import unimplemented
from blobgraph.errors import require
from blobgraph.experiments.settings import Overrides, fixed, load_settings
from blobgraph.io.paths import PathLike

MAX_SIDE = 8192
"""Of an image as the net takes it, in pixels."""

Initial = Literal["GaussianFill", "MSRAFill", "XavierFill"]


class Section:
    group: ClassVar[str] = ""

    def key(self, name: str) -> str:
        return f"{self.group}.{name.upper()}".lstrip(".")

    def limit(self, names: str, low: float, high: float = math.inf) -> None:
        """Require the values of these fields to lie in a range."""
        allowed = f"be {low} or more" if high == math.inf else f"lie between {low} and {high}"
        for name in names.split():
            value = getattr(self, name)
            is_within = all(low <= x <= high for x in (value if type(value) is tuple else [value]))
            require(is_within, f"{self.key(name)} must {allowed}, but is {value}.")

    def need(self, names: str) -> None:
        """Require these fields to be set, or true."""
        for name in names.split():
            value = getattr(self, name)
            wanted = "True: nothing else is implemented" if value is False else "given"
            require(value, f"{self.key(name)} must be {wanted}.")


@dataclass(frozen=True)
class Model(Section):
    group, obsolete_keys = "MODEL", ("DILATION",)
    type: Literal["generalized_rcnn"] = "generalized_rcnn"
    conv_body: Literal[
        "FPN.add_fpn_ResNet18_conv5_body",
        "FPN.add_fpn_ResNet34_conv5_body",
        "FPN.add_fpn_ResNet50_conv5_body",
        "FPN.add_fpn_ResNet101_conv5_body",
        "FPN.add_fpn_ResNet152_conv5_body",
    ] = "FPN.add_fpn_ResNet50_conv5_body"
    num_classes: int = -1
    faster_rcnn: bool = False
    mask_on: bool = False
    keypoints_on: bool = False
    rpn_only: bool = fixed(False)
    cls_agnostic_bbox_reg: bool = False
    bbox_reg_weights: tuple[float, float, float, float] = (10.0, 10.0, 5.0, 5.0)
    execution_type: Literal["dag", "simple"] = "dag"

    @property
    def depth(self) -> int:
        return int(re.findall(r"\d+", self.conv_body)[0])

    @property
    def has_bottlenecks(self) -> bool:
        return self.depth >= 50

    @property
    def box_classes(self) -> int:
        """How many boxes the head gives for each RoI."""
        return 2 if self.cls_agnostic_bbox_reg else self.num_classes

    def check(self) -> None:
        self.need("faster_rcnn")
        self.limit("num_classes", 2, 100_000)
        self.limit("bbox_reg_weights", 1e-6)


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
    weight_decay_gn: float = fixed(0.0)
    warm_up_iters: int = 500
    warm_up_factor: float = 1 / 3
    warm_up_method: Literal["linear", "constant"] = "linear"
    scale_momentum: bool = True
    scale_momentum_threshold: float = 1.1
    log_lr_change_threshold: float = fixed(1.1)

    def check(self) -> None:
        self.limit("base_lr lrs weight_decay warm_up_iters", 0)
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
    proposal_files: tuple[str, ...] = fixed(())
    generate_proposals_on_gpu: bool = fixed(False)

    def check(self) -> None:
        self.limit("max_size", 1, MAX_SIDE)
        self.limit("rpn_post_nms_top_n", 1)
        self.limit("rpn_nms_thresh", 1e-6, 1)


@dataclass(frozen=True)
class Train(Stage):
    group, obsolete_keys = "TRAIN", ("BBOX_NORMALIZE_TARGETS_PRECOMPUTED", "DROPOUT")
    scales: tuple[int, ...] = (600,)
    ims_per_batch: int = 2
    use_flipped: bool = True
    aspect_grouping: bool = True
    freeze_at: Literal[0, 2, 3, 4, 5] = 2
    freeze_conv_body: bool = False
    snapshot_iters: int = 80000
    auto_resume: bool = True
    copy_weights: bool = fixed(False)
    gt_min_area: float = -1
    crowd_filter_thresh: float = fixed(0.7)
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
class SoftNms(Section):
    group = "TEST.SOFT_NMS"
    enabled: bool = False
    method: Literal["linear", "gaussian"] = "linear"
    sigma: float = 0.5


@dataclass(frozen=True)
class Test(Stage):
    group, obsolete_keys = "TEST", ("NUM_TEST_IMAGES",)
    scale: int = 600
    nms: float = 0.3
    score_thresh: float = 0.05
    detections_per_im: int = 100
    bbox_reg: bool = True
    force_json_dataset_eval: bool = False
    precomputed_proposals: bool = fixed(False)
    soft_nms: SoftNms = SoftNms()
    bbox_vote: unimplemented.BoxVoting = field(default_factory=unimplemented.BoxVoting)
    bbox_aug: unimplemented.Augmentation = field(default_factory=unimplemented.Augmentation)
    mask_aug: unimplemented.Augmentation = field(default_factory=unimplemented.Augmentation)
    kps_aug: unimplemented.Augmentation = field(default_factory=unimplemented.Augmentation)

    def check(self) -> None:
        super().check()
        self.limit("scale", 1, MAX_SIDE)
        self.limit("nms", 1e-6, 1)
        self.limit("score_thresh", 0, 1)
        self.soft_nms.limit("sigma", 1e-6)


@dataclass(frozen=True)
class DataLoader(Section):
    group = "DATA_LOADER"
    num_threads: int = 4
    minibatch_queue_size: int = 64
    blobs_queue_capacity: int = 8


@dataclass(frozen=True)
class Fpn(Section):
    group = "FPN"
    fpn_on: bool = False
    multilevel_rois: bool = False
    multilevel_rpn: bool = False
    dim: int = 256
    coarsest_stride: Literal[32, 64, 128] = 32
    roi_min_level: int = 2
    roi_max_level: int = 5
    roi_canonical_scale: float = 224
    roi_canonical_level: int = 4
    rpn_min_level: int = 2
    rpn_max_level: int = 6
    rpn_aspect_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    rpn_anchor_start_size: float = 32
    zero_init_lateral: bool = False
    extra_conv_levels: bool = fixed(False)
    use_gn: bool = fixed(False)

    @property
    def roi_levels(self) -> range:
        return range(self.roi_min_level, self.roi_max_level + 1)

    @property
    def rpn_levels(self) -> range:
        return range(self.rpn_min_level, self.rpn_max_level + 1)

    def check(self) -> None:
        self.need("fpn_on multilevel_rois multilevel_rpn rpn_aspect_ratios")
        self.limit("dim roi_canonical_scale rpn_anchor_start_size", 1)
        self.limit("rpn_aspect_ratios", 0.05, 20)
        self.limit("roi_min_level rpn_min_level", 2, 5)
        self.limit("roi_max_level", self.roi_min_level, 5)
        self.limit("rpn_max_level", self.rpn_min_level, 6)


@dataclass(frozen=True)
class ResNets(Section):
    group = "RESNETS"
    num_groups: int = 1
    width_per_group: int = 64
    stride_1x1: bool = True
    res5_dilation: int = fixed(1)
    trans_func: str = fixed("bottleneck_transformation")
    stem_func: str = fixed("basic_bn_stem")
    shortcut_func: str = fixed("basic_bn_shortcut")


@dataclass(frozen=True)
class RoiHead(Section):
    """How a head pools its RoIs."""

    roi_xform_method: Literal["RoIAlign", "RoIPoolF"] = "RoIAlign"
    roi_xform_resolution: int = 7
    roi_xform_sampling_ratio: int = 0

    def check(self) -> None:
        self.limit("roi_xform_resolution", 1, 256)
        self.limit("roi_xform_sampling_ratio", 0, 64)


@dataclass(frozen=True)
class BoxHead(RoiHead):
    group = "FAST_RCNN"
    roi_box_head: Literal["fast_rcnn_heads.add_roi_2mlp_head", "head_builder.add_roi_2mlp_head"] = (
        "fast_rcnn_heads.add_roi_2mlp_head"
    )
    roi_xform_method: Literal["RoIAlign", "RoIPoolF"] = "RoIPoolF"
    roi_xform_resolution: int = 14
    mlp_head_dim: int = 1024
    conv_head_dim: int = fixed(256)
    num_stacked_convs: int = fixed(4)

    def check(self) -> None:
        super().check()
        self.limit("mlp_head_dim", 1)


@dataclass(frozen=True)
class MaskHead(RoiHead):
    group = "MRCNN"
    roi_mask_head: Literal[
        "mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs", "mask_rcnn_heads.mask_rcnn_fcn_head_v1up"
    ] = "mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs"
    resolution: int = 14
    dilation: int = 2
    conv_init: Initial = "GaussianFill"
    dim_reduced: int = 256
    cls_specific_mask: bool = True
    weight_loss_mask: float = 1.0
    thresh_binarize: float = 0.5
    upsample_ratio: int = fixed(1)
    use_fc_output: bool = fixed(False)

    @property
    def convolutions(self) -> int:
        return 4 if self.roi_mask_head.endswith("4convs") else 2

    def check(self) -> None:
        super().check()
        self.limit("dilation dim_reduced", 1)
        self.limit("weight_loss_mask", 0)
        self.limit("thresh_binarize", 0, 1)
        side = 2 * self.roi_xform_resolution
        require(self.resolution == side, f"MRCNN.RESOLUTION must be {side}, as the head gives.")


@dataclass(frozen=True)
class KeypointHead(RoiHead):
    group = "KRCNN"
    roi_keypoints_head: str = fixed("keypoint_rcnn_heads.add_roi_pose_head_v1convX")
    num_keypoints: int = 17
    num_stacked_convs: int = 8
    conv_head_dim: int = 256
    conv_head_kernel: Literal[1, 3, 5, 7] = 3
    conv_init: Initial = "GaussianFill"
    use_deconv_output: bool = False
    deconv_kernel: Literal[2, 4, 6, 8] = 4
    up_scale: Literal[-1, 1, 2, 4, 8] = -1
    heatmap_size: int = -1
    loss_weight: float = 1.0
    normalize_by_visible_keypoints: bool = True
    inference_min_size: int = 0
    dilation: int = fixed(1)
    use_deconv: bool = fixed(False)
    deconv_dim: int = fixed(256)
    min_keypoint_count_for_valid_minibatch: int = fixed(20)
    keypoint_confidence: str = fixed("bbox")
    nms_oks: bool = fixed(False)

    def check(self) -> None:
        super().check()
        self.limit("num_keypoints num_stacked_convs conv_head_dim", 1, 4096)
        self.limit("loss_weight inference_min_size", 0, MAX_SIDE)
        side = self.roi_xform_resolution * (1 + self.use_deconv_output) * max(self.up_scale, 1)
        require(self.heatmap_size == side, f"KRCNN.HEATMAP_SIZE must be {side}, as the head gives.")


@dataclass(frozen=True)
class Config(Section):
    """All the settings; see `load_config`."""

    obsolete_keys = ("FINAL_MSG", "ROOT_GPU_ID", "USE_GPU_NMS")
    num_gpus: int = 1
    output_dir: str = "."
    rng_seed: int = 3
    pixel_means: tuple[float, float, float] = (102.9801, 115.9465, 122.7717)
    bbox_xform_clip: float = math.log(1000 / 16)
    # These three told Caffe2 how to compute the same result. The engine now decides.
    use_nccl: bool = False
    memonger: bool = True
    memonger_share_activations: bool = False
    dedup_boxes: float = fixed(1 / 16)
    eps: float = fixed(1e-14)
    vis: bool = fixed(False)
    model: Model = Model()
    solver: Solver = Solver()
    train: Train = Train()
    test: Test = Test()
    data_loader: DataLoader = DataLoader()
    fpn: Fpn = Fpn()
    resnets: ResNets = ResNets()
    fast_rcnn: BoxHead = BoxHead()
    mrcnn: MaskHead = MaskHead()
    krcnn: KeypointHead = KeypointHead()
    rpn: unimplemented.SingleLevelRpn = field(default_factory=unimplemented.SingleLevelRpn)
    group_norm: unimplemented.GroupNorm = field(default_factory=unimplemented.GroupNorm)
    retinanet: unimplemented.RetinaNet = field(default_factory=unimplemented.RetinaNet)

    @property
    def mask_classes(self) -> int:
        """How many masks the head gives for each RoI."""
        return self.model.num_classes if self.mrcnn.cls_specific_mask else 1

    def check(self) -> None:
        """Detectron's defaults describe no whole model, so this is not done on construction."""
        for section in (self.model, self.fpn, self.fast_rcnn, self.solver, self.train, self.test):
            section.check()
        if self.model.mask_on:
            self.mrcnn.check()
        if self.model.keypoints_on:
            self.krcnn.check()
        self.limit("num_gpus", 1)
        self.limit("rng_seed", 0, 2**31)
        self.data_loader.limit("num_threads minibatch_queue_size blobs_queue_capacity", 1, 1024)
        self.resnets.limit("num_groups width_per_group", 1)
        is_plain = (self.resnets.num_groups, self.resnets.width_per_group) == (1, 64)
        require(
            is_plain or self.model.has_bottlenecks,
            "RESNETS.NUM_GROUPS and RESNETS.WIDTH_PER_GROUP need a depth of 50 or more.",
        )


def load_config(path: PathLike, overrides: Overrides = ()) -> Config:
    """A YAML file of Detectron's, changed by overrides such as `["TEST.SCALE", 600]` or a dict."""
    config = load_settings(Config, path, overrides)
    config.check()
    return config
