"""Reading a YAML file of settings as plain data."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from blobgraph.errors import Error, import_extra, require
from blobgraph.files import PathLike, guess_kind

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 16

_TOO_MANY = f"Settings may hold {MAX_VALUES} keys and values."
_TOO_DEEP = f"Settings may be nested {MAX_DEPTH} deep."
_MERGE_TAG = "tag:yaml.org,2002:merge"


def yaml_module() -> Any:
    return import_extra("yaml", "experiments", "A file of settings")


def read_yaml(path: PathLike) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    require(len(data) <= MAX_BYTES, f"Settings may take {MAX_BYTES >> 20} MiB.{guess_kind(data)}")
    text = _decode(data)
    try:
        return parse_yaml(text)
    except Error as error:
        raise Error(f"{error}{guess_kind(data)}") from None


def parse_yaml(text: str) -> dict[str, Any]:
    """A section that comes twice is merged, and a key with two values is refused."""
    yaml = yaml_module()
    _check_limits(text)
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        require(root is not None, "It is empty.")
        require(root.id == "mapping", "It must hold lines of `KEY: value`.")
        return dict(_Converter(loader).plain(root, 0))
    except yaml.YAMLError as error:
        raise Error(_complaint(error, text)) from None
    except RecursionError:
        raise Error(_TOO_DEEP) from None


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
    for number, line in enumerate(lines[: mark.line + 1], 1):
        if "\xa0" in line and number >= mark.line:  # the parser may notice it a line later
            return f"Line {number} has a no-break space, as web pages do; use a plain one."
    return f"Line {mark.line + 1} is not plain YAML: {getattr(error, 'problem', '')}."


def _weight(scalar: str) -> int:
    """How many values a scalar counts as. YAML reads a tuple like `(640, 800)` as one scalar."""
    return 1 + scalar.count(",")


def _check_limits(text: str) -> None:
    """A first pass, which builds nothing and stops at the limit."""
    yaml, count, depth = yaml_module(), 0, 0
    with suppress(yaml.YAMLError):  # which the second pass explains
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.NodeEvent):
                count += _weight(getattr(event, "value", ""))
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            require(count <= MAX_VALUES, _TOO_MANY)
            require(depth <= MAX_DEPTH + 1, _TOO_DEEP)


class _Converter:
    """Like `yaml.safe_load`, but it notices repeated keys, and aliases that multiply."""

    def __init__(self, loader: Any) -> None:
        self._loader, self._count = loader, 0

    def plain(self, node: Any, depth: int) -> Any:
        loader = self._loader
        self._count += _weight(node.value) if node.id == "scalar" else 1
        require(depth <= MAX_DEPTH, _TOO_DEEP)
        require(self._count <= MAX_VALUES, _TOO_MANY)
        if node.id == "scalar":
            if ":" in node.value and node.tag.endswith((":int", ":float")):
                return node.value  # which YAML would take for a number in base 60
            try:
                return loader.construct_object(node)
            except (ValueError, LookupError, AttributeError):  # it is not what it looked like
                return node.value
        if node.tag not in (loader.DEFAULT_SEQUENCE_TAG, loader.DEFAULT_MAPPING_TAG):
            loader.construct_undefined(node)
        if node.id == "sequence":
            return [self.plain(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _mapping(self, node: Any, depth: int) -> "_Section":
        own, defaults = _Section(), []
        for key, value_node in node.value:
            line = key.start_mark.line + 1
            require(key.id == "scalar", f"The key on line {line} is not a name.")
            value = self.plain(value_node, depth + 1)
            if key.tag != _MERGE_TAG:
                own.add(key.value, value, line)
                continue
            for section in value if isinstance(value, list) else [value]:
                require(isinstance(section, _Section), f"The << on line {line} needs a section.")
                defaults += section.entries()
        for name, value, line in defaults:
            if name.lower() not in own.places:
                own.add(name, value, line)
        return own


class _Section(dict[str, Any]):
    """Keys count as the same in any letter case, as they do for the settings."""

    def __init__(self) -> None:
        self.places: dict[str, tuple[str, int]] = {}
        """Each key's first spelling and line."""

    def entries(self) -> list[tuple[str, Any, int]]:
        return [(name, self[name], line) for name, line in self.places.values()]

    def add(self, key: str, value: Any, line: int) -> None:
        name, first_line = self.places.setdefault(key.lower(), (key, line))
        earlier = self.setdefault(name, value)
        if earlier is value or (isinstance(earlier, _Section) and value is None):
            return
        if isinstance(value, _Section) and earlier is None:
            self[name] = value
        elif isinstance(value, _Section) and isinstance(earlier, _Section):
            for entry in value.entries():
                earlier.add(*entry)
        elif earlier != value:
            raise Error(
                f"{key} is {earlier!r:.40} on line {first_line}, but {value!r:.40} on line "
                f"{line}. Remove one of the two."
            )
