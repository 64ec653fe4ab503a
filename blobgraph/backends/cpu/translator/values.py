"""The values that a kernel computes with, their kinds, and conversions between those.

A value is one of llvmlite's, a Python number, a tuple of values, or an object such as a function or
None. Tuples and objects exist only during translation. A kind is the type of a value.
"""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias, get_type_hints

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu.translator.source import Unsupported

Value: TypeAlias = Any
Kind: TypeAlias = Any

BIT, BYTE, INT32, INT64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()
NUMBERS = BIT, INT64, FLOAT, DOUBLE

Single: TypeAlias = Annotated[float, "float32"]
"""A parameter whose argument is rounded to float32. A plain `float` is a float64."""

ANNOTATIONS: dict[Any, Kind] = {bool: BIT, int: INT64, float: DOUBLE, Single: FLOAT}
"""The kinds that annotations stand for. Pointers and vectors add theirs."""


@dataclass(frozen=True)
class TupleKind:
    cls: Any
    members: tuple[Kind, ...]


@dataclass(frozen=True)
class ObjectKind:
    """Each object is a kind of its own, so it needs no register."""

    value: object


class Range(NamedTuple):
    start: Value
    stop: Value
    step: Value


def from_python(value: object) -> Value:
    """The value of a global or a literal. A member of an IntEnum becomes a plain int."""
    if isinstance(value, tuple):
        return make_tuple(type(value), map(from_python, value))
    if isinstance(value, range):
        return Range(value.start, value.stop, value.step)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return (int(value) + 2**63) % 2**64 - 2**63
    if isinstance(value, np.float32):
        return FLOAT(float(value))
    if isinstance(value, list | dict | set | np.ndarray | str):
        raise Unsupported(
            f"A kernel cannot use a {type(value).__name__}. Use a tuple or a pointer."
        )
    return float(value) if isinstance(value, float) else value


def is_constant(value: Value) -> bool:
    return isinstance(value, int | float)


def make_tuple(cls: Any, members: Iterable[Value]) -> Value:
    return tuple.__new__(cls, members)


def members_of(value: Value) -> tuple[Value, ...]:
    """A tuple's. A range is stored as a tuple, but does not behave as one."""
    if not isinstance(value, tuple) or isinstance(value, Range):
        raise Unsupported(f"Expected a tuple, but got {describe(kind_of(value))}.")
    return value


def kind_of(value: Value) -> Kind:
    if isinstance(value, ir.Value):
        return value.type
    if isinstance(value, tuple):
        return TupleKind(type(value), tuple(map(kind_of, value)))
    return ANNOTATIONS[type(value)] if is_constant(value) else ObjectKind(value)


signature_of = cache(inspect.signature)


@cache
def annotations_of(owner: Any) -> list[Any]:
    """Of a function's parameters, or of a named tuple's fields. None stands for a missing one."""
    hints = get_type_hints(owner, include_extras=True)
    names = owner._fields if hasattr(owner, "_fields") else signature_of(owner).parameters
    return [hints.get(name) for name in names]


@cache
def annotated_kind(annotation: Any) -> Kind:
    if annotation in ANNOTATIONS:
        return ANNOTATIONS[annotation]
    if not hasattr(annotation, "_fields"):
        raise Unsupported(f"{annotation!r} is no number, pointer, vector or named tuple of those.")
    return TupleKind(annotation, tuple(map(annotated_kind, annotations_of(annotation))))


def describe(kind: Kind) -> str:
    if isinstance(kind, TupleKind):
        return f"{kind.cls.__name__}({', '.join(map(describe, kind.members))})"
    if isinstance(kind, ObjectKind):
        return getattr(kind.value, "__name__", repr(kind.value))
    names = (annotation.__name__ for annotation, own in ANNOTATIONS.items() if own == kind)
    return "float32" if kind == FLOAT else next(names, str(kind))


def leaves(value: Value) -> list[Any]:
    """The LLVM values that it consists of."""
    if isinstance(value, tuple):
        return [leaf for member in value for leaf in leaves(member)]
    if isinstance(value, ir.Value):
        return [value]
    return [kind_of(value)(value)] if is_constant(value) else []


def leaf_types(kind: Kind) -> list[Any]:
    if isinstance(kind, TupleKind):
        return [leaf for member in kind.members for leaf in leaf_types(member)]
    return [] if isinstance(kind, ObjectKind) else [kind]


def assemble(kind: Kind, parts: Iterator[Any]) -> Value:
    """The opposite of `leaves`."""
    if isinstance(kind, TupleKind):
        return make_tuple(kind.cls, [assemble(member, parts) for member in kind.members])
    return kind.value if isinstance(kind, ObjectKind) else next(parts)


def zero(kind: Kind) -> Value:
    return assemble(kind, (leaf(None) for leaf in leaf_types(kind)))


def common_kind(kinds: Sequence[Kind]) -> Kind:
    """The kind that holds all of these. As in NumPy, an int64 with a float32 takes a float64."""
    first = kinds[0]
    if all(kind is first or kind == first for kind in kinds):
        return first
    if all(kind in NUMBERS for kind in kinds):
        widest = max(kinds, key=NUMBERS.index)
        return DOUBLE if widest == FLOAT and INT64 in kinds else widest
    if all(_are_alike(kind, first) for kind in kinds):
        columns = zip(*(kind.members for kind in kinds))
        return TupleKind(first.cls, tuple(map(common_kind, columns)))
    raise Unsupported(f"{' and '.join(dict.fromkeys(map(describe, kinds)))} do not go together.")


def _are_alike(one: Kind, other: Kind) -> bool:
    are_tuples = isinstance(one, TupleKind) and isinstance(other, TupleKind)
    return are_tuples and one.cls is other.cls and len(one.members) == len(other.members)


def convert(b: Any, value: Value, kind: Kind) -> Value:
    """The value as that kind, with no Python numbers left. It never turns a float into an int."""
    own = kind_of(value)
    if _are_alike(own, kind):
        return make_tuple(kind.cls, [convert(b, *pair) for pair in zip(value, kind.members)])
    if is_constant(value):
        value = own(value)
    if own is kind or own == kind:
        return value
    if own == BIT and kind in NUMBERS:
        return b.zext(value, kind) if kind == INT64 else b.uitofp(value, kind)
    if own in NUMBERS and kind in (FLOAT, DOUBLE):
        return (b.sitofp if own == INT64 else b.fpext if own == FLOAT else b.fptrunc)(value, kind)
    raise Unsupported(f"Expected {describe(kind)}, but got {describe(own)}.")


def call_llvm(b: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    """Call an intrinsic, or a function that is linked in later."""
    function = b.module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = ir.Function(b.module, signature, name)
    return b.call(function, arguments, **options)


def broadcast(b: Any, scalar: Any, lanes: int) -> Any:
    first = b.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT32(0))
    return b.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))
