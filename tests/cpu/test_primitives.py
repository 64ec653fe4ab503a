"""Each function of single elements in generated code, against NumPy's."""

import math
import os

import numpy as np
import pytest

from blobgraph.backends.loops import PRIMITIVES, TRANSCENDENTALS
from blobgraph.compiler.expressions.functions import erf
from blobgraph.ops import Spec
from tests.cpu.formulas import generated, results_of
from tests.support import ROOT, run_python, slow

INTEGERS = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64
DTYPES = np.float32, np.bool_, *INTEGERS
EXACT = [getattr(np, name) for name in sorted(PRIMITIVES - TRANSCENDENTALS - {"where", "cast"})]
COMPOSED = [
    *(np.greater, np.greater_equal, np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.invert, np.isnan, np.isinf, np.isfinite, np.sign, np.square, np.positive, np.remainder),
]
ONLY_FOR_FLOATS = {np.sqrt, np.floor, np.ceil, np.rint, np.trunc, np.fmod, np.remainder}
SPECIAL = [0, 1e-45, 1e-38, 0.5, 1, 1.5, 2, 2.5, 3, 100, 2**24, 2**31, 3e38, math.inf, math.nan]


def edge_cases(dtype):
    if dtype is np.float32:
        return np.concatenate([np.float32(SPECIAL), -np.float32(SPECIAL)])
    if dtype is np.bool_:
        return np.array([False, True])
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    chosen = least, least + 1, -7, -1, 0, 1, 2, 7, 100, most // 2 + 1, most - 1, most
    return np.array([number for number in chosen if number >= least], dtype)


