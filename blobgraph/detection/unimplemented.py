"""Sections of Detectron's configuration for what is not implemented.

They are listed so that a file which asks for it hears that, and not that the key is unknown.
Behind a switch that is off, the other keys may have any value, as in Detectron.
"""

from dataclasses import dataclass

from blobgraph.experiments import fixed


@dataclass(frozen=True)
class BoxVoting:
    enabled: bool = fixed(False)
    vote_th: float = 0.8
    scoring_method: str = "ID"
    scoring_method_beta: float = 1.0


@dataclass(frozen=True)
class _Augmentation:
    enabled: bool = fixed(False)
    h_flip: bool = False
    scales: tuple[int, ...] = ()
    max_size: int = 4000
    scale_h_flip: bool = False
    scale_size_dep: bool = False
    aspect_ratios: tuple[float, ...] = ()
    aspect_ratio_h_flip: bool = False


@dataclass(frozen=True)
class BoxAugmentation(_Augmentation):
    score_heur: str = "UNION"
    coord_heur: str = "UNION"
    area_th_lo: float = 50**2
    area_th_hi: float = 180**2


@dataclass(frozen=True)
class MaskAugmentation(_Augmentation):
    heur: str = "SOFT_AVG"
    area_th: float = 180**2


@dataclass(frozen=True)
class KeypointAugmentation(MaskAugmentation):
    heur: str = "HM_AVG"


@dataclass(frozen=True)
class SingleLevelRpn:
    obsolete_keys = ("ON",)
    rpn_on: bool = fixed(True)
    sizes: tuple[int, ...] = fixed((64, 128, 256, 512))
    stride: int = fixed(16)
    aspect_ratios: tuple[float, ...] = fixed((0.5, 1.0, 2.0))


@dataclass(frozen=True)
class GroupNorm:
    num_groups: int = fixed(32)
    dim_per_gp: int = fixed(-1)
    epsilon: float = fixed(1e-5)


@dataclass(frozen=True)
class RetinaNet:
    retinanet_on: bool = fixed(False)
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
