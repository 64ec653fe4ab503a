"""Random integer products, and their results from sums in int64 that share no code with ours."""

import itertools

import numpy as np
from hypothesis import strategies as st

ints = st.integers
dtypes = st.sampled_from([np.uint8, np.int8])
# The number of groups, and the inputs and outputs of each.
WIDE_GROUPS = (1, 3, 20), (1, 64, 70), (1, 12, 130), (1, 33, 7), (2, 64, 17), (3, 5, 33)
NARROW_GROUPS = (1, 1, 1), (8, 4, 4), (6, 1, 2), (3, 2, 1), (5, 1, 1), (32, 1, 1), (37, 1, 1)


def random_bytes(dtype, *shape, seed=0):
    """Half of them are the ends of the range, whose products overflow 16 bits in pairs."""
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    numbers = rng.integers(limits.min, limits.max + 1, shape)
    ends = rng.choice([limits.min, limits.max], shape)
    return np.where(rng.random(shape) < 0.5, ends, numbers).astype(dtype)


def exact_convolution(x, w, group, strides, dilations, pads):
    """Of centred int64 in NCHW order."""
    rank, (filters, depth, *kernel) = x.ndim - 2, w.shape
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:])])
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    positions = windows.shape[2 : x.ndim]
    windows = windows.reshape(len(x), group, depth, np.prod(positions), -1)
    y = np.einsum("ngcpt,gfct->ngfp", windows, w.reshape(group, filters // group, depth, -1))
    return y.reshape(len(x), filters, *positions)


def exact_transposed_convolution(x, w, group, strides, dilations, pads, adjs):
    """Of centred int64 in NCHW order, where w is [group, channels, filters, *kernel]."""
    rank, kernel, sizes = x.ndim - 2, w.shape[3:], x.shape[2:]
    axes = zip(sizes, strides, kernel, dilations, adjs)
    canvas = [(n - 1) * s + (k - 1) * d + 1 + adj for n, s, k, d, adj in axes]
    y = np.zeros((len(x), group, w.shape[2], *canvas), np.int64)
    grouped = x.reshape(len(x), group, -1, *sizes)
    for tap in itertools.product(*map(range, kernel)):
        axes = zip(tap, dilations, sizes, strides)
        met = (slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in axes)
        y[(..., *met)] += np.einsum("ngc...,gcf->ngf...", grouped, w[(..., *tap)])
    kept = (slice(a, n - b) for n, a, b in zip(canvas, pads[:rank], pads[rank:]))
    return y.reshape(len(x), -1, *canvas)[(..., *kept)]


def _wide(zeros, at):
    return zeros[at].astype(np.int64) if len(zeros) > at else np.zeros(1, np.int64)


@st.composite
def convolutions(draw, is_transposed=False):
    """An operator's type, inputs, arguments and result."""
    rank, seed = draw(st.sampled_from([1, 2, 2, 2, 3])), draw(ints(0, 99))
    per_axis = lambda low, high: [draw(ints(low, high)) for _ in range(rank)]  # noqa: E731
    group, depth, filters = draw(st.sampled_from(WIDE_GROUPS + NARROW_GROUPS))
    is_pointwise = draw(ints(0, 3)) == 0
    kernel = per_axis(1, 1 if is_pointwise else 4 - rank // 3)
    geometry = {
        "strides": per_axis(1, draw(st.sampled_from([1, 3]))),
        "dilations": per_axis(1, draw(ints(1, 2))),
        "pads": [pad * (not is_pointwise) for pad in per_axis(0, 2) + per_axis(0, 2)],
    }
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, geometry["dilations"])]
    least = [5] * rank if is_transposed else spans
    size = [n + draw(ints(0, 24 // rank**2)) for n in least]
    x = random_bytes(draw(dtypes), draw(ints(1, 2)), group * depth, *size, seed=seed)
    sides = (group * depth, filters) if is_transposed else (group * filters, depth)
    w = random_bytes(draw(dtypes), *sides, *kernel, seed=seed + 1)
    w_zero = random_bytes(w.dtype, draw(st.sampled_from([1, group * filters])), seed=seed + 2)
    zeros = [random_bytes(x.dtype, 1, seed=seed + 3), w_zero][: draw(ints(0, 2))]
    per_filter = np.resize(_wide(zeros, 1), (group, filters, *[1] * rank))
    if is_transposed:
        geometry["adjs"] = per_axis(0, 2)
        centred = w.reshape(group, depth, filters, *kernel) - per_filter[:, None]
        y = exact_transposed_convolution(x - _wide(zeros, 0), centred, group, **geometry)
    else:
        centred = w - per_filter.reshape(-1, *[1] * (rank + 1))
        y = exact_convolution(x - _wide(zeros, 0), centred, group, **geometry)
    if (order := draw(st.sampled_from(["NCHW", "NHWC"]))) == "NHWC":
        x, w, y = (np.ascontiguousarray(np.moveaxis(each, 1, -1)) for each in (x, w, y))
    op_type = "ConvTransposeInteger" if is_transposed else "ConvInteger"
    return op_type, [x, w, *zeros], geometry | {"group": group, "order": order}, y


@st.composite
def matrix_products(draw):
    """The same for MatMulInteger."""
    sides, seed = st.sampled_from([1, 2, 7, 16, 33, 64, 70, 150]), draw(ints(0, 99))
    rows, depth, columns = draw(sides), draw(sides), draw(sides)
    batches = st.sampled_from([None, (), (), (3,), (1, 3), (2, 1), (2, 3)])
    of_a, of_b = draw(batches), draw(batches)
    a_shape = (depth,) if of_a is None else (*of_a, rows, depth)
    b_shape = (depth,) if of_b is None else (*of_b, depth, columns)
    a = random_bytes(draw(dtypes), *a_shape, seed=seed)
    b = random_bytes(draw(dtypes), *b_shape, seed=seed + 1)
    a_zeros = [(), (1,)] + [(rows,), (rows, 1), (*a_shape[:-1], 1)] * (of_a is not None)
    b_zeros = [(), (1,)] + [(columns,), (*b_shape[:-2], 1, columns)] * (of_b is not None)
    zeros = [
        random_bytes(a.dtype, *draw(st.sampled_from(a_zeros)), seed=seed + 2),
        random_bytes(b.dtype, *draw(st.sampled_from(b_zeros)), seed=seed + 3),
    ][: draw(ints(0, 2))]
    a_zero = _wide(zeros, 0)
    a_zero = a_zero[:, None] if a_zero.ndim == 1 and a.ndim > 1 else a_zero
    y = np.asarray((a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - _wide(zeros, 1)))
    if (trans_b := draw(st.booleans())) and b.ndim > 1:
        b = np.ascontiguousarray(b.swapaxes(-1, -2))
    return "MatMulInteger", [a, b, *zeros], {"trans_b": trans_b}, y


KINDS = {
    "product": matrix_products(),
    "convolution": convolutions(),
    "transposed": convolutions(is_transposed=True),
}


LONG_SUMS = "product", "NCHW", "NHWC", "transposed"


def long_sums(case):
    """Like the `KINDS`, but with so many terms that other values could overflow int32."""
    zeros, geometry = [np.uint8([120]), np.uint8([131])], ([1, 1], [1, 1], [0] * 4)
    if case == "product":
        a, b = random_bytes(np.uint8, 3, 70001), random_bytes(np.uint8, 70001, 2, seed=1)
        return "MatMulInteger", [a, b, *zeros], {}, (a - np.int64(120)) @ (b - np.int64(131))
    x = random_bytes(np.uint8, 2, 2 * 701, 7, 8)
    sides = (2 * 701, 2) if case == "transposed" else (4, 701)
    w = random_bytes(np.uint8, *sides, 7, 7, seed=1)
    image, filters = x - np.int64(120), w - np.int64(131)
    if case == "transposed":
        y = exact_transposed_convolution(
            image, filters.reshape(2, 701, 2, 7, 7), 2, *geometry, [0, 0]
        )
        return "ConvTransposeInteger", [x, w, *zeros], {"group": 2}, y
    y = exact_convolution(image, filters, 2, *geometry)
    if case == "NHWC":
        x, w, y = (np.ascontiguousarray(np.moveaxis(each, 1, -1)) for each in (x, w, y))
    return "ConvInteger", [x, w, *zeros], {"group": 2, "order": case}, y
