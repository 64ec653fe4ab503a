"""Typed settings: nested frozen dataclasses, filled from a YAML file and `KEY VALUE` pairs.

A field `batch_size` of the section `train` is the key TRAIN.BATCH_SIZE, in any letter case. A
section checks its values in `__post_init__`, and may list keys that have lost their meaning in a
class variable `obsolete_keys`; those pass with a warning.
"""

import ast
import dataclasses
import math
import os
import typing
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

from blobgraph.errors import Error, did_you_mean, require, warn
from blobgraph.experiments.yaml_files import read_yaml, yaml_module
from blobgraph.files import PathLike, naming, without_secrets
from blobgraph.graph.schema import describe_type

T = TypeVar("T")
Overrides: TypeAlias = Sequence[Any] | Mapping[str, Any]
"""Keys and values in turn, as on a command line, or a dict. Keys are like "TRAIN.BATCH_SIZE"."""

_WORDS = {"true": True, "false": False, "none": None, "null": None}


class Section:
    """A base for sections, with checks whose errors name the key."""

    group: ClassVar[str] = ""
    """The section's own key, such as "TRAIN"."""

    def key(self, name: str) -> str:
        return f"{self.group}.{name.upper()}".lstrip(".")

    def limit(self, names: str, low: float, high: float = math.inf) -> None:
        """Require these fields, or each item of those that are tuples, to lie in a range."""
        span = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        for name in names.split():
            value = getattr(self, name)
            is_within = all(low <= x <= high for x in (value if type(value) is tuple else [value]))
            require(is_within, f"{self.key(name)} must be {span}, not {value}.")

    def need(self, names: str) -> None:
        """Require these fields to be set, or true."""
        for name in names.split():
            value = getattr(self, name)
            wanted = "True: nothing else is implemented" if value is False else "given"
            require(value, f"{self.key(name)} must be {wanted}.")


def fixed(value: T) -> T:
    """The default of an option that is not implemented. Any other value is refused."""
    return dataclasses.field(default=value, metadata={"is_fixed": True})


def other_sections(defaults: Mapping[str, T]) -> Mapping[str, T]:
    """The default of a `Mapping[str, Section]` field that gathers the sections named by users."""
    return dataclasses.field(default_factory=lambda: dict(defaults), metadata={"gathers": True})


def load_settings(kind: type[T], path: PathLike | None = None, overrides: Overrides = ()) -> T:
    """The defaults of `kind`, changed by the file and then by the overrides."""
    changes: dict[str, Any] = {}
    if path is not None:
        with naming("read the settings in", path):
            changes = read_yaml(path)
    changes = _overridden(changes, overrides)
    try:
        return from_mapping(kind, changes)
    except Error as error:
        raise Error(f'{error} (Settings: "{os.fspath(path)}")' if path else str(error)) from None


def with_overrides(settings: T, overrides: Overrides) -> T:
    """A copy with these changes."""
    return typing.cast(T, _changed(settings, _overridden({}, overrides), ""))


def from_mapping(kind: type[T], entries: Mapping[str, Any], where: str = "") -> T:
    """The defaults of `kind`, changed by the entries. Errors call their section `where`."""
    return typing.cast(T, _changed(kind(), entries, where and where + "."))


def settings_text(settings: Any) -> str:
    """All the settings as YAML, which `load_settings` reads back. Addresses lose their secrets."""
    data = _as_data(settings)
    return str(yaml_module().safe_dump(data, sort_keys=False, default_flow_style=None, width=100))


def _pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(overrides.items())
    require(
        not isinstance(overrides, str) and len(overrides) % 2 == 0,
        f"Overrides come in pairs of KEY VALUE, but these are {overrides!r:.200}.",
    )
    return list(zip(map(str, overrides[::2]), overrides[1::2]))


