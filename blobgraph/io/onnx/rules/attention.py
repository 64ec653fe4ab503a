"""The masks of attention."""

import math
from typing import Any

from blobgraph.graph.spec import BOOL
from blobgraph.io.onnx.registry import converts
from blobgraph.io.onnx.terms import Operand, Term, count_to, integers


@converts("CausalMask")
def causal_mask(op: Any, queries: Operand, keys: Operand) -> Term:
    rows, columns = queries.sizes[-2], keys.sizes[-2]
    positions = count_to(rows) + integers([columns]) - integers([rows])
    return queries.beside(-math.inf).where(count_to(columns).op("Greater", positions.widened(1)), 0)


@converts("PaddingMask")
def padding_mask(op: Any, present: Operand, keys: Operand) -> Term:
    return keys.beside(0).where(present.cast(BOOL), op.hidden(keys.dtype)).widened(1, 2)
