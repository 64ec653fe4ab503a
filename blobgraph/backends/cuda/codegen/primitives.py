"""The table from primitives to CUDA C."""

from collections.abc import Sequence

import numpy as np

from blobgraph.backends.loops import FLOAT_PRIMITIVES, NAMES_IN_C
from blobgraph.graph.spec import BOOL, FLOAT32, DType
from blobgraph.proto.dtypes import is_half, kind_of
from blobgraph.sizes import sizing

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_FLOATS = {2: "unsigned short", 4: "float", 8: "double"}  # a half type is only moved or cast

# In the templates, {0}, {1} and {2} are the operands. {f} is the suffix of the C library's
# functions, {p} the letter of the precision, and {U} an unsigned type that is wide enough.
_FOR_ALL = {
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "where": "{0} ? {1} : {2}",
}
_FOR_FLOATS = _FOR_ALL | {
    **{name: NAMES_IN_C.get(name, name) + "{f}({all})" for name in FLOAT_PRIMITIVES},
    # Unlike + and *, these are never contracted into a multiply-add.
    "add": "__{p}add_rn({all})",
    "subtract": "__{p}sub_rn({all})",
    "multiply": "__{p}mul_rn({all})",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "absolute": "fabs{f}({0})",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
}
_FOR_UNSIGNED = _FOR_ALL | {
    # Only unsigned numbers are sure to wrap around.
    "add": "({U}){0} + ({U}){1}",
    "subtract": "({U}){0} - ({U}){1}",
    "multiply": "({U}){0} * ({U}){1}",
    "negative": "0 - ({U}){0}",
    "absolute": "{0}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
}
_FOR_SIGNED = _FOR_UNSIGNED | {"absolute": "{0} < 0 ? 0 - ({U}){0} : ({U}){0}"}
_TEMPLATES = {"f": _FOR_FLOATS, "i": _FOR_SIGNED, "u": _FOR_UNSIGNED, "b": _FOR_UNSIGNED}


def c_type(dtype: DType) -> str:
    if dtype.kind in "iu":
        return f"{'un' * (dtype.kind == 'u')}signed {_INTEGERS[dtype.itemsize]}"
    return "bool" if dtype == BOOL else _FLOATS[dtype.itemsize]


@sizing
def bits_of(number: float, dtype: DType) -> int:
    """What `from_bits` turns back into the number."""
    return int.from_bytes(np.array(number).astype(dtype).tobytes(), "little")


def primitive(name: str, dtype: DType, operands: Sequence[str]) -> str:
    """An expression. `dtype` is that of the last operand."""
    is_wide = dtype.itemsize == 8
    return _TEMPLATES[kind_of(dtype)][name].format(
        *operands,
        all=", ".join(operands),
        f="" if is_wide else "f",
        p="d" if is_wide else "f",
        U="unsigned long long" if is_wide else "unsigned",
    )


def cast(x: str, old: DType, new: DType) -> str:
    """As in NumPy on x86, a float that is out of range becomes the least int32 or int64."""
    if is_half(old):
        return cast(f"from_{old.name}({x})", FLOAT32, new)
    if is_half(new):
        return f"to_{new.name}({x if np.can_cast(old, FLOAT32) else f'rounded_to_odd({x})'})"
    if old.kind == "f" and new.kind in "iu":
        wide = np.dtype(np.int32 if np.can_cast(new, np.int32) else np.int64)
        bits = 8 * wide.itemsize - 1
        low, high = f"-0x1p{bits}", f"0x1p{bits}"
        if new == np.uint64:
            low, high, wide = "-1.0", "0x1p64", new
        suffix, kind = "f" * (old.itemsize == 4), c_type(wide)
        fits = f"{x} > {low}{suffix} && {x} < {high}{suffix}"
        x = f"({fits} ? ({kind}){x} : ({kind})(1ULL << {bits}))"
    return f"({c_type(new)}){x}"
