"""Segment sums of rows that are looked up in a table, whose gradient is sparse."""

from blobgraph.autograd import Backward
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.bags import table_gradient
from blobgraph.ops.sparse.segments import Segmenting, per_row


class _Picking(Segmenting):
    tables = (0,)

    def infer(self, table: Spec, *lists: Spec) -> Spec | None:
        *weights, indices, ids = lists
        expect_rank("The table", table, 1)
        expect_rank("The indices", indices, 1, 1)
        for other in (*weights, ids):
            expect_shape("The ids and the weights, like the indices,", other, indices.shape)
        return self.segments_spec(table.with_shape(indices.size, *table.shape[1:]), ids)

    def rows(self, table: Array, indices: Array) -> Result:
        check_indices("The index", indices, len(table))
        return table[indices]


class SparseUnsortedSegmentSum(_Picking):
    """UnsortedSegmentSum of `table[indices]`."""

    def run(self, table: Floats, indices: Indices, ids: Indices) -> Result:
        return self.reduced(self.rows(table, indices), ids)

    def gradient(self, g: Backward) -> None:
        op_type = f"{self.definition.type.removeprefix('Sparse')}Gradient"
        g.add(op_type, g.look_up("dy ids"), [table_gradient(self, g)])


class SparseUnsortedSegmentMean(SparseUnsortedSegmentSum):
    """UnsortedSegmentMean of `table[indices]`."""

    averages = True


class SparseSortedSegmentSum(SparseUnsortedSegmentSum):
    """SortedSegmentSum of `table[indices]`."""

    is_sorted = True


class SparseSortedSegmentMean(SparseSortedSegmentSum):
    """SortedSegmentMean of `table[indices]`."""

    averages = True


class SparseUnsortedSegmentWeightedSum(_Picking):
    """SparseUnsortedSegmentSum, with a weight for each index.

    The weights count as constants, unless `grad_on_weights` asks for their gradient.
    """

    grad_on_weights: bool = False

    def run(self, table: Floats, weights: Floats, indices: Indices, ids: Indices) -> Result:
        return self.reduced(self.rows(table, indices) * per_row(weights, table), ids)

    def gradient(self, g: Backward) -> None:
        inputs = g.look_up("weights dy ids")
        g.add("UnsortedSegmentWeightedSumGradient", inputs, [table_gradient(self, g)])
        if self.grad_on_weights:
            rows, spread = (g.temporary(f"_{self.output_names[0]}_{n}") for n in ("rows", "spread"))
            g.add("Gather", g.look_up("table indices"), [rows], inherit=False)
            g.add("Gather", g.look_up("dy ids"), [spread], inherit=False)
            g.add("DotProduct", [rows, spread], g.look_up("dweights"), inherit=False)


class UnsortedSegmentWeightedSumGradient(Operator):
    """The gradient of SparseUnsortedSegmentWeightedSum, for the table's rows."""

    def infer(self, weights: Spec, dy: Spec, ids: Spec) -> Spec:
        expect_rank("dy", dy, 1)
        expect_rank("The segment ids", ids, 1, 1)
        expect_shape("The weights", weights, ids.shape)
        return dy.with_shape(ids.size, *dy.shape[1:])

    def run(self, weights: Floats, dy: Floats, ids: Indices) -> Result:
        check_indices("The segment id", ids, len(dy))
        return dy[ids] * per_row(weights, dy)
