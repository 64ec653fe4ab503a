"""Letting the parts of a concatenation be written straight into its result."""

from collections.abc import Iterator

from blobgraph.compiler.expressions.expression import Expression
from blobgraph.compiler.trace import Home, Node, Trace, Value
from blobgraph.graph.operator import Operator


def find_homes(trace: Trace) -> None:
    """A part that is not kept needs no memory of its own. It can lie in only one concatenation."""
    taken = {*trace.inputs, *trace.outputs.values()}
    for group in trace.groups.values():
        for node in group.nodes:
            if node.formula and not node.is_folded:
                for whole, joined in node.formula.results.items():
                    for value, start in _parts(node, joined):
                        if value not in taken and not value.is_read_only:
                            home = Home(node.outputs[whole], joined.detail, start, group.device)
                            trace.homes.setdefault(value, home)


def _parts(node: Node[Operator], joined: Expression) -> Iterator[tuple[Value, int]]:
    """The inputs that it joins as they are, each with its start."""
    start = 0
    for part in joined.operands if joined.kind == "concatenate" else ():
        if part.kind == "input":
            yield node.inputs[part.detail], start
        start += part.shape[joined.detail]
