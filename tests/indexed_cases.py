"""Uses of the operators that are lowered to templates, which each device's tests run."""

from typing import NamedTuple

import numpy as np
import pytest

from blobgraph import core
from blobgraph.compiler.plain import call_plain
from blobgraph.errors import Error
from blobgraph.graph.definitions import instantiate
from blobgraph.workspace import Workspace
from tests.support import assert_close, random, run_operator

LR = np.float32([-0.25])
BAGS = "SparseLengthsIndicesInGradient"


class Case(NamedTuple):
    """The inputs are x0, x1, ..., so outputs of those names work in place."""

    op_type: str
    inputs: list
    outputs: str = "y"
    arguments: dict = {}  # noqa: RUF012
    is_exact: bool = False

    def created(self, device):
        ws, net = Workspace(), core.Net(self.op_type)
        names = [f"x{i}" for i in range(len(self.inputs))]
        with core.DeviceScope(device):
            for name, array in zip(names, self.inputs):
                ws.FeedBlob(name, array)
            getattr(net, self.op_type)(names, self.outputs.split(), **self.arguments)
        ws.CreateNet(net)
        return ws, net

    def check(self, device, kind):
        """Compare with NumPy's results in float64, and give the kernels' results."""
        ws, net = self.created(device)
        (kernel,) = ws.created_net(net).segment_at(0).compiled.kernels.values()
        assert kernel.startswith(kind), self.op_type
        ws.RunNet(net)
        names, results = self.outputs.split(), ws.FetchBlobs(self.outputs.split())
        for got, want in zip(results, self.expected(net), strict=True):
            if self.is_exact:
                np.testing.assert_array_equal(got, want, self.op_type)
            else:
                assert_close(got, want)
        for index, before in enumerate(self.inputs):
            if f"x{index}" not in names:
                np.testing.assert_array_equal(ws.FetchBlob(f"x{index}"), before)
        return results

    def expected(self, net):
        wide = [x.astype(np.float64 if x.dtype.kind == "f" else x.dtype) for x in self.inputs]
        return call_plain(instantiate(net.Proto(), 0), wide, None)


