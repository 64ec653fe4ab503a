"""The sections of TEST that trade time for precision. Each is off unless it is ENABLED."""

from dataclasses import dataclass
from typing import Literal

from blobgraph.detection.architecture import MAX_SIDE
from blobgraph.errors import require
from blobgraph.experiments import Section

BoxHeuristic = Literal["ID", "AVG", "UNION"]


@dataclass(frozen=True)
class Refinement(Section):
    enabled: bool = False


@dataclass(frozen=True)
class SoftNms(Refinement):
    group = "TEST.SOFT_NMS"
    method: Literal["linear", "gaussian"] = "linear"
    sigma: float = 0.5

    def check(self) -> None:
        self.limit("sigma", 1e-6)


@dataclass(frozen=True)
class BoxVoting(Refinement):
    group = "TEST.BBOX_VOTE"
    vote_th: float = 0.8
    scoring_method: Literal["ID", "AVG", "IOU_AVG", "GENERALIZED_AVG", "TEMP_AVG", "QUASI_SUM"] = (
        "ID"
    )
    scoring_method_beta: float = 1.0

    def check(self) -> None:
        self.limit("vote_th", 1e-6, 1)
        self.limit("scoring_method_beta", 0.01, 100)


@dataclass(frozen=True)
class Augmentation(Refinement):
    """The views of a picture that the model sees, besides the plain one."""

    h_flip: bool = False
    scales: tuple[int, ...] = ()
    max_size: int = 4000
    scale_h_flip: bool = False
    scale_size_dep: bool = False
    aspect_ratios: tuple[float, ...] = ()
    aspect_ratio_h_flip: bool = False

    def check(self) -> None:
        self.limit("scales max_size", 1, MAX_SIDE)
        self.limit("aspect_ratios", 0.1, 10)
        require(
            self.h_flip or self.scales or self.aspect_ratios,
            f"{self.group} is ENABLED, but has no views. Set its H_FLIP, SCALES or ASPECT_RATIOS.",
        )
        require(
            not self.scale_size_dep or isinstance(self, KeypointAugmentation),
            f"{self.key('scale_size_dep')} must be False. As in Detectron, only keypoints have it.",
        )


@dataclass(frozen=True)
class BoxAugmentation(Augmentation):
    group = "TEST.BBOX_AUG"
    score_heur: BoxHeuristic = "UNION"
    coord_heur: BoxHeuristic = "UNION"
    area_th_lo: float = 50**2
    area_th_hi: float = 180**2

    @property
    def is_union(self) -> bool:
        return self.score_heur == "UNION"

    def check(self) -> None:
        super().check()
        require(
            self.is_union == (self.coord_heur == "UNION"),
            "TEST.BBOX_AUG.SCORE_HEUR and COORD_HEUR must both be UNION, or neither.",
        )


@dataclass(frozen=True)
class MaskAugmentation(Augmentation):
    group = "TEST.MASK_AUG"
    heur: Literal["SOFT_AVG", "SOFT_MAX", "LOGIT_AVG"] = "SOFT_AVG"
    area_th: float = 180**2


@dataclass(frozen=True)
class KeypointAugmentation(Augmentation):
    group = "TEST.KPS_AUG"
    heur: Literal["HM_AVG", "HM_MAX"] = "HM_AVG"
    area_th: float = 180**2
