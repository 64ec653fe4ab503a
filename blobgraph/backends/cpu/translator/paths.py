"""Joining the paths of control flow. Variables live in registers, and meet in phi nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from blobgraph.backends.cpu.translator.source import Unsupported
from blobgraph.backends.cpu.translator.values import (
    Kind,
    Value,
    assemble,
    common_kind,
    convert,
    kind_of,
    leaf_types,
    leaves,
)


@dataclass(frozen=True)
class Unusable:
    """What a variable holds where paths disagree about it. That is an error only if it is read."""

    reason: str


UNASSIGNED = Unusable("It has not been assigned.")


class Path(NamedTuple):
    """A block that is not finished yet, and the variables at its end."""

    block: Any
    variables: dict[str, Value]


def meeting_kind(kinds: Sequence[Kind]) -> Kind:
    """The kind of a variable that arrives with these. It may be that of an `Unusable`."""
    for kind in kinds:
        if isinstance(getattr(kind, "value", None), Unusable):
            return kind
    try:
        return common_kind(kinds)
    except Unsupported as reason:
        return kind_of(Unusable(str(reason)))


def new_phi(b: Any, kind: Kind) -> Value:
    return assemble(kind, map(b.phi, leaf_types(kind)))


def jump(b: Any, path: Path, target: Any, phis: dict[str, Value]) -> None:
    """Finish the path with a jump to a block that starts with these phi nodes."""
    b.position_at_end(path.block)
    for name, phi in phis.items():
        if nodes := leaves(phi):
            for node, leaf in zip(nodes, leaves(convert(b, path.variables[name], kind_of(phi)))):
                node.add_incoming(leaf, path.block)
    b.branch(target)


def join(b: Any, paths: Sequence[Path]) -> dict[str, Value]:
    """Continue where the paths meet, and return the variables there."""
    if len(paths) == 1:
        b.position_at_end(paths[0].block)
        return paths[0].variables
    b.position_at_end(meeting := b.append_basic_block())
    same, phis = {}, {}
    for name, value in paths[0].variables.items():
        values = [path.variables.get(name, UNASSIGNED) for path in paths]
        if all(other is value for other in values):
            same[name] = value
        else:
            phis[name] = new_phi(b, meeting_kind([kind_of(other) for other in values]))
    for path in paths:
        jump(b, path, meeting, phis)
    b.position_at_end(meeting)
    return same | phis


def join_values(b: Any, arrivals: Sequence[tuple[Any, Value]]) -> Value:
    """The same for blocks that each bring one value."""
    value = join(b, [Path(block, {"": value}) for block, value in arrivals])[""]
    if isinstance(value, Unusable):
        raise Unsupported(value.reason)
    return value


def fork(b: Any, condition: Value) -> tuple[Any, Any]:
    """Finish the block with a branch. Returns the blocks for true and for false."""
    blocks = b.append_basic_block(), b.append_basic_block()
    b.cbranch(*leaves(condition), *blocks)
    return blocks
