"""Products with their gradients, and what each precision must make of them, in NumPy."""

import numpy as np

from blobgraph import core
from blobgraph.workspace import Workspace
from tests.support import assert_close, random

BITS = {"tf32": 11, "bfloat16": 8, "float16": 11}
"""In the significand. The exponent is float32's, for float16 too, since it is scaled."""

# The operator, its arguments, and its inputs' shapes.
CASES = {
    "FC": ("FC", {}, (5, 4, 6), (7, 24), (7,)),
    "FC of tokens": ("FC", {"axis": -1}, (3, 5, 16), (8, 16), (8,)),
    "FCTransposed": ("FCTransposed", {}, (5, 12), (12, 7), (7,)),
    "Conv": ("Conv", {"pad": 1}, (2, 4, 6, 7), (6, 4, 3, 3), (6,)),
    "Conv NHWC": ("Conv", {"order": "NHWC", "stride": 2, "group": 2}, (2, 7, 7, 4), (6, 3, 3, 2)),
    "pointwise": ("Conv", {}, (2, 8, 4, 4), (6, 8, 1, 1)),
    "depthwise": ("Conv", {"group": 4}, (2, 4, 6, 6), (4, 1, 3, 3), (4,)),
    "Conv3D": ("Conv3D", {}, (2, 3, 4, 4, 4), (4, 3, 2, 2, 2), (4,)),
    "ConvTranspose": ("ConvTranspose", {"stride": 2}, (2, 4, 3, 4), (4, 5, 3, 3), (5,)),
    "MatMul": ("MatMul", {"trans_a": 1}, (9, 5), (9, 6)),
    "BatchMatMul": ("BatchMatMul", {"trans_b": 1}, (2, 3, 5, 8), (2, 3, 6, 8)),
    "broadcast": ("BatchMatMul", {"broadcast": 1}, (2, 1, 5, 8), (3, 8, 6)),
}


def rounded(x, precision):
    fraction, exponent = np.frexp(np.float64(x))
    return np.ldexp(np.rint(np.ldexp(fraction, BITS[precision])), exponent - BITS[precision])


def net_for(case):
    kind, arguments, *shapes = CASES[case]
    net, names = core.Net("product"), ["x", "w", "b"][: len(shapes)]
    getattr(net, kind)(names, "y", **arguments)
    net.AddGradientOperators({"y": "dy"})
    return net, ["y", *(f"{name}_grad" for name in names)]


def blobs_for(case, **scales):
    shapes = dict(zip("xwb", CASES[case][2:]))
    shapes["dy"] = Workspace().InferShapesAndTypes(_forward(case), shapes)[0]["y"]
    return {
        name: random(*shape, seed=seed) * np.float32(scales.get(name, 1))
        for seed, (name, shape) in enumerate(shapes.items())
    }


def _forward(case):
    net = net_for(case)[0].Proto()
    del net.op[1:]
    return net


def run(case, blobs, device=None, **options):
    ws, (net, results) = Workspace(), net_for(case)
    if device:
        net.Proto().device_option.CopyFrom(device)
    for name, array in blobs.items():
        ws.FeedBlob(name, array, device)
    ws.CreateNet(net, **options)
    ws.RunNet(net)
    return dict(zip(results, ws.FetchBlobs(results))), str(ws.ExplainNet(net))


def expected(case, blobs, precision, error):
    """From sums in float64 of factors that are rounded here. `error` is relative to the largest."""
    factors = {name: rounded(array, precision) * (name != "b") for name, array in blobs.items()}
    results = run(case, factors, core.DeviceOption(0))[0]
    results = {name: sums + error * np.abs(sums).max() for name, sums in results.items()}
    if precision != "tf32":
        results = {name: rounded(array, precision) for name, array in results.items()}
    if "b" in blobs:
        axis = 1 if "Conv" in CASES[case][0] else -1
        results["y"] = (results["y"].swapaxes(axis, -1) + blobs["b"]).swapaxes(axis, -1)
        channels = np.moveaxis(blobs["dy"], axis, 0)
        results["b_grad"] = channels.reshape(len(channels), -1).sum(axis=1, dtype=np.float64)
    return results


def check(case, precision, device=None, **scales):
    """Returns the explanation. A sum in float32 that lies near a tie may round either way."""
    blobs = blobs_for(case, **scales)
    results, explanation = run(case, blobs, device, precision=precision)
    low, high = (expected(case, blobs, precision, error) for error in (-1e-6, 1e-6))
    for name, got in results.items():
        assert got.dtype == np.float32
        assert np.isfinite(got).all()
        assert_close(got, np.clip(got, low[name], high[name]), 1e-6)
    return explanation


def check_uneven_samples(case, device=None):
    """A huge sample changes no bit of the others' results in float16."""
    blobs = blobs_for(case)
    usual = run(case, blobs, device, precision="float16")[0]["y"]
    blobs["x"][0] *= 1e25
    results, exact = (run(case, blobs, device, precision=p)[0] for p in ("float16", "float32"))
    assert np.array_equal(results["y"][1:], usual[1:])
    for name, got in results.items():
        assert_close(got, exact[name], 3e-3)
