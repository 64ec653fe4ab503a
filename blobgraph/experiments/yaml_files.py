"""Reading a YAML file of settings as plain data."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from blobgraph.errors import Error, import_extra, require, warn
from blobgraph.files import PathLike, guess_kind

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 16


def yaml_module() -> Any:
    return import_extra("yaml", "experiments", "A file of settings")


def read_yaml(path: PathLike) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    require(len(data) <= MAX_BYTES, f"Settings may take {MAX_BYTES >> 20} MiB.{guess_kind(data)}")
    yaml, text = yaml_module(), _decode(data)
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        require(root is not None, "It is empty.")
        require(root.id == "mapping", f"It must hold lines of `KEY: value`.{guess_kind(data)}")
        return dict(_plain(loader, root, 0, itertools.count()))
    except yaml.YAMLError as error:
        raise Error(_complaint(error, text) + guess_kind(data)) from None
    except RecursionError:
        raise Error(f"Settings may be nested {MAX_DEPTH} deep.") from None


def _decode(data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"Line {line} is not UTF-8; save it as that.{guess_kind(data)}") from None
    return "\n".join(line.rstrip() for line in text.splitlines())


def _complaint(error: Exception, text: str) -> str:
    mark, lines = getattr(error, "problem_mark", None), text.split("\n")
    if mark is None:
        return "It is not YAML text."
    if "\t" in lines[min(mark.line, len(lines) - 1)]:
        return f"Line {mark.line + 1} has a tab, which YAML forbids; use spaces."
    return f"Line {mark.line + 1} is not plain YAML: {getattr(error, 'problem', '')}."


def _plain(loader: Any, node: Any, depth: int, counter: Iterator[int]) -> Any:
    """Like `yaml.safe_load`, but it notices repeated keys, and aliases that multiply."""
    require(depth <= MAX_DEPTH, f"Settings may be nested {MAX_DEPTH} deep.")
    require(next(counter) < MAX_VALUES, f"Settings may hold {MAX_VALUES} values.")
    if node.id == "scalar":
        try:
            return loader.construct_object(node)
        except ValueError:  # it only looked like a date or a number
            return node.value
    if node.tag not in (loader.DEFAULT_SEQUENCE_TAG, loader.DEFAULT_MAPPING_TAG):
        loader.construct_undefined(node)
    if node.id == "sequence":
        return [_plain(loader, item, depth + 1, counter) for item in node.value]
    seen = set()
    for key, _ in node.value:
        line = key.start_mark.line + 1
        require(key.id == "scalar", f"The key on line {line} is not a name.")
        if key.value in seen:
            warn(f"{key.value} is set again on line {line}, which replaces its earlier value.")
        seen.add(key.value)
    loader.flatten_mapping(node)
    return {key.value: _plain(loader, value, depth + 1, counter) for key, value in node.value}
