"""A directed graph with Graphviz's attributes, and its text in the DOT language."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

Key = TypeVar("Key", bound=Hashable)
Attributes: TypeAlias = Mapping[str, str]
"""Their values are plain text, which is quoted when it is written."""

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "&": "&amp;"})


@dataclass
class Graph(Generic[Key]):
    """A node's name in DOT is `str(key)`, and must be unique across the clusters."""

    name: str = ""
    attributes: Attributes = field(default_factory=dict)
    nodes: dict[Key, Attributes] = field(default_factory=dict)
    edges: list[tuple[Key, Key, Attributes]] = field(default_factory=list)
    clusters: list["Graph[Key]"] = field(default_factory=list)

    def add_edge(self, source: Key, target: Key, **attributes: str) -> None:
        self.edges.append((source, target, attributes))

    def text(self) -> str:
        return "\n".join(self._lines(f"digraph {dot_string(self.name)}"))

    def _lines(self, heading: str) -> Iterator[str]:
        yield heading + " {"
        yield from (f"{name}={value};" for name, value in quoted(self.attributes).items())
        for cluster in self.clusters:
            yield from cluster._lines(f"subgraph {dot_string(f'cluster_{cluster.name}')}")
        for key, attributes in self.nodes.items():
            yield _statement([key], attributes)
        for *ends, attributes in self.edges:
            yield _statement(ends, attributes)
        yield "}"


def _statement(keys: list[Key], attributes: Attributes) -> str:
    """A node, or an edge between two."""
    listed = ", ".join(f"{name}={value}" for name, value in quoted(attributes).items())
    return " -> ".join(dot_string(str(key)) for key in keys) + f" [{listed}]" * bool(listed) + ";"


def quoted(attributes: Attributes) -> dict[str, str]:
    return {name: dot_string(str(value)) for name, value in attributes.items()}


def dot_string(text: str) -> str:
    """A DOT string that shows as this text, and can be no markup, port or keyword."""
    return f'"{text.translate(_ESCAPES)}"'
