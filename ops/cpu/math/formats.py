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
from blobgraph.backends.cpu.integers import emit_dot_quads
from blobgraph.backends.cpu.target import WIDTH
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


def _multiply_add_bytes(b: Any, *vectors: Any) -> Any:
    return b.bitcast(emit_dot_quads(b, *(b.bitcast(each, INTEGERS) for each in vectors)), VECTOR)


BYTES = Format(emit_load, _multiply_add_bytes, has_float_sums=False)
"""A word holds four consecutive terms: uint8 on the left, and on the right int8 that keep to the
limits of `dot_quads`. The result and the shift are int32, which wrap around.
"""
