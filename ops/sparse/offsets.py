"""Converting between the ways to say where sequences lie: lengths, offsets, ranges and ids."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import INT32, Array, Result, Shaped, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_size, listed
from blobgraph.ops.sparse.lengths import checked_total, starts_of
from blobgraph.ops.sparse.segments import check_ascending


class _Converting(Operator):
    gradient = no_gradient

    def count(self, lengths: Spec) -> int:
        expect_rank("The lengths", lengths, 1, 1)
        return lengths.size

    def starts(self, lengths: Array) -> Result:
        require(checked_total(lengths) < 2**31, "The lengths add up to more than an int32 holds.")
        return starts_of(lengths)


class LengthsToOffsets(_Converting):
    """Where each sequence starts; and with `include_last_offset`, where the last one ends."""

    include_last_offset: bool = False

    def infer(self, lengths: Spec) -> Spec:
        return Spec((self.count(lengths) + self.include_last_offset,), INT32)

    def run(self, lengths: Indices) -> Result:
        return self.starts(np.append(lengths, 0) if self.include_last_offset else lengths)


class LengthsToRanges(_Converting):
    """A row (start, length) for each sequence."""

    def infer(self, lengths: Spec) -> Spec:
        return Spec((self.count(lengths), 2), INT32)

    def run(self, lengths: Indices) -> Result:
        return np.stack([self.starts(lengths), lengths], axis=1)


class LengthsToShape(_Converting):
    """The number of the sequences and their length, which must be the same for all."""

    def infer(self, lengths: Spec) -> Spec:
        require(self.count(lengths), "It needs at least one length.")
        return Spec((2,), INT32)

    def run(self, lengths: Indices) -> Result:
        first = lengths[:1]
        require(((lengths == first) & (first >= 0)).all(), "The lengths must be equal, and >= 0.")
        return np.concatenate([np.full_like(first, len(lengths)), first])


class LengthsSplit(_Converting):
    """Each length as `n_split` almost equal ones, the longer first. An input overrules that."""

    n_split: int = 0

    def parts(self, given: Shaped | None) -> int | None:
        value = (self.n_split,) if given is None else listed(given)
        require(value is None or value[0] > 0, "n_split must be positive.")
        return value[0] if value else None

    def infer(self, lengths: Spec, parts: Spec | None = None) -> Spec | None:
        expect_size("The number of parts", parts, 1)
        count, each = self.count(lengths), self.parts(parts)
        return lengths.with_shape(count * each) if each else None

    def run(self, lengths: Indices, parts: Indices | None = None) -> Result:
        each = self.parts(parts) or 1
        Spec((each, len(lengths))).check_limits()
        require((lengths >= 0).all(), "The lengths must not be negative.")
        split = (lengths[:, None] + np.arange(each - 1, -1, -1)) // each
        return split.astype(lengths.dtype).ravel()


class SegmentIdsToLengths(_Converting):
    """How often each id occurs in the ascending ids, for as many ids as `like` has rows."""

    def infer(self, ids: Spec, like: Spec | None = None) -> None:
        expect_rank("The segment ids", ids, 1, 1)
        expect_rank("`like`", like or ids, 1)

    def run(self, ids: Indices, like: Array | None = None) -> Result:
        count = int(ids.max(initial=-1)) + 1 if like is None else len(like)
        check_indices("The segment id", ids, count)
        check_ascending(ids)
        Spec((count,)).check_limits()
        return np.bincount(ids, minlength=count).astype(INT32)


class SegmentIdsToRanges(SegmentIdsToLengths):
    """SegmentIdsToLengths, as rows (start, length). Those past the last id are zeros."""

    def run(self, ids: Indices, like: Array | None = None) -> Result:
        lengths = super().run(ids, like)
        starts = starts_of(lengths)
        return np.stack([np.where(starts < len(ids), starts, 0), lengths], axis=1).astype(INT32)
