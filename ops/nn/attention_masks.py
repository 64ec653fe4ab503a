"""What attention adds to its scores, to hide some of the keys from the queries."""

from typing import Annotated

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.compiler.expressions.functions import arange
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Elements, Floats
from blobgraph.graph.spec import Array, DType, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.proto.dtypes import limits_of

# Floats are refused, because a mask of 0 and minus infinity would be read as its opposite.
Presence = Annotated[Array, Elements("biu", "booleans or integers, 0 for padding", "int32")]


class CausalMask(Operator):
    """A [queries, keys] matrix: minus infinity where the key comes after the query, and else 0.

    Only the inputs' shapes count, which end in [tokens, width]. Where there are fewer queries than
    keys, the queries are the last tokens.
    """

    outputs = "mask"
    gradient = no_gradient

    def infer(self, queries: Spec, keys: Spec) -> Spec:
        expect_rank("The queries", queries, 2)
        expect_rank("The keys", keys, 2)
        rows, columns = queries.shape[-2], keys.shape[-2]
        require(rows <= columns, f"Causal attention has {rows} queries, but only {columns} keys.")
        return queries.with_shape(rows, columns)

    def run(self, queries: Floats, keys: Floats) -> Result:
        rows, columns = queries.shape[-2], keys.shape[-2]
        is_later = arange(columns) > arange(rows).reshape(rows, 1) + (columns - rows)
        return np.where(is_later, -np.inf, 0).astype(queries.dtype)


class PaddingMask(Operator):
    """A [batch, 1, 1, keys] tensor: a huge negative number where `present` is 0, and else 0.

    `present` is [batch, keys]. Only the shape of `keys` counts: [batch, heads, keys, width].
    """

    outputs = "mask"
    tables = (1,)  # so that `hidden` suits the keys' own type
    gradient = no_gradient

    @staticmethod
    def hidden(dtype: DType) -> float:
        """It is finite, so that a query that sees only padding gets no NaN to pass on."""
        return float(limits_of(dtype).min) / 2

    def infer(self, present: Spec, keys: Spec) -> Spec:
        expect_rank("The keys", keys, 4, 4)
        batch, _, count, _ = keys.shape
        expect_shape("The mask", present, (batch, count))
        return keys.with_shape(batch, 1, 1, count)

    def run(self, present: Presence, keys: Floats) -> Result:
        batch, count = present.shape
        shown, hidden = np.array([0, self.hidden(keys.dtype)], keys.dtype)
        return np.where(present.reshape(batch, 1, 1, count) != 0, shown, hidden)
