"""Python's operators, on numbers, pointers and vectors.

An int is an int64 that wraps, and dividing one by zero gives zero, as in NumPy. Floats follow IEEE
754, except that a product and a sum may become one fused multiply-add.
"""

import operator
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from llvmlite import ir

from blobgraph.backends.cpu.translator.source import Unsupported
from blobgraph.backends.cpu.translator.values import (
    BIT,
    BYTE,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    NUMBERS,
    Value,
    assemble,
    broadcast,
    call_llvm,
    common_kind,
    convert,
    describe,
    from_python,
    is_constant,
    kind_of,
    leaves,
    members_of,
)

_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_ON_BITS = {"and_": "and_", "or_": "or_", "xor": "xor"}
_ON_INTS = {"add": "add", "sub": "sub", "mul": "mul", **_ON_BITS}
_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_INTRINSICS = {"sqrt", "fabs", "copysign", "floor", "ceil", "rint", "trunc", "pow", "exp", "log"}


def binary(b: Any, name: str, left: Value, right: Value) -> Value:
    """`name` is that of the function in Python's `operator`."""
    if is_constant(left) and is_constant(right):
        with suppress(ArithmeticError, TypeError, ValueError):
            return from_python(getattr(operator, name)(left, right))
    if name == "add" and isinstance(left, tuple):
        return members_of(left) + members_of(right)
    kinds = kind_of(left), kind_of(right)
    if name in ("add", "sub") and isinstance(kinds[0], ir.PointerType):
        return element(b, left, right if name == "add" else negative(b, right))
    if name == "pow":
        return _power(b, left, right)
    if any(isinstance(kind, ir.VectorType) for kind in kinds):
        left, right = _as_vectors(b, left, right)
        kind = left.type.element
    else:
        kind = common_kind(kinds)
        if kind in (BIT, INT64) and (kind == INT64 or name not in _ON_BITS):
            kind = DOUBLE if name == "truediv" else INT64
        left, right = convert(b, left, kind), convert(b, right, kind)
    if kind == INT64:
        if name in _COMPARISONS:
            return b.icmp_signed(_COMPARISONS[name], left, right)
        if name in ("floordiv", "mod"):
            return _divmod_ints(b, left, right)[name == "mod"]
        if name in ("lshift", "rshift"):
            return _shift(b, name, left, right)
        return getattr(b, _ON_INTS[name])(left, right)
    if (kind == BIT and name in _ON_BITS) or (kind == INT32 and name in _ON_INTS):
        return getattr(b, _ON_INTS[name])(left, right)
    if kind in (FLOAT, DOUBLE) and name in _COMPARISONS:
        compare = b.fcmp_unordered if name == "ne" else b.fcmp_ordered
        return compare(_COMPARISONS[name], left, right)
    if kind in (FLOAT, DOUBLE) and name in _ON_FLOATS:
        return getattr(b, _ON_FLOATS[name])(left, right, flags=["contract"])
    if left.type in (FLOAT, DOUBLE) and name in ("floordiv", "mod"):
        return _divmod_floats(b, left, right)[name == "mod"]
    raise Unsupported(f"There is no {name.strip('_')} of {' and '.join(map(describe, kinds))}.")


def _as_vectors(b: Any, *operands: Value) -> list[Any]:
    """A number stands for a vector of int32 or float32. The latter is widened beside float64."""
    kinds = [kind for kind in map(kind_of, operands) if isinstance(kind, ir.VectorType)]
    lanes = kinds[0].count

    def lane(number: Value) -> Any:
        if kinds[0].element == INT32:
            return b.trunc(convert(b, number, INT64), INT32)
        return convert(b, number, FLOAT)

    vectors = [
        value if kind_of(value) in kinds else broadcast(b, lane(value), lanes) for value in operands
    ]
    if {vector.type.element for vector in vectors} == {FLOAT, DOUBLE}:
        return [b.fpext(vector, ir.VectorType(DOUBLE, lanes)) for vector in vectors]
    common_kind([vector.type for vector in vectors])
    return vectors


def _shift(b: Any, name: str, value: Any, bits: Any) -> Any:
    """LLVM leaves a shift by more than 63 bits undefined."""
    fits = b.icmp_unsigned("<", bits, INT64(64))
    if name == "lshift":
        return b.select(fits, b.shl(value, bits), INT64(0))
    return b.ashr(value, b.select(fits, bits, INT64(63)))


def _divmod_ints(b: Any, dividend: Any, divisor: Any) -> tuple[Any, Any]:
    if isinstance(divisor, ir.Constant) and (known := divisor.constant or 0) > 0:
        if known.bit_count() == 1:
            shift = INT64(known.bit_length() - 1)
            return b.ashr(dividend, shift), b.and_(dividend, INT64(known - 1))
    else:  # the processor may trap on 0 and -1, for which the product is the right quotient
        may_trap = b.icmp_unsigned("<", b.add(divisor, INT64(1)), INT64(2))
        dividend = b.select(may_trap, b.mul(dividend, divisor), dividend)
        divisor = b.select(may_trap, INT64(1), divisor)
    quotient, rest = b.sdiv(dividend, divisor), b.srem(dividend, divisor)
    signs_differ = b.icmp_signed("<", b.xor(rest, divisor), INT64(0))
    is_above = b.and_(signs_differ, b.icmp_signed("!=", rest, INT64(0)))
    floor = b.sub(quotient, b.zext(is_above, INT64))
    return floor, b.select(is_above, b.add(rest, divisor), rest)


