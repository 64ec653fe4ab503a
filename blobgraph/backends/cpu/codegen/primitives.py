"""The table from primitives to vector code."""

import operator
from collections.abc import Callable

from blobgraph.backends.cpu.codegen import transcendentals
from blobgraph.backends.cpu.codegen.lanes import Lanes, each_lane, where
from blobgraph.backends.loops import NAMES_IN_C, TRANSCENDENTALS
from blobgraph.graph.spec import FLOAT32


def _extreme(relation: str) -> Callable[[Lanes, Lanes], Lanes]:
    """A NaN on either side is passed on. The inner choice is one instruction on x86."""
    return lambda a, b: where(a.equals(a), where(a.compare(relation, b), a, b), a)


def _transcendental(name: str) -> Callable[..., Lanes]:
    def emit(*operands: Lanes) -> Lanes:
        if operands[0].dtype != FLOAT32:
            return each_lane(NAMES_IN_C.get(name, name), *operands)
        result: Lanes = getattr(transcendentals, name)(*operands)
        return result

    return emit


PRIMITIVES: dict[str, Callable[..., Lanes]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": Lanes.__abs__,
    "maximum": _extreme(">"),
    "minimum": _extreme("<"),
    "less": operator.lt,
    "less_equal": lambda a, b: a.compare("<=", b),
    "equal": Lanes.equals,
    "not_equal": lambda a, b: a.compare("!=", b),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "where": where,
    "fmod": lambda a, b: each_lane("fmod", a, b),
    **{
        n: operator.methodcaller("intrinsic", n) for n in ("sqrt", "floor", "ceil", "rint", "trunc")
    },
    **{name: _transcendental(name) for name in TRANSCENDENTALS},
}
