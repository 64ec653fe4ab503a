"""Kernels that move elements: joining, cutting, padding, resizing and picking."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph.errors import Error
from tests.cuda.layouts import check
from tests.cuda.support import given, operator_on_gpu, placements
from tests.support import random

pytestmark = pytest.mark.usefixtures("cupy")

shapes = st.lists(st.sampled_from([1, 2, 3, 4, 9]), min_size=1, max_size=4).map(tuple)
dtypes = st.sampled_from([np.float32, np.float32, np.int64, np.uint8, np.int16])
orders = st.sampled_from(["NCHW", "NHWC"])


def numbered(shape, dtype=np.float32):
    return (1 + np.arange(np.prod(shape, dtype=int))).reshape(shape).astype(dtype)


@given(shapes, dtypes, st.lists(st.integers(0, 5), max_size=4).filter(any), st.data())
def test_concat_and_split(shape, dtype, sizes, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    parts = [numbered((*shape[:axis], size, *shape[axis + 1 :]), dtype) for size in sizes]
    whole, _ = check("Concat", [part + dtype(i) for i, part in enumerate(parts)], 2, axis=axis)
    check("Split", [whole], len(sizes), axis=axis, split=sizes)


def test_more_parts_than_one_launch_takes():
    whole, _ = check("Concat", [random(2, 3, 2, seed=i) for i in range(40)], 2, axis=1, add_axis=1)
    check("Split", [whole], 40, axis=1, add_axis=1)


@given(shapes, dtypes, st.data())
def test_slice_and_transpose(shape, dtype, data):
    x, starts = numbered(shape, dtype), [data.draw(st.integers(0, size - 1)) for size in shape]
    ends = [data.draw(st.integers(start + 1, size)) for start, size in zip(starts, shape)]
    (y,) = check("Slice", [x], starts=starts, ends=ends)
    check("SliceGradient", [x, y], starts=starts, ends=ends)
    check("Transpose", [x], axes=data.draw(st.permutations(range(len(shape)))))
    check("Tile", [x], tiles=2, axis=starts[0] % len(shape))


@pytest.mark.parametrize("op_type", ["NCHW2NHWC", "NHWC2NCHW"])
def test_changes_of_order(op_type):
    check(op_type, [numbered((2, 9, 5, 35))])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
@given(pads=st.lists(st.integers(-2, 6), min_size=4, max_size=4), order=orders)
def test_padding(mode, pads, order):
    arguments = {"pads": pads, "mode": mode, "order": order, "value": 2.5}
    (y,) = check("PadImage", [numbered((2, 5, 6, 5))], **arguments)
    check("PadImageGradient", [y], **arguments)


def test_padding_that_crops_the_whole_image_away():
    check("PadImage", [numbered((1, 2, 3, 3))], pads=[-4, 5, 3, -4], value=1.5)


@pytest.mark.parametrize("op_type", ["ResizeNearest", "UpsampleBilinear"])
@given(scales=st.tuples(*[st.sampled_from([0.4, 1.0, 2.0, 2.07])] * 2), order=orders)
def test_resizing(op_type, scales, order):
    x, arguments = random(2, 3, 5, 4), {"height_scale": scales[0], "width_scale": scales[1]}
    (y,) = check(op_type, [x], order=order, **arguments)
    check(f"{op_type}Gradient", [random(*y.shape), x], order=order, **arguments)


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (3, 4, 5), (2, 3, 1, 1), (2, 1, 3, 2)])
@pytest.mark.parametrize("scale", [1, 2, 3])
def test_upsampling(shape, scale):
    (y,) = check("UpsampleNearest", [numbered(shape)], scale=scale)
    check("UpsampleNearestGradient", [numbered(shape), random(*y.shape)], scale=scale)


@pytest.mark.parametrize("like", [(2, 3, 4, 2), (2, 1, 1), (2, 3, 5, 6)])
def test_narrowing(like):
    check("SpatialNarrowAs", [numbered((2, 3, 5, 6), np.int32), random(*like)])
    (y,) = check("SpatialNarrowAs", [numbered((2, 3, 5, 6)), random(*like)])
    check("SpatialNarrowAsGradient", [random(2, 3, 5, 6), random(*like), y])


@given(st.sampled_from([1, 5, 70]), shapes, st.sampled_from([np.int32, np.int64]), st.booleans())
def test_batch_permutation(rows, shape, dtype, repeats):
    x, order = random(rows, *shape[:3]), np.random.default_rng(0).choice(rows, rows, repeats)
    check("BatchPermutation", [x, order.astype(dtype)], ["x0"])
    check("BatchPermutationGradient", [order.astype(dtype), x])


@given(shapes, dtypes, st.data())
def test_gather(shape, dtype, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    indices = np.random.default_rng(0).integers(-shape[axis], shape[axis], (2, 3))
    (y,) = check("Gather", [numbered(shape, dtype), indices], axis=axis)
    check("BatchGatherGradient", [random(*shape), indices, random(*y.shape)], axis=axis)
    check("SparseToDense", [indices, random(2, 3, 4)], output_first_dim=shape[axis])


@pytest.mark.parametrize("index", [np.int32(-1), np.int32(3), np.int64(2**32)])
@pytest.mark.parametrize("is_gradient", [False, True])
def test_an_index_out_of_range_is_refused(index, is_gradient):
    inputs = [random(3, 4), np.array([0, index, 1], index.dtype)]
    op_type = "BatchPermutation" + "Gradient" * is_gradient
    ws, net = operator_on_gpu(op_type, inputs[::-1] if is_gradient else inputs)
    assert placements(ws, net) == [(op_type, "cuda")]
    with pytest.raises(Error, match=f"index {index}, at position 1, is out of range"):
        ws.RunNet(net)


@pytest.mark.parametrize("by_rows", [False, True])
def test_where(by_rows):
    flags = random(*(5, 3)[: 2 - by_rows]) > 0
    a, b = numbered((5, 3), np.int64), -numbered((5, 3), np.int64)
    check("Where", [flags, a, b], broadcast_on_rows=by_rows)
    check("WhereGradient", [flags, random(5, 3)], 2, broadcast_on_rows=by_rows)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("window", [{"kernel": 3, "stride": 2, "pad": 1}, {"global_pooling": 1}])
@pytest.mark.parametrize("size", [(7, 6), (4, 3, 5)])
def test_pooling_in_both_layouts(op_type, window, size):
    x = np.round(random(2, 5, *size))
    (y,) = check(op_type, [x], **window)
    check(f"{op_type}Gradient", [x, y, random(*y.shape)], **window)