def _divmod_floats(b: Any, dividend: Any, divisor: Any) -> tuple[Any, Any]:
    """The remainder is exact, so the quotient is taken from it: 1 // 0.1 is 9."""
    kind, rest = divisor.type, b.frem(dividend, divisor)
    is_negative = [b.fcmp_ordered("<", value, kind(0)) for value in (rest, divisor)]
    is_above = b.and_(b.xor(*is_negative), b.fcmp_ordered("!=", rest, kind(0)))
    quotient = real_function("rint", b, b.fdiv(b.fsub(dividend, rest), divisor))
    rest = real_function("copysign", b, b.select(is_above, b.fadd(rest, divisor), rest), divisor)
    return b.fsub(quotient, b.uitofp(is_above, kind)), rest


def _power(b: Any, base: Value, exponent: Value) -> Value:
    if type(exponent) is int and 0 < exponent <= 16:
        return reduce(partial(binary, b, "mul"), [base] * exponent)
    are_ints = common_kind([kind_of(base), kind_of(exponent)]) in (BIT, INT64)
    if not are_ints or (is_constant(exponent) and exponent < 0):
        return real_function("pow", b, base, exponent)
    return _power_of_ints(b, convert(b, base, INT64), convert(b, exponent, INT64))


def _power_of_ints(b: Any, base: Any, exponent: Any) -> Any:
    """By squaring. With a negative exponent the result is cut to an int, so it is mostly 0."""
    is_fraction = b.and_(
        b.icmp_signed("<", exponent, INT64(0)),
        b.icmp_unsigned(">", b.add(base, INT64(1)), INT64(2)),
    )
    before, loop, after = b.block, b.append_basic_block(), b.append_basic_block()
    b.branch(loop)
    b.position_at_end(loop)
    so_far, square, bits = phis = [b.phi(INT64) for _ in range(3)]
    product = b.select(b.trunc(bits, BIT), b.mul(so_far, square), so_far)
    following = product, b.mul(square, square), b.lshr(bits, INT64(1))
    for phi, first, later in zip(phis, (INT64(1), base, exponent), following):
        phi.add_incoming(first, before)
        phi.add_incoming(later, loop)
    b.cbranch(b.icmp_unsigned(">", bits, INT64(1)), loop, after)
    b.position_at_end(after)
    return b.select(is_fraction, INT64(0), product)


def real_function(name: str, b: Any, *arguments: Value) -> Any:
    """One of C's. It computes in float32 if all the arguments are, and otherwise in float64."""
    kind = FLOAT if all(kind_of(argument) == FLOAT for argument in arguments) else DOUBLE
    operands = [convert(b, argument, kind) for argument in arguments]
    if name in _INTRINSICS:
        return call_llvm(b, f"llvm.{name}.{kind.intrinsic_name}", kind, *operands)
    return call_llvm(b, name + "f" * (kind == FLOAT), kind, *operands)


def as_int(b: Any, value: Value) -> Any:
    """A float is cut towards zero and to the range of an int64. A NaN gives 0."""
    if (kind := kind_of(value)) in (FLOAT, DOUBLE):
        return call_llvm(b, f"llvm.fptosi.sat.i64.{kind.intrinsic_name}", INT64, *leaves(value))
    return convert(b, value, INT64)


def choose(b: Any, condition: Value, chosen: Value, otherwise: Value) -> Value:
    """One of two values that are both computed, without a branch."""
    kind = common_kind([kind_of(chosen), kind_of(otherwise)])
    pairs = zip(leaves(convert(b, chosen, kind)), leaves(convert(b, otherwise, kind)))
    return assemble(kind, (b.select(*leaves(truth(b, condition)), *pair) for pair in pairs))


def member(b: Any, members: tuple[Value, ...], index: Value) -> Value:
    """An index that is known only at run time is not checked, and gives some member."""
    count = len(members)
    if not count or (isinstance(index, int) and not -count <= index < count):
        raise Unsupported(f"The index is outside a tuple of length {count}.")
    if isinstance(index, int):
        return members[index]
    place, found = binary(b, "mod", convert(b, index, INT64), count), members[0]
    for at in range(1, count):
        found = choose(b, binary(b, "eq", place, at), members[at], found)
    return found


def contains(b: Any, members: Value, value: Value) -> Value:
    matches = (binary(b, "eq", value, each) for each in members_of(members))
    return reduce(partial(binary, b, "or_"), matches, False)


def negative(b: Any, value: Value) -> Value:
    kind = kind_of(value)
    if getattr(kind, "element", kind) in (FLOAT, DOUBLE):
        return -value if is_constant(value) else b.fneg(value)
    return binary(b, "sub", 0, value)


def inverted(b: Any, value: Value) -> Value:
    is_mask = getattr(kind_of(value), "element", None) == BIT
    return b.not_(value) if is_mask else binary(b, "xor", value, -1)


def truth(b: Any, value: Value) -> Value:
    kind = kind_of(value)
    if kind not in NUMBERS:
        raise Unsupported(f"{describe(kind)} is neither true nor false.")
    return value if kind == BIT else binary(b, "ne", value, 0)


# ---- Memory ----


def element(b: Any, pointer: Value, index: Value) -> Any:
    if not isinstance(kind_of(pointer), ir.PointerType):
        raise Unsupported(f"Expected a pointer, but got {describe(kind_of(pointer))}.")
    return b.gep(pointer, [convert(b, index, INT64)])


def read(b: Any, place: Any) -> Value:
    value = b.load(place)
    if value.type in (BYTE, INT32):
        return (b.zext if value.type == BYTE else b.sext)(value, INT64)
    return value


def write(b: Any, place: Any, value: Value) -> None:
    stored = place.type.pointee
    is_int = isinstance(stored, ir.IntType)
    b.store(b.trunc(as_int(b, value), stored) if is_int else convert(b, value, stored), place)
