"""Sections of Detectron's configuration that can only stay as they are.

They are listed so that a file which changes them hears that, and not that the key is unknown.
"""

from dataclasses import dataclass

from blobgraph.experiments import fixed


@dataclass(frozen=True)
class BoxVoting:
    enabled: bool = fixed(False)
    vote_th: float = fixed(0.8)
    scoring_method: str = fixed("ID")


@dataclass(frozen=True)
class Augmentation:
    enabled: bool = fixed(False)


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
