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
from tests.support import SHARED, needs_shared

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
