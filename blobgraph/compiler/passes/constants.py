"""Folding constants: what is computed from weights alone is done when those are prepacked."""

from collections import defaultdict

import numpy as np

from blobgraph.compiler.trace import Node, Trace, Value
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32, UINT8
from blobgraph.proto.dtypes import widened

_WEIGHT_TYPES = FLOAT32, UINT8, np.dtype(np.int8)


def _follows_from(node: Node[Operator], constants: set[Value]) -> bool:
    if not (node.formula and node.reads and constants.issuperset(node.reads)):
        return False
    kinds = {expression.kind for expression in node.formula.expressions}
    return not node.formula.checks and "table" not in kinds


def fold_constants(trace: Trace) -> None:
    """Mark the values that the net derives from its weights, such as a transposed one, read-only.

    The net never writes its data either, but that changes in every run. So only what ends up as a
    later input of a hand-written kernel counts, such as a Conv's filters.
    """
    constants = {value for value in trace.inputs if value.is_read_only}
    candidates, readers = [], defaultdict(list)
    for node in trace.nodes:
        for value in node.reads:
            readers[value].append(node)
        if _follows_from(node, constants):
            candidates.append(node)
            constants.update(node.outputs)
    kept, folded = set(trace.outputs.values()), set()

    def is_weight(value: Value) -> bool:
        uses = (r in folded or not (r.formula or r.inputs[0] is value) for r in readers[value])
        return value not in kept and widened(value.spec.dtype) in _WEIGHT_TYPES and all(uses)

    for node in reversed(candidates):
        # A weight may come with single numbers, such as its scale, that any kernel may read.
        numbers = {value for value in node.outputs[1:] if value.size == 1} - kept
        if all(is_weight(v) for v in node.outputs if v.is_needed and v not in numbers):
            folded.add(node)
    for node in candidates:
        if node in folded and all(value.is_read_only for value in node.reads):
            for value in node.outputs:
                value.is_read_only = True
