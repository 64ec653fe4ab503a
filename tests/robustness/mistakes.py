"""Every way in which one thing about a use can be wrong, going by the operator's definition."""

from dataclasses import replace
from types import UnionType
from typing import Literal, Union, get_args, get_origin

import numpy as np

from blobgraph.graph.operator import OPERATORS
from tests.robustness.examples import N
from tests.robustness.uses import made_by

DTYPES = ["f2", "f4", "f8", "i1", "i4", "i8", "u1", "?"]
INTEGERS = [-(2**63), -(2**31), -5, -1, 0, 1, 2, 3, 5, 2**31 - 1, 2**32, 2**63 - 1]
FLOATS = [np.nan, np.inf, -np.inf, -1e30, -1.0, 0.0, 1e-30, 2.5, 1e9, 1e30]


def mistakes(use):
    yield from _of_counts(use)
    yield from _of_all_inputs(use)
    for index, x in enumerate(use.inputs):
        for wrong in _wrong_inputs(x if isinstance(x, np.ndarray) else np.zeros(1, np.float32)):
            yield use.with_input(index, wrong)
    for name, parameter in OPERATORS[use.op_type].schema().parameters.items():
        others = {key: value for key, value in use.arguments.items() if key != name}
        if name in use.arguments:
            yield replace(use, arguments=others)
        for wrong in _wrong_arguments(parameter.annotation):
            yield replace(use, arguments={**others, name: wrong})


def with_value(x, value):
    """A copy in which the last row starts with this value."""
    changed = x.copy()
    changed[(-1, *[0] * (x.ndim - 1))[: x.ndim]] = value
    return changed


def _of_counts(use):
    """Too few and too many blobs, and outputs that overwrite an input or each other."""
    for inputs in (use.inputs[:-1], use.inputs + use.inputs[-1:]):
        yield replace(use, inputs=inputs)
    for outputs in (use.outputs[:-1], (*use.outputs, "extra"), ("same",) * len(use.outputs)):
        yield replace(use, outputs=outputs)
    for index in range(len(use.inputs)):
        for at in range(len(use.outputs)):
            yield replace(use, outputs=(*use.outputs[:at], f"x{index}", *use.outputs[at + 1 :]))


def _of_all_inputs(use):
    """Changes that keep the inputs in step, and so get past the shape rule."""

    def each(change):
        changed = (change(x) if isinstance(x, np.ndarray) else x for x in use.inputs)
        return replace(use, inputs=tuple(changed))

    for size in (0, 1, 3, 9):
        yield each(lambda x, n=size: np.resize(x, [n if s == N else s for s in x.shape]))
        yield each(lambda x, n=size: np.resize(x, (n, *x.shape[1:])) if x.shape[:1] == (N,) else x)
    for dtype in DTYPES:
        yield each(lambda x, to=dtype: x.astype(to) if x.dtype.kind == "f" else x)
    yield each(lambda x: np.resize(x, ()))


def _wrong_inputs(x):
    for axis, size in enumerate(x.shape):
        for wrong in {0, 1, size + 1} - {size}:
            yield np.resize(x, (*x.shape[:axis], wrong, *x.shape[axis + 1 :]))
    yield from (np.resize(x, shape) for shape in [(), x.shape[1:], (*x.shape, 1), (1,) * 32])
    if x.dtype.hasobject:
        return
    yield from (x.astype(dtype) for dtype in DTYPES if dtype != x.dtype)
    yield from (np.full(x.shape, b"text", object), made_by("CreateCounter"))
    yield x.astype(x.dtype.newbyteorder(">"))
    yield np.broadcast_to(np.stack([x, x], axis=-1)[..., 0], x.shape)  # strided and read-only
    if x.size and x.dtype.kind == "i":
        for value in INTEGERS:
            yield with_value(x.astype(np.int32 if -(2**31) <= value < 2**31 else np.int64), value)
        yield np.full(x.shape, 2**62)  # lengths whose sum wraps around
    if x.size and x.dtype == np.float32:
        yield from (with_value(x, value) for value in FLOATS)


def _wrong_arguments(annotation):
    origin, options = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [
            x for option in options if option is not type(None) for x in _wrong_arguments(option)
        ]
    if origin is tuple:
        items = _wrong_arguments(options[0])
        return [[], *([item] * (1, 2, 4)[at % 3] for at, item in enumerate(items)), items[3:5]]
    if origin is Literal:
        return [*options, "other"]
    by_type = {int: INTEGERS, float: FLOATS, bool: [0, 1]}
    return by_type.get(annotation, ["", "other", b"\xff", 1, 1.5])
