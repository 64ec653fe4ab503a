"""Long reductions are done in chunks, whose results are then reduced. That lets threads share them.

The chunks follow from the shapes alone, so that any number of threads gives the same bits.
"""

import math
from typing import TypeAlias

from blobgraph.backends.interface import Buffer
from blobgraph.compiler.expressions.indexing import common_extents, joined, strides_for
from blobgraph.compiler.expressions.nests import Access, Statement
from blobgraph.sizes import sizing

_FEW_ELEMENTS = 16384  # are not worth a second launch
_LONG_ROW, _ROW_CHUNK = 16384, 4096
_LONG_COLUMN, _COLUMN_CHUNK = 128, 48

Chunk: TypeAlias = list[tuple[int, bool]]
"""Each loop's extent, the fastest first, and whether it lies within a chunk."""


def first_chunk(statement: Statement, enough_rows: int, slowest: int = 1) -> Chunk | None:
    """If it is a long reduction, the fastest of its reduced loops, which it should do first.

    The `slowest` loop, which is mostly the batch, stays apart, as statements that are merged with
    this one may need it so.
    """
    if not (statement.pattern and statement.target) or statement.size <= _FEW_ELEMENTS:
        return None
    length = math.prod(extent for extent, is_reduced in statement.pattern if is_reduced)
    is_columnar = not statement.pattern[0][1]
    if length <= (_LONG_COLUMN if is_columnar else _LONG_ROW):
        return None
    if not is_columnar and statement.size // length >= enough_rows:
        return None
    apart = joined([(statement.size // slowest, 0), (slowest, 1)])
    extents = common_extents(apart, *(access.runs for access in statement.accesses)) or []
    chunk, room = Chunk(), float(_COLUMN_CHUNK if is_columnar else _ROW_CHUNK)
    for at, (extent, stride) in enumerate(
        zip(extents, strides_for(statement.target.runs, extents))
    ):
        is_begun = any(is_in for _, is_in in chunk)
        part = 1 if stride else _nearest_divisor(extent, room, 1 if is_begun else 2)
        if not stride and part < extent:
            later = (extent // part, *extents[at + 1 :])
            return chunk + [(part, True)] * bool(part > 1) + [(each, False) for each in later]
        chunk.append((extent, not stride))
        room /= part
    return None


@sizing
def _nearest_divisor(number: int, wanted: float, least: int) -> int:
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    divisors = (d for d in (*small, *(number // d for d in small)) if d >= least)
    return min(divisors, key=lambda divisor: abs(math.log(divisor / wanted)))


def in_chunks(statement: Statement, chunk: Chunk, partial: Buffer) -> tuple[Statement, Statement]:
    """The reduction of each chunk into `partial`, and that of those results."""
    assert statement.target
    target, extents = statement.target, [extent for extent, _ in chunk]
    count, into, rest = 1, [], []
    for (extent, is_in), stride in zip(chunk, strides_for(target.runs, extents)):
        into.append((extent, 0 if is_in else count))
        if not is_in:
            count *= extent
            rest.append((extent, stride))
    second = Statement.copy(Access(partial, ((count, 1),)), Access(target.buffer, joined(rest)))
    return (
        statement._replace(target=Access(partial, joined(into))),
        second._replace(action=statement.action),
    )
