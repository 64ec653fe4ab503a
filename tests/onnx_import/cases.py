"""Small models from x, which is [2, 4, n, 6], and further inputs and weights to y."""

import re
from typing import NamedTuple

import numpy as np

from tests.onnx_import.support import make_model
from tests.support import random

WEIGHTS = {
    "gain": np.float32([1.25]),
    "mean": random(4, seed=1),
    "spread": random(4, seed=2) ** 2,
    "row": random(6),
    "other_row": random(6, seed=1),
    "channel": random(4),
    "variance": random(4) ** 2 + 1,
    "matrix": random(6, 6),
    "filters": random(4, 2, 2, 3),
    "grid": random(2, 3, 3, 2),
    "updates": random(2, 2, 2, 3),
    "one": np.float32(1),
    "two": np.float32(2),
    "root": np.float32(2**0.5),
    "half": np.float32(0.5),
    "scales": np.float32([1, 1, 1.5, 0.5]),
    "doubling": np.float32([1, 1, 2, 2]),
    "picks": np.random.default_rng(0).integers(-6, 6, (2, 2, 2, 3)),
    "places": np.int64([[[1, -1], [0, 2], [1, -1]], [[3, 0], [-2, 1], [0, 0]]]),
    "lengths": np.int32([2, 1, 2, 1]),
    "flags": np.array([True, False, True]),
    **{f"i{n}".replace("-", "_"): np.int64(n) for n in (-1, 0, 1, 2, 3)},
    **{f"l{n}".replace("-", "_"): np.int64([n]) for n in (-99, -2, -1, 0, 1, 2, 3, 99)},
    **{f"W{n}": random(2, 3 * n, 6) / 2 for n in (1, 3, 4)},
    **{f"R{n}": random(2, 3 * n, 3) / 2 for n in (1, 3, 4)},
    **{f"B{n}": random(2, 6 * n) for n in (1, 3, 4)},
    "peepholes": random(2, 9),
}


class Case(NamedTuple):
    nodes: str
    opset: int = 20
    is_smooth: bool = True
    exports: bool = True

    def model(self, dtype=np.float32):
        nodes = f"x = Mul(data, gain) {self.nodes}"  # so that each has a parameter
        words = {*re.findall(r"\w+", nodes)}
        weights = {name: WEIGHTS[name] for name in sorted(words & WEIGHTS.keys())}
        for name, array in weights.items():
            is_data = array.dtype.kind == "f" and name not in ("scales", "doubling")
            weights[name] = array.astype(dtype) if is_data else array
        return make_model(nodes, feed(5, dtype), self.opset, weights)


def feed(n, dtype=np.float32):
    return {"data": random(2, 4, n, 6, dtype=dtype)}


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>() "


STEPS = "s = ReduceMean(x, l2) t = Squeeze(s, l2) "
SPELT_NORM = """m = ReduceMean<axes = [{0}]>(x) d = Sub(x, m) s = Pow(d, two)
    v = ReduceMean<axes = [{0}]>(s) e = Add(v, half) r = Sqrt(e) n = Div(d, r) a = Mul(row, n)
    y = Add(a, other_row)"""
