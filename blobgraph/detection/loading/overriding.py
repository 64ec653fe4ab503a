"""A config from the settings that a file tells, and those that the user gives."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from blobgraph.detection.config import Config
from blobgraph.errors import require
from blobgraph.experiments import Overrides, load_settings


def flattened(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting of this section and of those within, under a key like "TEST.SCALE"."""
    for name, value in section.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}".upper(), value


def as_settings(overrides: Overrides) -> dict[str, Any]:
    load_settings(Config, None, overrides)  # which names an unknown key, or a missing value
    if not isinstance(overrides, Mapping):
        overrides = dict(zip(overrides[::2], overrides[1::2]))
    return dict(flattened(overrides))


def as_options(settings: Mapping[str, Any]) -> str:
    """As they would be typed on a command line."""
    texts = (str(value).replace(" ", "").strip("()") for value in settings.values())
    return " ".join(f"--set {key} {shlex.quote(text)}" for key, text in zip(settings, texts))


def completed(
    told: Mapping[str, Any], untold: Mapping[str, Any], given: Mapping[str, Any], hint: str = ""
) -> Config:
    """`untold` has the settings that must be among those given, each with an example."""
    missing = {key: value for key, value in untold.items() if key not in given}
    require(
        not missing,
        f"It does not tell {len(missing)} of the model's settings, so give those{hint}. For "
        f"Detectron's baselines, they are:\n  {as_options(missing)}",
    )
    return load_settings(Config, None, {**told, **given})
