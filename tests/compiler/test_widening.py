"""float32 kernels that serve float16 and bfloat16."""

import numpy as np
import pytest

from benchmarks.storage_types import Work, fed, transformer
from blobgraph import brew, core, optimizer, rnn_cell
from blobgraph.errors import Error
from blobgraph.graph.operator import Operator
from blobgraph.model_helper import ModelHelper
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.proto.dtypes import limits_of
from blobgraph.workspace import Workspace
from tests import half_nets, indexed_cases
from tests.half_casts import HALVES
from tests.half_nets import CPU, epsilon
from tests.support import assert_close, random, run_operator

each_half = pytest.mark.parametrize("half", HALVES, ids=str)


@pytest.fixture(autouse=True)
def on_the_cpu():
    with core.DeviceScope(CPU):
        yield


def created(net, keep=None, **feeds):
    ws = Workspace()
    for name, array in feeds.items():
        ws.FeedBlob(name, array)
    ws.CreateNet(net, keep=keep)
    return ws


def wide(x):
    return x.astype(np.float64)


@each_half
@pytest.mark.parametrize("family", indexed_cases.FAMILIES)
def test_operators_that_work_by_index(half, family):
    half_nets.check_indexed_operators(CPU, "cpu", half, family, seed=HALVES.index(half))


@each_half
@pytest.mark.parametrize("keeps_all", [False, True])
def test_training(half, keeps_all):
    half_nets.check_training(CPU, half, half_nets.convolutions, keeps_all)
    explanation = half_nets.check_training(CPU, half, half_nets.small_transformer, keeps_all)
    assert ("cpu attention_gradient" in explanation) != keeps_all


@each_half
def test_sums_and_products_accumulate_wide(half):
    ones = np.ones((1, 4096), half)  # added up in a half type, they would stop at 2048 or 256
    for op_type, inputs in ("SumElements", [ones]), ("MatMul", [ones, ones.T]):
        total = run_operator(op_type, inputs)
        assert (total.dtype, total.item()) == (half, 4096)
    segments = run_operator("UnsortedSegmentMean", [ones.T, np.zeros(4096, np.int32)])  # eagerly
    assert (segments.dtype, segments.item()) == (half, 1)


@each_half
@pytest.mark.parametrize(
    ("keep", "is_read_twice", "is_rounded"),
    [(None, False, True), (["y"], True, True), (["y"], False, False)],
)
def test_where_results_are_rounded(half, keep, is_read_twice, is_rounded):
    net, small = core.Net("rounding"), np.array([epsilon(half) / 4], half)
    rest = net.Sub([net.Add(["one", "small"], "sum"), "one"])
    net.Mul([rest, "sum" if is_read_twice else "one"], "y")
    ws = created(net, keep, one=np.ones(1, half), small=small)
    ws.RunNet(net)
    assert ws.FetchBlob("y").dtype == half
    assert ws.FetchBlob("y") == (0 if is_rounded else small)


@pytest.mark.parametrize("keep", [["x_grad"], ["x_grad", "y"], ["x_grad", "scaled"]])
def test_a_pools_gradient_finds_its_maxima_whatever_is_kept(keep):
    net, x = core.Net("pooling"), random(1, 3, 4, 4, dtype=np.float16)
    y = net.MaxPool(net.Scale("x", "scaled", scale=1.1), "y", kernel=2, stride=2)
    net.AddGradientOperators([y])
    ws = created(net, keep, x=x)
    ws.RunNet(net)
    maxima = x.reshape(3, 2, 2, 2, 2).max((2, 4)).repeat(2, 1).repeat(2, 2)
    np.testing.assert_array_equal(ws.FetchBlob("x_grad"), (x == maxima) * np.float16(1.1))


