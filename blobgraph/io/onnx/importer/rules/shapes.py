"""Constants, shapes, and moving elements about."""

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.spec import BOOL, FLOAT32, INT64
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value
from blobgraph.proto.dtypes import DATA_TYPES


@imports("Constant")
def constant(n: Node) -> Operand:
    if (tensor := n["value"]) is not None:
        return n.scope.stored(n.outputs[0], tensor)
    for kind, dtype in ("float", FLOAT32), ("int", INT64), ("string", object):
        for name in f"value_{kind}", f"value_{kind}s":
            if (value := n[name]) is not None:
                value = value.encode() if isinstance(value, str) else value
                return Value.of(n.net.fresh(), np.array(value, dtype))
    raise Error("it is sparse, or has no value")


@imports("ConstantOfShape")
def constant_of_shape(n: Node, shape: Value) -> Operand:
    tensor = n["value"]
    return n.full(shape, n.number(0) if tensor is None else n.scope.stored("", tensor), n.dtype)


@imports("Shape")
def shape(n: Node, x: Value) -> Operand:
    start, end = n.get("start", 0), n.get("end", 2**62)
    sizes = n("Shape", x)
    return sizes if (start, end) == (0, 2**62) else n("StridedSlice", sizes, [start], [end])


@imports("Expand Size")
def same(n: Node, *inputs: Value) -> Operand:
    return n(n.type, *inputs)


@imports("Range")
def numbers(n: Node, *bounds: Value) -> Operand:
    n.ignore("stash_type")  # Range always computes in double precision
    return n("Range", *map(n.setting, bounds))


@imports("Reshape")
def reshape(n: Node, x: Value, shape: Value) -> Operand:
    y = n("Reshape", x, shape, allow_zero=n.get("allowzero", 0))
    return n.of_rank(y, shape.shape[0] if shape.shape else None)


@imports("Concat Flatten")
def along_axis(n: Node, *inputs: Value) -> Operand:
    return n(n.type, *inputs, axis=n["axis"])


@imports("Squeeze Unsqueeze")
def unit_axes(n: Node, x: Value, axes: Value | None = None) -> Operand:
    is_empty = axes is not None and axes.shape == (0,)
    require(n.type != "Squeeze" or not is_empty, "runtimes disagree on an empty list of axes")
    return n("DropAxes" if n.type == "Squeeze" else "AddAxes", x, axes or n["axes"])


@imports("Transpose")
def transpose(n: Node, x: Value) -> Operand:
    return n("Transpose", x, axes=n["perm"])


@imports("Slice")
def sliced(n: Node, x: Value, *settings: Value | None) -> Operand:
    starts, ends, axes, steps = (*(settings or n.pick("starts ends axes").values()), None, None)[:4]
    y = n("StridedSlice", x, starts, ends, () if steps and not axes else axes, steps)
    return n.of_rank(y, x.ndim)


@imports("Split")
def split(n: Node, x: Value, sizes: Operand | None = None) -> list[str]:
    count, axis = len(n.outputs), n["axis"]
    if n["num_outputs"]:  # the last part may be shorter
        length = n.size(x, axis)
        part = n("Div", n("Add", length, count - 1), count)
        sizes = n.join(*[part] * (count - 1), n("Sub", length, n("Mul", part, count - 1)))
    return n.several(count, "Split", x, sizes, axis=axis, split=n["split"])


@imports("Tile")
def tile(n: Node, x: Value, counts: Value) -> Operand:
    return n("NumpyTile", x, counts)


@imports("Pad")
def pad(
    n: Node,
    x: Value,
    pads: Value | None = None,
    filler: Value | None = None,
    axes: Value | None = None,
) -> Operand:
    margins, mode = pads or n["pads"], n["mode"]
    if value := n["value"]:
        filler = Value.of(n.net.fresh(), np.array(value, x.dtype))
    require(not x.dtype.hasobject, "strings cannot be padded")
    y = n("Pad", x, margins, axes, mode=mode)
    if mode != "constant" or not filler or (filler.constant is not None and filler.constant == 0):
        return y
    is_inside = n("Pad", n("ConstantFill", x, value=1, dtype=DATA_TYPES[BOOL]), margins, axes)
    return n("Select", is_inside, y, n("Reshape", filler, ()))


@imports("Trilu")
def triangle(n: Node, x: Value, k: Value | None = None) -> Operand:
    return n("Triangle", x, k or 0, upper=n["upper"])


@imports("EyeLike")
def eye(n: Node, x: Value) -> Operand:
    n.ignore("dtype")
    ones, k = n("ConstantFill", x, value=1, dtype=DATA_TYPES[n.dtype]), n["k"]
    return n("Triangle", n("Triangle", ones, k), k, upper=0)


@imports("DepthToSpace SpaceToDepth")
def blocks(n: Node, x: Value) -> Operand:
    block, is_crd = n["blocksize"], n["mode"] == "CRD"
    batch, channels, height, width = (n.size(x, axis) for axis in range(4))
    order = [0, 1, 4, 2, 5, 3] if is_crd else [0, 3, 4, 1, 5, 2]
    if n.type == "DepthToSpace":
        channels = n("Div", channels, block * block)
    else:
        height, width = n("Div", height, block), n("Div", width, block)
    depth = (channels, [block, block]) if is_crd else ([block, block], channels)
    if n.type == "DepthToSpace":
        split = n.join(batch, *depth, height, width)
        joined = n.join(batch, channels, n("Mul", height, block), n("Mul", width, block))
    else:
        split = n.join(batch, channels, height, [block], width, [block])
        joined = n.join(batch, n("Mul", channels, block * block), height, width)
        order = np.argsort(order).tolist()
    return n("Reshape", n("Transpose", n("Reshape", x, split), axes=order), joined)


@imports("ReverseSequence")
def reverse_sequences(n: Node, x: Value, lengths: Value) -> Operand:
    require(n["batch_axis"] != n["time_axis"], "its two axes are the same")
    return n("ReverseSequences", x, lengths, time_axis=n["time_axis"])
