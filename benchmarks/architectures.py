"""Nine architectures that strain different operators. Each gives scores, with the classes last."""

from collections.abc import Callable
from typing import NamedTuple

from blobgraph import brew
from blobgraph.core import BlobReference
from blobgraph.model_helper import ModelHelper

CLASSES = 1000


class Flow(NamedTuple):
    """A blob of a model and its number of channels. Each method adds a layer after it."""

    model: ModelHelper
    is_test: bool
    blob: BlobReference | str
    width: int

    def _name(self) -> str:
        return f"layer{len(self.model.Proto().op)}"

    def layer(self, add: Callable[..., object], *sizes: int, **arguments: object) -> "Flow":
        """A layer of brew's."""
        outputs = add(self.model, self.blob, self._name(), *sizes, **arguments)
        return self._replace(blob=outputs[0] if isinstance(outputs, tuple) else outputs)

    def op(self, op_type: str, *others: "Flow", **arguments: object) -> "Flow":
        inputs = [self.blob, *(other.blob for other in others)]
        return self._replace(blob=getattr(self.model, op_type)(inputs, self._name(), **arguments))

    def to(
        self, width: int, add: Callable[..., object], *sizes: int, **arguments: object
    ) -> "Flow":
        """A layer that changes the width."""
        return self.layer(add, self.width, width, *sizes, **arguments)._replace(width=width)

    def conv(self, width: int, kernel: int = 1, **arguments: object) -> "Flow":
        return self.to(width, brew.conv, kernel, **{"pad": kernel // 2} | arguments)

    def conv_bn(self, width: int, kernel: int = 1, **arguments: object) -> "Flow":
        return self.conv(width, kernel, no_bias=True, **arguments).batch_norm()

    def fc(self, width: int, axis: int = 1) -> "Flow":
        return self.to(width, brew.fc, axis=axis)

    def batch_norm(self, scale: float = 1.0) -> "Flow":
        return self.layer(brew.spatial_bn, self.width, init_scale=scale, is_test=self.is_test)

    def layer_norm(self, axis: int) -> "Flow":
        return self.layer(brew.layer_norm, self.width, axis=axis, epsilon=1e-5)

    def relu(self) -> "Flow":
        return self.op("Relu")

    def swish(self) -> "Flow":
        return self.op("Swish")

    def joined(self, other: "Flow") -> "Flow":
        blob = brew.concat(self.model, [self.blob, other.blob], self._name(), axis=1)
        return self._replace(blob=blob, width=self.width + other.width)

    def pooled(self) -> "Flow":
        return self.op("AveragePool", global_pooling=True)

    def feed_forward(self, axis: int) -> "Flow":
        return self.fc(4 * self.width, axis).op("Gelu").fc(self.width, axis)


def _stem(x: Flow) -> Flow:
    return x.conv_bn(64, 7, stride=2).relu().op("MaxPool", kernel=3, stride=2, pad=1)


def squeezenet(x: Flow) -> Flow:
    x = x.conv(64, 3, stride=2, pad=0).relu()
    for stage in (16, 16), (32, 32), (48, 48, 64, 64):
        x = x.op("MaxPool", kernel=3, stride=2)
        for narrow in stage:
            x = x.conv(narrow).relu()
            x = x.conv(4 * narrow).relu().joined(x.conv(4 * narrow, 3).relu())
    return x.conv(CLASSES).relu().pooled().op("Flatten")


def densenet(x: Flow) -> Flow:
    x, growth = _stem(x), 32
    for stage, depth in enumerate((6, 12, 24, 16)):
        if stage:
            x = x.batch_norm().relu().conv(x.width // 2, no_bias=True)
            x = x.op("AveragePool", kernel=2, stride=2)
        for _ in range(depth):
            y = x.batch_norm().relu().conv_bn(4 * growth).relu()
            x = x.joined(y.conv(growth, 3, no_bias=True))
    return x.batch_norm().relu().pooled().fc(CLASSES)


def _inverted_residual(x: Flow, width: int, kernel: int, stride: int, expansion: int) -> Flow:
    y = x.conv_bn(expansion * x.width).swish() if expansion > 1 else x
    y = y.conv_bn(y.width, kernel, stride=stride, group=y.width).swish()
    gate = y.pooled().conv(x.width // 4).swish().conv(y.width).op("Sigmoid")
    y = y.op("Mul", gate).conv_bn(width)
    return y.op("Add", x) if stride == 1 and width == x.width else y


def efficientnet(x: Flow) -> Flow:
    x = _inverted_residual(x.conv_bn(32, 3, stride=2).swish(), 16, 3, 1, expansion=1)
    widths, depths = (24, 40, 80, 112, 192, 320), (2, 2, 3, 3, 4, 1)
    kernels, strides = (3, 5, 3, 5, 5, 3), (2, 2, 2, 1, 2, 1)
    for width, depth, kernel, stride in zip(widths, depths, kernels, strides):
        for block in range(depth):
            x = _inverted_residual(x, width, kernel, 1 if block else stride, expansion=6)
    return x.conv_bn(1280).swish().pooled().fc(CLASSES)


def resnext(x: Flow) -> Flow:
    x = _stem(x)
    for stage, depth in enumerate((3, 4, 6, 3)):
        for block in range(depth):
            width, stride = 256 << stage, 2 if stage and not block else 1
            y = x.conv_bn(width // 2).relu().conv_bn(width // 2, 3, stride=stride, group=32).relu()
            # With small branches, rounding does not part the engines within a few steps.
            y = y.conv(width, no_bias=True).batch_norm(scale=0.1)
            x = y.op("Add", x if block else x.conv_bn(width, stride=stride)).relu()
    return x.pooled().fc(CLASSES)


def _u_level(x: Flow, width: int, levels_below: int) -> Flow:
    def convolved_twice(x: Flow) -> Flow:
        for _ in range(2):
            x = x.conv(width, 3).layer(brew.spatial_gn, width, group=8).op("LeakyRelu", alpha=0.1)
        return x

    x = convolved_twice(x)
    if not levels_below:
        return x
    below = _u_level(x.op("MaxPool", kernel=2, stride=2), 2 * width, levels_below - 1)
    return convolved_twice(below.to(width, brew.conv_transpose, 2, stride=2).joined(x))


def unet(x: Flow) -> Flow:
    return _u_level(x, 32, levels_below=3).conv(2).op("Transpose", axes=[0, 2, 3, 1])


def convnext(x: Flow) -> Flow:
    """The norms between the stages are left out."""
    for stage, depth in enumerate((2, 2, 6, 2)):
        patch = 2 if stage else 4
        x = x.conv(48 << stage, patch, stride=patch, pad=0)
        for _ in range(depth):
            y = x.conv(x.width, 7, group=x.width).op("Transpose", axes=[0, 2, 3, 1])
            x = x.op("Add", y.layer_norm(3).feed_forward(3).op("Transpose", axes=[0, 3, 1, 2]))
    return x.pooled().fc(CLASSES)


def transformer(x: Flow) -> Flow:
    for _ in range(6):
        x = x.op("Add", x.layer(brew.attention, x.width, heads=12)).layer_norm(2)
        x = x.op("Add", x.feed_forward(2)).layer_norm(2)
    return x


def video(x: Flow) -> Flow:
    for width in 32, 64, 128:
        x = x.to(width, brew.conv_nd, [3] * 3, pads=[1] * 6).relu()
        x = x.op("MaxPool", kernels=[2] * 3, strides=[2] * 3)
    return x.pooled().fc(CLASSES)


def mlp(x: Flow) -> Flow:
    for _ in range(3):
        x = x.fc(x.width).relu()
    return x.fc(CLASSES)


class Architecture(NamedTuple):
    title: str
    add: Callable[[Flow], Flow]
    sample: tuple[int, ...] = (3, 224, 224)
    channel_axis: int = 0
    training_batch: int = 2

    def scores(self, model: ModelHelper, is_test: bool) -> BlobReference:
        return self.add(Flow(model, is_test, "data", self.sample[self.channel_axis])).blob


ARCHITECTURES = {
    "squeezenet": Architecture("SqueezeNet 1.1", squeezenet),
    "densenet": Architecture("DenseNet-121", densenet),
    "efficientnet": Architecture("EfficientNet-B0", efficientnet),
    "resnext": Architecture("ResNeXt-50", resnext),
    "unet": Architecture("U-Net with GroupNorm", unet, (3, 128, 128)),
    "convnext": Architecture("ConvNeXt-Femto", convnext),
    "transformer": Architecture("Transformer encoder, 128 tokens", transformer, (128, 384), 1),
    "video": Architecture("3-D convolutional net", video, (3, 8, 56, 56)),
    "mlp": Architecture("Four dense layers", mlp, (1024,), training_batch=32),
}
