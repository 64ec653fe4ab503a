"""Reading weights, checking that they are for this model, and feeding them."""

import json
import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from blobgraph.boxes import UNIT_WEIGHTS
from blobgraph.detection.config import Config
from blobgraph.detection.geometry import Blobs
from blobgraph.detection.loading.recorded import settings_in
from blobgraph.detection.model.imagenet import convert_resnet, is_imagenet_resnet
from blobgraph.detection.model.layers import DetectionModel, scoped, unscoped
from blobgraph.errors import Error, import_extra, require
from blobgraph.experiments import load_settings, settings_text
from blobgraph.experiments.coco import Category
from blobgraph.files import PathLike, without_secrets
from blobgraph.io import read_checkpoint
from blobgraph.models import locate
from blobgraph.ops import Array
from blobgraph.workspace import Workspace

FACTS = "__facts__"
"""A blob of JSON in the files that training writes; see `facts_blob`."""
PRESERVED = "__preserve__/"

# These change what weights mean, but not their shapes.
_MEANINGS = (
    "PIXEL_MEANS",
    "MODEL.BBOX_REG_WEIGHTS",
    "RESNETS.STRIDE_1X1",
    "FPN.RPN_ANCHOR_START_SIZE",
    "FPN.RPN_ASPECT_RATIOS",
    "FPN.EXTRA_CONV_LEVELS",
    "RPN.SIZES",
    "RPN.ASPECT_RATIOS",
    "RETINANET.ANCHOR_SCALE",
    "RETINANET.ASPECT_RATIOS",
    "GROUP_NORM.NUM_GROUPS",
    "GROUP_NORM.DIM_PER_GP",
)
_ATTR_DICT = "tag:yaml.org,2002:python/object/new:detectron.utils.collections.AttrDict"
_BACKBONE = re.compile(r"conv1_(w|gn_[sb])|res_conv1_bn_[sb]|res\d_\d+_branch\w+_[wsb]")
_BY_CLASS = re.compile(
    r"(cls_score|bbox_pred|retnet_cls_pred_fpn\d|mask_fcn_logits|kps_score(_lowres)?)_[wb]"
)
_PLACE_IN_STACK = re.compile(r"(res\d_|_fcn|head_conv|_conv_n)\d+")

log = logging.getLogger(__name__)


@dataclass
class Weights:
    """Arrays under Detectron's names, and what their file says about them."""

    origin: str
    blobs: Blobs
    categories: list[Category] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """Values of `_MEANINGS` that they are known to have been trained with."""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise Error(f"The weights {self.origin} do not fit the config. {error}") from None


def _setting(config: Config, key: str) -> Any:
    return reduce(getattr, key.lower().split("."), config)


def facts_blob(config: Config, categories: Sequence[Category]) -> Array:
    settings = {key: _setting(config, key) for key in _MEANINGS}
    facts = {"categories": list(map(astuple, categories)), "settings": settings}
    return np.frombuffer(json.dumps(facts).encode(), np.uint8)


def cfg_entry(config: Config) -> str:
    """The config as Detectron loads it from a weights file, where a plain section would fail."""
    yaml = import_extra("yaml", "detection", "Writing weights")

    def tag(node: Any) -> None:
        if node.id == "mapping":
            for _, value in node.value:
                tag(value)
            key = yaml.ScalarNode("tag:yaml.org,2002:str", "dictitems")
            node.value = [(key, yaml.MappingNode(node.tag, node.value, flow_style=False))]
            node.tag, node.flow_style = _ATTR_DICT, False

    root = yaml.compose(settings_text(config), yaml.SafeLoader)
    tag(root)
    return str(yaml.serialize(root))


def read_model_weights(source: PathLike | Mapping[str, Array], config: Config) -> Weights:
    """The weights in a file, at an https address, in a Hugging Face repository, or in a mapping."""
    if isinstance(source, Mapping):
        weights = Weights("that were given", dict(source))
    else:
        blobs, metadata = read_checkpoint(locate(source))
        weights = Weights(f'"{without_secrets(source)}"', blobs, None, _recorded(metadata, config))
        if "cfg" in metadata and "BBOX_REG_WEIGHTS" not in str(metadata["cfg"]).upper():
            weights.settings["MODEL.BBOX_REG_WEIGHTS"] = UNIT_WEIGHTS  # from before that key
    weights.blobs = {unscoped(name): np.asarray(array) for name, array in weights.blobs.items()}
    with weights.blamed():
        if is_imagenet_resnet(weights.blobs):
            weights.blobs = convert_resnet(weights.blobs, config)
        if FACTS in weights.blobs:
            _read_facts(weights.blobs.pop(FACTS), weights)
    return weights


