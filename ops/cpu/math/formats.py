"""The number formats of the microkernel. Each specialises two small functions.

All that surrounds them counts in *words* of 32 bits, and carries those as float32 whatever they
hold. The left operand and the result have a word for each element, and `depth` counts the words in
a row of the left operand. A format says what those words and the right operand mean.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from blobgraph.backends.cpu.half_loads import emit_load_bfloat16, emit_load_float16
from blobgraph.backends.cpu.integers import emit_dot_pairs, emit_dot_quads
from blobgraph.backends.cpu.translator.values import call_llvm
from blobgraph.backends.cpu.vectors import INTEGERS, SUFFIX, VECTOR, emit_load


class Format(NamedTuple):
    load_right: Callable[[Any, Any], Any]
    """Emits the load of `WIDTH` columns of the right operand, given a builder and a pointer."""
    multiply_add: Callable[[Any, Any, Any, Any], Any]
    """Emits sums + left * right, given a builder and those three vectors."""
    per_word: int = 1
    """How many columns of the right operand share a word."""
    has_float_sums: bool = True
    """Without them, an `Epilogue` may only shift."""
    lead: int = 16
    """The next panel is prefetched within this many tiles. Typical products have no fewer."""


def _multiply_add_floats(b: Any, sums: Any, left: Any, right: Any) -> Any:
    """Unlike fma, fmuladd does not become a library call on cores without one."""
    return call_llvm(b, f"llvm.fmuladd.{SUFFIX}", VECTOR, left, right, sums)


FLOATS = Format(emit_load, _multiply_add_floats)
"""Every word is a float32."""


WEIGHT_FORMATS = {
    "float32": FLOATS,
    "float16": Format(emit_load_float16, _multiply_add_floats, per_word=2),
    "bfloat16": Format(emit_load_bfloat16, _multiply_add_floats, per_word=2),
}
"""By the right operand's dtype. It is widened as it is loaded, and all else is float32."""


def _of_integers(emit_dot: Callable[[Any, Any, Any, Any], Any], lead: int) -> Format:
    def multiply_add(b: Any, *vectors: Any) -> Any:
        return b.bitcast(emit_dot(b, *(b.bitcast(each, INTEGERS) for each in vectors)), VECTOR)

    return Format(emit_load, multiply_add, has_float_sums=False, lead=lead)


SHORTS = _of_integers(emit_dot_pairs, lead=3)
"""A word holds two terms, as int16. The result and the shift are int32, which wrap around."""

BYTES = _of_integers(emit_dot_quads, lead=8)
"""A word holds four consecutive terms: uint8 on the left, and on the right int8 that keep to the
limits of `dot_quads`. The result and the shift are int32, which wrap around.
"""
