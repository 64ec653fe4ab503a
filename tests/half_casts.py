"""Casts between float16 and float32 against NumPy's, which each device's tests run."""

import numpy as np

from tests.indexed_cases import Case


def check_half_casts(device, kind):
    """Every float16, and the float32 numbers on and beside each tie between two of them."""
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        ties = np.append((exact[1:] + exact[:-1]) / 2, np.float32([65520, -65520, 3e38, 1e-30]))
        floats = np.concatenate([exact, ties, *(np.nextafter(ties, to) for to in (-1e9, 1e9))])
        cases = [
            (Case("HalfToFloat", [halves]), exact),
            (Case("FloatToHalf", [floats]), floats.astype(np.float16)),
            (
                Case("FloatToHalf", [floats], "y", {"clip": 1}),
                floats.clip(-65504, 65504).astype(np.float16),
            ),
        ]
    for case, want in cases:
        ws, net = case.created(device)
        (kernel,) = ws.created_net(net).segment_at(0).compiled.kernels.values()
        assert kernel == f"{kind} generated"
        ws.RunNet(net)
        got, is_number = ws.FetchBlob("y"), ~np.isnan(want)
        np.testing.assert_array_equal(np.isnan(got), ~is_number)
        assert got[is_number].tobytes() == want[is_number].tobytes()
