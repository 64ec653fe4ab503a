"""Fourier transforms."""

import numpy as np

from blobgraph.errors import Error
from blobgraph.graph.spec import INT64
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value


def _transform(n: Node, x: Operand, length: Operand, axis: int, inverse: bool = False) -> Operand:
    """Of x, cut or padded to this length. Real numbers get imaginary parts of zero."""
    missing = n("Sub", n.join(length, [2]), n.join(n.size(x, axis), n.size(x, -1)))
    padded = n("Pad", x, n.join([0, 0], missing), [axis, -1])
    return n("FourierTransform", padded, axis=axis, inverse=inverse)


def _first_half(n: Node, y: Operand, length: Operand, axis: int) -> Operand:
    return n("StridedSlice", y, [0], n("Add", n("Div", length, 2), 1), [axis])


@imports("DFT")
def fourier(n: Node, x: Value, count: Value | None = None, along: Value | None = None) -> Operand:
    fixed = along.constant if along else np.array(n.get("axis", -2))
    if fixed is None:
        raise Error("its axis is not a constant")
    axis, inverse, is_half = fixed.item(), n["inverse"], n["onesided"]
    length: Operand = n.size(x, axis)
    if count:
        length = n("Reshape", n.cast(count, INT64), [1])
    elif inverse and is_half:
        length = n("Sub", n("Mul", length, 2), 2)
    if not inverse:
        y = _transform(n, x, length, axis)
        return _first_half(n, y, length, axis) if is_half else y
    y = _transform(n, _first_half(n, x, length, axis) if is_half else x, length, axis, True)
    if is_half:  # each frequency stands for its mirror image too, unless it is its own
        end = n("Div", n("Add", length, 1), 2)
        mirrored = n("Pad", n("StridedSlice", x, [1], end, [axis]), [1, 0], [axis])
        y = n("Add", y, _transform(n, mirrored, length, axis, True))
        y = n("StridedSlice", y, [0], [1], [-1])
    return n("Div", y, n("StopGradient", n.cast(length, x.dtype)))


@imports("STFT")
def short_time_fourier(
    n: Node, x: Value, step: Value, window: Value | None = None, count: Value | None = None
) -> Operand:
    length = (
        n("Reshape", n.cast(count, INT64), [1])
        if count
        else n.size(window or x, 0 if window else 1)
    )
    end = n("Add", n("Sub", n.size(x, 1), length), 1)
    starts = n("AddAxes", n("Range", 0, end, n.cast(step, INT64)), [1])
    frames = n("Gather", x, n("Add", starts, n("Range", length)), axis=1)
    frames = n("Mul", frames, n("AddAxes", window, [1])) if window else frames
    y = _transform(n, frames, length, 2)
    return _first_half(n, y, length, 2) if n["onesided"] else y
