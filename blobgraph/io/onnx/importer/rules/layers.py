"""Products, convolution, pooling, normalization and resampling."""

import math
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import BOOL, FLOAT32, INT32
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value
from blobgraph.proto.dtypes import DATA_TYPES


def product(n: Node, a: Value, b: Value, **options: Any) -> Operand:
    if a.is_float:
        return n("BatchMatMul", a, b, broadcast=1, **options)
    left, rows = ("j", "") if a.ndim == 1 else ("...ji" if options.get("trans_a") else "...ij", "i")
    right, columns = (
        ("j", "") if b.ndim == 1 else ("...kj" if options.get("trans_b") else "...jk", "k")
    )
    return n("Einsum", a, b, equation=f"{left},{right}->...{rows}{columns}")


@imports("MatMul")
def matrix_product(n: Node, a: Value, b: Value) -> Operand:
    may_be_vectors = (a.ndim or 1) == (b.ndim or 1) == 1
    return product(n, a, b, scalar_dot=may_be_vectors or None)


@imports("Gemm")
def gemm(n: Node, a: Value, b: Value, c: Value | None = None) -> Operand:
    def scaled(x: Operand, factor: float) -> Operand:
        require(a.is_float or factor % 1 == 0, "it scales integers by a fraction")
        return x if factor == 1 else n("Mul", x, n.number(factor))

    y = product(n, a, b, trans_a=n["transA"] or None, trans_b=n["transB"] or None)
    y, beta = scaled(y, n["alpha"]), n["beta"]
    return n("Add", y, scaled(c, beta)) if c and beta else y


def geometry(n: Node) -> dict[str, Any]:
    padding = n["auto_pad"] if n["auto_pad"] in ("SAME_UPPER", "SAME_LOWER") else None
    pads, rounds_up = n["pads"], n["ceil_mode"]
    if n["auto_pad"] == "VALID":
        pads = rounds_up = None
    given = {"kernels": n["kernel_shape"], "pads": pads, "round_up": rounds_up or None}
    return given | n.pick("strides dilations") | {"same_pad": padding}


@imports("Conv")
def convolution(n: Node, x: Operand, w: Operand, bias: Operand | None = None) -> Operand:
    return n("Conv", x, w, bias, group=n["group"], **geometry(n))


@imports("ConvTranspose")
def transposed_convolution(n: Node, x: Value, w: Value, bias: Value | None = None) -> Operand:
    options = geometry(n) | {"group": n["group"], "adjs": n["output_padding"]}
    sizes, padding = n["output_shape"], options.pop("same_pad")
    if not sizes and not padding:
        return n("ConvTranspose", x, w, bias, **options)
    # The whole result is computed, and then cut or padded to the size that is asked for.
    y, axes = n("ConvTranspose", x, w, **options | {"pads": None}), list(range(2, w.rank))
    strides = n["strides"] or [1] * len(axes)
    wanted = sizes[-len(axes) :] if sizes else n("Mul", n("Shape", x, axes=axes), strides)
    missing = n("Sub", wanted, n("Shape", y, axes=axes))
    cut = n("Minimum", missing, 0)
    before = n("Div", cut if padding == "SAME_UPPER" else n("Sub", cut, 1), 2)
    y = n("Pad", y, n.join(before, n("Sub", missing, before)), axes)
    return n("Add", y, bias, broadcast=1, axis=1) if bias else y


def _has_kernel(n: Node, x: Value) -> bool:
    """Whether Caffe2's pooling operators take these windows."""
    pads = zip(n["pads"] or (), n["kernel_shape"] * 2)
    is_usual = x.is_float or x.dtype.itemsize == 1
    return is_usual and {*(n["dilations"] or [1])} == {1} and all(p < k for p, k in pads)


def _over_windows(n: Node, x: Operand, function: str = "sum") -> str:
    return n("ReduceAxes", x, [-1], function=function, keepdims=0)


def _ones_like(n: Node, x: Operand, dtype: Any) -> str:
    return n("ConstantFill", x, value=1, dtype=DATA_TYPES[dtype])


@imports("MaxPool")
def max_pool(n: Node, x: Value) -> list[Operand]:
    options, by_columns = geometry(n), n["storage_order"]
    if _has_kernel(n, x) and not n.wants(1):
        return [n("MaxPool", x, **options)]
    is_inside = n("Windows", _ones_like(n, x, BOOL), **options)
    least = -math.inf if x.is_float else np.iinfo(x.dtype).min
    windows = n("Select", is_inside, n("Windows", x, **options), n.number(least))
    y = _over_windows(n, windows, "max")
    if not n.wants(1):
        return [y]
    order = [0, 1, *reversed(range(2, x.rank))] if by_columns else list(range(x.rank))
    places = n("Reshape", n("Range", n("Size", x)), n("Shape", x, axes=order))
    places = n("Windows", n("Transpose", places, axes=order), **options)
    is_peak = n("And", is_inside, n("EQ", windows, n("AddAxes", y, [-1])))
    offsets = n("ElementOffsets", places, n("ArgMax", n.cast(is_peak, INT32)), axis=-1)
    return [y, n("ResizeLike", n("Gather", n("FlattenToVec", places), offsets), y)]