def _recorded(metadata: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """The values of `_MEANINGS` in a file's config, but for the anchors of other families."""
    has_pyramid = config.fpn.fpn_on
    in_use = {
        "FPN.RPN_": config.has_rpn and has_pyramid,
        "RPN.": config.has_rpn and not has_pyramid,
        "RETINANET.": config.retinanet.retinanet_on,
    }
    unused = tuple(prefix for prefix, is_used in in_use.items() if not is_used)
    try:
        told = settings_in(metadata)
        keys = [key for key in _MEANINGS if key in told and not key.startswith(unused)]
        recorded = load_settings(Config, None, {key: told[key] for key in keys})
    except Error:  # the config that was given is the remedy for a damaged record
        return {}
    return {key: _setting(recorded, key) for key in keys}


def _read_facts(blob: Array, weights: Weights) -> None:
    try:
        facts = json.loads(blob.astype(np.uint8).tobytes())
        weights.categories = [Category(int(i), str(n), tuple(k)) for i, n, k in facts["categories"]]
        weights.settings = {key: x for key, x in facts["settings"].items() if key in _MEANINGS}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Error(f'Their blob "{FACTS}" is damaged.') from None


def _parameters(model: DetectionModel) -> dict[str, tuple[int, ...] | None]:
    infos = (model.get_param_info(blob) for blob in model.GetAllParams(""))
    return {unscoped(info.blob): info.shape for info in infos if info}


def _find(name: str, blobs: Blobs) -> Array | None:
    """The array for a parameter. One called `_[tag]_name` falls back on plain `name`."""
    return blobs.get(name, blobs.get(re.sub(r"^_\[\w+\]_", "", name)))


def _checked(name: str, array: Array, shape: tuple[int, ...] | None) -> Array:
    hint = " Check MODEL.NUM_CLASSES." if _BY_CLASS.fullmatch(name) else ""
    require(array.shape == shape, f'"{name}" has the shape {array.shape}, not {shape}.{hint}')
    require(array.dtype.kind in "fiu" and np.isfinite(array).all(), f'"{name}" is not finite.')
    return array.astype(np.float32, copy=False)


def _deeper(weights: Weights, names: Collection[str]) -> set[str]:
    """The weights of further layers in the stacks that these names belong to."""
    stacks = {_PLACE_IN_STACK.sub(r"\1", name) for name in names if _PLACE_IN_STACK.search(name)}
    return {x for x in weights.blobs if x not in names and _PLACE_IN_STACK.sub(r"\1", x) in stacks}


def _require_no_deeper(weights: Weights, names: Collection[str]) -> None:
    """Refuse weights of a deeper body or head. They would load, since they hold all it needs."""
    if surplus := _deeper(weights, names):
        raise Error(f'They are for a deeper model, which also has "{min(surplus)}".')


def select_all(model: DetectionModel, weights: Weights) -> Blobs:
    """Every parameter of a trained model, but for constants that the model can make itself."""
    shapes, selected = _parameters(model), {}
    with weights.blamed():
        for name, shape in shapes.items():
            if (array := _find(name, weights.blobs)) is not None:
                selected[name] = _checked(name, array, shape)
            elif _BACKBONE.fullmatch(name) or scoped(name) in model.params:
                is_backbone = not any(
                    key.startswith(("fpn_", "conv_rpn", "cls_")) for key in weights.blobs
                )
                hint = " They seem to be a backbone, from which training can start."
                raise Error(f'They lack "{name}".{hint if is_backbone else ""}')
        _require_no_deeper(weights, shapes)
        for key, value in weights.settings.items():
            is_same = np.array_equal(value, _setting(model.config, key))
            require(is_same, f"They were trained with {key} {value}; set that.")
    return selected


def select_for_training(model: DetectionModel, weights: Weights) -> Blobs:
    """A whole backbone, and whatever else there is, with its momentum.

    Layers for other classes start anew. What the model does not use is kept, to be saved again,
    but for a head's further layers, with which the result would pass for a deeper model.
    """
    shapes, selected, momenta = _parameters(model), {}, set(map(unscoped, model.momenta))
    with weights.blamed():
        for name, shape in shapes.items():
            if (array := _find(name, weights.blobs)) is None:
                require(
                    not _BACKBONE.fullmatch(name),
                    f'They lack "{name}". Check MODEL.CONV_BODY and RESNETS.',
                )
            elif array.shape != shape and _BY_CLASS.fullmatch(name):
                log.info('"%s" starts anew: the weights have the shape %s.', name, array.shape)
            else:
                selected[name] = _checked(name, array, shape)
                if (momentum := f"{name}_momentum") in momenta and momentum in weights.blobs:
                    selected[momentum] = _checked(momentum, weights.blobs[momentum], shape)
        _require_no_deeper(weights, list(filter(_BACKBONE.fullmatch, shapes)))
        if (stride := weights.settings.get("RESNETS.STRIDE_1X1")) is not None:
            is_same = stride == model.config.resnets.stride_1x1
            require(is_same, f"They were trained with RESNETS.STRIDE_1X1 {stride}; set that.")
    not_kept = {"lr", *shapes, *_deeper(weights, shapes)}
    for name, array in weights.blobs.items():
        if name not in not_kept and not name.endswith("_momentum"):
            selected[PRESERVED + name.removeprefix(PRESERVED)] = array
    return selected


def initialize(model: DetectionModel, workspace: Workspace, blobs: Blobs) -> None:
    """Feed these parameters, and fill the others."""
    for name, array in blobs.items():
        workspace.FeedBlob(name if name.startswith(PRESERVED) else scoped(name), array)
    fills = model.param_init_net.Proto().op
    workspace.RunOperatorsOnce([op for op in fills if unscoped(op.output[0]) not in blobs])
