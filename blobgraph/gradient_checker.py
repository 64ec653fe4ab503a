"""Checking gradients against finite differences."""

from blobgraph.train.gradient_checks import GradientChecker, NetGradientChecker

__all__ = ["GradientChecker", "NetGradientChecker"]
