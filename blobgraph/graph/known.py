"""Arithmetic on shapes, which is done while shapes are inferred, and so costs no run any time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from blobgraph.graph.spec import BOOL, INT64, Array, Spec
from blobgraph.proto.dtypes import kind_of
from blobgraph.sizes import example, is_variable, sizing

if TYPE_CHECKING:
    from blobgraph.graph.operator import Operator

MOST_KNOWN = 16  # elements of a result


def with_contents(
    op: "Operator", inputs: Sequence[Spec], outputs: tuple[Spec, ...]
) -> tuple[Spec, ...]:
    """The outputs' specs, with their contents if they are short and all the inputs are known."""
    if not inputs or any(x.known is None for x in inputs) or not all(map(_is_short, outputs)):
        return outputs
    if not op.is_pure or op.updates or not {*op.input_names}.isdisjoint(op.output_names):
        return outputs
    if all(y.known is not None for y in outputs):
        return outputs
    is_exact = op.follows_sizes and all(x.dtype in (INT64, BOOL) for x in inputs)
    contents = (_contents if is_exact else sizing(_contents))(op, tuple(inputs), outputs)
    return tuple(y if y.known else knowing(y, numbers) for y, numbers in zip(outputs, contents))


def knowing(spec: Spec, contents: tuple[Any, ...]) -> Spec:
    """Specs are compared, so none holds a NaN, which equals nothing, or -0.0, which equals 0.0."""
    is_odd = any(repr(number) in ("nan", "-0.0") for number in example(contents))
    return Spec(spec.shape, spec.dtype, None if is_odd else contents)


def _is_short(spec: Spec) -> bool:
    if spec.quantization:
        return False
    return kind_of(spec.dtype) in "biuf" and not is_variable(spec.shape) and spec.size <= MOST_KNOWN


def _array(spec: Spec) -> Array:
    dtype = object if is_variable(spec.known) else spec.dtype
    return np.fromiter(spec.known or (), dtype).reshape(spec.shape)


def _contents(
    op: "Operator", inputs: tuple[Spec, ...], outputs: tuple[Spec, ...]
) -> tuple[tuple[Any, ...], ...]:
    with np.errstate(all="ignore"):
        returned = op.run(*map(_array, inputs))
        results = returned if isinstance(returned, tuple | list) else [returned]
        return tuple(map(_numbers, results, outputs))


def _numbers(result: Any, spec: Spec) -> tuple[Any, ...]:
    if is_variable(result):  # NumPy gives a lone object as it is
        return (result,)
    array = np.asarray(result)
    return tuple((array if array.dtype.hasobject else array.astype(spec.dtype)).ravel().tolist())
