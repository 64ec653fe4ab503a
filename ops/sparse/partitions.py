"""Sharing rows out by their keys, and bringing them together again."""

import numpy as np

from blobgraph.autograd import Backward, no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.schema import Alike, Indices
from blobgraph.graph.spec import INT32, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.lengths import check_lengths, owners_of


class _Partitioning(Operator):
    outputs = "part more*"
    pack_first_input: bool = False
    gradient = no_gradient

    def expect_rows(self, keys: Spec, *data: Spec) -> None:
        require(
            len(self.output_names) % len(self.input_names) == 0,
            f"Each partition needs {len(self.input_names)} outputs, one for each input.",
        )
        for rows in data:
            expect_shape("For these keys, the data", rows, keys.shape + rows.shape[keys.ndim :])

    def partitions(self, keys: Array, *data: Array) -> list[tuple[Array, list[Array]]]:
        """For each partition, which keys are its own, and its keys and rows."""
        count, wide = len(self.output_names) // len(self.input_names), keys.astype(np.int64)
        stored = (wide // count).astype(keys.dtype) if self.pack_first_input else keys
        masks = (wide % count == number for number in range(count))
        return [(mask, [rows[mask] for rows in (stored, *data)]) for mask in masks]


class Partition(_Partitioning):
    """For each of n partitions, the keys whose remainder by n is its number, and their rows.

    The outputs are all of the first partition's, then the second's, and so on. With
    `pack_first_input`, the keys come out divided by n.
    """

    def infer(self, keys: Spec, *data: Spec) -> None:
        self.expect_rows(keys, *data)

    def run(self, keys: Indices, *data: Array) -> Arrays:
        return [rows for _, own in self.partitions(keys, *data) for rows in own]


class LengthsPartition(_Partitioning):
    """Partition for sequences of keys. Each partition's outputs start with its own lengths."""

    def infer(self, lengths: Spec, keys: Spec, *data: Spec) -> None:
        expect_rank("The lengths", lengths, 1, 1)
        self.expect_rows(keys, *data)

    def run(self, lengths: Indices, keys: Indices, *data: Array) -> Arrays:
        check_lengths(lengths, keys.size, "keys")
        owners, results = owners_of(lengths), []
        for mask, own in self.partitions(keys, *data):
            counts = np.bincount(owners[mask.ravel()], minlength=len(lengths))
            results += [counts.astype(lengths.dtype), *own]
        return results


class GatherByKey(Operator):
    """The reverse of Partition: the partitions' rows, in the order of the keys."""

    def infer(self, keys: Spec, *parts: Spec) -> Spec:
        for part in parts:
            expect_rank("Each part", part, 1)
            expect_shape("Each part, like the first,", part, part.shape[:1] + parts[0].shape[1:])
        return parts[0].with_shape(*keys.shape, *parts[0].shape[1:])

    def run(self, keys: Indices, part: Alike, *more: Alike) -> Result:
        y = np.empty(keys.shape + part.shape[1:], part.dtype)
        for number, rows in enumerate((part, *more)):
            mask = keys.astype(np.int64) % (1 + len(more)) == number
            require(
                len(rows) == mask.sum(),
                f"Part {number} has {len(rows)} rows, but {mask.sum()} keys belong to it.",
            )
            y[mask] = rows
        return y

    def gradient(self, g: Backward) -> None:
        outputs = []
        for index, name in enumerate(self.input_names[1:], 1):
            outputs += [g.temporary(f"_{name}_grad_keys"), g.input_gradient(index)]
        g.add("Partition", g.look_up("keys dy"), outputs, pack_first_input=False)


class KeySplit(Operator):
    """Output i lists the positions of the keys that are i. There are `categorical_limit`."""

    outputs = "positions more*"
    categorical_limit: int
    gradient = no_gradient

    def infer(self, keys: Spec) -> None:
        require(
            self.categorical_limit == len(self.output_names),
            f"categorical_limit={self.categorical_limit} must be the number of outputs.",
        )

    def run(self, keys: Indices) -> Arrays:
        check_indices("The key", keys, self.categorical_limit)
        counts = np.bincount(keys.ravel(), minlength=self.categorical_limit)
        order = np.argsort(keys, axis=None, kind="stable").astype(INT32)
        return np.split(order, np.cumsum(counts)[:-1])
