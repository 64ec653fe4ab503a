"""Functions of each element."""

import math
from functools import partial, reduce

import numpy as np
from numpy.typing import DTypeLike

from blobgraph.errors import require
from blobgraph.graph.spec import BOOL, FLOAT32
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value, held_as
from blobgraph.proto.dtypes import DATA_TYPES, is_half

_RENAMED = {
    "Equal": "EQ",
    "Greater": "GT",
    "GreaterOrEqual": "GE",
    "Less": "LT",
    "LessOrEqual": "LE",
    "Neg": "Negative",
    "Where": "Select",
}


@imports("Abs Acos Acosh Add And Asin Asinh Atan Atanh Cos Cosh Div Erf Exp Expm1 Log Log1p Mish")
@imports("Mul Not Or Reciprocal Round Sigmoid Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh Xor")
@imports(" ".join(["BitwiseAnd BitwiseOr BitwiseXor", *_RENAMED]))
def same(n: Node, *inputs: Value) -> Operand:
    return n(_RENAMED.get(n.type, n.type), *inputs)


@imports("Ceil Floor Sign")
def stepped(n: Node, x: Value) -> Operand:
    return n("StopGradient", n(n.type, x))


@imports("Identity")
def identity(n: Node, x: Value) -> Operand:
    """Exporters store equal parameters once. Those that are all one number are merely untrained."""
    is_weight = x.is_initializer and x.is_float and not x.may_be_fed
    numbers = x.read() if is_weight else np.empty(0)
    if numbers.size and numbers.min() == numbers.max():
        return x._replace(name=n.net.fresh(n.outputs[0]))
    return x


@imports("PRelu")
def sloped(n: Node, x: Value, slope: Value) -> Operand:
    return n("Select", n("GT", x, n.number(0)), x, n("Mul", x, slope))


@imports("Relu")
def relu(n: Node, x: Value) -> Operand:
    return n("Relu", x) if x.is_float else n("Maximum", x, n.number(0))


@imports("Elu HardSigmoid LeakyRelu Selu")
def rectifier(n: Node, x: Value) -> Operand:
    return n(n.type, x, **n.pick("alpha beta"), scale=n["gamma"])


@imports("Gelu")
def gelu(n: Node, x: Value) -> Operand:
    return n("Gelu", x, fast_gelu=n["approximate"] == "tanh")


@imports("Clip")
def clip(n: Node, x: Value, *bounds: Value | None) -> Operand:
    if n.version < 11:
        return n("Clip", x, **n.pick("min max"))
    pairs = [(kind, bound) for kind, bound in zip(("Maximum", "Minimum"), bounds) if bound]
    fixed = {kind: bound.constant.item() for kind, bound in pairs if bound.constant is not None}
    low, high = fixed.get("Maximum", -math.inf), fixed.get("Minimum", math.inf)
    if x.dtype == FLOAT32 and len(fixed) == len(pairs) and low <= high:
        return n("Clip", x, min=low, max=high)
    y: Operand = x
    for kind, bound in pairs:
        y = n(kind, y, bound)
    return y


@imports("Max Mean Min Sum")
def combined(n: Node, *inputs: Operand) -> Operand:
    y = reduce(partial(n, {"Max": "Maximum", "Min": "Minimum"}.get(n.type, "Add")), inputs)
    return n("Div", y, n.number(len(inputs))) if n.type == "Mean" else y


@imports("Pow")
def power(n: Node, x: Value, exponent: Value) -> Operand:
    def computed_in(dtype: DTypeLike) -> Operand:
        y = n("Power", n.cast(x, dtype), n.cast(exponent, dtype))
        return y if x.dtype == dtype else n.cast(y, x.dtype)

    if x.is_float:  # float32 would round a large odd exponent, and so lose the sign
        is_small = exponent.constant is not None and (abs(exponent.constant) <= 2**24).all()
        return computed_in(x.dtype if exponent.is_float or is_small else np.float64)
    if not exponent.is_float:
        return computed_in(np.promote_types(x.dtype, exponent.dtype))
    is_whole = n("EQ", exponent, n("Floor", exponent))
    return n("Select", is_whole, computed_in(np.int64), computed_in(np.float64))


@imports("Mod")
def remainder(n: Node, a: Value, b: Value) -> Operand:
    return n("Remainder", a, b, fmod=n["fmod"])


@imports("BitShift")
def shifted(n: Node, a: Value, b: Value) -> Operand:
    return n("BitShift", a, b, direction=n["direction"])


@imports("BitwiseNot")
def inverted(n: Node, x: Value) -> Operand:
    return n("BitwiseXor", x, ~np.zeros((), x.dtype))


@imports("IsNaN")
def is_nan(n: Node, x: Value) -> Operand:
    return n("NE", x, x)


@imports("IsInf")
def is_infinite(n: Node, x: Value) -> Operand:
    ends = (
        math.inf if n["detect_positive"] else math.nan,
        -math.inf if n["detect_negative"] else math.nan,
    )
    return n("Or", *(n("EQ", x, np.array(end, x.dtype)) for end in ends))


@imports("Cast CastLike")
def cast(n: Node, x: Value, like: Value | None = None) -> Operand:
    n.ignore("to", "saturate", "round_mode")  # the last two are for floats of eight bits
    has_strings = x.dtype.hasobject or n.dtype.hasobject
    require(x.dtype == n.dtype or not has_strings, "strings cannot be cast")
    if x.constant is not None and not x.is_initializer:
        with np.errstate(all="ignore"):
            return Value.of(n.net.fresh(), x.constant.astype(n.declared))
    if is_half(n.declared) and x.declared != n.declared:
        return n.cast(n.cast(x, n.declared), n.dtype)
    return n.cast(x, n.dtype)


@imports("BitCast")
def bit_cast(n: Node, x: Value) -> Operand:
    n.ignore("to")
    y = n("BitCast", n.cast(x, x.declared), to=DATA_TYPES[n.declared])
    return n.cast(y, n.dtype) if is_half(n.declared) else y


@imports("Dropout")
def dropout(
    n: Node, x: Value, ratio: Value | None = None, trains: Value | None = None
) -> list[Operand | None]:
    is_off = not trains or (trains.constant is not None and not trains.constant.any())
    require(is_off, "it is in training mode; export the model for inference")
    n.ignore("seed")
    share = n.get("ratio", 0.5) if not ratio else ratio.constant
    y = x if share is None else n("Dropout", x, ratio=np.asarray(share).item(), is_test=1)
    kind = BOOL if n.version >= 10 else x.declared
    if not n.wants(1):
        return [y]
    return [y, Value(n("ConstantFill", x, value=1, dtype=DATA_TYPES[held_as(kind)]), kind, x.shape)]


@imports("RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
def random(n: Node, like: Value | None = None) -> Operand:
    n.ignore("dtype")
    if "Normal" in n.type:
        y = n("GaussianFill", like, shape=n["shape"], mean=n["mean"], std=n["scale"])
    else:
        y = n("UniformFill", like, shape=n["shape"], min=n["low"], max=n["high"])
    if (seed := n["seed"]) is not None:
        n.net.ops[-1].device_option.random_seed = int(np.float32(seed).view(np.uint32))
    return n.cast(Value(y, FLOAT32), n.dtype)
