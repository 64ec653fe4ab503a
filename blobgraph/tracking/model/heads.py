"""The heads that score and move the anchors. They hold RPN.KWARGS.

A head has two halves: `kernels` sees the template alone, and so runs once for a whole video.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from blobgraph.errors import require
from blobgraph.modeling.parameter_info import ParameterTags
from blobgraph.models import Features
from blobgraph.tracking.model.layers import SiameseLayers
from blobgraph.tracking.model.necks import check_channels

Kernels = dict[str, Features]
"""The template's correlation kernels, by the prefix of the branch that uses each."""

_VALUES_PER_ANCHOR = {"cls": 2, "loc": 4}


def correlate(layers: SiameseLayers, op_type: str, x: Features, kernel: Features) -> Features:
    y = getattr(layers.model.net, op_type)([x.blob, kernel.blob], layers.output("xcorr"))
    channels = x.channels if op_type == "XCorrDepthwise" else kernel.channels // x.channels
    return Features(y, channels, x.side and kernel.side and x.side - kernel.side + 1)


class DepthwiseBranch(NamedTuple):
    layers: SiameseLayers
    hidden: int
    kernel_size: int = 3

    def _prepared(self, x: Features, name: str) -> Features:
        require(self.hidden > 0, f"{self.layers.prefix[:-1]} cannot have {self.hidden} channels.")
        y = self.layers.normalized_conv(x, name, 0, self.hidden, self.kernel_size)
        return self.layers.relu(y)

    def kernels(self, z: Features) -> Kernels:
        return {self.layers.prefix: self._prepared(z, "conv_kernel")}

    def correlation(self, kernels: Kernels, x: Features) -> Features:
        search = self._prepared(x, "conv_search")
        return correlate(self.layers, "XCorrDepthwise", search, kernels[self.layers.prefix])

    def head(self, correlation: Features, channels: int) -> Features:
        y = self.layers.relu(self.layers.normalized_conv(correlation, "head", 0, self.hidden, 1))
        return self.layers.conv(y, "head.3", channels, 1, bias=True)


class Head:
    scope: ClassVar[str]
    """How the names of its parameters start."""

    def kernels(self, layers: SiameseLayers, levels: list[Features]) -> Kernels:
        raise NotImplementedError

    def predict(
        self, layers: SiameseLayers, kernels: Kernels, levels: list[Features], name: str
    ) -> Features:
        """The output "cls" or "loc", in which the anchor is the fastest part of the channel."""
        raise NotImplementedError


@dataclass(frozen=True)
class AnchorHead(Head):
    anchor_num: int = 5

    scope = "rpn_head"


def _only(levels: list[Features], key: str, stated: int | None) -> Features:
    require(len(levels) == 1, f"{len(levels)} levels are used, so RPN.TYPE must be MultiRPN.")
    check_channels(f"RPN.KWARGS.{key}", stated, levels)
    return levels[0]


@dataclass(frozen=True)
class DepthwiseRPN(AnchorHead):
    in_channels: int | None = None
    out_channels: int = 256

    def kernels(self, layers: SiameseLayers, levels: list[Features]) -> Kernels:
        z = _only(levels, "in_channels", self.in_channels)
        cls, loc = (DepthwiseBranch(layers.within(n), self.out_channels) for n in ("cls", "loc"))
        return cls.kernels(z) | loc.kernels(z)

    def predict(
        self, layers: SiameseLayers, kernels: Kernels, levels: list[Features], name: str
    ) -> Features:
        branch = DepthwiseBranch(layers.within(name), self.out_channels)
        channels = _VALUES_PER_ANCHOR[name] * self.anchor_num
        return branch.head(branch.correlation(kernels, levels[0]), channels)


@dataclass(frozen=True)
class UPChannelRPN(AnchorHead):
    feature_in: int | None = None

    def kernels(self, layers: SiameseLayers, levels: list[Features]) -> Kernels:
        z = _only(levels, "feature_in", self.feature_in)
        return {
            name: layers.conv(z, f"template_{name}_conv", n * self.anchor_num * z.channels, 3, True)
            for name, n in _VALUES_PER_ANCHOR.items()
        }

    def predict(
        self, layers: SiameseLayers, kernels: Kernels, levels: list[Features], name: str
    ) -> Features:
        x = layers.conv(levels[0], f"search_{name}_conv", levels[0].channels, 3, bias=True)
        y = correlate(layers.within(name), "XCorr", x, kernels[name])
        return layers.conv(y, "loc_adjust", y.channels, 1, bias=True) if name == "loc" else y


@dataclass(frozen=True)
class MultiRPN(AnchorHead):
    in_channels: tuple[int, ...] | None = None
    weighted: bool = False

    def _parts(
        self, layers: SiameseLayers, levels: list[Features]
    ) -> list[tuple[DepthwiseRPN, SiameseLayers, list[Features]]]:
        return [
            (DepthwiseRPN(self.anchor_num, None, x.channels), layers.within(f"rpn{number}"), [x])
            for number, x in enumerate(levels, 2)
        ]

    def kernels(self, layers: SiameseLayers, levels: list[Features]) -> Kernels:
        check_channels("RPN.KWARGS.in_channels", self.in_channels, levels)
        kernels: Kernels = {}
        for head, inner, level in self._parts(layers, levels):
            kernels |= head.kernels(inner, level)
        return kernels

    def predict(
        self, layers: SiameseLayers, kernels: Kernels, levels: list[Features], name: str
    ) -> Features:
        parts = self._parts(layers, levels)
        outputs = [head.predict(inner, kernels, level, name) for head, inner, level in parts]
        require(
            len({y.side for y in outputs}) == 1,
            "All of BACKBONE.KWARGS.used_layers must have the stride 8.",
        )
        net, blobs, result = layers.model.net, [y.blob for y in outputs], layers.output(name)
        if not self.weighted:
            total = net.Sum(blobs, layers.output(f"{name}_sum"))
            return outputs[0]._replace(blob=net.Scale(total, result, scale=1 / len(blobs)))
        logits = layers.parameter(
            f"{name}_weight", (len(blobs),), ParameterTags.WEIGHT, "ConstantFill", value=1.0
        )
        shares = [layers.output(f"{name}_share{index}") for index in range(len(blobs))]
        net.Split(net.Softmax(logits, layers.output(f"{name}_shares"), axis=0), shares, axis=0)
        terms = [blob for pair in zip(blobs, shares) for blob in pair]
        return outputs[0]._replace(blob=net.WeightedSum(terms, result, grad_on_w=True))


HEADS: dict[str, type[AnchorHead]] = {
    "DepthwiseRPN": DepthwiseRPN,
    "UPChannelRPN": UPChannelRPN,
    "MultiRPN": MultiRPN,
}
