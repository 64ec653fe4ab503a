"""A model that adds layers under Detectron's names, and keeps track of their widths."""

from collections.abc import Sequence
from typing import Any

from blobgraph import brew
from blobgraph.core import BlobReference, Net, ScopedBlobReference
from blobgraph.detection.config import Config, Stage
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling.initializers import Initializer
from blobgraph.models import Features

SCOPE = "gpu_0"
"""Every blob lies in this name scope, on any device and in every process."""
QUEUE = "roi_blobs_queue"

Fill = tuple[str, dict[str, Any]]
XAVIER: Fill = ("XavierFill", {})
MSRA: Fill = ("MSRAFill", {})


def gaussian(deviation: float) -> Fill:
    return "GaussianFill", {"std": deviation}


def scoped(name: str) -> str:
    return f"{SCOPE}/{name}"


def unscoped(blob: str | BlobReference) -> str:
    return str(blob).removeprefix(f"{SCOPE}/")


class DetectionModel(ModelHelper):
    """A net for training or for inference, with its parameters, losses and metrics."""

    def __init__(self, config: Config, is_training: bool, is_padded: bool) -> None:
        super().__init__(config.model.type)
        self.config, self.is_training = config, is_training
        self.is_padded = is_padded
        """Whether the box head has a fixed number of rows, and RoIs are not sorted into levels."""
        self.losses: list[BlobReference] = []
        self.metrics: list[BlobReference] = []
        self.momenta: list[BlobReference] = []
        self.group_norm_scales: list[BlobReference] = []
        self.pyramid: dict[int, Features] = {}
        """The body's features, by level. A C4 body has only level 4."""
        self.body_size = 0
        """How many of the net's first operators compute those."""
        self.res5: Features | None = None
        """The box head's features of each RoI, if a mask head can share them."""
        self.inputs: list[BlobReference] = []
        """For inference: `data`, and then `im_info` for an RPN, or `rois` if they are given."""
        self.outputs: list[BlobReference] = []
        """For inference: `rois`, `cls_prob` and `bbox_pred`. An RPN alone gives each level's RoIs
        and then their scores, and RetinaNet each level's probabilities and then its deltas."""
        self.head_nets: dict[str, Net] = {}
        """For inference: the nets "mask" and "keypoint", which run on the final boxes."""

    @property
    def stage(self) -> Stage:
        return self.config.train if self.is_training else self.config.test

    def conv(
        self,
        x: Features,
        name: str,
        channels: int,
        kernel: int,
        fill: Fill = XAVIER,
        owner: str | None = None,
        bias: float = 0.0,
        **arguments: Any,
    ) -> Features:
        """A convolution that pads to keep the size. It may use the parameters of an `owner`."""
        pad = kernel // 2 * arguments.get("dilation", 1)
        if owner in (None, name):
            fills = fill, ("ConstantFill", {"value": bias}) if bias else None
            y = brew.conv(
                self, x.blob, name, x.channels, channels, kernel, *fills, pad=pad, **arguments
            )
        else:
            inputs = [x.blob, f"{owner}_w", f"{owner}_b"]
            y = self.net.Conv(inputs, name, kernel=kernel, pad=pad, **arguments)
        return Features(y, channels)

    def conv_unit(
        self,
        x: Features,
        name: str,
        channels: int,
        kernel: int,
        fill: Fill,
        uses_gn: bool,
        **arguments: Any,
    ) -> Features:
        """A convolution that is followed either by its bias or by GroupNorm."""
        y = self.conv(x, name, channels, kernel, fill, no_bias=uses_gn, **arguments)
        return self.group_norm(y) if uses_gn else y

    def group_norm(self, x: Features) -> Features:
        settings, name = self.config.group_norm, f"{unscoped(x.blob)}_gn"
        groups = settings.groups_of(x.channels)
        y = brew.spatial_gn(self, x.blob, name, x.channels, group=groups, epsilon=settings.epsilon)
        self.group_norm_scales.append(ScopedBlobReference(f"{name}_s"))
        return x._replace(blob=y)

    def enlarge(
        self, x: Features, name: str, channels: int, kernel: int, fill: Fill, factor: int = 2
    ) -> Features:
        """A transposed convolution that multiplies the size by `factor`."""
        window: dict[str, Any] = {"stride": factor, "pad": (kernel - factor) // 2}
        y = brew.conv_transpose(self, x.blob, name, x.channels, channels, kernel, fill, **window)
        return Features(y, channels)

    def fc(self, x: Features, name: str, channels: int, fill: Fill = XAVIER) -> Features:
        return Features(brew.fc(self, x.blob, name, x.channels, channels, fill), channels)

    def affine(self, x: Features, name: str, in_place: bool) -> Features:
        """A frozen batch normalization."""
        scale, bias = (
            self.constant(f"{name}_{suffix}", [x.channels], "ConstantFill", value=value)
            for suffix, value in (("s", 1.0), ("b", 0.0))
        )
        y = self.net.AffineChannel([x.blob, scale, bias], x.blob if in_place else name)
        return x._replace(blob=y)

    def constant(self, name: str, shape: Sequence[int], fill: str, **values: Any) -> BlobReference:
        """A parameter that is saved and loaded, but never trained."""
        return self.create_param(name, shape, Initializer(fill, **values), "COMPUTED_PARAM")

    def relu(self, x: Features) -> Features:
        return x._replace(blob=self.net.Relu(x.blob, x.blob))

    def freeze(self, x: Features) -> None:
        """Stop gradients at x, so that the layers before it are not trained."""
        self.net.StopGradient(x.blob, x.blob)

    def input(self, name: str, channels: int) -> Features:
        return Features(ScopedBlobReference(name), channels)
