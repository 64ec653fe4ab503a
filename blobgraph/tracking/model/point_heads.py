"""NanoTrack's anchor-free head, which holds BAN.KWARGS.

Each point of the score map gives a score, and its distances to the four sides of the box.
"""

from dataclasses import dataclass

from blobgraph.errors import require
from blobgraph.models import Features
from blobgraph.tracking.model.heads import Head, Kernels, correlate
from blobgraph.tracking.model.layers import SiameseLayers
from blobgraph.tracking.model.necks import center_crop, check_channels

_CENTER_SIDE = 4
_TOWER_DEPTH = 6
# For each output: its name in the correlations, its tower, its last layer and its channels.
_BRANCHES = {
    "cls": ("cls", "cls_tower", "cls_logits", 2),
    "loc": ("reg", "bbox_tower", "bbox_pred", 4),
}


@dataclass(frozen=True)
class DepthwiseBAN(Head):
    in_channels: int | None = None
    out_channels: int = 96

    scope = "ban_head"

    def __post_init__(self) -> None:
        require(self.out_channels > 0, "BAN.KWARGS.out_channels must be positive.")

    def _prepared(self, layers: SiameseLayers, x: Features, name: str) -> Features:
        y = layers.conv(x, f"{name}.0", self.out_channels, 1, bias=True)
        return layers.batch_norm(y, f"{name}.1")

    def kernels(self, layers: SiameseLayers, levels: list[Features]) -> Kernels:
        require(len(levels) == 1, f"DepthwiseBAN takes one level, but {len(levels)} are used.")
        check_channels("BAN.KWARGS.in_channels", self.in_channels, levels)
        (z,), kernels = levels, {}
        require(
            (z.side or 0) >= _CENTER_SIDE,
            f"The template's map has a side of {z.side}, but DepthwiseBAN needs {_CENTER_SIDE}.",
        )
        center = center_crop(layers, z, _CENTER_SIDE)
        for branch, *_ in _BRANCHES.values():
            pixelwise, depthwise = (layers.within(f"corr_{kind}_{branch}") for kind in ("pw", "dw"))
            cells = self._prepared(pixelwise, z, "conv_kernel")
            kernels[pixelwise.prefix] = _as_filters(pixelwise, cells)
            kernels[depthwise.prefix] = self._prepared(depthwise, center, "conv_kernel")
        return kernels

    def predict(
        self, layers: SiameseLayers, kernels: Kernels, levels: list[Features], name: str
    ) -> Features:
        (branch, tower, last, channels), net = _BRANCHES[name], layers.model.net
        parts = (
            self._pixelwise(layers.within(f"corr_pw_{branch}"), kernels, levels[0]),
            self._depthwise(layers.within(f"corr_dw_{branch}"), kernels, levels[0]),
        )
        outputs = [layers.output(f"corr_{branch}"), layers.output(f"corr_{branch}_widths")]
        both, _ = net.Concat([part.blob for part in parts], outputs, axis=1)
        x = Features(both, sum(part.channels for part in parts), parts[0].side)
        x = layers.conv(x, f"down_{branch}.0", self.out_channels, 1, bias=True)
        for block in range(_TOWER_DEPTH):
            x = _separable_conv(layers, x, tower, 5 * block, kernel=3, pad=1)
        y = layers.conv(x, f"{last}.0", channels, 1, bias=True)
        return y if name == "cls" else y._replace(blob=net.Exp(y.blob, layers.output("distances")))

    def _pixelwise(self, layers: SiameseLayers, kernels: Kernels, x: Features) -> Features:
        """A channel for each cell of the template, which says how like it each place is."""
        x = self._prepared(layers, x, "conv_search")
        y = correlate(layers, "XCorr", x, kernels[layers.prefix])
        inner = layers.within("CA_layer")
        y = inner.squeeze_and_excite(y, ("fc1", "fc2"), y.channels, "Sigmoid", kernel=(1, 1))
        return _separable_conv(layers, y, "conv", 0, kernel=2, bias=True)

    def _depthwise(self, layers: SiameseLayers, kernels: Kernels, x: Features) -> Features:
        x = self._prepared(layers, x, "conv_search")
        padded = layers.model.net.PadImage(x.blob, layers.output("padded"), pad=1)
        x = Features(padded, x.channels, x.side and x.side + 2)
        return correlate(layers, "XCorrDepthwise", x, kernels[layers.prefix])


def _as_filters(layers: SiameseLayers, z: Features) -> Features:
    """Each cell of the map as a 1x1 filter, in the form that XCorr takes."""
    net, channels = layers.model.net, z.channels * (z.side or 0) ** 2
    cells = net.Transpose(z.blob, layers.output("cells"), axes=[0, 2, 3, 1])
    outputs = [layers.output("filters"), layers.output("cells_shape")]
    return Features(net.Reshape(cells, outputs, shape=[-1, channels, 1, 1])[0], channels, 1)


def _separable_conv(
    layers: SiameseLayers,
    x: Features,
    name: str,
    at: int,
    kernel: int,
    pad: int = 0,
    bias: bool = False,
) -> Features:
    """Five items of a sequence: a depthwise and a pointwise convolution, with ReLU6 between."""
    y = layers.normalized_conv(x, name, at, x.channels, kernel, pad=pad, group=x.channels)
    y = layers.conv(layers.relu6(y), f"{name}.{at + 3}", x.channels, 1, bias)
    return layers.batch_norm(y, f"{name}.{at + 4}")
