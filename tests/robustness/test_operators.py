"""Every operator, misused, gives the plain implementation's result or an error of our own wording.

A few mistakes are drawn for each. BLOBGRAPH_FUZZ=all tries every one, which takes minutes.
"""

import os
import random
import warnings

import numpy as np
import pytest

from blobgraph.backends.cpu.device import HOST
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.graph.operator import OPERATORS
from tests.cpu.conftest import fenced_cpu  # noqa: F401  (puts guard zones round every buffer)
from tests.robustness.examples import BUILT_IN, LACKING, MATRIX, examples, write_databases
from tests.robustness.limits import capped_memory, capped_time, needs_linux
from tests.robustness.mistakes import mistakes, with_value
from tests.robustness.uses import ints, stored, use
from tests.support import slow

pytestmark = needs_linux

MISTAKES_PER_OPERATOR = 6
LARGEST_BUFFER = 1 << 24

# Inputs of integers that are no positions, or that the operator does not read.
ANY_INTEGER = {
    *("Div", "Mod", "Range", "Iter", "ConstantFill", "Accuracy", "SampleAs", "Slice"),
    *("SliceGradient", "SampleAsGradient", "PSRoIPoolGradient", "PaddingMask"),
    *("BitShift", "NonMaxSuppression", "StridedSlice", "StridedSliceGradient", "Triangle"),
    *("SampleRois", "SampleKeypointRois", "ScatterToAnchors"),
    *("LSTMUnit", "LSTMUnitGradient", "GRUUnit", "GRUUnitGradient", "SequenceMask"),
    *(f"SparseLengthsIndicesInGradient{n}Gradient" for n in ("Sum", "Mean", "WeightedSum")),
    *("BitwiseAnd", "BitwiseOr", "BitwiseXor", "SinusoidPositionEncoding"),
    *("LengthsSplit", "LengthsTile", "LengthsToOffsets", "LengthsToRanges", "NumpyTile"),
    *("SparseToDenseMask", "SparseToDenseMaskGradient", "IsMemberOf"),
    *("CosineEmbeddingCriterion", "CosineEmbeddingCriterionGradient", "RowWiseCounter"),
    *("Int8Conv", "Int8ConvRelu", "Int8ConvTranspose", "Int8FC", "Int8FCRelu", "Int8Slice"),
    "DequantizeLinear",
}
ANY_INTEGER_PORTS = {"iteration", "groups", "keys", "queries", "inputs", "pairs"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("operators")


@pytest.fixture(autouse=True)
def surroundings(fenced_cpu, folder, monkeypatch):  # noqa: F811
    def allocate(nbytes, fenced=HOST.allocate):
        if nbytes > LARGEST_BUFFER:
            raise MemoryError
        return fenced(nbytes)

    monkeypatch.setattr(HOST, "allocate", allocate)
    monkeypatch.chdir(folder)
    if not (folder / "samples").exists():
        write_databases()
    warnings.simplefilter("ignore", BlobgraphWarning)
    warnings.filterwarnings("ignore", ".* in cast", module="tests")


def run(use):
    """The workspace after a run, or the error. The operator's own checks must have raised that."""
    try:
        ws = use.workspace()
        with capped_time(60):
            ws.RunOperatorOnce(use.definition())
    except Error as error:
        assert isinstance(error.__cause__, MemoryError | None), f"{use} slipped past the checks"
        return error
    return ws


def check(use):
    outcome = run(use)
    if use.needs_workspace or "memory" in str(outcome).lower():
        return
    if isinstance(outcome, Error):
        with pytest.raises(Error):
            use.run_plain()
        return
    for index, x in enumerate(use.inputs):
        if f"x{index}" not in use.outputs:
            after = stored(outcome.FetchBlob(f"x{index}"))
            np.testing.assert_array_equal(after, x, "an input changed")
    for name, want in dict(zip(use.outputs, map(stored, use.run_plain()))).items():
        if isinstance(want, np.ndarray):
            got = stored(outcome.FetchBlob(name))
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if OPERATORS[use.op_type].is_pure and use.is_moderate:
                assert_alike(got, want)


def assert_alike(got, want):
    if want.dtype.kind == "f":
        scale = float(np.abs(want[np.isfinite(want)]).max(initial=0.01))
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3 * scale)
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("op_type", sorted({*BUILT_IN} - LACKING))
def test_mistakes(op_type):
    valid = examples()[op_type]
    assert valid, "No valid use of it could be guessed. Add one to WRITTEN_OUT in examples.py."
    assert not isinstance(outcome := run(valid[0]), Error), outcome
    wrong = [mistake for example in valid for mistake in mistakes(example)]
    if os.environ.get("BLOBGRAPH_FUZZ") != "all":
        wrong = random.Random(op_type).sample(wrong, min(MISTAKES_PER_OPERATOR, len(wrong)))
    for mistake in wrong:
        print(mistake)  # shown if it fails
        with capped_memory(2 << 30):
            check(mistake)


@slow
@pytest.mark.parametrize("op_type", sorted({*BUILT_IN} - LACKING))
def test_halves(op_type):
    """With all of its floats in float16, and with each of them in turn."""
    valid = examples()[op_type][0]
    floats = [at for at, x in enumerate(valid.inputs) if getattr(x, "dtype", None) == np.float32]
    for positions in {tuple(floats), *zip(floats)} - {()}:
        narrow = valid
        for at in positions:
            narrow = narrow.with_input(at, valid.inputs[at].astype(np.float16))
        check(narrow)


def far_values(op_type, port, x):
    if x.dtype.kind == "i":
        return [] if op_type in ANY_INTEGER or port in ANY_INTEGER_PORTS else [-(10**9), 10**9]
    if op_type == "PyramidRoIAlignGradient":  # it passes over the RoIs of the other levels
        return []
    return [np.nan] if port in ("rois", "boxes", "anchors", "places", "im_info") else []


def test_far_indices_are_refused_by_a_net_that_ran_well_before():
    for op_type in BUILT_IN:
        for valid in [x for x in examples()[op_type] if not x.needs_workspace]:
            for index, x in enumerate(valid.inputs):
                port = OPERATORS[op_type].schema().input_at(index).name
                for value in far_values(op_type, port, x):
                    assert_refused_later(valid, index, with_value(x, value))


def assert_refused_later(valid, index, wrong):
    ws = valid.workspace()
    net = ws.compile(valid.net())
    net.run()
    ws.FeedBlob(f"x{index}", valid.as_fed(index, wrong))
    with capped_memory(1 << 29), pytest.raises(Error, match=valid.op_type):
        net.run()
        pytest.fail(f"{valid.with_input(index, wrong)} was accepted")


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (use("Clip", MATRIX, max=np.nan), "must not be NaN"),
        (use("SparseToDense", ints(0, -1, 1, 2), MATRIX), "index -1 is negative"),
        (use("TensorProtosDBInput", batch_size=2**31), "batch_size=2147483648 must lie"),
        (use("UniformFill", shape=[1], min=-np.inf), "must be finite"),
        (use("UniformIntFill", shape=[1], max=2**31), "must fit into int32"),
        (use("Div", ints(1, 2), ints(1, 0)), "zero"),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_refusals(mistake, complaint):
    assert complaint in str(run(mistake))