@each_half
def test_weights_are_widened_when_they_change_and_any_batch_size_works(half):
    net, w, b = core.Net("dense"), random(7, 5, dtype=half), random(7, dtype=half)
    net.Relu(net.FC(["x", "w", "b"]), "y")
    ws = created(net, ["y"], x=random(1, 5, dtype=half), w=w, b=b)
    assert "generated(copy) (prepacking)" in str(ws.ExplainNet(net))
    for batch in range(1, 5):
        ws.FeedBlob("x", x := random(batch, 5, dtype=half))
        ws.FeedBlob("w", w := -w)
        ws.RunNet(net)
        want = np.maximum(wide(x) @ wide(w).T + wide(b), 0)
        assert_close(wide(ws.FetchBlob("y")), want, epsilon(half))


@each_half
@pytest.mark.parametrize(
    "build", [optimizer.build_sgd, optimizer.build_adagrad, optimizer.build_adam]
)
def test_a_table_is_never_widened_as_a_whole(half, build):
    model, rows = ModelHelper("bags"), 4096
    table = brew.embedding(model, "ids", "picked", rows, 64) and model.GetParams()[0]
    bags = model.net.SparseLengthsSum([table, "ids", "lengths"])
    model.AddGradientOperators([model.net.SumElements(bags, "loss")])
    build(model, 0.5)
    inputs = {"ids": np.int32([5, 9, 5]), "lengths": np.int32([2, 1])}
    ws = fed(Work(model, inputs, "loss"), half)
    before = ws.FetchBlob(table)
    ws.CreateNet(model.net, keep=["loss"])
    assert "in NumPy" not in str(ws.ExplainNet(model.net))
    arenas = ws.created_net(model.net).segment_at(0).compiled.memory.arena_sizes
    assert sum(arenas.values()) < before.nbytes / 8
    ws.RunNet(model.net)
    after = ws.FetchBlob(table)
    assert after.dtype == half
    assert np.flatnonzero((after != before).any(1)).tolist() == [5, 9]


@each_half
def test_bags_of_any_number_of_rows(half):
    net, table = core.Net("bags"), random(9, 5, dtype=half)
    net.SparseLengthsSum(["table", "ids", "lengths"], "y")
    ws = created(net, table=table, ids=np.int32([0]), lengths=np.int32([1]))
    for count in range(2, 7):
        ws.FeedBlob("ids", ids := np.arange(count, dtype=np.int32) ** 2 % 9)
        ws.FeedBlob("lengths", np.int32([count]))
        ws.RunNet(net)
        assert_close(ws.FetchBlob("y"), wide(table)[ids].sum(0, keepdims=True))


@each_half
@pytest.mark.parametrize("width", [1, 5, 32, 37])
def test_the_cpu_adds_up_bags_straight_from_the_table(half, width):
    net, table, lengths = core.Net("bags"), random(9, width, dtype=half), [3, 0, LONG_SUM + 1]
    net.SparseLengthsWeightedSum(["table", "weights", "ids", "lengths"], "y")
    ids, weights = np.arange(sum(lengths)) % 9, random(sum(lengths))
    ws = created(net, table=table, weights=weights, ids=ids, lengths=np.int32(lengths))
    assert "gather" not in str(ws.ExplainNet(net))
    ws.RunNet(net)
    bags = np.split(wide(table)[ids] * weights[:, None], np.cumsum(lengths[:-1]))
    assert_close(ws.FetchBlob("y"), np.array([bag.sum(0) for bag in bags]))


@each_half
def test_float32_parameters_and_statistics_stay_so_beside_halves(half):
    work = half_nets.convolutions()
    ws, model = fed(work, np.float32), work.model
    ws.FeedBlob("data", work.inputs["data"].astype(half))
    ws.RunNetOnce(model.net)
    lasting = [*model.GetAllParams(), *model.param_to_grad.values()]
    assert {ws.FetchBlob(name).dtype for name in lasting} == {np.dtype(np.float32)}
    assert {ws.FetchBlob(name).dtype for name in ("bn", "c2_grad", "logits")} == {half}


