"""What Caffe2's recorded cases leave out: more gradients, state, and what it gets wrong."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.errors import Error
from blobgraph.workspace import Workspace
from tests.support import assert_close, check_gradients, random, run_operator, single_operator

ROWS, VALUES, IMAGE = random(6, 3), random(6), random(2, 3, 5, 6)
LENGTHS, PICKS, IDS = (
    np.int32([2, 0, 3, 1]),
    np.int32([1, 1, 0, 2, 0, 2]),
    np.int32([0, 0, 1, 2, 2, 2]),
)
GRADES, PRESENT = np.float32([0, 2, 1, 3, 1, 1]), np.array([True, False, True, True])
TURNED = np.float32([[1, 2.5, 2, 4, 3, 25], [0, 0, 5, 3, 4, -110]])


def case(op_type, *inputs, **arguments):
    return pytest.param(op_type, inputs, arguments, id=op_type)


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments"),
    [
        case("IntegralImage", IMAGE),
        case("RoIAlignRotated", IMAGE, TURNED, pooled_h=2, pooled_w=3),
        case("RoIAlignRotated", IMAGE, TURNED, order="NHWC", aligned=1, sampling_ratio=2),
        case("LpPool", IMAGE, p=3.0, kernel=3, stride=2, pad=1),
        case("LC", IMAGE, random(2, 3, 4, 3, 2, 2), random(2, 3, 4), wrt=(0, 1, 2), stride=2),
        case("LC", IMAGE, random(3, 5, 2, 2, 2, 6), wrt=(0, 1), order="NHWC", dilation=2, pad=1),
        case("ThresholdedRelu", IMAGE, alpha=-0.5),
        case("RowMul", IMAGE, random(2), wrt=(0, 1)),
        case("ScaleBlobs", ROWS, VALUES, wrt=(1,), outputs=2, of=1, scale=2.0),
        case("AliasWithName", ROWS),
        case("AddPadding", ROWS, LENGTHS, ROWS[0], ROWS[1], wrt=(0, 2, 3), outputs=2),
        case("AddPadding", ROWS, LENGTHS, ROWS[0], wrt=(0, 2), outputs=2, padding_width=0),
        case("PackRNNSequence", ROWS, LENGTHS),
        case("UnpackRNNSequence", random(5, 4, 2), LENGTHS),
        case("RemovePadding", ROWS, np.int32([4, 2]), outputs=2),
        case("BatchSparseToDense", LENGTHS, PICKS, VALUES, wrt=(2,), dense_last_dim=3),
        case("BatchDenseToSparse", LENGTHS, PICKS, random(4, 3), wrt=(2,)),
        case("SparseToDenseMask", PICKS, ROWS, ROWS[0], LENGTHS, wrt=(1,), mask=[1, 2]),
        case("SparseLengthsPositionalWeightedSum", ROWS, VALUES, PICKS, LENGTHS, wrt=(0, 1)),
        case(
            "SparseUnsortedSegmentWeightedSum",
            ROWS,
            VALUES,
            PICKS,
            IDS,
            wrt=(0, 1),
            grad_on_weights=1,
        ),
        case("SortedSegmentRangeLogMeanExp", ROWS, IDS),
        case("PairWiseLoss", VALUES, GRADES),
        case(
            "MergeSingleScalarFeatureTensors",
            VALUES[:4],
            PRESENT,
            VALUES[2:],
            ~PRESENT,
            wrt=(0, 2),
            outputs=3,
            of=2,
            feature_ids=[5, 6],
        ),
        case(
            "MergeMultiListFeatureTensors",
            *[np.int32([1, 3]), PICKS[:4], LENGTHS, VALUES] * 2,
            wrt=(3, 7),
            outputs=4,
            of=3,
        ),
    ],
)
def test_gradients(op_type, inputs, arguments):
    check_gradients(op_type, inputs, **arguments)


@pytest.mark.parametrize("op_type", ["BatchSparseToDense", "BatchDenseToSparse"])
def test_kernels_for_the_gradients_of_repeated_indices(op_type):
    dense, results = random(4, 3), []
    for dtype in (np.float32, np.float64):  # the second runs in NumPy
        floats = [VALUES, dense] if op_type == "BatchSparseToDense" else [dense]
        ws, net = single_operator(op_type, [LENGTHS, PICKS, *(x.astype(dtype) for x in floats)])
        net.AddGradientOperators({"y0": "y0"})
        ws.RunNetOnce(net)
        results.append(ws.FetchBlob("x2_grad"))
    assert_close(*results)


def test_the_slopes_of_lambda_rank_are_those_of_half_its_loss():
    scores, grades, step = np.float64([VALUES, GRADES, 1e-6 * random(6, seed=1)])
    (above, slopes), (below, _) = (
        run_operator("LambdaRankNdcg", [x, grades, LENGTHS], 2) for x in (scores + step, scores)
    )
    assert (above - below).sum() / 2 == pytest.approx(slopes @ step, rel=1e-4, abs=0)


def test_each_position_has_its_own_encoding():
    positions = np.int32([[1, 5], [3, 4]])
    got = run_operator("SinusoidPositionEncoding", [positions], embedding_size=2, alpha=100.0)
    assert_close(got, np.stack([np.sin(positions), np.cos(positions / 10)], axis=-1))


def test_the_diagonal_of_a_tall_matrix_does_not_wrap_around():
    assert_close(run_operator("DiagonalFill", [], shape=[5, 2], value=3.0), 3 * np.eye(5, 2))


def test_unturned_regions_are_pooled_as_by_roi_align():
    corners = np.float32([[1, 0.5, 1, 4.5, 3], [0, -2, 2, 3, 7]])
    low, high = corners[:, 1:3], corners[:, 3:]
    centred = np.hstack([corners[:, :1], (low + high) / 2, high - low, np.zeros((2, 1), "f")])
    arguments = {"pooled_h": 2, "pooled_w": 3, "aligned": 1, "spatial_scale": 0.9}
    want = run_operator("RoIAlign", [IMAGE, corners], **arguments)
    assert_close(run_operator("RoIAlignRotated", [IMAGE, centred], **arguments), want)


@pytest.mark.parametrize("seed", range(3))
def test_quantized_tables_are_within_half_a_step(seed):
    table = random(6, 9, seed=seed) * np.float32([[1], [0], [100], [1], [1], [1]]) + 2
    parts = run_operator("FloatToRowwiseQuantized8Bits", [table], 2)
    fused = run_operator("FloatToFused8BitRowwiseQuantized", [table])
    restored = run_operator("Fused8BitRowwiseQuantizedToFloat", [fused])
    assert (np.abs(restored - table) <= np.ptp(table, axis=1, keepdims=True) / 509).all()
    assert_close(run_operator("Rowwise8BitQuantizedToFloat", parts), restored)
    for kind, weights in (("Sum", []), ("Mean", []), ("WeightedSum", [VALUES])):
        lists = [*weights, PICKS, LENGTHS]
        want = run_operator(f"SparseLengths{kind}", [restored, *lists])
        assert_close(run_operator(f"SparseLengths{kind}Fused8BitRowwise", [fused, *lists]), want)


def test_sparse_ftrl_takes_repeated_rows_in_turn():
    table, state = random(3, 3), np.abs(random(3, 3, 2))
    got = run_operator("SparseFtrl", [table, state, PICKS, ROWS], 2, alpha=0.5, lambda1=0.3)
    for row, gradient in zip(PICKS, ROWS):
        inputs = [table[row], state[row], gradient]
        table[row], state[row] = run_operator("Ftrl", inputs, 2, alpha=0.5, lambda1=0.3)
    assert_close(got[0], table)
    assert_close(got[1], state)


def test_sequences_are_packed_with_their_steps_first():
    packed = run_operator("PackRNNSequence", [np.float32([1, 2, 3]), np.int32([1, 0, 2])])
    assert packed.tolist() == [[1, 0, 2], [0, 0, 3]]


def test_segment_ids_become_lengths_and_ranges():
    ids = np.int32([0, 0, 2])
    assert run_operator("SegmentIdsToLengths", [ids]).tolist() == [2, 0, 1]
    ranges = run_operator("SegmentIdsToRanges", [ids, ROWS[:4]])
    assert ranges.tolist() == [[0, 2], [2, 0], [2, 1], [0, 0]]


def test_hashes_are_those_of_caffe2():
    hashed = run_operator("IndexHash", [np.int32([1, 2, -3])], seed=1, modulo=1000)
    assert hashed.tolist() == [560, 169, 513]


def test_a_negated_gradient():
    ws, net = single_operator("NegateGradient", [ROWS])
    net.AddGradientOperators([net.SumSqrElements("y0", "loss")])
    ws.RunNetOnce(net)
    assert_close(ws.FetchBlob("x0_grad"), -2 * ROWS)


def test_the_stylizers_undo_each_other():
    pixels, mean = np.random.default_rng(0).integers(0, 256, (1, 40, 50, 4), np.uint8), GRADES[:3]
    first, last = (
        "PackedInt8BGRANHWCToNCHWCStylizerPreprocess",
        "BRGNCHWCToPackedInt8BGRAStylizerDeprocess",
    )
    clean = run_operator(first, [pixels, mean], noise_std=0.0)
    assert_close(clean, np.moveaxis(pixels[..., :3] - mean, 3, 1))
    assert (run_operator(first, [pixels, mean]) - clean).std() == pytest.approx(10, rel=0.1)
    pixels[..., 3] = 255
    np.testing.assert_array_equal(run_operator(last, [clean + 0.6, mean]), pixels)
    assert set(run_operator(last, [(clean - 100.5) * 1e4, mean]).flat) == {0, 255}


def results_of_runs(op_type, batches, outputs=1, **arguments):
    ws, net = single_operator(op_type, batches[0], outputs, **arguments)
    ws.CreateNet(net)
    for batch in batches:
        for index, x in enumerate(batch):
            ws.FeedBlob(f"x{index}", x)
        ws.RunNet(net)
        yield ws.FetchBlob(f"y{outputs - 1}")


def test_measures_remember_earlier_runs_of_any_size():
    batches = [[np.float32([0.1, 2])], [np.float32([0.7, 0.2, -1])], [np.float32([0.9])]]
    *_, totals = results_of_runs("AccumulateHistogram", batches, 2, num_buckets=2)
    assert totals.tolist() == [1, 2, 2, 1]
    scores, labels = np.float32([[9], [3], [2], [1]]), np.int32([[1], [0], [1], [1]])
    batches = [[scores[:3], labels[:3]], [scores[3:], labels[3:]]]
    _, precision = results_of_runs("APMeter", batches, buffer_size=3)
    assert_close(precision, [(1 / 2 + 2 / 3) / 2])


def test_too_many_ranges_of_the_wrong_length_are_refused():
    batch = [VALUES, np.int32([[[0, 2]], [[0, 3]]])]
    runs = results_of_runs("GatherRangesToDense", [batch] * 2, lengths=[2], min_observation=150)
    assert_close(next(runs), [VALUES[:2], [0, 0]])
    with pytest.raises(Error, match="2 of 4 ranges"):
        next(runs)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("Int", np.int32([7, -2, 5, 9])),
        ("Long", np.int64([2**40, 0, 5, 9])),
        ("String", np.array([b"a", b"", b"c", b"d"], object)),
    ],
)
def test_an_index_grows_freezes_and_is_saved(kind, keys, tmp_path):
    ws, db = Workspace(), {"db": str(tmp_path / "db"), "db_type": "minidb", "absolute_path": 1}

    def run(op_type, inputs, outputs, **arguments):
        ws.RunOperatorOnce(core.CreateOperator(op_type, inputs, outputs, **arguments))

    def numbers(*picks):
        ws.FeedBlob("keys", keys[list(picks)])
        run("IndexGet", ["index", "keys"], "numbers")
        return ws.FetchBlob("numbers").tolist()

    run(f"{kind}IndexCreate", [], "index", max_elements=4)
    assert numbers(1, 0, 1) == [1, 2, 1]
    with pytest.raises(Error, match="max_elements=4"):
        numbers(2, 3)
    run("IndexFreeze", "index", "index")
    run("Save", "index", [], **db)
    ws = Workspace()
    run("Load", [], "index", **db)
    assert numbers(3, 0, 1) == [0, 2, 1]
    run("IndexLoad", ["index", "keys"], "index", skip_first_entry=1)
    run("IndexStore", "index", "stored")
    run("IndexSize", "index", "size")
    assert (ws.FetchBlob("stored").tolist(), ws.FetchBlob("size")) == (keys[:2].tolist(), 3)


def test_a_tensor_train_is_the_table_that_its_cores_multiply_to():
    cores = random(3, 1, 2, 4), random(4, 4, 3, 5), random(5, 5, 2, 1)
    table = np.einsum("aqir,brjs,cskt->cbaijk", *cores).reshape(60, 12)
    inputs = [*cores, np.int64([1, 7, 59, 30, 7, 0]), LENGTHS]
    bags = np.split(table[inputs[3]], LENGTHS.cumsum()[:-1])
    assert_close(run_operator("TTSparseLengthsSum", inputs, 4)[0], [bag.sum(0) for bag in bags])
    check_gradients("TTSparseLengthsSum", inputs, wrt=(0, 1, 2), outputs=4)
    with pytest.raises(Error, match="factor_i"):
        run_operator("TTSparseLengthsSum", inputs, 4, factor_i=[5, 4, 3])
