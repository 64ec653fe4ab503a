"""Fitting a file's arrays to a model's parameters."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blobgraph import io, models
from blobgraph.errors import require
from blobgraph.files import PathLike, without_secrets
from blobgraph.ops import Array

Shapes = Mapping[str, tuple[int, ...]]
Weights = PathLike | Mapping[str, Array]
"""A .pth or safetensors file, its https address, or its arrays."""

OPTIMIZER_PREFIX = "optimizer/"
HEAD_PREFIXES = "rpn_head.", "ban_head."

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])
_FILE_ENDINGS = ".model", ".npz", ".pkl", ".pt", ".pth", ".safetensors", ".tar"


class WeightsReport(NamedTuple):
    """The model's parameters that the file lacks, and the file's arrays that nothing takes."""

    missing: list[str]
    unused: list[str]

    def fits(self, shapes: Shapes) -> bool:
        """Whether the model computes what these weights were trained to compute.

        It may leave out the mask heads and the backbone's last stages, but nothing in between.
        """
        kinds, is_whole = (
            set(map(_kind_of, shapes)),
            any(n.startswith(HEAD_PREFIXES) for n in shapes),
        )
        return not self.missing and not any(
            _kind_of(name) in kinds or (is_whole and name.startswith(("neck.", *HEAD_PREFIXES)))
            for name in self.unused
        )

    def __str__(self) -> str:
        return f"{_some(self.missing, 'missing')}; {_some(self.unused, 'unused')}."


def _kind_of(name: str) -> str:
    """The name without its indices: `layer1.2.conv1.weight` gives `layer1.conv1.weight`."""
    return re.sub(r"\.\d+", "", name)


def _some(names: list[str], adjective: str) -> str:
    shown = ", ".join(names[:4]) + ", ..." * (len(names) > 4)
    return f"{len(names)} {adjective} key{'s' * (len(names) != 1)}" + f" ({shown})" * bool(names)


def described(weights: Weights) -> str:
    if isinstance(weights, Mapping):
        return "The weights"
    return f'The weights in "{without_secrets(weights)}"'


def renamed(arrays: Mapping[str, Array], shapes: Shapes) -> dict[str, Array]:
    """The arrays under the model's names, without those that only training needs."""
    bare = {
        name.removeprefix("module."): array
        for name, array in arrays.items()
        if not (name.endswith("num_batches_tracked") or name.startswith(OPTIMIZER_PREFIX))
    }
    if _has_idle_neck(bare):
        bare = {n: x for n, x in bare.items() if n in shapes or not n.startswith("neck.")}
    prefixed = {f"features.{name}": array for name, array in bare.items()}
    stripped = {name.removeprefix("features."): array for name, array in bare.items()}
    return next((c for c in (bare, prefixed, stripped) if c.keys() & shapes.keys()), bare)


def _has_idle_neck(arrays: Mapping[str, Array]) -> bool:
    """NanoTrack stores a neck even if it passes over it; see `Settings.neck`."""
    neck = arrays.get("neck.downsample.0.weight")
    is_nanotrack = any(name.startswith("ban_head.") for name in arrays)
    return is_nanotrack and neck is not None and len(set(neck.shape[:2])) == 1


def _fitted(
    arrays: Mapping[str, Array], shapes: Shapes, subject: str
) -> tuple[dict[str, Array], WeightsReport]:
    taken = {name: np.asarray(arrays[name], np.float32) for name in shapes if name in arrays}
    report = WeightsReport(
        [name for name in shapes if name not in arrays], [n for n in arrays if n not in shapes]
    )
    require(taken, f"{subject} do not fit the config at all: {report}")
    for name, array in taken.items():
        require(
            array.shape == shapes[name],
            f'{subject} do not fit the config: "{name}" has the shape {list(array.shape)}, but '
            f"the model needs {list(shapes[name])}.",
        )
        require(np.isfinite(array).all(), f'{subject} have NaN or infinity in "{name}".')
    return taken, report


def open_weights(weights: Weights) -> io.Checkpoint:
    if isinstance(weights, Mapping):
        return io.Checkpoint(dict(weights), {})
    path = io.download_weights(str(weights)) if io.is_address(weights) else weights
    return io.read_checkpoint(path)


def read_checkpoint(weights: Weights, shapes: Shapes) -> tuple[dict[str, Array], WeightsReport]:
    """The model's parameters that these weights hold, and a report of what does not match."""
    return _fitted(renamed(open_weights(weights).weights, shapes), shapes, described(weights))


def read_backbone(source: str, shapes: Shapes) -> tuple[dict[str, Array], WeightsReport]:
    """`read_checkpoint` for a backbone alone, which may be an ImageNet ResNet on a model hub."""
    is_file = source.lower().endswith(_FILE_ENDINGS) and not Path(source).is_dir()
    path = (
        Path(source).expanduser()
        if is_file and not io.is_address(source)
        else models.locate(source)
    )
    own = {n.removeprefix("backbone."): s for n, s in shapes.items() if n.startswith("backbone.")}
    arrays = {name.removeprefix("backbone."): x for name, x in io.read_weights(path).items()}
    arrays = renamed(arrays, own)
    if is_imagenet_resnet(arrays):
        arrays = from_imagenet(arrays)
    taken, report = _fitted(arrays, own, described(source))
    require(
        report.fits(own),
        f"{described(source)} do not fit BACKBONE.TYPE: {report} Is it another backbone's?",
    )
    return {f"backbone.{name}": array for name, array in taken.items()}, report


def is_imagenet_resnet(arrays: Mapping[str, Array]) -> bool:
    """Whether this is a plain ResNet, with 1x1 shortcuts. Those of pysot's are 3x3."""
    needed = "conv1.weight", "bn1.running_mean", "layer2.0.downsample.0.weight"
    return all(name in arrays for name in needed) and (
        arrays[needed[0]].shape[1:] == (3, 7, 7) and arrays[needed[2]].shape[2:] == (1, 1)
    )


def from_imagenet(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A ResNet of torchvision or timm as a tracker's backbone, which takes BGR from 0 to 255.

    The first convolution has no padding here, so it can take over the normalisation exactly.
    """
    converted = {name: array for name, array in arrays.items() if not name.startswith("fc.")}
    stem = arrays["conv1.weight"] / _IMAGENET_DEVIATION[:, None, None]
    offsets = (stem * _IMAGENET_MEAN[:, None, None]).sum(axis=(1, 2, 3))
    converted["conv1.weight"] = (stem[:, ::-1] / 255).astype(np.float32)
    converted["bn1.running_mean"] = (arrays["bn1.running_mean"] + offsets).astype(np.float32)
    for name in converted.keys() & {f"layer{n}.0.downsample.0.weight" for n in (2, 3, 4)}:
        converted[name] = np.pad(arrays[name], [(0, 0), (0, 0), (1, 1), (1, 1)])
    return converted