@each_half
def test_a_bad_index_is_named_and_changes_nothing(half):
    net, table = core.Net("updating"), random(4, 3, dtype=half)
    net.SparseAdagrad(["table", "moment", "ids", "grad", "lr"], ["table", "moment"])
    feeds = {"moment": np.ones((4, 3), np.float32), "grad": table[:2], "lr": np.float32([1])}
    ws = created(net, table=table, ids=np.int32([1, 7]), **feeds)
    with pytest.raises(Error, match="7"):
        ws.RunNet(net)
    assert ws.FetchBlob("table").tobytes() == table.tobytes()


@each_half
@pytest.mark.parametrize(
    "name", ["sgd", "adagrad", "adadelta", "adam", "adamw", "rms_prop", "ftrl"]
)
def test_optimizers_keep_their_state_in_float32(half, name):
    model = ModelHelper("line")
    y = brew.fc(model, "x", "y", 4, 1)
    model.AddGradientOperators([model.net.SumElements(model.net.Sqr(y), "loss", average=1)])
    rate = (
        {"alpha": 0.1}
        if name == "ftrl"
        else {"base_learning_rate": 0.5 if name == "adadelta" else 0.05}
    )
    getattr(optimizer, f"build_{name}")(model, **rate)
    ws = fed(Work(model, {"x": random(16, 4)}, "loss"), half)
    lasting = (blob for blob in ws.Blobs() if not blob.endswith(("mutex", "_grad_o")))
    dtypes = {blob: ws.FetchBlob(blob).dtype for blob in lasting}
    ws.RunNetOnce(model.net)
    first = float(ws.FetchBlob("loss"))
    ws.CreateNet(model.net)
    ws.RunNet(model.net, 100)
    assert float(ws.FetchBlob("loss")) < first / 2
    assert {blob: ws.FetchBlob(blob).dtype for blob in dtypes} == dtypes


@each_half
@pytest.mark.parametrize(
    ("build", "options"),
    [
        (optimizer.build_sgd, {"max_gradient_norm": 1.0}),
        (optimizer.build_sgd, {"max_gradient_norm": 1.0, "momentum": 0.9}),
        (optimizer.build_adamw, {"max_gradient_norm": 1.0}),
        (optimizer.build_sgd, {"lars": 0.5}),
    ],
)
def test_steps_that_follow_from_norms_whose_squares_exceed_float16(half, build, options):
    model = ModelHelper("steep")
    model.AddGradientOperators([model.net.SumElements(brew.fc(model, "x", "y", 4, 1), "loss")])
    build(model, 0.5, **options)
    work, steps = Work(model, {"x": np.float32([[300, -500, 700, 200]])}, "loss"), []
    for dtype in half, np.float32:
        ws = fed(work, dtype)
        before = wide(ws.FetchBlob("y_w"))
        ws.RunNetOnce(model.net)
        steps.append(wide(ws.FetchBlob("y_w")) - before)
    assert_close(*steps, 8 * epsilon(half))


@each_half
@pytest.mark.parametrize("op_type", ["SumSqrElements", "LpNorm"])
def test_sums_of_squares_are_float32(half, op_type):
    total = run_operator(op_type, [np.array([256, 3], half)])
    assert (total.dtype, total.item()) == (np.float32, 256**2 + 9)


@each_half
def test_counts_of_boxes_stay_exact(half):
    count, info = 2049, np.array([[99, 99, 1]], half)
    rois = np.tile(np.array([0, 0, 9, 9], half), (count, 1))
    assert run_operator("BBoxTransform", [rois, 0 * rois, info], 2)[1].tolist() == [count]
    scores = np.zeros((1, count + 1), half)
    scores[0, count] = 1
    boxes = np.tile(rois[:1], count + 1)
    best, _, classes = run_operator("BoxWithNMSLimit", [scores, boxes], 3)
    assert (best.dtype, classes.tolist()) == (half, [count])


@each_half
def test_the_extreme_of_nothing_is_finite(half):
    x, largest = np.array([[1, 2], [-np.inf, 4]], half), float(limits_of(half).max)
    assert wide(run_operator("ReduceBackMax", [x, np.int32([0, 2])])).tolist() == [-largest, 4]
    assert wide(run_operator("ReduceFrontMax", [x, np.int32([2, 0])])).tolist() == [1, -largest]
    for op_type, want in ("ReduceMax", -largest), ("ReduceMin", largest):
        assert wide(run_operator(op_type, [x[:0]], axes=[0])).tolist() == [[want, want]]
    assert wide(run_operator("ReduceMin", [x], axes=[0])).tolist() == [[-np.inf, 2]]


