"""The settings that a file of weights records.

Detectron's are YAML text with tags that would build Python objects. Nothing is built here: the
text is only parsed into nodes, of which those are read that stand where a setting is expected.
"""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from blobgraph.boxes import UNIT_WEIGHTS
from blobgraph.detection.config import Config
from blobgraph.detection.loading.overriding import flattened
from blobgraph.errors import Error, import_extra, require
from blobgraph.experiments import recorded_settings, settings_text

REMEDY = "Give the model's YAML file with --config."

_MOST_CHARACTERS = 100_000  # ten times the usual

# What a model finds does not depend on the others, and no path or address in a file is followed.
_TAKEN = (
    "MODEL.", "RESNETS.", "GROUP_NORM.", "FPN.", "RPN.", "RETINANET.", "FAST_RCNN.", "MRCNN.",
    "KRCNN.", "TEST.", "PIXEL_MEANS", "BBOX_XFORM_CLIP", "DEDUP_BOXES",
)  # fmt: skip
_LEFT_OUT = (
    "MODEL.EXECUTION_TYPE", "TEST.WEIGHTS", "TEST.DATASETS", "TEST.IMAGE_DIRS",
    "TEST.PROPOSAL_FILES", "TEST.NUM_TEST_IMAGES", "TEST.GENERATE_PROPOSALS_ON_GPU",
)  # fmt: skip
_OLDER_NAMES = {
    "TEST.SCALE": "TEST.SCALES",
    "FAST_RCNN.ROI_BOX_HEAD": "MODEL.ROI_HEAD",
    "MRCNN.ROI_MASK_HEAD": "MRCNN.MASK_HEAD_NAME",
}


def settings_in(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Those that bear on inference, under keys like "TEST.SCALE"; none if there is no record."""
    if isinstance(text := metadata.get("cfg"), str | bytes):
        return _detectron_settings(text)
    return _taken(recorded_settings(metadata))


def _taken(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = flattened(config)
    return {key: x for key, x in settings if key.startswith(_TAKEN) and key not in _LEFT_OUT}


def _detectron_settings(text: str | bytes) -> dict[str, Any]:
    yaml = import_extra("yaml", "detection", "Reading a config")
    require(len(text) <= _MOST_CHARACTERS, f"The config that it records is too long. {REMEDY}")
    defaults, settings = yaml.safe_load(settings_text(Config())), {}
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        for key in _taken(defaults):
            if node := _find(root, key):
                settings[key] = _value(node)
            elif key in _OLDER_NAMES and (node := _find(root, _OLDER_NAMES[key])):
                settings[key] = _value(node if node.id == "scalar" else node.value[0])
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Error(f"The config that it records is damaged. {REMEDY}") from None
    require("MODEL.CONV_BODY" in settings, f"The config that it records has no model. {REMEDY}")
    settings.setdefault("MODEL.BBOX_REG_WEIGHTS", UNIT_WEIGHTS)  # from before there was that key
    return {key: value for key, value in settings.items() if value != ""}  # an unused head's name


def _entries(node: Any) -> dict[str, Any]:
    entries = {key.value: value for key, value in node.value}
    return _entries(entries["dictitems"]) if "dictitems" in entries else entries


def _find(node: Any, key: str) -> Any:
    for name in key.split("."):
        node = node and _entries(node).get(name)
    return node


def _value(node: Any) -> Any:
    """Text, as it would be typed after --set; or the numbers of one of NumPy's objects."""
    if node.tag.endswith("multiarray.scalar"):
        return _numbers(*node.value)[0]
    if node.tag.endswith("multiarray._reconstruct"):
        _version, _shape, dtype, _order, data = _entries(node)["state"].value
        return _numbers(dtype, data)
    return node.value if node.id == "scalar" else [item.value.strip() for item in node.value]


def _numbers(dtype: Any, data: Any) -> list[float]:
    kind = _entries(dtype)["args"].value[0].value
    return list(map(float, np.frombuffer(base64.b64decode(data.value), f"<{kind}")))