BOTH_WAYS = 'hidden_size = 3, direction = "bidirectional"'
CASES = {
    "unary": Case(
        "a = Asinh(x) b = Cosh(a) c = Add(b, half) d = Acosh(c) e = Tanh(d) y = Atanh(e)"
    ),
    "extremes": Case("a = Max(x, row, half) b = Min(a, other_row) y = Sum(a, b, row)"),
    "power": Case("a = Cosh(x) b = Pow(a, row) y = Pow(b, i2)"),
    "remainder": Case("y = Mod<fmod = 1>(x, row)"),
    "where": Case("a = Less(x, row) b = Floor(x) c = Mul(b, x) y = Where(a, c, other_row)"),
    "clip": Case(
        'a = Clip(x, "", half) b = ReduceMin<keepdims = 0>(a) c = Mul(b, half) y = Clip(a, c)'
    ),
    "activations": Case(
        'a = Gelu<approximate = "tanh">(x) b = HardSwish(a) c = PRelu(b, row) y = Selu(c)'
    ),
    "spelt gelu": Case(
        "a = Div(x, root) b = Erf(a) c = Add(one, b) d = Mul(x, c) e = Mul(d, half) y = Add(e, b)"
    ),
    "almost gelu": Case(
        "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(a, c) y = Mul(d, half)"
    ),
    "spelt norm": Case(SPELT_NORM.format(-1), 13),
    "almost norm": Case(SPELT_NORM.format(-2), 13),
    "tied": Case("t = Transpose<perm = [1, 0]>(matrix) a = MatMul(x, t) y = MatMul(a, matrix)"),
    "slice": Case("a = Slice(x, l_1, l_99, l2, l_2) y = Slice(a, l1, l99, l_1, l3)"),
    "old slice": Case("y = Slice<starts = [1, -3], ends = [99, -1], axes = [2, 1]>(x)", 9),
    "axes": Case("a = Unsqueeze(x, l_2) b = Squeeze(a, l3) y = Flatten<axis = -1>(b)"),
    "uneven split": Case(
        "a, b, c = Split<axis = 2, num_outputs = 3>(x) y = Concat<axis = -2>(c, a)"
    ),
    "tile": Case(ints("k", 1, 2, 3, 1) + "y = Tile(x, k)"),
    "pad": Case(ints("k", 0, 0, 1, -1, 0, 1, -2, 2) + "y = Pad(x, k, half)"),
    "mirror": Case(ints("k", 0, 0, 1, 3, 0, 0, 2, 0) + 'y = Pad<mode = "reflect">(x, k)'),
    "triangle": Case("y = Trilu<upper = 0>(x, i_1)"),
    "blocks": Case(
        'a = DepthToSpace<blocksize = 2, mode = "CRD">(x) y = SpaceToDepth<blocksize = 2>(a)'
    ),
    "reductions": Case(
        "a = ReduceMax(x, l2) b = ReduceProd(a, l1) c = ReduceL2(x, l_1) d = ReduceLogSumExp(c, l0)"
        "y = Add(b, d)"
    ),
    "old softmax": Case("a = Softmax<axis = 2>(x) y = LogSoftmax<axis = 1>(a)", 11),
    "softmax": Case(
        "a = Softmax<axis = 2>(x) b = LogSoftmax<axis = 1>(a) c = Hardmax(x) y = Add(b, c)"
    ),
    "running sum": Case("y = CumSum<exclusive = 1, reverse = 1>(x, i2)"),
    "einsum": Case('y = Einsum<equation = "...ij,jk,kk->...ki">(x, matrix, matrix)'),
    "determinant": Case("a = Slice(x, l0, l3, l2) b = Slice(a, l0, l3, l3) y = Det(b)"),
    "gather": Case("a = GatherElements<axis = 3>(x, picks) y = Gather<axis = -1>(a, i_1)"),
    "gather slices": Case("y = GatherND<batch_dims = 1>(x, places)"),
    **{
        f"scatter {how}": Case(
            f'y = ScatterElements<axis = 3, reduction = "{how}">(x, picks, updates)'
        )
        for how in ("add", "mul", "max")
    },
    "scatter slices": Case(
        "k = Unsqueeze(l1, l0) a = Slice(x, l0, l1) b = Exp(a) y = ScatterND(x, k, b)"
    ),
    "top": Case("y, k = TopK<axis = 2, largest = 0>(x, l2)"),
    "compress": Case("y = Compress<axis = 2>(x, flags)", exports=False),
    "products": Case(
        "a = MatMul(x, row) b = Flatten(a) c = Gemm<transB = 1, alpha = 0.5>(b, b, "
        "half) d = MatMul(row, row) y = Add(c, d)"
    ),
    "convolution": Case(
        'y = Conv<group = 2, strides = [2, 2], auto_pad = "SAME_LOWER">(x, filters, channel)'
    ),
    "transposed": Case(
        'y = ConvTranspose<group = 2, strides = [2, 2], auto_pad = "SAME_UPPER">(x, '
        "filters, channel)"
    ),
    "max pool": Case(
        "y = MaxPool<kernel_shape = [3, 2], strides = [2, 3], pads = [1, 1, 1, 1], "
        "ceil_mode = 1>(x)"
    ),
    "dilated pool": Case(
        "y = MaxPool<kernel_shape = [2, 2], dilations = [2, 3], pads = [1, 0, 1, 1]>(x)"
    ),
    "average pool": Case(
        "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], "
        "ceil_mode = 1,"
        "count_include_pad = 1>(x)"
    ),
    "norm pool": Case("y = LpPool<kernel_shape = [2, 2], p = 3>(x)"),
    "norms": Case(
        "a = LayerNormalization(x, row) b = InstanceNormalization(a, channel, variance)"
        "c = BatchNormalization(b, channel, channel, mean, spread) y = LpNormalization(c)"
    ),
    "nearest": Case("y = Upsample(x, doubling)", 9),
    "linear": Case('y = Resize<mode = "linear">(x, "", scales)'),
    "cubic": Case(
        ints("k", 2, 4, 9, 4) + 'y = Resize<mode = "cubic", antialias = 1>(x, "", "", k)'
    ),
    **{
        f"sample {mode} {padding}": Case(
            f'y = GridSample<mode = "{mode}", padding_mode = "{padding}">(x, grid)'
        )
        for mode, padding in (("linear", "zeros"), ("linear", "reflection"), ("cubic", "zeros"))
    },
    "fourier": Case("a = Unsqueeze(x, l_1) y = DFT<axis = 2, onesided = 1>(a)", 17, exports=False),
    "shapes": Case(
        "s = Shape(x) n = Gather(s, i2) r = Range(i0, n, i1) f = Cast<to = 1>(r) "
        "c = Unsqueeze(f, l1)"
        "unit = ConstantOfShape<value = int64[1] {1}>(l1) open = Equal(l_1, l_1) "
        "w = Where(open, unit, l2)"
        "m = Unsqueeze(n, l0) t = Concat<axis = 0>(m, w) e = Expand(c, t) y = Mul(x, e)",
        is_smooth=False,
    ),
    "quantized": Case(
        "q, s, z = DynamicQuantizeLinear(x) w = QuantizeLinear(matrix, half) "
        "p = MatMulInteger(q, w, z)"
        "y = DequantizeLinear(p, s)",
        is_smooth=False,
    ),
    "quantized without a rank": Case(
        "s = Shape(x) k = Gather(s, l2) t = Slice(s, l0, k) r = Reshape(x, t)"
        "q, scale, z = DynamicQuantizeLinear(r) y = DequantizeLinear(q, scale, z)",
        11,
        is_smooth=False,
    ),
    "branch": Case(
        "s = Shape(x) n = Gather(s, i2) r = Mod(n, i2) odd = Equal(r, i1) y = If(odd) <"
        "then_branch = a () => (p) { p = Mul(x, row) }, else_branch = b () => (q) { q = Exp(x) }>"
    ),
    "loop": Case(
        's = Shape(x) n = Gather(s, i2) a, b, c = Loop(n, "", x, x) <body = g (int64 i, '
        "bool go, u, v)"
        "=> (more, v2, u2, part) { more = Less(i, i3) w = Mul(u, v) u2 = Tanh(w) v2 = Sin(u)"
        "part = Gather<axis = 2>(u2, i) }> d = ReduceSum(c) e = Add(a, b) y = Add(e, d)",
        exports=False,
    ),
    "scan": Case(
        "z = Gather<axis = 2>(x, i0) a, y = Scan(z, x) <num_scan_inputs = 1, scan_input_axes = [2],"
        "scan_input_directions = [1], scan_output_axes = [-1], body = g (s, t) => (n, o) {"
        "m = Mul(s, row) n = Add(m, t) o = Sin(n) }>",
        exports=False,
    ),
    "rnn": Case(f"{STEPS} y = RNN<{BOTH_WAYS}>(t, W1, R1, B1)", exports=False),
    **{
        f"gru {n}": Case(
            f"{STEPS} a, h = GRU<{BOTH_WAYS}, linear_before_reset = {n}>(t, W3, R3, B3) "
            f"y = Add(a, h)",
            exports=False,
        )
        for n in (0, 1)
    },
    "lstm": Case(
        f'{STEPS} a, h, c = LSTM<{BOTH_WAYS}>(t, W4, R4, B4, lengths, "", "", peepholes)'
        "b = Add(a, h) y = Add(b, c)",
        exports=False,
    ),
}