class Lookup:
    """A table, and indices that repeat. Their sizes and dtypes follow from the seed."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.row = self.one_of((), (1,), (5,), (16,), (3, 11), (64,))
        self.table = random(self.one_of(1, 6, 70), *self.row, seed=seed)
        lengths = rng.integers(0, 7, self.one_of(1, 3, 40, 150))
        lengths[rng.integers(len(lengths))] += 1
        self.lengths, self.count = self.integers(lengths), int(lengths.sum())
        self.indices = self.integers(rng.integers(0, len(self.table), self.count))
        self.signed = self.integers(self.indices - len(self.table) * rng.integers(0, 2, self.count))
        self.slices = random(self.count, *self.row, seed=seed + 1)

    def one_of(self, *options):
        return options[self.rng.integers(len(options))]

    def integers(self, values):
        return values.astype(self.one_of(np.int32, np.int64))

    def with_ties(self, *shape):
        """Few distinct values, among them both zeros, and at times infinities and NaN."""
        odd = self.one_of([], [np.inf, -np.inf], [np.nan, -np.nan, np.inf])
        x = np.round(self.one_of(1, 30) * random(*shape, seed=self.rng.integers(99)))
        x.flat[self.rng.integers(0, x.size, len(odd))] = odd
        return x


def moves(d):
    dtype = d.one_of(np.float32, np.float32, np.uint8, np.float16, np.int64, bool)
    table, slices = (np.abs(40 * x).astype(dtype) for x in (d.table, d.slices))
    yield Case("Gather", [table, d.signed], is_exact=True)
    yield Case("ScatterAssign", [table, d.signed, slices], d.one_of("y", "x0"), is_exact=True)
    yield Case("SparseToDense", [d.signed, d.slices, d.table])
    arguments = {"max_length": d.one_of(1, 4, 8), "pad_minf": d.one_of(False, True)}
    yield Case("PackSegments", [d.lengths, slices], d.one_of("y", "a b"), arguments, is_exact=True)
    order = d.integers(d.rng.choice(d.count, d.count, replace=d.one_of(False, True)))
    yield Case("BatchPermutation", [slices, order], "x0", is_exact=True)
    yield Case("BatchPermutationGradient", [order, d.slices])
    mask = d.rng.permutation(2 * d.count + 1) < d.count
    yield Case("BooleanMaskGradient", [mask, d.slices], is_exact=True)
    data = random(d.one_of(1, 3), *d.table.shape)
    own = np.stack([np.roll(d.signed, shift) for shift in range(len(data))])
    for picks, arguments in ((d.signed, {}), (own, {"match_outer": True})):
        yield Case("BatchGather", [data, picks], "y", arguments, is_exact=True)
        dy = random(len(data), *d.slices.shape)
        yield Case("BatchGatherGradient", [data, picks, dy], "y", arguments)


def bags(d):
    weights, dy = random(d.count), random(len(d.lengths), *d.row)
    for kind in ("Sum", "Mean"):
        yield Case(f"SparseLengths{kind}", [d.table, d.indices, d.lengths], d.one_of("y", "x0"))
        yield Case(f"{BAGS}{kind}Gradient", [dy, d.lengths, d.indices])
    yield Case("SparseLengthsWeightedSum", [d.table, weights, d.indices, d.lengths])
    yield Case(f"{BAGS}WeightedSumGradient", [weights, dy, d.lengths, d.indices])
    inputs = [weights, dy, d.lengths, d.table, d.indices]
    yield Case(f"{BAGS}WeightedSumWithMainInputGradient", inputs, "a b")


def segments(d):
    dy, number = random(len(d.lengths), *d.row), {"num_segments": len(d.table)}
    for kind in ("Sum", "Mean"):
        yield Case(f"Lengths{kind}", [d.slices, d.lengths])
        yield Case(f"LengthsIndicesInGradient{kind}Gradient", [dy, d.lengths, d.slices])
        for order, ids in (("Unsorted", d.indices), ("Sorted", np.sort(d.indices))):
            yield Case(f"{order}Segment{kind}", [d.slices, ids], "y", number)
            yield Case(f"{order}Segment{kind}Gradient", [d.table, ids])
    data = d.with_ties(*d.slices.shape)
    yield Case("LengthsMax", [data, d.lengths], is_exact=True)
    maxima = run_operator("LengthsMax", [data.astype(np.float64), d.lengths]).astype(np.float32)
    inputs = [maxima, dy, d.lengths, data]
    yield Case("LengthsMaxWithMainInputAndForwardOutputGradient", inputs, is_exact=True)


def ranks(d):
    shape, axis = d.one_of(((3, 7, 4), 1), ((2, 300), -1), ((2100,), 0), ((150, 2), 0), ((4, 1), 1))
    x = d.with_ties(*shape)
    for op_type in ("ArgMax", "ArgMin"):
        arguments = {"axis": axis, "keepdims": d.one_of(False, True)}
        yield Case(op_type, [x], "y", arguments, is_exact=True)
    for k in (d.one_of(1, 2, 9), d.one_of(17, 200, 2100)):
        yield Case("TopK", [x], d.one_of("a b c", "x0 b"), {"axis": axis, "k": k}, is_exact=True)
    dvalues = random(*shape[:axis], 5, *shape[axis:][1:])
    indices = d.integers(d.rng.integers(-1, shape[axis], dvalues.shape))
    yield Case("TopKGradient", [dvalues, indices, x], "y", {"axis": axis}, is_exact=True)


def updates(d):
    def outputs(in_place):
        return d.one_of(in_place, in_place.replace("x", "y"))

    first, second = random(*d.table.shape, seed=2), random(*d.table.shape, seed=3) ** 2
    of_rows, step = random(len(d.table), seed=4) ** 2, [d.signed, d.slices, LR]
    weight = np.float32([d.one_of(0.5, 1)])
    inputs = [d.table, weight, *step, d.slices**2, weight]
    yield Case("ScatterWeightedSum", inputs, outputs("x0"))
    arguments = {"momentum": 0.5, "nesterov": d.one_of(False, True)}
    inputs = [d.slices, first, LR, d.table, d.signed]
    yield Case("SparseMomentumSGDUpdate", inputs, outputs("x0 x1 x3"), arguments)
    arguments = {"epsilon": 0.125, "decay": 0.75}
    yield Case("SparseAdadelta", [d.table, second, first**2, *step], outputs("x0 x1 x2"), arguments)
    for prefix, moment in (("", second), ("RowWise", of_rows)):
        arguments = {"epsilon": 0.125, "weight_decay": d.one_of(0.0, 0.25)}
        yield Case(f"{prefix}SparseAdagrad", [d.table, moment, *step], outputs("x0 x1"), arguments)
        for is_rectified in (False, True):
            inputs = [d.table, first, moment, *step, d.integers(np.array([d.one_of(0, 9, 5000)]))]
            arguments = {"epsilon": 0.125, "beta1": 0.75, "enableRAdam": is_rectified}
            names = outputs("x0 x1 x2" + d.one_of("", " x4"))
            yield Case(f"{prefix}SparseAdam", inputs, names, arguments)


def _places(d, shape, count):
    return d.rng.integers(0, np.subtract(shape, [0, 3, 0, 0]), (count, 4))


def selections(d):
    labels = d.integers(np.append(d.rng.integers(-1, 3, d.count), 1))
    x, dy = random(len(labels), *d.row), random(int((labels > 0).sum()), *d.row)
    yield Case("SampleAsGradient", [x, labels, dy], is_exact=True)
    dtype = d.one_of(np.float32, np.int64)
    x, values = (d.rng.integers(0, 3, n).astype(dtype) for n in ((3, len(d.lengths)), d.count))
    yield Case("BatchOneHot", [x, d.lengths, values], is_exact=True)
    x = random(*d.one_of((2, 9, 3, 5), (1, 4, 1, 2)))
    places, count = np.float32(_places(d, x.shape, d.count)), np.float32([d.one_of(0, 7)])
    places[2::3, 0] = -1  # padding
    inputs, arguments = [x, random(d.count, 4, seed=1), places, count], {"beta": 0.5, "scale": 3.0}
    yield Case("SelectSmoothL1Loss", inputs, "y", arguments)
    yield Case("SelectSmoothL1LossGradient", [*inputs, LR], "y", arguments)
    choices = {"kernel_h": 3, "kernel_w": 3, "stride_h": 3, "dilation": 2, "pad_t": 4, "pad_r": 2}
    window = {name: int(d.rng.integers(most)) + 1 for name, most in choices.items()}
    window |= {"stride_w": 1, "order": d.one_of("NCHW", "NHWC")}
    image = random(2, 5, 7, 6)
    columns = random(*run_operator("Im2Col", [image.astype(np.float64)], **window).shape)
    yield Case("Col2Im", [columns, image], "y", window)


def regions(d):
    """Corners lie on ties of the rounding, outside the map and the wrong way round."""
    count, scale = d.one_of(1, 9, 60), {"spatial_scale": d.one_of(1.0, 0.5, 0.3)}
    rois = np.float32(np.c_[d.rng.integers(0, 2, count), d.rng.integers(-9, 50, (count, 4)) / 2])
    rois[0, 1:] = 0, 1, 11, 12
    pooling = {"pooled_h": d.one_of(1, 3), "pooled_w": d.one_of(2, 7), **scale}
    order, boxes = d.one_of("NCHW", "NHWC"), rois[:, d.one_of(0, 1) :]
    x, pooling["order"] = d.with_ties(2, d.one_of(1, 19), 9, 21), order
    yield Case("RoIPoolF", [x, boxes], d.one_of("y", "a b"), pooling, is_exact=True)
    _, argmax = run_operator("RoIPool", [x.astype(np.float64), boxes], 2, **pooling)
    yield Case("RoIPoolGradient", [x, boxes, argmax, random(*argmax.shape)], "y", pooling)
    side = d.one_of(1, 3)
    x, dy = random(2, 2 * side**2, 9, 11), random(count, 2, side, side)
    pooling = {"group_size": side, "output_dim": 2, **scale}
    yield Case("PSRoIPool", [x, rois], "a b", pooling)
    yield Case("PSRoIPoolGradient", [x, rois, np.int32(dy), dy], "y", pooling)
    inputs = [random(count, 3, *d.one_of((1, 1), (2, 5), (9, 7))), rois[:, d.one_of(0, 1) :]]
    yield Case("HeatmapMaxKeypoint", inputs, "y", {"should_output_softmax": d.one_of(0, 1, 1)})


def sequences(d):
    count, longest, values = len(d.lengths), int(d.lengths.max()), random(d.count)
    lists, dense = [d.lengths, d.indices], random(count, len(d.table))
    yield Case("LengthsPad", [d.slices, d.lengths], "y", {"target_length": longest + 1}, True)
    yield Case(
        "ReversePackedSegs", [random(longest, count, *d.row), d.lengths], "x0", is_exact=True
    )
    yield Case("BatchSparseToDense", [*lists, values, dense], "y", {"default_value": 2.0}, True)
    yield Case("BatchDenseToSparse", [*lists, dense], is_exact=True)
    yield Case("FlexibleTopKGradient", [dense, d.lengths, values, d.indices], is_exact=True)
    yield Case("LambdaRankNdcgGradient", [values, d.lengths, values, random(count)])
    widths = {"padding_width": 2, "end_padding_width": d.one_of(0, 1)}
    padded = run_operator("AddPadding", [d.slices, d.lengths], 2, **widths)
    yield Case("AddPadding", [d.slices, d.lengths], d.one_of("y", "x0 x1"), widths, True)
    yield Case("RemovePadding", padded, "y z", widths, True)
    bag = [d.indices, d.lengths]
    yield Case("SparseLengthsPositionalWeightedSum", [d.table, random(longest), *bag])
    codes, scaling = d.rng.integers(0, 256, (len(d.table), 5), np.uint8), random(len(d.table), 2)
    yield Case("SparseLengthsSum8BitsRowwise", [codes, *bag, scaling])
    yield Case("SparseLengthsWeightedMean8BitsRowwise", [codes, values, *bag, scaling])
    fused = np.hstack([codes, scaling.view(np.uint8)])
    yield Case("SparseLengthsWeightedSumFused8BitRowwise", [fused, values, *bag])
    yield Case("Fused8BitRowwiseQuantizedToFloat", [fused])


def picked_rows(d):
    ids, number = np.sort(d.indices), {"num_segments": len(d.table)}
    yield Case("SparseSortedSegmentMean", [d.table, d.indices, ids], "y", number)
    inputs = [d.table, random(d.count), ids, d.indices]
    yield Case("SparseUnsortedSegmentWeightedSum", inputs, "y", number)
    yield Case("UnsortedSegmentWeightedSumGradient", [random(d.count), d.table, d.indices])
    yield Case("SortedSegmentRangeLogMeanExpGradient", [d.slices, d.table, d.table, ids])
    yield Case("SortedSegmentRangeMaxGradient", [d.table[d.indices], d.table, d.table, ids])
    target = d.one_of("y", "x0")
    yield Case(
        "CopyRowsToTensor", [d.table, d.signed, np.array(d.slices[0])], target, is_exact=True
    )
    yield Case("SparseNormalize", [d.table, d.signed], target, {"use_max_norm": d.one_of(0, 1)})
    for indices in ([], [d.signed]):
        yield Case("EnsureClipped", [d.table, *indices], target, {"min": -0.5, "max": 0.25}, True)


FAMILIES = moves, bags, segments, sequences, picked_rows, ranks, updates, selections, regions


def long_cases():
    """More indices than a tile of the GPU's sort, and sums that would drift in float32."""
    count, rng = 20_000, np.random.default_rng(0)
    tenths, same = np.full((count, 3), 0.1, np.float32), np.zeros(count, np.int32)
    yield Case("SparseToDense", [same, tenths, tenths[:2]])
    yield Case("LengthsMean", [tenths[:, 0], np.int32([count - 1, 0, 1])])
    yield Case("LengthsSum", [tenths[:3000], np.bincount(rng.integers(0, 1500, 3000))])
    indices, table, slices = rng.integers(0, 300, 2500), random(300, 2), random(2500, 2)
    yield Case("ScatterAssign", [table, indices, slices], "x0", is_exact=True)
    yield Case("SparseAdagrad", [table, table**2, indices, slices, LR], "x0 x1")