def all_pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def assert_as_numpy(function, *arrays):
    for got, want in zip(generated(function, *arrays), results_of(function, *arrays), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def applies(ufunc, dtype):
    try:
        ufunc.resolve_dtypes((*[np.dtype(dtype)] * ufunc.nin, None))
    except TypeError:
        return False
    return dtype is np.float32 or ufunc not in ONLY_FOR_FLOATS


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_exact_functions(dtype):
    ufuncs = [ufunc for ufunc in (*EXACT, *COMPOSED) if applies(ufunc, dtype)]

    def each(a, b):
        return [np.where(a, b, a), *(ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs)]

    assert_as_numpy(each, *all_pairs(edge_cases(dtype)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts_and_reductions(dtype):
    """What a float becomes in an integer that cannot hold it differs between processors."""
    x = np.float32([0, -0.9, 0.5, 1, 2.5, 127.9]) if dtype is np.float32 else edge_cases(dtype)
    assert_as_numpy(lambda x: [x.astype(other) for other in (*DTYPES, np.float64)], x)
    assert_as_numpy(lambda x: [x.max(), x.min(), x.sum().astype(np.int64), x.any(), x.all()], x)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_rounding_to_integers_takes_halves_to_the_even_one(dtype):
    x = np.float32([-0.5, 0.5, 1.5, 2.5, 2.5000002, 3.4999998, 126.5, 127.4, *np.arange(12) / 4])
    assert_as_numpy(lambda x: [np.rint(x).astype(dtype), np.rint(-x).astype(np.int16)], x)


def test_a_bound_that_is_compared_and_chosen_keeps_its_own_value():
    def each(x):
        bounded = np.where(x > 2, x, 2), np.where(x < 0.0, x, -0.0), np.where(x < 1, x, 3)
        return [*bounded, 1 / bounded[1]]

    assert_as_numpy(each, edge_cases(np.float32))


def test_large_floats_are_cut_towards_zero():
    x = np.float32([-(2.0**31), -1e9, -1.5, 2.0**31 - 128])
    assert_as_numpy(lambda x: [x.astype(np.int32), (x * 2.0**32).astype(np.int64)], x)
    assert_as_numpy(lambda x: (abs(x[1:]) * 2.0**33).astype(np.uint64).astype(np.float64), x)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_integers_that_no_blob_holds(dtype):
    def each(a, b):
        a, b = a.astype(dtype), b.astype(dtype)
        return a < b, np.maximum(a, b).astype(np.int64), (a - b).astype(np.float32)

    assert_as_numpy(each, *all_pairs(edge_cases(np.int64)))


@pytest.mark.parametrize("divisor", [1, -1, 3, -7, 1000, 2**31 - 1, -(2**40) - 1, 2**52 - 1])
def test_integers_are_divided_exactly(divisor):
    drawn = np.random.default_rng(0).integers(-(2**63), 2**63, 3000) >> np.arange(3000) % 60
    multiples = drawn // abs(divisor) * abs(divisor)
    x = np.concatenate([edge_cases(np.int64), drawn, multiples, multiples - 1])
    for narrow in [x, x.astype(np.int32)][: 1 + (abs(divisor) < 2**31)]:
        assert_as_numpy(lambda x: (x // divisor, x % divisor, np.fmod(x, divisor)), narrow)


def floats_of_all_sizes():
    """Evenly spread bit patterns, and more where the functions do most."""
    count = 1 << (22 if os.environ.get("BLOBGRAPH_FUZZ") == "all" else 16)
    bits = np.arange(0, 1 << 32, (1 << 32) // count + 1).astype(np.uint32)
    dense = [np.linspace(-end, end, count // 4, dtype=np.float32) for end in (1.1, 10, 90)]
    zeros = np.float32(np.arange(1, 5000) ** 2 * (math.pi / 2))
    return np.concatenate([bits.view(np.float32), *dense, zeros, edge_cases(np.float32)])


def assert_within_ulps(function, *arrays, most):
    """Results below the least normal float may be zero."""
    (got,) = generated(function, *arrays, specs=[Spec.of(arrays[0])])
    with np.errstate(all="ignore"):
        exact = function(*(array.astype(np.float64) for array in arrays))
        want, tiny = exact.astype(np.float32), np.finfo(np.float32).tiny
        is_usual = np.isfinite(want) & (want != 0)
        ulps = abs(got - exact) / np.ldexp(1.0, np.frexp(want)[1] - 24).clip(2.0**-149)
    np.testing.assert_array_equal(got[~is_usual], want[~is_usual])
    np.testing.assert_array_equal(*(np.signbit(y[~np.isnan(want)]) for y in (got, want)))
    ulps = np.where(is_usual & ~((got == 0) & (abs(want) <= tiny)), ulps, 0)
    assert ulps.max() <= most, [array[ulps.argmax()] for array in arrays]


@pytest.mark.parametrize("name", sorted(TRANSCENDENTALS - {"power"}))
def test_transcendentals_are_good_to_a_few_ulps(name):
    function = erf if name == "erf" else getattr(np, name)
    assert_within_ulps(function, floats_of_all_sizes(), most=6)


def test_powers_are_good_to_a_few_ulps():
    x, rng = floats_of_all_sizes(), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        in_range = np.float32(rng.uniform(-90, 90, x.size) / np.log(abs(x)))
    for exponents in (in_range, np.rint(in_range)):
        assert_within_ulps(np.power, x, exponents, most=3)
    assert_within_ulps(np.power, *all_pairs(edge_cases(np.float32)), most=3)


def test_transcendentals_of_float64_keep_their_precision():
    def each(x):
        wide = x.astype(np.float64)
        names = sorted(TRANSCENDENTALS - {"erf", "power"})
        return [wide**wide, erf(wide), *(getattr(np, name)(wide) for name in names)]

    x = np.linspace(0.01, 0.99, 37, dtype=np.float32)
    np.testing.assert_allclose(generated(each, x), each(x), rtol=1e-14)


@slow
@pytest.mark.parametrize("vectors", ["sse", "avx2", "avx512"])
def test_all_of_it_holds_for_other_vector_widths(vectors):
    files = ROOT / "tests/cpu/test_primitives.py", ROOT / "tests/cpu/test_random_graphs.py"
    run_python("-m", "pytest", *files, "-k", "not widths", env={"BLOBGRAPH_VECTORS": vectors})