def _overridden(changes: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    for key, value in _pairs(overrides):
        _override(changes, key.split("."), value)
    return changes


def _override(changes: dict[str, Any], path: Sequence[str], value: Any) -> None:
    key = next((key for key in changes if key.lower() == path[0].lower()), path[0])
    if len(path) == 1 and isinstance(entries := _literal(value), Mapping) and entries:
        for name, entry in entries.items():
            _override(changes, [key, str(name)], entry)
    elif len(path) == 1:
        changes[key] = value
    else:
        changes[key] = dict(changes[key]) if isinstance(changes.get(key), Mapping) else {}
        _override(changes[key], path[1:], value)


def _entries(value: Any, where: str) -> dict[str, Any]:
    entries = {} if value is None else _literal(value)
    require(isinstance(entries, Mapping), f"{where} is a section, and cannot be {value!r:.80}.")
    return {str(key): entry for key, entry in entries.items()}


def _changed(section: Any, changes: Any, prefix: str) -> Any:
    kinds = typing.get_type_hints(type(section))
    fields = {field.name: field for field in dataclasses.fields(section)}
    gatherer = next((name for name in fields if fields[name].metadata.get("gathers")), None)
    values = {gatherer: dict(getattr(section, gatherer))} if gatherer else {}
    for key, value in _entries(changes, prefix.rstrip(".")).items():
        name, where = key.lower(), prefix + key.upper()
        if name in fields and name != gatherer:
            current = values.get(name, getattr(section, name))
            values[name] = _field_value(kinds[name], current, value, where)
            if fields[name].metadata.get("is_fixed") and values[name] != current:
                raise Error(f"{where} {value!r} is not implemented; only {current!r} is.")
        elif key.upper() in getattr(section, "obsolete_keys", ()):
            warn(f"{where} is obsolete, and has no effect.")
        elif gatherer and isinstance(value, Mapping):
            others = values[gatherer]
            key = next((other for other in others if other.lower() == name), key)
            start = others.get(key) or typing.get_args(kinds[gatherer])[1]()
            others[key] = _changed(start, value, where + ".")
        else:
            hint = did_you_mean(key.upper(), map(str.upper, fields.keys() - {gatherer}))
            raise Error(f"There is no setting {where}.{hint}")
    return dataclasses.replace(section, **values)


def _field_value(kind: Any, current: Any, value: Any, where: str) -> Any:
    if dataclasses.is_dataclass(current):
        return _changed(current, value, where + ".")
    if typing.get_origin(kind) in (Mapping, dict):
        given = {key.lower(): _literal(entry) for key, entry in _entries(value, where).items()}
        return {**current, **given}
    for converted in _readings(kind, value):
        return converted
    raise Error(f"{where} must be {describe_type(kind)}, not {value!r:.80}.")


def _literal(value: Any) -> Any:
    """What a string spells, such as `(800,)`, `1e-4` or `[layer2, layer3]`; or the string."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        is_list = text[:1] + text[-1:] in ("[]", "()")
        return (
            [_literal(s.strip()) for s in text[1:-1].split(",") if s.strip()] if is_list else value
        )


def _readings(kind: Any, given: Any) -> Iterator[Any]:
    """The ways to take a value as this type, best first."""
    origin, parts, value = typing.get_origin(kind), typing.get_args(kind), _literal(given)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if origin in (UnionType, typing.Union):
        for part in sorted(parts, key=lambda part: part is str):
            yield from _readings(part, given)
    elif origin is Literal:
        yield from (part for part in parts if str(part).lower() == str(value).lower())
    elif origin is tuple:
        items = list(value) if isinstance(value, list | tuple) else [given]
        kinds = [parts[0]] * len(items) if parts[-1] is ... else parts
        read = [list(_readings(*pair))[:1] for pair in zip(kinds, items)]
        if len(kinds) == len(items) and all(read):
            yield tuple(item for (item,) in read)
    elif kind is str:
        if isinstance(given, str | os.PathLike | int | float):
            yield value if isinstance(value, str) else str(given)
        elif given is None:
            yield ""
    elif kind in (int, float):
        if is_number and abs(value) < 1e300 and (kind is float or value == math.floor(value)):
            yield kind(value)
    elif kind is Any or (kind in (bool, NoneType) and isinstance(value, kind)):
        yield value


def _as_data(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        data: dict[str, Any] = {}
        for field in dataclasses.fields(value):
            entry = _as_data(getattr(value, field.name))
            data.update(entry if field.metadata.get("gathers") else {field.name.upper(): entry})
        return data
    if isinstance(value, Mapping):
        return {key: _as_data(entry) for key, entry in value.items()}
    if isinstance(value, str):
        return without_secrets(value)
    return [_as_data(item) for item in value] if isinstance(value, list | tuple) else value
