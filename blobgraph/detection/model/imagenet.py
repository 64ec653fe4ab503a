"""ImageNet ResNets of torchvision, timm and transformers, as a detector's backbone."""

import re
from collections.abc import Mapping

import numpy as np

from blobgraph.detection.config import Config
from blobgraph.detection.geometry import Blobs
from blobgraph.detection.model.backbone import affine_name, detectron_name
from blobgraph.errors import require
from blobgraph.ops import Array

# What these models expect of their input, here in BGR and for pixels from 0 to 255.
_MEANS = 255 * np.array([0.406, 0.456, 0.485])
_DEVIATIONS = 255 * np.array([0.225, 0.224, 0.229])
_EPSILON = 1e-5

_STEMS = "conv1.weight", "embedder.embedder.convolution.weight"


def _bare(name: str) -> str:
    return name.removeprefix("module.").removeprefix("resnet.")


def is_imagenet_resnet(weights: Mapping[str, Array]) -> bool:
    return any(_bare(name) in _STEMS for name in weights)


def _layer(name: str) -> tuple[str, str] | None:
    """For a convolution's weights: our name for it, and the prefix of its normalization."""
    if name in _STEMS:
        return "conv1", "bn1" if name == _STEMS[0] else "embedder.embedder.normalization"
    if found := re.fullmatch(r"(layer\d\.\d+)\.(?:conv([123])|downsample\.0)\.weight", name):
        block, unit = found.groups()
        norm = f"{block}.bn{unit}" if unit else f"{block}.downsample.1"
        return detectron_name(name.removesuffix(".weight")), norm
    pattern = r"(encoder\.stages\.(\d)\.layers\.(\d+)\.(?:layer\.([012])|shortcut))\.convolution"
    if found := re.fullmatch(rf"{pattern}\.weight", name):
        prefix, stage, index, unit = found.groups()
        branch = f"2{'abc'[int(unit)]}" if unit else "1"
        return f"res{int(stage) + 2}_{index}_branch{branch}", f"{prefix}.normalization"
    return None


def convert_resnet(weights: Mapping[str, Array], config: Config) -> Blobs:
    """The same function under Detectron's names, for BGR pixels less PIXEL_MEANS.

    Batch normalization leaves a filter's length arbitrary, yet SGD moves one that is ten times as
    long a hundred times as slowly. So each gets length 1, and its frozen scale makes up for that.
    """
    require(
        not (config.model.has_bottlenecks and config.resnets.stride_1x1),
        "This ResNet has its strides on the 3x3 convolutions. Set RESNETS.STRIDE_1X1 False.",
    )
    source = {_bare(name): array.astype(np.float64) for name, array in weights.items()}
    unused = {name for name in source if not re.match(r"(fc|classifier)\.|.*_tracked$", name)}
    blobs = {}
    for name, filters in source.items():
        if layer := _layer(name):
            conv, norm = layer
            keys = [f"{norm}.{key}" for key in ("weight", "bias", "running_mean", "running_var")]
            require(filters.ndim == 4, f'"{name}" must have four dimensions.')
            for key in keys:
                fits = key in source and source[key].shape == filters.shape[:1]
                require(fits, f'"{key}" is missing, or does not fit "{name}".')
            gain, offset, mean, variance = (source[key] for key in keys)
            scale, affine = gain / np.sqrt(variance + _EPSILON), affine_name(conv)
            if conv == "conv1":
                require(filters.shape[1:] == (3, 7, 7), f'"{name}" must be 7x7, on three colours.')
                filters = filters[:, ::-1] / _DEVIATIONS[:, None, None]
                mean = mean - filters.sum(axis=(2, 3)) @ (config.pixel_means - _MEANS)
            lengths = np.maximum(np.sqrt(np.square(filters).sum(axis=(1, 2, 3))), 1e-12)
            blobs[f"{conv}_w"] = filters / lengths[:, None, None, None]
            blobs[f"{affine}_s"], blobs[f"{affine}_b"] = scale * lengths, offset - mean * scale
            unused -= {name, *keys}
    require(not unused, f"They are of a kind of ResNet that also has {sorted(unused)[:3]}.")
    return {name: array.astype(np.float32) for name, array in blobs.items()}
