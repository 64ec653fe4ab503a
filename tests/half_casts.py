"""Casts from and to the half types against NumPy's, which each device's tests run."""

import ml_dtypes
import numpy as np

from blobgraph import core
from blobgraph.proto.dtypes import DATA_TYPES
from blobgraph.workspace import Workspace

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]


def nearest(x, dtype):
    """The half that is nearest to each float64, found by searching. Ties go to the even one."""
    count = np.array(np.inf, dtype).view(np.uint16)
    sizes = np.arange(count, dtype=np.uint16).view(dtype).astype(np.float64)
    sizes = np.append(sizes, 2 * sizes[-1] - sizes[-2])  # where infinity would lie
    ties = (sizes[1:] + sizes[:-1]) / 2
    below, above = (np.searchsorted(ties, abs(x), side) for side in ("left", "right"))
    bits = np.where(below % 2, above, below) | np.signbit(x) << 15
    return np.where(np.isnan(x), 0x7FFF, bits).astype(np.uint16).view(dtype)


def check_half_casts(device, kind, half):
    """Every half to other types; and back, also the numbers on and beside each tie between two."""
    with np.errstate(all="ignore"):
        every = np.arange(1 << 16).astype(np.uint16).view(half)
        exact = every.astype(np.float64)
        top = np.sort(exact[np.isfinite(exact)])[-2:] @ [-0.5, 1.5]
        ties = np.append((exact[1:] + exact[:-1]) / 2, [top, -top, 3e38, 1e-30, 1e300, 1e-300])
        cases = [(every, exact.astype(to)) for to in (np.float32, np.float64, bool)]
        cases += [(every, nearest(exact, other)) for other in HALVES if other != half]
        cases.append((every[abs(exact) < 1e9], exact[abs(exact) < 1e9].astype(np.int32)))
        sources = [np.arange(-70_000, 70_000, dtype=np.int32) * 257, np.arange(256, dtype=np.uint8)]
        for on in (ties, ties.astype(np.float32)):
            beside = (np.nextafter(on, on.dtype.type(to)) for to in (-np.inf, np.inf))
            sources.append(np.concatenate([exact.astype(on.dtype), on, *beside]))
        sources.append(np.uint32([0x7F800001, 0xFFFFFFFF, 0x7FFFFFFF]).view(np.float32))
        cases += [(x, nearest(x.astype(np.float64), half)) for x in sources]
    for x, want in cases:
        ws, net = Workspace(), core.Net("cast")
        with core.DeviceScope(device):
            ws.FeedBlob("x", x)
            net.Cast("x", "y", to=DATA_TYPES[want.dtype])
        ws.CreateNet(net)
        (kernel,) = ws.created_net(net).segment_at(0).compiled.kernels.values()
        assert kernel == f"{kind} generated"
        ws.RunNet(net)
        with np.errstate(all="ignore"):
            got, is_number = ws.FetchBlob("y"), ~np.isnan(want)
            np.testing.assert_array_equal(np.isnan(got), ~is_number)
        assert got[is_number].tobytes() == want[is_number].tobytes(), (x.dtype, want.dtype)
