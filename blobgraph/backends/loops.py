"""Loop nests: what the compiler asks a device to generate a kernel for.

A nest has outer loops, whose iterations are independent *rows*. For each row its stages run in
turn. An even stage runs once, and an odd one is a *sweep* through all of the inner loops. A softmax
sweeps three times: for the maximum, for the sum and for the result. A nest without a reduction has
one inner loop and one sweep.
"""

import enum
import math
from typing import Any, NamedTuple

from blobgraph.graph.spec import DType, Shape

REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}
"""Each reduction, and the primitive with which it combines two values."""
NAMES_IN_C = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "power": "pow"}
"""The primitives that C's library has under other names."""

TRANSCENDENTALS = frozenset(
    "exp expm1 log log1p tanh sinh cosh erf sin cos tan arcsin arccos arctan cbrt power".split()  # noqa: SIM905
)
FLOAT_PRIMITIVES = TRANSCENDENTALS | {"divide", "sqrt", "floor", "ceil", "rint", "trunc", "fmod"}
PRIMITIVES = FLOAT_PRIMITIVES | {
    *("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum"),
    *("less", "less_equal", "equal", "not_equal", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("where", "cast"),
}
"""The functions of single elements. They have NumPy's names, and give NumPy's results."""


class Instruction(NamedTuple):
    """A primitive, a reduction, "constant", "load", "store" or "check".

    A reduction's result can be used from the next stage onwards, and so can all that an even stage
    computes. A "check" makes the kernel refuse if its operand is false.
    """

    stage: int
    name: str
    dtype: DType
    operands: tuple[int, ...] = ()
    """The numbers of earlier instructions."""
    slot: int = 0
    """The number of the constant, or of the access that a load or a store goes through."""


class Step(enum.Enum):
    """How an access moves along the loop that is fastest in memory."""

    NONE = 0
    UNIT = 1
    STRIDED = 2


class Program(NamedTuple):
    """All that the generated code depends on. Sizes, strides and constants are its arguments."""

    outer: int
    inner: int
    """The numbers of loops."""
    is_columnar: bool
    """Whether the last outer loop is the fastest in memory, and not the last inner one."""
    accesses: tuple[tuple[DType, Step], ...]
    constants: tuple[DType, ...]
    instructions: tuple[Instruction, ...]

    @property
    def reduces(self) -> bool:
        return any(instruction.name in REDUCTIONS for instruction in self.instructions)

    def stages(self) -> list[list[tuple[int, Instruction]]]:
        """The numbered instructions of each stage."""
        numbered = list(enumerate(self.instructions))
        count = 1 + max(instruction.stage for instruction in self.instructions)
        return [[pair for pair in numbered if pair[1].stage == stage] for stage in range(count)]

    def summary(self) -> str:
        """The kinds of arithmetic in it, for explanations."""
        names = dict.fromkeys(instruction.name for instruction in self.instructions)
        work = [name for name in names if name not in ("constant", "load", "store", "cast")]
        return f"generated({', '.join(work) or 'copy'})"


class Nest(NamedTuple):
    program: Program
    extents: Shape
    """Of the outer and then the inner loops."""
    accesses: list[tuple[Any, Shape]]
    """For each access, a `Buffer` and its stride in each loop, in elements."""
    constants: list[float]

    @property
    def size(self) -> int:
        return math.prod(self.extents)

    def arguments(self) -> tuple[Any, ...]:
        """The extents, each access's buffer and strides, and the constants."""
        accesses = (word for buffer, strides in self.accesses for word in (buffer, *strides))
        return (*self.extents, *accesses, *self.constants)


def neutral_element(reduction: str, dtype: DType) -> float:
    """What a reduction starts from."""
    if reduction == "sum":
        return 0
    if dtype.kind == "f":
        return float("-inf" if reduction == "max" else "inf")
    span = 2 if dtype.kind == "b" else 1 << 8 * dtype.itemsize
    least = -span // 2 if dtype.kind == "i" else 0
    return least if reduction == "max" else least + span - 1