@each_half
def test_an_error_shows_the_types_that_were_given(half):
    with pytest.raises(Error, match=rf"(?s)7.*{half}\[2, 3\]"):
        run_operator("SoftmaxWithLoss", [random(2, 3, dtype=half), np.int32([0, 7])], 2)


@pytest.mark.parametrize("dtype", [*HALVES, np.dtype(np.float64)], ids=str)
@pytest.mark.parametrize(
    ("op_type", "gradients"),
    [("Add", [1, 1]), ("Mul", [3, 2]), ("Max", [0, 1]), ("Pow", [12, 8 * np.log(2)])],
)
def test_gradients_start_from_ones_in_the_type_of_the_loss(dtype, op_type, gradients):
    net = core.Net("seeded")
    names = net.AddGradientOperators([net.ReduceMax(getattr(net, op_type)(["a", "b"]), "loss")])
    ws = created(net, a=np.array([2], dtype), b=np.array([3], dtype))
    ws.RunNet(net)
    got = np.concatenate(ws.FetchBlobs([names["a"], names["b"]]))
    assert got.dtype == dtype
    assert_close(wide(got), np.float64(gradients), 2 * float(limits_of(dtype).eps))


@each_half
def test_a_recurrent_net_and_its_gradient(half):
    model = ModelHelper("lstm")
    y, *_ = rnn_cell.LSTM(model, "x", "lengths", None, 3, 8, "lstm")
    gradient = model.AddGradientOperators([model.net.SumElements(model.net.Sqr(y), "loss")])["x"]
    inputs = {"x": random(5, 2, 3, dtype=half).astype(np.float32), "lengths": np.int32([5, 3])}
    ws, exact = (fed(Work(model, inputs, "loss"), dtype) for dtype in (half, np.float32))
    assert "NumPy" not in str(ws.ExplainNet(model.net))
    for each in (ws, exact):
        each.RunNetOnce(model.net)
    assert_close(wide(ws.FetchBlob(gradient)), exact.FetchBlob(gradient), 8 * epsilon(half))


def test_a_loop_refuses_a_gradient_of_another_type():
    model = ModelHelper("lstm")
    y, *_ = rnn_cell.LSTM(model, "x", "lengths", None, 3, 8, "lstm")
    model.AddGradientOperators({y: "dy"})
    ws = fed(Work(model, {"x": random(5, 2, 3), "lengths": np.int32([5, 3])}, "y"), np.float32)
    ws.FeedBlob("dy", random(5, 2, 8, dtype=np.float16))
    with pytest.raises(Error, match="is float32 in a step, but gets float16"):
        ws.RunNetOnce(model.net)


@each_half
def test_random_fills(half):
    y = run_operator("GaussianFill", [], shape=[4000], mean=3.0, dtype=half.name)
    assert y.dtype == half
    assert (wide(y).mean(), wide(y).std()) == pytest.approx((3, 1), abs=0.1)


def test_padding_alone_gives_no_nan_in_float16():
    work = transformer(2, trains=False, length=12, width=16)
    work.inputs["present"][0] = False
    ws = fed(work, np.float16)
    ws.CreateNet(work.model.net, keep=["logits"])
    ws.RunNet(work.model.net)
    assert np.isfinite(ws.FetchBlob("logits")).all()


def test_what_cannot_be_traced_still_gets_the_bits():
    class SignBits(Operator):
        """The first bit of each float16."""

        def infer(self, x):
            return x

        def run(self, x):
            return x.view(np.uint16) >> 15

    x = np.float16([-0.0, 1, -2])
    assert run_operator("SignBits", [x]).tolist() == [1, 0, 1]
    assert run_operator("BitCast", [x], to="uint16").tolist() == [0x8000, 0x3C00, 0xC000]
