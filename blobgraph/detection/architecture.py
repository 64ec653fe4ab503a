"""The sections of the configuration that say what the model is made of."""

import re
from dataclasses import dataclass
from typing import Literal

from blobgraph.errors import require
from blobgraph.experiments import Section, fixed

MAX_SIDE = 8192
"""The longest side of an image that the net takes, in pixels."""
RES5_SIDE = 7
"""The side of a RoI's features after a head that is the ResNet's last stage."""

Initial = Literal["GaussianFill", "MSRAFill", "XavierFill"]


@dataclass(frozen=True)
class Model(Section):
    group = "MODEL"
    type: Literal[
        "generalized_rcnn", "retinanet", "rpn", "fast_rcnn", "mask_rcnn", "keypoint_rcnn"
    ] = "generalized_rcnn"
    """The last four are Detectron's older names for the first."""
    conv_body: Literal[
        "FPN.add_fpn_ResNet18_conv5_body",
        "FPN.add_fpn_ResNet34_conv5_body",
        "FPN.add_fpn_ResNet50_conv5_body",
        "FPN.add_fpn_ResNet101_conv5_body",
        "FPN.add_fpn_ResNet152_conv5_body",
        "ResNet.add_ResNet18_conv4_body",
        "ResNet.add_ResNet34_conv4_body",
        "ResNet.add_ResNet50_conv4_body",
        "ResNet.add_ResNet101_conv4_body",
    ] = "FPN.add_fpn_ResNet50_conv5_body"
    num_classes: int = -1
    faster_rcnn: bool = False
    mask_on: bool = False
    keypoints_on: bool = False
    rpn_only: bool = False
    dilation: int = fixed(1)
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
        self.limit("num_classes", 2, 100_000)
        self.limit("bbox_reg_weights", 1e-6)


@dataclass(frozen=True)
class ResNets(Section):
    group = "RESNETS"
    num_groups: int = 1
    width_per_group: int = 64
    stride_1x1: bool = True
    res5_dilation: int = fixed(1)
    trans_func: Literal["bottleneck_transformation", "bottleneck_gn_transformation"] = (
        "bottleneck_transformation"
    )
    stem_func: Literal["basic_bn_stem", "basic_gn_stem"] = "basic_bn_stem"
    shortcut_func: Literal["basic_bn_shortcut", "basic_gn_shortcut"] = "basic_bn_shortcut"


@dataclass(frozen=True)
class GroupNorm(Section):
    group = "GROUP_NORM"
    num_groups: int = 32
    dim_per_gp: int = -1
    epsilon: float = 1e-5

    def groups_of(self, channels: int) -> int:
        name = "dim_per_gp" if self.dim_per_gp > 0 else "num_groups"
        given: int = getattr(self, name)
        require(
            channels % given == 0,
            f"{self.key(name)} {given} does not divide a layer of {channels} channels.",
        )
        return channels // given if self.dim_per_gp > 0 else given

    def check(self) -> None:
        self.limit("epsilon", 1e-12)
        require(
            (self.num_groups > 0) != (self.dim_per_gp > 0),
            "Give one of GROUP_NORM.NUM_GROUPS and GROUP_NORM.DIM_PER_GP, and -1 for the other.",
        )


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
    extra_conv_levels: bool = False
    use_gn: bool = False

    @property
    def roi_levels(self) -> range:
        return range(self.roi_min_level, self.roi_max_level + 1)

    @property
    def rpn_levels(self) -> range:
        return range(self.rpn_min_level, self.rpn_max_level + 1)

    def check(self) -> None:
        self.need("rpn_aspect_ratios")
        self.limit("dim roi_canonical_scale rpn_anchor_start_size", 1)
        self.limit("rpn_aspect_ratios", 0.05, 20)
        self.limit("roi_min_level rpn_min_level", 2, 5)
        self.limit("roi_max_level", self.roi_min_level, 5)
        self.limit("rpn_max_level", self.rpn_min_level, 7 if self.extra_conv_levels else 6)


@dataclass(frozen=True)
class SingleLevelRpn(Section):
    """The anchors of a C4 body."""

    group, obsolete_keys = "RPN", ("ON",)
    rpn_on: bool = True
    """It has no effect: MODEL says whether there is one."""
    sizes: tuple[int, ...] = (64, 128, 256, 512)
    stride: int = fixed(16)
    aspect_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)

    def check(self) -> None:
        self.need("sizes aspect_ratios")
        self.limit("sizes", 1, MAX_SIDE)
        self.limit("aspect_ratios", 0.05, 20)


