"""ShuffleNet V2 (Ma et al., 2018), with the blob names that Caffe2 gives it."""

from typing import Any

from blobgraph import brew
from blobgraph.core import BlobReference
from blobgraph.errors import require
from blobgraph.model_helper import ModelHelper

__all__ = ["OUTPUT_CHANNELS", "ShuffleNetV2Builder", "create_shufflenet"]

Blob = str | BlobReference

OUTPUT_CHANNELS = {
    "0.5x": [24, 48, 96, 192, 1024],
    "1.0x": [24, 116, 232, 464, 1024],
    "1.5x": [24, 176, 352, 704, 1024],
    "2.0x": [24, 244, 488, 976, 2048],
}
"""The channels of each stage, by the width."""

_REPEATS = 3, 7, 3
_MSRA: tuple[str, dict[str, Any]] = "MSRAFill", {}


class ShuffleNetV2Builder:
    """`create` adds the net for images of 224 pixels, after which `last_out` has the scores."""

    def __init__(
        self,
        model: ModelHelper,
        data: Blob,
        num_input_channels: int,
        num_labels: int,
        num_groups: int = 2,
        width: str = "1.0x",
        is_test: bool = False,
        detection: bool = False,
        bn_epsilon: float = 1e-5,
    ) -> None:
        require(
            width in OUTPUT_CHANNELS, f"The width is one of {[*OUTPUT_CHANNELS]}, not {width!r}."
        )
        require(not detection, "ShuffleNet's variant for detection is not supported.")
        self.model, self.prev_blob = model, data
        self.num_input_channels, self.num_labels = num_input_channels, num_labels
        self.num_groups, self.output_channels = num_groups, OUTPUT_CHANNELS[width]
        self.is_test, self.bn_epsilon = is_test, bn_epsilon

    def create(self) -> None:
        model, (channels, *stages, last) = self.model, self.output_channels
        x = self._conv(
            self.prev_blob, "stage1_conv", self.num_input_channels, channels, 3, stride=2
        )
        x = brew.max_pool(model, x, "stage1_pool", kernel=3, stride=2)
        for stage, (outputs, repeats) in enumerate(zip(stages, _REPEATS), 2):
            x, channels = self._halving(x, f"stage{stage}_stride2", channels, outputs), outputs
            for repeat in range(1, repeats + 1):
                x = self._unit(x, f"stage{stage}_stride1_repeat{repeat}", channels)
        self.prev_blob = model.AveragePool(
            self._conv(x, "conv5", channels, last, 1), "avg_pool", kernel=7
        )
        name = f"last_out_L{self.num_labels}"
        self.last_out = brew.fc(model, self.prev_blob, name, last, self.num_labels)

    def _halving(self, x: Blob, name: str, inputs: int, outputs: int) -> BlobReference:
        left = self._depthwise(x, f"{name}left_dwconv", inputs, stride=2)
        left = self._pointwise(left, f"{name}_left_conv1", inputs, outputs // 2)
        return self._shuffled(left, self._branch(x, name, inputs, outputs // 2, stride=2), name)

    def _unit(self, x: Blob, name: str, channels: int) -> BlobReference:
        left, right = self.model.net.Split(x, [f"{name}_left", f"{name}_right"])
        half = channels // 2
        return self._shuffled(left, self._branch(right, name, half, half, stride=1), name)

    def _branch(self, x: Blob, name: str, inputs: int, outputs: int, stride: int) -> BlobReference:
        x = self._pointwise(x, f"{name}_right_conv1", inputs, outputs)
        x = self._depthwise(x, f"{name}_right_dwconv", outputs, stride)
        return self._pointwise(x, f"{name}_right_conv2", outputs, outputs)

    def _shuffled(self, left: Blob, right: Blob, name: str) -> BlobReference:
        joined = brew.concat(self.model, [right, left], f"{name}_concat")
        mixed: BlobReference = self.model.net.ChannelShuffle(
            joined, f"{name}_ch_shuffle", group=self.num_groups
        )
        return mixed

    def _pointwise(self, x: Blob, name: str, inputs: int, outputs: int) -> BlobReference:
        x = self._normalize(self._conv(x, name, inputs, outputs, 1), name, outputs)
        return brew.relu(self.model, x, x)

    def _depthwise(self, x: Blob, name: str, channels: int, stride: int) -> BlobReference:
        x = self._conv(x, name, channels, channels, 3, group=channels, stride=stride, pad=1)
        return self._normalize(x, name, channels)

    def _conv(
        self, x: Blob, name: str, inputs: int, outputs: int, kernel: int, **window: Any
    ) -> BlobReference:
        return brew.conv(self.model, x, name, inputs, outputs, kernel, _MSRA, **window)

    def _normalize(self, x: Blob, name: str, channels: int) -> BlobReference:
        return brew.spatial_bn(
            self.model, x, f"{name}_bn", channels, epsilon=self.bn_epsilon, is_test=self.is_test
        )


def create_shufflenet(
    model: ModelHelper,
    data: Blob,
    num_input_channels: int,
    num_labels: int,
    label: Blob | None = None,
    is_test: bool = False,
    no_loss: bool = False,
) -> Any:
    """With a label, the probabilities and the loss. With none, or with `no_loss`, the scores."""
    builder = ShuffleNetV2Builder(model, data, num_input_channels, num_labels, is_test=is_test)
    builder.create()
    if no_loss or label is None:
        return builder.last_out
    return model.SoftmaxWithLoss([builder.last_out, label], ["softmax", "loss"])
