"""MobileNetV2."""

from blobgraph.core import BlobReference
from blobgraph.model_helper import ModelHelper
from blobgraph.models.layers import Features, Layers

# Each stage's expansion, channels, blocks and first stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _inverted_residual(
    layers: Layers, x: Features, name: str, expansion: int, channels: int, stride: int
) -> Features:
    norms, y = (f"{name}.bn{number}" for number in (1, 2, 3)), x
    if expansion > 1:
        y = layers.conv(y, f"{name}.conv_pw", expansion * x.channels, 1)
        y = layers.relu6(layers.batch_norm(y, next(norms)))
    y = layers.conv(y, f"{name}.conv_dw", y.channels, 3, stride=stride, pad=1, group=y.channels)
    y = layers.relu6(layers.batch_norm(y, next(norms)))
    y = layers.conv(y, f"{name}.conv_pwl" if expansion > 1 else f"{name}.conv_pw", channels, 1)
    y = layers.batch_norm(y, next(norms))
    return layers.add(y, x, name) if stride == 1 and x.channels == channels else y


def mobilenet_v2(
    model: ModelHelper, data: str | BlobReference, classes: int = 1000, is_test: bool = False
) -> BlobReference:
    """Add a MobileNetV2 on NCHW images to the model, and return its logits."""
    layers = Layers(model, is_test)
    x = layers.conv(layers.images(data), "conv_stem", 32, 3, stride=2, pad=1)
    x = layers.relu6(layers.batch_norm(x, "bn1"))
    for stage, (expansion, channels, blocks, stride) in enumerate(_STAGES):
        for index in range(blocks):
            name = f"blocks.{stage}.{index}"
            x = _inverted_residual(layers, x, name, expansion, channels, 1 if index else stride)
    x = layers.relu6(layers.batch_norm(layers.conv(x, "conv_head", 1280, 1), "bn2"))
    return layers.classifier(x, "classifier", classes)
