"""Weights from a model hub, an address, a folder or a file."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from blobgraph.errors import Error, import_extra, require
from blobgraph.files import PathLike, without_secrets
from blobgraph.io import download_weights, is_address, read_weights
from blobgraph.model_helper import ModelHelper
from blobgraph.models.mobilenet import mobilenet_v2
from blobgraph.models.resnet import RESNET_BLOCKS, resnet
from blobgraph.ops import Array
from blobgraph.workspace import Predictor

_TRANSFORMERS_UNIT = re.compile(
    r"resnet\.(?:embedder\.embedder|encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:shortcut|layer\.(\d+)))"
    r"\.(convolution|normalization)\.(\w+)"
)
# Settings of that library which change a ResNet's results, but not the shapes of its weights.
_USUAL_SETTINGS = {
    "hidden_act": "relu",
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
}


def locate(source: PathLike, file_name: str = "model.safetensors") -> Path:
    """`source` if it is a file; else that file in the folder, or in the Hugging Face repository.

    The weights at an https address are downloaded once, into blobgraph's cache.
    """
    if is_address(source):
        return download_weights(str(source))
    path = Path(source).expanduser()
    if path.exists():
        return path / file_name if path.is_dir() else path
    is_repository = re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(source)) and not path.parent.is_dir()
    require(
        is_repository,
        f'"{source}" is neither a file, a folder, nor a name like timm/resnet50.a1_in1k.',
    )
    hub = import_extra("huggingface_hub", "weights", "Downloading weights")
    try:
        return Path(hub.hf_hub_download(str(source), file_name))
    except Exception as error:  # the hub's errors, and those of its HTTP client, share no base
        raise Error(
            f'"{source}" is no file or folder here, and its {file_name} could not be downloaded '
            f"from huggingface.co: {error}"
        ) from error


def load_weights(source: PathLike) -> dict[str, Array]:
    """The arrays in a file, at an https address, or in a folder's or hub's model.safetensors."""
    return read_weights(locate(source))


def _timm_name(name: str) -> str:
    """For the name that the transformers library gives to a ResNet's parameter."""
    unit = _TRANSFORMERS_UNIT.fullmatch(name)
    if unit is None:
        return name.replace("classifier.1.", "fc.")
    stage, block, layer, kind, parameter = unit.groups()
    place, is_conv = f"layer{int(stage) + 1}.{block}." if stage else "", kind == "convolution"
    if stage and not layer:
        return f"{place}downsample.{0 if is_conv else 1}.{parameter}"
    return f"{place}{'conv' if is_conv else 'bn'}{int(layer or 0) + 1}.{parameter}"


def _check_settings(source: PathLike) -> None:
    """Refuse a variant, according to the config.json that lies with the weights."""
    given = locate(source) if is_address(source) else Path(source).expanduser()
    path = locate(given.parent if given.is_file() else source, "config.json")
    try:
        settings = dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise Error(f'They need their model\'s settings in "{path}": {error}') from None
    for name, usual in _USUAL_SETTINGS.items():
        require(settings.get(name, usual) == usual, f"Only {name}={usual!r} is implemented.")


def _build_for(weights: Mapping[str, Array], model: ModelHelper) -> None:
    """Add the classifier that these weights belong to."""
    if "classifier.bias" in weights:
        mobilenet_v2(model, "data", len(weights["classifier.bias"]), is_test=True)
        return
    blocks = tuple(
        sum(f"layer{stage}.{index}.conv1.weight" in weights for index in range(99))
        for stage in range(1, 5)
    )
    is_bottleneck = "layer1.0.conv3.weight" in weights
    depths = [
        d for d, counts in RESNET_BLOCKS.items() if counts == blocks and (d >= 50) == is_bottleneck
    ]
    require(depths and "fc.bias" in weights, "They are neither a ResNet's nor MobileNetV2's.")
    resnet(model, "data", depths[0], len(weights["fc.bias"]), is_test=True)


def load_classifier(source: PathLike) -> Predictor:
    """A ResNet or MobileNetV2 with these weights; see `load_weights`.

    Their names are timm's, or for a ResNet also those of transformers, as in microsoft/resnet-50.
    It takes a batch of normalised RGB images as float32 NCHW, and gives their logits.
    """
    weights, model = load_weights(source), ModelHelper("classifier", init_params=False)
    try:
        if any(map(_TRANSFORMERS_UNIT.fullmatch, weights)):
            _check_settings(source)
            weights = {_timm_name(name): array for name, array in weights.items()}
        _build_for(weights, model)
        names = [str(parameter) for parameter in model.GetAllParams()]
        for name in names:
            require(name in weights, f'They lack "{name}".')
            info = model.get_param_info(name)
            require(info and info.shape == weights[name].shape, f'"{name}" has another shape.')
        unused = [n for n in weights if n not in names and not n.endswith("num_batches_tracked")]
        require(not unused, f"They belong to a variant that also has {unused[:3]}.")
    except Error as error:
        raise Error(f'The weights in "{without_secrets(source)}" do not fit. {error}') from None
    return Predictor({n: weights[n].astype("float32", copy=False) for n in names}, model.net)
