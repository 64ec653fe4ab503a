"""The number formats of the microkernel. Each specialises two small functions.

All that surrounds them counts in *words* of 32 bits, and carries those as float32 whatever they
hold. The left operand and the result have a word for each element, and `depth` counts the words in
a row of the left operand. A format says what those words and the right operand mean.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from blobgraph.backends.cpu.codegen.halves import cast
from blobgraph.backends.cpu.codegen.lanes import Lanes
from blobgraph.backends.cpu.integers import Integers, emit_dot_pairs, emit_dot_quads
from blobgraph.backends.cpu.target import HAS_VNNI, WIDTH
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import call_llvm
from blobgraph.backends.cpu.vectors import INTEGERS, SUFFIX, VECTOR, emit_load
from blobgraph.graph.spec import FLOAT16, FLOAT32


class Format(NamedTuple):
    load_right: Callable[[Any, Any], Any]
    """Emits the load of `WIDTH` columns of the right operand, given a builder and a pointer."""
    multiply_add: Callable[[Any, Any, Any, Any], Any]
    """Emits sums + left * right, given a builder and those three vectors."""
    per_word: int = 1
    """How many columns of the right operand share a word."""
    has_float_sums: bool = True
    """Without them, an `Epilogue` may only shift."""


def _multiply_add_floats(b: Any, sums: Any, left: Any, right: Any) -> Any:
    """Unlike fma, fmuladd does not become a library call on cores without one."""
    return call_llvm(b, f"llvm.fmuladd.{SUFFIX}", VECTOR, left, right, sums)


FLOATS = Format(emit_load, _multiply_add_floats)
"""Every word is a float32."""


def _load_halves(b: Any, pointer: Any) -> Any:
    return b.load(b.bitcast(pointer, ir.VectorType(ir.IntType(16), WIDTH).as_pointer()), align=2)


def _load_float16(b: Any, pointer: Any) -> Any:
    return cast(Lanes(b, _load_halves(b, pointer), FLOAT16), FLOAT32).value


def _load_bfloat16(b: Any, pointer: Any) -> Any:
    return b.bitcast(b.shl(b.zext(_load_halves(b, pointer), INTEGERS), INTEGERS(16)), VECTOR)


WEIGHT_FORMATS = {
    "float32": FLOATS,
    "float16": Format(_load_float16, _multiply_add_floats, per_word=2),
    "bfloat16": Format(_load_bfloat16, _multiply_add_floats, per_word=2),
}
"""By the right operand's dtype. It is widened as it is loaded, and all else is float32."""

TERMS = 4 if HAS_VNNI else 2
"""How many consecutive terms of an integer product share a word."""

_emit_dot = emit_dot_quads if HAS_VNNI else emit_dot_pairs


@primitive(_emit_dot)
def dot_words(so_far: Integers, left: Integers, right: Integers) -> Integers:
    """Add to each lane the products of its `TERMS` numbers on the left and on the right."""
    raise NotImplementedError


def _multiply_add_integers(b: Any, *vectors: Any) -> Any:
    return b.bitcast(_emit_dot(b, *(b.bitcast(vector, INTEGERS) for vector in vectors)), VECTOR)


SMALL_INTEGERS = Format(emit_load, _multiply_add_integers, has_float_sums=False)
"""The left operand holds numbers from 0 to 255, and the right one from -128 to 127. The result and
the shift are int32, which wrap around.

With VNNI, the numbers are bytes. Otherwise they are int16, since the older instruction that
multiplies bytes saturates.
"""