@imports("AveragePool")
def average_pool(n: Node, x: Value) -> Operand:
    options, counts_padding = geometry(n), n["count_include_pad"]
    if _has_kernel(n, x) and not (counts_padding and options["round_up"]):
        return n("AveragePool", x, count_include_pad=counts_padding, **options)
    windows, ones = n("Windows", x, **options), _ones_like(n, x, x.dtype)
    # ONNX's reference counts what rounding up adds, but PyTorch and ONNX Runtime do not. Without
    # dilation, PyTorch settles it, since such nodes come from its exporter.
    is_dilated = {*(n["dilations"] or [1])} != {1}
    is_disputed = is_dilated and counts_padding and options["round_up"]
    require(not is_disputed, "runtimes disagree on its divisor with dilations and ceil_mode")
    if counts_padding and (options["same_pad"] or not options["round_up"]):
        return _over_windows(n, windows, "mean")
    if counts_padding and options["pads"]:  # what rounding up adds beyond it does not count
        ones = n("Pad", ones, options["pads"], range(2, x.rank), mode="edge")
        options["pads"] = None
    counts = _over_windows(n, n("Windows", ones, **options))
    counts = n("StridedSlice", counts, [0] * x.rank, n("Shape", windows, axes=range(x.rank)))
    return n("Div", _over_windows(n, windows), counts)


@imports("GlobalAveragePool GlobalMaxPool")
def global_pool(n: Node, x: Value) -> Operand:
    return n(n.type.removeprefix("Global"), x, global_pooling=1)


@imports("GlobalLpPool LpPool")
def norm_pool(n: Node, x: Value) -> Operand:
    powers = n("Power", n("Abs", x), n.number(n["p"]))
    if n.type == "LpPool":
        sums = _over_windows(n, n("Windows", powers, **geometry(n)))
    else:
        sums = n("ReduceAxes", powers, range(2, x.rank))
    return n("Power", sums, n.number(1 / n["p"]))


@imports("BatchNormalization")
def batch_norm(n: Node, *inputs: Value) -> Operand:
    trains = n["training_mode"] or any(n.outputs[1:])
    require(not trains, "it is in training mode; export the model for inference")
    require(n.get("spatial", 1), "it has statistics for each position")
    inputs_alike = (n.cast(each, n.dtype) for each in inputs)
    return n("SpatialBN", *inputs_alike, is_test=1, **n.pick("epsilon momentum"))


@imports("InstanceNormalization")
def instance_norm(n: Node, *inputs: Value) -> Operand:
    return n.several(3, "InstanceNorm", *inputs, epsilon=n["epsilon"])[0]


@imports("LayerNormalization")
def layer_norm(n: Node, x: Value, scale: Value, bias: Value | None = None) -> list[Operand]:
    """ONNX's function for it loses precision where the mean is large, and misplaces the scale."""
    n.ignore("stash_type")  # the sums are always in double precision
    axis, epsilon = n["axis"], n["epsilon"]
    is_plain = axis == -1 and scale.ndim == 1 and scale.shape not in ((1,), (None,))
    if is_plain and not any(n.outputs[1:]) and (not bias or bias.shape == scale.shape):
        shift = bias or n("ZerosLike", scale)
        return [n("LayerNorm", x, scale, shift, elementwise_affine=1, axis=axis, epsilon=epsilon)]
    axes = range(axis, 0 if axis < 0 else x.rank)
    centred = n("Sub", x, mean := n("ReduceAxes", x, axes, function="mean"))
    variance = n("ReduceAxes", n("Sqr", centred), axes, function="mean")
    factor = n("Reciprocal", n("Sqrt", n("Add", variance, n.number(epsilon))))
    y = n("Mul", n("Mul", centred, factor), scale)
    return [n("Add", y, bias) if bias else y, n.cast(mean, FLOAT32), n.cast(factor, FLOAT32)]


@imports("LRN")
def local_response(n: Node, x: Value) -> Operand:
    require(n["size"] % 2, "its size is even")
    return n.several(2, "LRN", x, **n.pick("size alpha beta bias"))[0]


_RESIZING = """mode coordinate_transformation_mode nearest_mode keep_aspect_ratio_policy axes
antialias exclude_outside cubic_coeff_a extrapolation_value"""


@imports("Resize Upsample")
def resize(n: Node, x: Value, *settings: Value | None) -> Operand:
    options = n.pick(_RESIZING)
    if n.version >= 11 and n.type == "Resize":
        roi, scales, sizes = (*settings, None, None, None)[:3]
    else:
        roi, sizes = None, None
        scales = settings[0] if settings else Value.of("", np.array(n["scales"], FLOAT32))
        rounding = "floor" if n.type == "Upsample" else "floor_unless_shrinking"
        options |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    require(scales or sizes, "it has neither scales nor sizes")
    way = [options[name] for name in _RESIZING.split()[:3]]
    fixed = None if sizes or not scales or options["axes"] else scales.constant
    repeats = (
        way[:2] == ["nearest", "asymmetric"] and way[2].startswith("floor") and x.dtype == FLOAT32
    )
    match [] if fixed is None else fixed.tolist():
        case [1, 1, height, width] if repeats and height % 1 == width % 1 == 0:
            return n("ResizeNearest", x, height_scale=height, width_scale=width)
    region = n.setting(roi) if way[1] == "tf_crop_and_resize" else None
    return n("Resize", x, sizes or n.setting(scales), region, **options)


@imports("GridSample")
def grid_sample(n: Node, x: Value, grid: Value) -> Operand:
    mode = n["mode"].removeprefix("bi")
    return n("GridSample", x, grid, mode=mode, **n.pick("padding_mode align_corners"))


@imports("RoiAlign")
def roi_align(n: Node, x: Value, boxes: Value, images: Value) -> Operand:
    require(n["mode"] == "avg", "it takes the maximum")
    rois = n.join(n("AddAxes", n.cast(images, x.dtype), [1]), boxes, axis=1)
    aligned = n["coordinate_transformation_mode"] == "half_pixel"
    sizes = {"pooled_h": n["output_height"], "pooled_w": n["output_width"]}
    return n(
        "RoIAlign", x, rois, aligned=aligned, **sizes, **n.pick("spatial_scale sampling_ratio")
    )
