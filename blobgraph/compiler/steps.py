"""The steps of a compiled segment: launches, copies and calls. They have no addresses yet."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from blobgraph.backends.interface import (
    Argument,
    Buffer,
    Device,
    DeviceArray,
    Launch,
    Repetition,
    Storage,
)
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator


def flatten(arguments: tuple[Any, ...]) -> list[Argument]:
    flat: list[Argument] = []
    for argument in arguments:
        if isinstance(argument, tuple):
            flat += flatten(argument)
        else:
            flat.append(argument)
    return flat


class Move(NamedTuple):
    """A copy of bytes, within a device or between two. One onto itself is left out."""

    arguments: tuple[Buffer, Buffer]
    nbytes: int
    node: Node[Operator] | None = None


class PlainCall(NamedTuple):
    """A call of an operator's plain implementation, on its inputs and then its outputs."""

    arguments: tuple[Buffer, ...]
    node: Node[Operator]


class HostCall(NamedTuple):
    """A call of a Python function on the first `size` elements of a buffer, on any device."""

    arguments: tuple[Buffer]
    size: int
    function: Callable[[Device, DeviceArray], None]
    node: Node[Operator]


class LoopStart(NamedTuple):
    """The steps from here to the matching `LoopEnd` are repeated.

    The arguments of both are the buffers that must last through all rounds.
    """

    arguments: tuple[Buffer, ...]
    repetition: Repetition
    node: Node[Operator]


class LoopEnd(NamedTuple):
    arguments: tuple[Buffer, ...]
    node: Node[Operator]


Step: TypeAlias = Launch | Move | PlainCall | HostCall | LoopStart | LoopEnd


def windows_of(steps: Iterable[Step]) -> list[Storage]:
    """The storages that have no memory of their own, since loops move them through others."""
    return [s for step in steps if isinstance(step, LoopStart) for s in step.repetition.windows]
