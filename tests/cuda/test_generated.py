"""Generated kernels, from loop nests that are written out by hand, against NumPy.

Each of them must also pass NVIDIA's compiler, where that is installed.
"""

import math

import numpy as np
import pytest

from blobgraph.backends.cuda.device import open_gpu
from blobgraph.backends.interface import Buffer, KernelRefused, Storage
from blobgraph.backends.loops import (
    FLOAT_PRIMITIVES,
    PRIMITIVES,
    TRANSCENDENTALS,
    Instruction,
    Nest,
    Program,
    Step,
)
from blobgraph.errors import Error
from blobgraph.graph.spec import Spec
from blobgraph.sizes import FIXED
from tests.cuda import nvrtc
from tests.half_casts import HALVES, nearest
from tests.support import random

pytestmark = pytest.mark.usefixtures("cupy")

FLOATS = ["float32", "float64"]
DTYPES = [*FLOATS, "bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
SPECIAL = [0, 1e-30, 0.5, 1, 1.5, 2.5, 3, 100, 300, 7e4, 2**31, 2**63, 3e38, math.inf, math.nan]
FUNCTIONS = {"erf": np.vectorize(math.erf)}

_compiled = {}


def root_of(array):
    while array.base is not None:
        array = array.base
    return array


class Draft:
    """A nest in the making. Its accesses are NumPy views, which broadcast to the extents."""

    def __init__(self, *extents, inner=1, is_columnar=False):
        self.extents, self._loops = extents, (len(extents) - inner, inner, is_columnar)
        self._instructions, self._views, self._constants = [], [], []

    def add(self, stage, name, dtype, *operands, slot=0):
        self._instructions.append(Instruction(stage, name, np.dtype(dtype), operands, slot))
        return len(self._instructions) - 1

    def constant(self, number):
        self._constants.append(number)
        return self.add(0, "constant", number.dtype, slot=len(self._constants) - 1)

    def _access(self, stage, name, view, *operands):
        self._views.append(view)
        return self.add(stage, name, view.dtype, *operands, slot=len(self._views) - 1)

    def load(self, stage, view):
        return self._access(stage, "load", view)

    def store(self, stage, value, view=None):
        if view is None:
            outer, inner, _ = self._loops
            shape = self.extents if stage % 2 else (*self.extents[:outer], *[1] * inner)
            view = np.zeros(shape, self._instructions[value].dtype)
        self._access(stage, "store", view, value)
        return view

    def nest(self, storage_of):
        accesses = []
        for view in self._views:
            root, strides = root_of(view), np.broadcast_to(view, self.extents).strides
            buffer = Buffer(storage_of(root), view.dtype, view.ctypes.data - root.ctypes.data)
            accesses.append((buffer, tuple(stride // view.itemsize for stride in strides)))
        program = Program(
            *self._loops,
            tuple((view.dtype, Step.STRIDED) for view in self._views),
            tuple(number.dtype for number in self._constants),
            tuple(self._instructions),
        )
        return Nest(program, self.extents, accesses, [c.item() for c in self._constants])


def run(*drafts):
    """Run the drafts together, and copy the results into their arrays. Gives the launches."""
    gpu, roots, memories = open_gpu(0), {}, {}

    def storage_of(root):
        if id(root) not in roots:
            storage = Storage(gpu, root.nbytes)
            roots[id(root)], memories[storage] = (root, storage), gpu.allocate(root.nbytes)
            gpu.upload(memories[storage].view(Spec.of(root)), root)
        return roots[id(root)][1]

    launches = gpu.generate_together([draft.nest(storage_of) for draft in drafts])
    source = launches[0].kernel.source
    if nvrtc.library() and source not in _compiled:
        _compiled[source] = nvrtc.compile_cleanly(source)
    gpu.compile(launches)(memories.__getitem__, FIXED)(1)
    for root, storage in roots.values():
        root[...] = gpu.download(memories[storage].view(Spec.of(root)))
    return launches


def edge_cases(dtype):
    if dtype in FLOATS:
        return np.array([*SPECIAL, *(-number for number in SPECIAL)], dtype)
    if dtype == "bool":
        return np.array([False, True])
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    chosen = least, least + 1, -7, -1, 0, 1, 2, 7, most // 2 + 1, most
    return np.array([number for number in chosen if number >= least], dtype)


def all_pairs(dtype):
    return [grid.flatten() for grid in np.meshgrid(edge_cases(dtype), edge_cases(dtype))]


def apply_each(names, a, b):
    """For each primitive, its name, its result and NumPy's."""
    draft, outcomes = Draft(len(a)), []
    loaded = draft.load(1, a), draft.load(1, b)
    for name in sorted(names):
        function = FUNCTIONS.get(name) or getattr(np, name)
        count = getattr(function, "nin", 1)
        with np.errstate(all="ignore"):
            want = function(*(a, b)[:count]).astype(function(*(a[:1], b[:1])[:count]).dtype)
        dtype = a.dtype if name in FUNCTIONS else want.dtype
        outcomes.append((name, draft.store(1, draft.add(1, name, dtype, *loaded[:count])), want))
    run(draft)
    return outcomes


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_exact_primitives(dtype):
    bitwise = {name for name in PRIMITIVES if name.startswith("bitwise")}
    unfit = {"float32": bitwise, "float64": bitwise}.get(dtype, FLOAT_PRIMITIVES)
    if dtype == "bool":
        unfit = unfit | {"add", "subtract", "multiply", "negative"}
    names = PRIMITIVES - TRANSCENDENTALS - unfit - {"where", "cast"}
    for name, got, want in apply_each(names, *all_pairs(dtype)):
        np.testing.assert_array_equal(got, want, name, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_transcendentals(dtype):
    for name, got, want in apply_each(TRANSCENDENTALS, *all_pairs(dtype)):
        np.testing.assert_allclose(got, want, 8 * np.finfo(dtype).eps, 1e-37, err_msg=name)


def truncated(number, dtype):
    """What x86 makes of a float, worked out with Python's integers."""
    bits = 31 if np.can_cast(dtype, np.int32) else 63
    low, high = (-1, 2**64) if dtype == "uint64" else (-(2**bits), 2**bits)
    whole = int(number) if low < number < high else -(2**bits)
    return np.array(whole % 2**64, np.uint64).astype(dtype)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_casts_of_halves(half):
    """This shows them to NVRTC. test_layers.py tries every value."""
    x = edge_cases("float64")
    draft = Draft(len(x))
    narrow = draft.add(1, "cast", half, draft.load(1, x))
    back = draft.store(1, draft.add(1, "cast", "float32", narrow))
    run(draft)
    np.testing.assert_array_equal(back, nearest(x, half).astype(np.float32))


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts_constants_choices_and_reductions(dtype):
    x = edge_cases(dtype)
    numbers, flags = x[np.abs(x) < 1e5] if dtype in FLOATS else x, np.arange(len(x)) % 2 == 0
    draft = Draft(len(x))
    value = draft.load(1, x)
    casts = {new: draft.store(1, draft.add(1, "cast", new, value)) for new in DTYPES}
    options = draft.load(1, flags), value, draft.constant(numbers[-1])
    chosen = draft.store(1, draft.add(1, "where", dtype, *options))
    terms = draft.load(1, np.resize(numbers, len(x)).copy())
    names = ["max", "min", *["sum"] * (dtype not in ("bool", *FLOATS))]
    totals = {name: draft.store(2, draft.add(1, name, dtype, terms)) for name in names}
    run(draft)
    for new, got in casts.items():
        is_truncated = dtype in FLOATS and "int" in new
        want = [truncated(n, new) for n in x.tolist()] if is_truncated else x.astype(new)
        np.testing.assert_array_equal(got, want, new)
    np.testing.assert_array_equal(chosen, np.where(flags, x, numbers[-1]))
    for name, got in totals.items():
        assert got == getattr(np, name)(numbers).astype(dtype), name


def test_float16_is_moved_bit_for_bit():
    x, draft = np.arange(0, 2**16, 37, np.uint16), Draft(1772)
    y = draft.store(1, draft.load(1, x.view(np.float16)[::-1]))
    run(draft)
    assert np.array_equal(y.view(np.uint16), x[::-1])


def test_any_byte_but_zero_is_true():
    draft = Draft(3)
    flags = draft.load(1, np.uint8([0, 1, 2]).view(bool))
    y = draft.store(1, draft.add(1, "bitwise_and", bool, flags, draft.constant(np.True_)))
    run(draft)
    assert y.tolist() == [False, True, True]


@pytest.mark.parametrize("shape", [(1,), (2051,), (7, 33), (2, 3, 5, 37), (2, 3, 2, 3, 5, 4)])
def test_maps_with_any_strides(shape):
    x = random(*(2 * size for size in shape[::-1])).copy().T[(slice(None, None, -2),) * len(shape)]
    per_row, target = random(*shape[:-1], 1).copy(), np.zeros((*shape[:-1], shape[-1] + 3), "f")
    draft = Draft(*shape)
    shift = draft.add(0, "negative", "f", draft.load(0, per_row))
    draft.store(1, draft.add(1, "add", "f", draft.load(1, x), shift), target[..., 2:-1])
    run(draft)
    padding = [(0, 0)] * (len(shape) - 1) + [(2, 1)]
    assert np.array_equal(target, np.pad(x - per_row, padding))


def centring(x, inner, is_columnar=False):
    """In place, x - max(x) over its last axes. Gives the draft, and the array for their sums."""
    draft = Draft(*x.shape, inner=inner, is_columnar=is_columnar)
    top = draft.add(1, "max", "f", draft.load(1, x))
    centred = draft.add(3, "subtract", "f", draft.load(3, x), top)
    total = draft.add(3, "sum", "d", draft.add(3, "cast", "d", centred))
    draft.store(3, centred, x)
    return draft, draft.store(4, total)


def assert_centred(x, sums, before, inner):
    axes = tuple(range(-inner, 0))
    want = before - before.max(axes, keepdims=True)
    np.testing.assert_array_equal(x, want)
    np.testing.assert_allclose(sums, want.sum(axes, float, keepdims=True), 1e-12)


@pytest.mark.parametrize("is_columnar", [False, True])
@pytest.mark.parametrize(
    ("rows", "row"),
    [
        *(((67,), (length,)) for length in (2, 5, 13, 100, 300)),
        ((), (1025,)),
        ((3,), (2500,)),
        ((3, 5), (4, 3, 2)),
        ((2, 2, 3, 2, 2), (7,)),
    ],
)
def test_reductions_in_place(rows, row, is_columnar):
    x = random(*row[::-1], *rows[::-1]).copy().T if is_columnar else random(*rows, *row).copy()
    if rows:
        x[(-1,) * x.ndim] = np.nan
    before = x.copy()
    draft, sums = centring(x, len(row), is_columnar and bool(rows))
    run(draft)
    assert_centred(x, sums, before, len(row))


def test_jobs_of_any_sizes_share_launches():
    arrays = [random(1 + at % 5, 2 + 17 * at).copy() for at in range(70)]
    originals, (drafts, sums) = [x.copy() for x in arrays], zip(*(centring(x, 1) for x in arrays))
    assert len(run(*drafts)) == 3
    for outcome in zip(arrays, sums, originals):
        assert_centred(*outcome, 1)


def test_a_product_is_rounded_before_it_is_used():
    x, draft = random(1000).copy(), Draft(1000)
    product = draft.add(1, "multiply", "f", draft.load(1, x), draft.constant(np.float32(0.3)))
    y = draft.store(1, draft.add(1, "subtract", "f", product, draft.load(1, x * np.float32(0.3))))
    (launch,) = run(draft)
    assert not y.any()
    if ptx := _compiled.get(launch.kernel.source):  # only `.rn` forbids the assembler to contract
        assert ("mul.rn" in ptx, "sub.rn" in ptx, "fma." in ptx) == (True, True, False)


@pytest.mark.parametrize("bad", [0, 1029])
def test_a_check_refuses(bad):
    flags, draft = np.ones(1030, bool), Draft(1030)
    draft.add(1, "check", bool, draft.load(1, flags))
    run(draft)
    flags[bad] = False
    with pytest.raises(KernelRefused):
        run(draft)


def long_sum(terms, *shape):
    draft = Draft(*shape)
    total = draft.load(1, np.ones(shape, "f"))
    for _ in range(terms - 1):
        total = draft.add(1, "add", "f", total, draft.load(1, np.ones(shape, "f")))
    return draft, draft.store(1, total)


def test_the_most_inputs_that_a_statement_has():
    draft, y = long_sum(65, 3, 5, 7)
    run(draft)
    assert (y == 65).all()
    with pytest.raises(Error, match="too many inputs and axes"):
        run(long_sum(65, *[2] * 13)[0])
