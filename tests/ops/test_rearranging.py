"""Operators that move, repeat, cut or resample elements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.workspace import Workspace
from tests.ops.tables import Case, Refusal, each, floats, ints
from tests.support import assert_close, random, run_operator

X = random(2, 6, 3, 4)
EMPTY = X[:0]
ORDERS = ("NCHW", "NHWC")


def on_image(op_type, order, formula, *more, x=X, **arguments):
    """A case whose input and formula are in NCHW order, to be run in the given order."""
    axis = order.index("C")
    return Case(
        op_type,
        [np.moveaxis(x, 1, axis), *more],
        lambda x, *_: np.moveaxis(formula(np.moveaxis(x, axis, 1)), 1, axis),
        order=order,
        **arguments,
    )


def interpolated(x, axis, size):
    old = np.arange(x.shape[axis])
    places = np.linspace(0, old[-1], size)
    return np.apply_along_axis(lambda line: np.interp(places, old, line), axis, x)


def dealt(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])
    return np.concatenate([padded[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)])


@each(
    Case("Transpose", [X], np.transpose),
    Case("Transpose", [X], lambda x: x.transpose(1, 3, 0, 2), axes=[1, 3, 0, 2]),
    Case("NCHW2NHWC", [X], lambda x: np.moveaxis(x, 1, -1)),
    Case("NHWC2NCHW", [X[0]], lambda x: np.moveaxis(x, -1, 1)),
    Case("FlattenToVec", [X], np.ravel),
    Case("ExpandDims", [X], lambda x: x[None, :, None], dims=[2, 0, 0]),
    Case("Squeeze", [X[:1, :, :1]], np.squeeze, dims=[0, 2]),
    Case("Expand", [X[0, :, :1], [2, -1, 5, 1]], lambda x, _: np.broadcast_to(x, (2, 6, 5, 4))),
    Case("Tile", [X], lambda x: np.concatenate([x] * 3, 2), tiles=3, axis=-2),
    Case("Tile", [X, ints([2]), ints([1])], lambda x, *_: np.concatenate([x, x], 1)),
    Case("Tile", [EMPTY, ints([2])], lambda x, _: np.concatenate([x, x], 3), axis=3),
    Case("Slice", [X], lambda x: x[:, 1:5, 2:], starts=[0, 1, -2], ends=[-1, -2, 99]),
    Case("Slice", [X, ints([1]), ints([2])], lambda x, *_: x[1:]),
    Case("Slice", [EMPTY], lambda x: x[:, 2:], starts=[1, 2], ends=[2, -1]),
    Case("Shape", [X], lambda _: [2, 6, 3, 4], wrt=()),
    Case("Shape", [EMPTY], lambda _: [4, 0], wrt=(), axes=[3, 0]),
    Case("Size", [X], np.size, wrt=()),
    Case("IsEmpty", [EMPTY], lambda _: True, wrt=()),
    Case("HasElements", [EMPTY], lambda _: False, wrt=()),
    Case("HasElements", [EMPTY, X], lambda *_: True, wrt=()),
    Case("Range", [floats(2.5)], np.arange, wrt=()),
    Case("Range", [floats(0), floats(0.3), floats(0.1)], lambda *_: [0, 0.1, 0.2], wrt=()),
)
def test_values_and_gradients(case):
    case.check()


@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(-4, 4).filter(bool))
def test_range_of_integers(start, stop, step):
    got = run_operator("Range", [ints(start), ints(stop), ints(step)])
    assert got.dtype == np.int32
    assert got.tolist() == list(range(start, stop, step))


@pytest.mark.parametrize("order", ORDERS)
def test_operators_on_images(order):
    for case in (
        on_image("ChannelShuffle", order, lambda x: x[:, [0, 3, 1, 4, 2, 5]], group=2),
        on_image("SpaceToBatch", order, dealt, pad_t=1, pad_r=2),
        on_image("BatchToSpace", order, lambda _: X.astype(float), x=dealt(X), pad_t=1, pad_r=2),
        on_image("ResizeNearest", order, lambda x: x.repeat(2, 2), height_scale=2.0),
        on_image("ResizeNearest", order, lambda x: x.repeat(2, 2), x=EMPTY, height_scale=2.0),
        on_image("ResizeNearest", order, lambda x: x[..., [0, 0, 1, 2, 2, 3]], floats([1, 1.5])),
        on_image(
            "UpsampleBilinear",
            order,
            lambda x: interpolated(interpolated(x, 2, 7), 3, 3),
            height_scale=2.5,
            width_scale=0.75,
        ),
        on_image("UpsampleBilinear", order, lambda x: interpolated(x, 3, 8), floats([1, 2])),
    ):
        case.check()


@given(
    st.sampled_from(ORDERS),
    st.sampled_from(["constant", "reflect", "edge"]),
    st.lists(st.integers(-1, 7), min_size=4, max_size=4),
)
def test_padding_and_cropping(order, mode, pads):
    def formula(x):
        fill = {"constant_values": 0.5} if mode == "constant" else {}
        wide = np.pad(x, [(0, 0), (0, 0), (8, 8), (8, 8)], mode, **fill)
        top, left, bottom, right = (8 - pad for pad in pads)
        return wide[:, :, top:-bottom, left:-right]

    on_image("PadImage", order, formula, mode=mode, value=0.5, pads=pads).check()


@pytest.mark.parametrize("order", ORDERS)
def test_a_product_with_the_columns_is_a_convolution(order):
    axis = order.index("C")
    x, w = (np.moveaxis(array, 1, axis) for array in (X, random(5, 6, 2, 3)))
    how = {"order": order, "kernel_h": 2, "kernel_w": 3, "pad": 2, "stride": 2, "dilation": 2}
    columns = run_operator("Im2Col", [x], **how)
    product = np.tensordot(columns, w.reshape(5, -1), (axis, 1))
    assert_close(np.moveaxis(product, -1, axis), run_operator("Conv", [x, w], **how))
    Case("Im2Col", [x], lambda _: columns, **how).check()


def test_folding_columns_counts_each_pixel_once_for_each_window():
    image = np.ones((1, 1, 2, 3), np.float32)
    columns = run_operator("Im2Col", [image], kernel=2)
    Case("Col2Im", [columns, image], lambda *_: [[[[1.0, 2, 1]] * 2]], kernel=2).check()


def test_one_side_of_a_patch_overrides_the_common_size():
    assert run_operator("Im2Col", [X], kernel=2, kernel_h=3).shape == (2, 36, 1, 3)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_windows_with_their_rank_in_the_name(rank):
    x, w = random(2, 3, *[2] * rank), random(4, 3, *[2] * rank)
    spatial, how = tuple(range(2, 2 + rank)), {"kernels": [2] * rank}

    def convolved(x, w):
        return np.expand_dims(x.reshape(2, -1) @ w.reshape(4, -1).T, spatial)

    Case(f"Conv{rank}D", [x, w], convolved, wrt=(0, 1), **how).check()
    Case(f"MaxPool{rank}D", [x], lambda x: x.max(spatial, keepdims=True), **how).check()
    Case(f"AveragePool{rank}D", [x], lambda x: x.mean(spatial, keepdims=True), **how).check()


def test_a_measured_shape_follows_the_input_from_run_to_run():
    ws, net = Workspace(), core.Net("measuring")
    net.Expand(["one", net.Shape("x", "shape")], "y")
    ws.FeedBlob("one", floats([1]))
    ws.CreateBlob("x")
    ws.CreateNet(net)
    for shape in ((2, 3), (4, 1), (0, 2), (2, 3)):
        ws.FeedBlob("x", random(*shape))
        ws.RunNet(net)
        assert ws.FetchBlob("shape").tolist() == list(shape)
        assert_close(ws.FetchBlob("y"), np.ones(shape))


@each(
    Refusal("Transpose", [X], "name each axis", axes=[0, 0, 1, 2]),
    Refusal("ChannelShuffle", [X], "divide the 6", group=4),
    Refusal("Squeeze", [X], "size 6, not one", dims=[1]),
    Refusal("ExpandDims", [X], "from 0 to 4", dims=[5]),
    Refusal("Expand", [X, [5]], "does not broadcast"),
    Refusal("Expand", [X, [1 << 60, 1, 1, 1, 1]], "past the limit"),
    Refusal("Tile", [X], "Give `axis`", tiles=2),
    Refusal("Tile", [X, ints([-1]), ints([0])], "not be negative"),
    Refusal("Tile", [X, [1 << 60], [0]], "past the limit"),
    Refusal("Slice", [X], "no slice from 2 to 1", starts=[2], ends=[1]),
    Refusal("Slice", [X, ints([-9]), ints([1])], "no slice from -9"),
    Refusal("Slice", [X], "1 starts and 2 ends", starts=[0], ends=[1, 1]),
    Refusal("Range", [0, 5, 0], "not be zero"),
    Refusal("Range", [floats(np.nan)], "finite"),
    Refusal("Range", [1 << 60], "past the limit"),
    Refusal("PadImage", [X], "would be", pad=-2),
    Refusal("PadImage", [X], '"reflect" or "edge"', mode="wrap"),
    Refusal("SpaceToBatch", [X], "divide the padded size"),
    Refusal("SpaceToBatch", [X], "must be positive", block_size=0),
    Refusal("BatchToSpace", [X], "divide the batch"),
    Refusal("Im2Col", [X], "needs `kernel`"),
    Refusal("Im2Col", [X], "`stride` is out of range", kernel=2, stride=1, stride_w=0),
    Refusal("Col2Im", [X, X], "the columns must have", kernel=2),
    *(Refusal("ResizeNearest", [X, floats([1, s])], "above 0") for s in (0, -1, np.nan, np.inf)),
)
def test_bad_input(case):
    case.check()


@each(
    Case("DepthConcat", [X, -X], lambda *parts: [np.concatenate(parts, 1)], (0, 1), outputs=2),
    Case("DepthSplit", [X], lambda x: np.split(x, 2, 1), outputs=2),
)
def test_the_oldest_names_of_concat_and_split(case):
    case.check()
