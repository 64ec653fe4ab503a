"""ResNet and ResNeXt, with the blob names that Caffe2 gives them, so that its checkpoints load."""

from typing import Any

from blobgraph import brew
from blobgraph.core import BlobReference
from blobgraph.errors import require
from blobgraph.model_helper import ModelHelper
from blobgraph.models import RESNET_BLOCKS

__all__ = [
    "RESNEXT_BLOCK_CONFIG",
    "RESNEXT_STRIDES",
    "ResNetBuilder",
    "create_resnet50",
    "create_resnet_32x32",
    "create_resnext",
]

Blob = str | BlobReference

RESNEXT_BLOCK_CONFIG = {**RESNET_BLOCKS, 200: (3, 24, 36, 3)}
"""The number of blocks in each stage, by the number of layers."""

RESNEXT_STRIDES = [1, 2, 2, 2]


class ResNetBuilder:
    """Adds layers and residual blocks, each after `prev_blob`, which then is its output."""

    def __init__(
        self,
        model: ModelHelper,
        prev_blob: Blob,
        no_bias: bool | int,
        is_test: bool,
        bn_epsilon: float = 1e-5,
        bn_momentum: float = 0.9,
    ) -> None:
        self.model, self.prev_blob = model, prev_blob
        self.no_bias, self.is_test = no_bias, is_test
        self.bn_epsilon, self.bn_momentum = bn_epsilon, bn_momentum
        self.comp_count = 0  # the blocks so far
        self.comp_idx = 0  # the convolutions so far in this block

    def add_conv(
        self,
        in_filters: int,
        out_filters: int,
        kernel: int,
        stride: int = 1,
        group: int = 1,
        pad: int = 0,
    ) -> Blob:
        self.comp_idx += 1
        layout = self.prev_blob, self._name("conv"), in_filters, out_filters, kernel
        self.prev_blob = self._conv(*layout, stride=stride, group=group, pad=pad)
        return self.prev_blob

    def add_relu(self) -> Blob:
        self.prev_blob = brew.relu(self.model, self.prev_blob, self.prev_blob)
        return self.prev_blob

    def add_spatial_bn(self, num_filters: int) -> Blob:
        self.prev_blob = self._normalize(self.prev_blob, self._name("spatbn"), num_filters)
        return self.prev_blob

    def add_bottleneck(
        self,
        input_filters: int,
        base_filters: int,
        output_filters: int,
        stride: int = 1,
        group: int = 1,
        spatial_batch_norm: bool = True,
    ) -> int:
        """A block of a 1 x 1, a 3 x 3 and a 1 x 1 convolution. It returns `output_filters`."""
        self.comp_idx, shortcut = 0, self.prev_blob
        self._add_unit(spatial_batch_norm, input_filters, base_filters, 1)
        self.add_relu()
        self._add_unit(spatial_batch_norm, base_filters, base_filters, 3, stride, group)
        self.add_relu()
        self._add_unit(spatial_batch_norm, base_filters, output_filters, 1)
        if output_filters != input_filters or stride != 1:
            shortcut = self._project(shortcut, input_filters, output_filters, stride)
            if spatial_batch_norm:
                shortcut = self._normalize(shortcut, self._shortcut("_spatbn"), output_filters)
        self._end_block(shortcut)
        return output_filters

    def add_simple_block(
        self,
        input_filters: int,
        num_filters: int,
        down_sampling: bool = False,
        spatial_batch_norm: bool = True,
    ) -> None:
        """A block of two 3 x 3 convolutions."""
        self.comp_idx, shortcut, stride = 0, self.prev_blob, 2 if down_sampling else 1
        self._add_unit(spatial_batch_norm, input_filters, num_filters, 3, stride)
        self.add_relu()
        self._add_unit(spatial_batch_norm, num_filters, num_filters, 3)
        if num_filters != input_filters or down_sampling:
            shortcut = self._project(shortcut, input_filters, num_filters, stride)
            if spatial_batch_norm:
                name = self._shortcut("_spatbn")
                shortcut = brew.spatial_bn(
                    self.model, shortcut, name, num_filters, epsilon=1e-3, is_test=self.is_test
                )
        self._end_block(shortcut)

    def _name(self, kind: str) -> str:
        return f"comp_{self.comp_count}_{kind}_{self.comp_idx}"

    def _shortcut(self, suffix: str = "") -> str:
        return f"shortcut_projection_{self.comp_count}{suffix}"

    def _conv(self, *layout: Any, **window: Any) -> Blob:
        window["weight_init"] = "MSRAFill", {}
        return brew.conv(self.model, *layout, no_bias=self.no_bias, **window)

    def _normalize(self, blob: Blob, name: str, filters: int) -> Blob:
        settings: dict[str, Any] = {"epsilon": self.bn_epsilon, "momentum": self.bn_momentum}
        return brew.spatial_bn(self.model, blob, name, filters, **settings, is_test=self.is_test)

    def _add_unit(
        self,
        normalized: bool,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        group: int = 1,
    ) -> None:
        self.add_conv(inputs, outputs, kernel, stride, group, pad=kernel // 2)
        if normalized:
            self.add_spatial_bn(outputs)

    def _project(self, blob: Blob, inputs: int, outputs: int, stride: int) -> Blob:
        return self._conv(blob, self._shortcut(), inputs, outputs, 1, stride=stride)

    def _end_block(self, shortcut: Blob) -> None:
        self.prev_blob = brew.sum(self.model, [shortcut, self.prev_blob], self._name("sum"))
        self.comp_idx += 1
        self.add_relu()
        self.comp_count += 1


def create_resnet_32x32(
    model: ModelHelper,
    data: Blob,
    num_input_channels: int,
    num_groups: int,
    num_labels: int,
    is_test: bool = False,
) -> BlobReference:
    """The ResNet for CIFAR, with 2 x `num_groups` blocks in each of three stages; its softmax."""
    stem = brew.conv(model, data, "conv1", num_input_channels, 16, kernel=3, stride=1)
    stem = brew.spatial_bn(model, stem, "conv1_spatbn", 16, epsilon=1e-3, is_test=is_test)
    builder = ResNetBuilder(model, brew.relu(model, stem, "relu1"), no_bias=0, is_test=is_test)
    channels = 16
    for filters in 16, 32, 64:
        for _ in range(2 * num_groups):
            builder.add_simple_block(channels, filters, down_sampling=filters != channels)
            channels = filters
    pooled = brew.average_pool(model, builder.prev_blob, "final_avg", kernel=8, stride=1)
    return brew.softmax(model, brew.fc(model, pooled, "last_out", 64, num_labels), "softmax")


def create_resnext(
    model: ModelHelper,
    data: Blob,
    num_input_channels: int,
    num_labels: int,
    num_layers: int,
    num_groups: int,
    num_width_per_group: int,
    label: Blob | None = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: bool | int = 1,
    conv1_kernel: int = 7,
    conv1_stride: int = 2,
    final_avg_kernel: int = 7,
    log: Any = None,
    bn_epsilon: float = 1e-5,
    bn_momentum: float = 0.9,
) -> Any:
    """A ResNeXt. It returns the softmax; with a `label` also the loss; with `no_loss` the scores.

    Every depth is made of bottleneck blocks, as in Caffe2. Nothing is written to `log`.
    """
    require(
        num_layers in RESNEXT_BLOCK_CONFIG,
        f"num_layers is one of {list(RESNEXT_BLOCK_CONFIG)}, not {num_layers}.",
    )
    builder = ResNetBuilder(model, data, no_bias, is_test, bn_epsilon, bn_momentum)
    stem = builder._conv(
        data, "conv1", num_input_channels, 64, conv1_kernel, stride=conv1_stride, pad=3
    )
    stem = builder._normalize(stem, "conv1_spatbn_relu", 64)
    stem = brew.relu(model, stem, stem)
    builder.prev_blob = brew.max_pool(model, stem, "pool1", kernel=3, stride=2, pad=1)
    channels, width = 64, num_groups * num_width_per_group
    for stage, blocks in enumerate(RESNEXT_BLOCK_CONFIG[num_layers]):
        outputs = (256 if num_layers >= 50 else 64) * 2**stage
        for block in range(blocks):
            stride = RESNEXT_STRIDES[stage] if block == 0 else 1
            channels = builder.add_bottleneck(
                channels, width * 2**stage, outputs, stride, num_groups
            )
    window = {"kernel": final_avg_kernel, "stride": 1, "global_pooling": True}
    pooled = brew.average_pool(model, builder.prev_blob, "final_avg", **window)
    scores = brew.fc(model, pooled, f"last_out_L{num_labels}", channels, num_labels)
    if no_loss:
        return scores
    if label is None:
        return brew.softmax(model, scores, "softmax")
    return model.SoftmaxWithLoss([scores, label], ["softmax", "loss"])


def create_resnet50(
    model: ModelHelper,
    data: Blob,
    num_input_channels: int,
    num_labels: int,
    label: Blob | None = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: bool | int = 0,
    conv1_kernel: int = 7,
    conv1_stride: int = 2,
    final_avg_kernel: int = 7,
) -> Any:
    """ResNet-50, which is the ResNeXt with one group of width 64; see `create_resnext`."""
    head, stem = (label, is_test, no_loss), (no_bias, conv1_kernel, conv1_stride)
    return create_resnext(
        model, data, num_input_channels, num_labels, 50, 1, 64, *head, *stem, final_avg_kernel
    )