def _refusals():
    """A good case, which of its inputs to spoil, with what, and a part of the error."""
    table, slices, indices = random(4, 3) ** 2, random(3, 3), np.int64([0, 1, 3])
    lengths, step = np.int64([1, 2]), [indices, slices, LR]
    adam = Case("SparseAdam", [table, table, table, *step, np.int64([0])], "x0 x1 x2")
    bag = Case("SparseLengthsSum", [table, indices, lengths])
    for case, at in (
        (Case("Gather", [table, indices]), 1),
        (Case("SparseToDense", [indices, slices, table]), 0),
        (Case("ScatterAssign", [table, indices, slices], "x0"), 1),
        (Case("ScatterWeightedSum", [table, LR, *step], "x0"), 2),
        (Case("SparseMomentumSGDUpdate", [slices, table, LR, table, indices], "x0 x1 x3"), 4),
        (Case("RowWiseSparseAdagrad", [table, table[:, 0], *step], "x0 x1"), 2),
        (Case("TopKGradient", [slices[0], indices, table[:, 0]]), 1),
        (adam, 3),
        (bag, 1),
    ):
        for index in (4, -5, 2**32):
            yield case, at, [0, 1, index], f"index {index}, at position 2, is out of range"
    yield Case("LengthsPad", [slices, lengths], "y", {"target_length": 2}), 1, [0, 3], "length 3"
    inputs = [table, slices[0, :2], indices, lengths]
    yield Case("SparseLengthsPositionalWeightedSum", inputs), 3, [0, 3], "length 3"
    yield bag, 1, [0, -1, 3], "index -1"
    yield bag, 2, [1, 1], "add up to 2"
    yield bag, 2, [2, 2], "add up to 4"
    yield bag, 2, [4, -1], "length -1"
    yield bag, 2, [1 + 2**32, 2], "must lie from 0"
    yield adam, 6, [-1], "iteration -1 is negative"
    sums = Case("SortedSegmentSum", [slices, indices], "y", {"num_segments": 4})
    yield sums, 1, [1, 0, 3], "not in ascending order"
    mask = Case("BooleanMaskGradient", [np.array([True, False, True, True]), slices])
    yield mask, 0, [True] * 4, "dy"
    yield Case("SampleAsGradient", [table, np.int64([1, 0, 2, 1]), slices]), 1, [1, 0, 0, 1], "dy"
    yield Case("BatchOneHot", [slices[:, :2], lengths, slices[0]]), 1, [2, 2], "add up to 4"
    inputs = [random(1, 5, 2, 3), random(1, 4), np.float32([[0, 1, 1, 2]]), LR]
    loss = Case("SelectSmoothL1Loss", inputs)
    yield loss, 2, [[0, 2, 1, 2]], "first channel"
    yield loss, 2, [[0, 1, -1, 2]], "row"
    yield loss, 2, [[-2, 1, 1, 2]], "image"
    yield loss, 2, [[0, 1, 0.5, 2]], "whole numbers"
    x, rois, one = random(2, 1, 2, 3), np.float32([[1, 0, 0, 2, 1]]), random(1, 1, 1, 1)
    pooling, unpooling = (
        Case("RoIPool", [x, rois]),
        Case("RoIPoolGradient", [x, rois, np.int32(0 * one), one]),
    )
    for case in (pooling, unpooling, Case("PSRoIPool", [x, rois], "a b")):
        yield case, 1, [[2, 0, 0, 2, 1]], "image 2"
        yield case, 1, [[1, 0, np.nan, 2, 1]], "not finite"
    yield pooling, 1, [[1, 0, 0, 1e9, 1]], "cells away"
    yield Case("HeatmapMaxKeypoint", [one, rois]), 1, [[0, 0, 1, 1, np.inf]], "not finite"
    yield unpooling, 2, [[[[6]]]], "argmax"


def check_refusals(device):
    """Bad input in a later run gets NumPy's error, and changes nothing."""
    for case, at, bad, message in _refusals():
        ws, net = case.created(device)
        ws.RunNet(net)
        before = ws.FetchBlobs(case.outputs.split())
        ws.FeedBlob(f"x{at}", np.array(bad, case.inputs[at].dtype), device)
        with pytest.raises(Error, match=message):
            ws.RunNet(net)
        np.testing.assert_equal(ws.FetchBlobs(case.outputs.split()), before)


def check_one_hot(device, kind):
    """Its size must be known within the segment."""
    ws, net = Workspace(), core.Net("one_hot")
    with core.DeviceScope(device):
        ws.FeedBlob("indices", np.int64([2, 0, 2, 4]))
        ws.FeedBlob("like", random(5))
        net.OneHot(["indices", net.Shape("like", "size")], "y")
    ws.CreateNet(net)
    assert f"{kind} one_hot" in ws.created_net(net).segment_at(0).compiled.kernels.values()
    ws.RunNet(net)
    np.testing.assert_array_equal(ws.FetchBlob("y"), np.eye(5)[[2, 0, 2, 4]])
