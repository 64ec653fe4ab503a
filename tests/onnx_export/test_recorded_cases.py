"""Each recorded Caffe2 case that converts, on ONNX Runtime."""

import json
import re

import numpy as np
import pytest
from google.protobuf import text_format

from blobgraph.errors import Error
from blobgraph.io.onnx import export_onnx
from blobgraph.io.onnx.registry import RULES
from blobgraph.proto.caffe2_pb2 import NetDef
from tests.onnx_export.support import declared_shapes, run_model, run_net
from tests.support import HAS_TIME, SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.filterwarnings("ignore::blobgraph.errors.BlobgraphWarning")]

TRACED = (
    *("Cbrt", "Cube", "Log1p", "Logit", "Mean", "ReplaceNaN", "Rsqrt", "WeightedSum"),
    *("ChannelStats", "ElementwiseLinear", "MakeTwoClass", "SumReduceLike"),
    *("CosineSimilarity", "L1Distance", "SquaredL2Distance", "CrossEntropy"),
    *("SigmoidCrossEntropyWithLogits", "WeightedSigmoidCrossEntropyWithLogits"),
)
GROUPS = sorted(
    path.stem
    for path in SHARED.glob("conformance/cases/*.npz")
    if path.stem.removesuffix("-more") in (*RULES, *TRACED, "autograd")
)
REFUSALS = {
    "BBoxTransform": "not for rotated boxes",
    "Dropout": "without is_test=1",
    "ResizeNearest": "must be constant",
    "SpatialBN": "without is_test=1|keeps no state",
    "Tile": "must be constant",
    "UpsampleBilinear": "must be constant",
}


def assert_same(results, expected):
    for got, want in zip(results, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            tolerance = 4e-3 if want.dtype == np.float16 else 2e-4
            scale = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, tolerance, tolerance * scale + 2e-6)
        else:
            assert np.array_equal(got, want)


def check(net, feed, expected, inputs):
    """The blobs that are no inputs are parameters. A longer batch is compared with our engine."""
    shapes = {name: feed[name] for name in inputs}
    constants = {name for op in net.op for name in op.input if name in feed} - set(inputs)
    model = export_onnx(feed, net, shapes, outputs=expected, constants=constants)
    assert_same(run_model(model, feed), expected.values())
    shapes = zip(model.graph.input, declared_shapes(model.graph.input))
    free = [info.name for info, shape in shapes if shape and isinstance(shape[0], str)]
    longer = feed | {name: np.concatenate([feed[name], feed[name][::-1]] * 2) for name in free}
    try:
        ours = run_net(net, longer, expected)
    except Error:  # repeated rows are not valid for every operator
        return
    assert_same(run_model(model, longer), ours)


@pytest.mark.parametrize("group", GROUPS)
def test_onnx_runtime_gives_what_caffe2_gave(group):
    converted = 0
    with np.load(SHARED / f"conformance/cases/{group}.npz") as arrays:
        for case in json.loads(arrays["index"].tobytes())[: 10 if group == "autograd" else None]:
            net = text_format.Parse(case["net"], NetDef())
            feed, expected = (
                {n: arrays[k] for n, k in case[s].items()} for s in ("feed", "expect")
            )
            read = list(dict.fromkeys(name for op in net.op for name in op.input if name in feed))
            if group == "RoIPool":  # ONNX gives no argmax
                expected = {name: expected[name] for name in net.op[0].output[:1]}
            if group == "Reshape" and not feed[read[0]].size:
                continue  # where Caffe2 takes a size of 0 literally
            for inputs in dict.fromkeys([tuple(read[:1]), tuple(read)]):
                try:
                    check(net, feed, expected, inputs)
                    converted += 1
                except Error as error:
                    assert re.search(REFUSALS.get(group.removesuffix("-more"), "^$"), str(error))
    assert converted


def check_free_axis(net, feed, outputs, blob, axis):
    """Free it, with all that are as long or else alone."""
    size = feed[blob].shape[axis]
    alike = [(name, at) for name, x in feed.items() for at in range(x.ndim) if x.shape[at] == size]
    for places in [(blob, axis)], alike:
        axes = {name: {at: "n" for other, at in places if other == name} for name, _ in places}
        try:
            model = export_onnx({}, net, feed, outputs=outputs, free_axes=axes, free_batch=False)
        except Error as error:
            assert '("n") cannot be free' in str(error)
            continue
        for other in 1, size - 1, size + 3, 2 * size:
            resized = dict(feed)
            for name, at in places:
                resized[name] = resized[name].take(np.arange(other or 2) * 5 % size, at)
            if net.op[0].type in ("GenerateProposals", "BoxWithNMSLimit"):
                # Repeated scores would tie, and ONNX ranks ties otherwise than Caffe2.
                scores = resized[name := net.op[0].input[0]]
                ramp = np.linspace(1, 0.99, scores.size, dtype=scores.dtype)
                resized[name] = scores * ramp.reshape(scores.shape)
            try:
                ours = run_net(net, resized, outputs)
            except Error:
                continue
            assert_same(run_model(model, resized), ours)
        return


@pytest.mark.parametrize("group", GROUPS)
def test_a_freed_axis_gives_our_results_at_other_sizes(group):
    rng = np.random.default_rng(0)
    with np.load(SHARED / f"conformance/cases/{group}.npz") as arrays:
        cases = json.loads(arrays["index"].tobytes())
        for case in rng.permutation(cases)[: 12 if HAS_TIME else 1]:
            net = text_format.Parse(case["net"], NetDef())
            feed = {name: arrays[key] for name, key in case["feed"].items()}
            outputs = list(case["expect"])
            try:
                used = export_onnx({}, net, feed, outputs=outputs, free_batch=False).graph.input
            except Error:
                continue
            feed = {info.name: feed[info.name] for info in used}
            if group == "Reshape" and not all(x.size for x in feed.values()):
                continue  # as above
            for blob in list(feed)[:2]:
                for axis in range(feed[blob].ndim if feed[blob].size else 0):
                    check_free_axis(net, feed, outputs, blob, axis)