@dataclass(frozen=True)
class RetinaNet(Section):
    group = "RETINANET"
    retinanet_on: bool = False
    aspect_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    scales_per_octave: int = 3
    anchor_scale: float = 4
    num_convs: int = 4
    bbox_reg_weight: float = 1.0
    bbox_reg_beta: float = 0.11
    pre_nms_top_n: int = 1000
    positive_overlap: float = 0.5
    negative_overlap: float = 0.4
    loss_alpha: float = 0.25
    loss_gamma: float = 2.0
    prior_prob: float = 0.01
    share_cls_bbox_tower: bool = False
    class_specific_bbox: bool = False
    softmax: bool = False
    inference_th: float = 0.05

    def check(self) -> None:
        self.need("aspect_ratios")
        self.limit("aspect_ratios", 0.05, 20)
        self.limit("scales_per_octave anchor_scale num_convs", 1, 64)
        self.limit("loss_gamma", 0, 64)
        self.limit("pre_nms_top_n", 1)
        self.limit("bbox_reg_weight", 0)
        self.limit("bbox_reg_beta", 1e-6)
        self.limit("positive_overlap prior_prob", 1e-6, 1 - 1e-6)
        self.limit("negative_overlap", 0, self.positive_overlap)
        self.limit("loss_alpha inference_th", 0, 1)
        for name in "share_cls_bbox_tower", "class_specific_bbox", "softmax":
            require(not getattr(self, name), f"{self.key(name)} True is not implemented.")


@dataclass(frozen=True)
class RoiHead(Section):
    """How a head pools its RoIs."""

    roi_xform_method: Literal["RoIAlign", "RoIPoolF"] = "RoIAlign"
    roi_xform_resolution: int = 7
    roi_xform_sampling_ratio: int = 0

    @property
    def pooling(self) -> tuple[str, int, int]:
        return self.roi_xform_method, self.roi_xform_resolution, self.roi_xform_sampling_ratio

    def check(self) -> None:
        self.limit("roi_xform_resolution", 1, 256)
        self.limit("roi_xform_sampling_ratio", 0, 64)


@dataclass(frozen=True)
class BoxHead(RoiHead):
    group = "FAST_RCNN"
    roi_box_head: Literal[
        "fast_rcnn_heads.add_roi_2mlp_head",
        "head_builder.add_roi_2mlp_head",
        "fast_rcnn_heads.add_roi_Xconv1fc_head",
        "fast_rcnn_heads.add_roi_Xconv1fc_gn_head",
        "ResNet.add_ResNet_roi_conv5_head",
    ] = "fast_rcnn_heads.add_roi_2mlp_head"
    roi_xform_method: Literal["RoIAlign", "RoIPoolF"] = "RoIPoolF"
    roi_xform_resolution: int = 14
    mlp_head_dim: int = 1024
    conv_head_dim: int = 256
    num_stacked_convs: int = 4

    @property
    def is_res5(self) -> bool:
        """Whether the head is the ResNet's last stage, which a C4 body lacks."""
        return self.roi_box_head.endswith("conv5_head")

    @property
    def is_convolutional(self) -> bool:
        return "Xconv1fc" in self.roi_box_head

    @property
    def uses_gn(self) -> bool:
        return self.roi_box_head.endswith("_gn_head")

    def check(self) -> None:
        super().check()
        self.limit("mlp_head_dim", 1)
        self.limit("conv_head_dim num_stacked_convs", 1, 4096)
        require(
            not self.is_res5 or self.roi_xform_resolution in (RES5_SIDE, 2 * RES5_SIDE),
            f"FAST_RCNN.ROI_XFORM_RESOLUTION must be 7 or 14 for {self.roi_box_head}.",
        )


@dataclass(frozen=True)
class MaskHead(RoiHead):
    group = "MRCNN"
    roi_mask_head: Literal[
        "mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs",
        "mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs_gn",
        "mask_rcnn_heads.mask_rcnn_fcn_head_v1up",
        "mask_rcnn_heads.mask_rcnn_fcn_head_v0upshare",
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
        return 4 if "4convs" in self.roi_mask_head else 2

    @property
    def uses_gn(self) -> bool:
        return self.roi_mask_head.endswith("_gn")

    @property
    def shares_res5(self) -> bool:
        """Whether it begins with the box head's layers."""
        return self.roi_mask_head.endswith("share")

    def check(self) -> None:
        super().check()
        self.limit("dilation dim_reduced", 1)
        self.limit("weight_loss_mask", 0)
        self.limit("thresh_binarize", 0, 1)
        side = 2 * (RES5_SIDE if self.shares_res5 else self.roi_xform_resolution)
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
