"""The operators that imported models use. Most stand for one of ONNX's."""

from typing import Any

from blobgraph.errors import require
from blobgraph.graph.spec import INT64, Spec
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.terms import Operand, Term, count_to, product
from blobgraph.proto.dtypes import is_float


def _same(types: str, kind: str, attributes: str = "") -> None:
    """For an operator whose further inputs are integers, and whose arguments are attributes."""

    def build(op: Any, x: Operand, *settings: Operand) -> Term:
        given = (setting.cast(INT64) if setting.spec.size else None for setting in settings)
        return x.op(kind, *given, **{name: getattr(op, name) for name in attributes.split()})

    formula(types, build)


_same("AddAxes", "Unsqueeze")
_same("DropAxes", "Squeeze")
_same("StridedSlice", "Slice")
_same("Triangle", "Trilu", "upper")
_same("Determinant", "Det")
formula("Select", lambda op, condition, a, b: a.where(condition, b))
formula("Einsum", lambda op, x, *more: x.op("Einsum", *more, equation=op.equation))
formula("Asinh Acosh", lambda op, x: x.op(op.definition.type))


@converts("NumpyTile", guess=lambda op, some, x, repeats: [Spec((some,) * x.ndim, x.dtype)])
def tile(op: Any, x: Operand, repeats: Operand) -> Term:
    return x.op("Tile", repeats.cast(INT64))


@converts("Pad")
def pad(op: Any, x: Operand, pads: Operand, *axes: Operand) -> Term:
    require(op.mode != "wrap", "opset 18 cannot wrap around")
    return x.op("Pad", pads.cast(INT64), None, *axes, mode=op.mode)


@converts("ReduceAxes")
def reduction(op: Any, x: Operand, *axes: Operand) -> Term:
    options = {"keepdims": op.keepdims, "noop_with_empty_axes": op.noop_with_empty_axes}
    return x.op(f"Reduce{op.function.title()}", *(a.cast(INT64) for a in axes), **options)


@converts("Cumulate")
def accumulate(op: Any, x: Operand, axis: Operand) -> Term:
    require(op.function == "sum", "opset 18 has no running product")
    return x.op("CumSum", axis.reshaped(), exclusive=op.exclusive, reverse=op.reverse)


@converts("ElementOffsets")
def element_offsets(op: Any, x: Operand, indices: Operand) -> Term:
    return count_to(product(x.sizes)).reshaped(*x.sizes).op("GatherElements", indices, axis=op.axis)


@converts("RowOffsets")
def row_offsets(op: Any, x: Operand, indices: Operand) -> list[Term]:
    outer = x.sizes[: op.batch_dims + indices.fixed(-1)[0]]
    rows = count_to(product(outer)).reshaped(*outer)
    table = x.reshaped(product(outer), *x.sizes[len(outer) :])
    return [table, rows.op("GatherND", indices.cast(INT64), batch_dims=op.batch_dims)]


@converts("ScatterRows")
def scatter_rows(op: Any, table: Operand, rows: Operand, updates: Operand) -> Term:
    return table.op("ScatterND", rows.cast(INT64).widened(-1), updates, reduction=op.reduction)


@converts("SortedPositions")
def sorted_positions(op: Any, x: Operand, k: Operand) -> Term:
    count = k.cast(INT64).reshaped(1)
    return x.ops("TopK", [x.dtype, INT64], count, axis=op.axis, largest=op.largest)[1]


@converts("Resize")
def resize(op: Any, x: Operand, target: Operand, roi: Operand | None = None) -> Term:
    attributes = {name: getattr(op, name) for name in op.schema().parameters}
    scales_and_sizes = [target] if is_float(target.dtype) else [None, target.cast(INT64)]
    return x.op(
        "Resize", roi, *scales_and_sizes, **{k: v for k, v in attributes.items() if v != ()}
    )


@converts("GridSample")
def grid_sample(op: Any, x: Operand, grid: Operand) -> Term:
    require(x.ndim == 4, "opset 18 samples only images")
    mode = op.mode if op.mode == "nearest" else f"bi{op.mode}"
    options = {"padding_mode": op.padding_mode, "align_corners": op.align_corners}
    return x.op("GridSample", grid, mode=mode, **options)
