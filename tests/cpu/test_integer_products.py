"""The integer kernels and the plain implementations, exactly, against sums in int64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.backends.cpu.target import VECTORS
from blobgraph.compiler.explain import explain_segment
from blobgraph.errors import Error
from blobgraph.graph.operator import find_operator
from blobgraph.workspace import Workspace
from tests.cpu.compare import kernels_of, many_threads
from tests.integer_cases import KINDS, LONG_SUMS, dtypes, exact_convolution, long_sums, random_bytes
from tests.support import ROOT, random, run_operator, run_python, slow


def created(net, feeds, keep=None):
    ws = Workspace()
    for name, array in feeds.items():
        ws.FeedBlob(name, array)
    ws.CreateNet(net, keep=keep)
    return ws


def result_of(net, feeds, name, keep=None):
    ws = created(net, feeds, keep)
    assert "plain" not in kernels_of(ws, net)
    ws.RunNet(net)
    return ws.FetchBlob(name)


def product_net(op_type, inputs, arguments):
    net, feeds = core.Net(op_type), {f"x{at}": x for at, x in enumerate(inputs)}
    getattr(net, op_type)(list(feeds), "y", **arguments)
    return net, feeds


def check(op_type, inputs, arguments, want):
    net, feeds = product_net(op_type, inputs, arguments)
    plain = find_operator(op_type)(net.Proto().op[0]).run(*inputs)
    for got in plain, result_of(net, feeds, "y"):
        np.testing.assert_array_equal(got, want.astype(np.int32), strict=True)
    # An epilogue that differs from element to element shows that each block meets its own part.
    feeds["noise"] = np.arange(want.size, dtype=np.int32).reshape(want.shape)
    net.Add(["y", "noise"], "z")
    with many_threads():
        np.testing.assert_array_equal(result_of(net, feeds, "z", ["z"]), want + feeds["noise"])


@pytest.mark.parametrize("kind", KINDS)
@given(st.data())
def test_random_products(kind, data):
    check(*data.draw(KINDS[kind]))


@pytest.mark.parametrize(("rows", "depth", "columns"), [(250, 1100, 600), (50, 4700, 130)])
def test_products_of_several_blocks(rows, depth, columns):
    a, b = random_bytes(np.uint8, rows, depth), random_bytes(np.uint8, depth, columns, seed=1)
    want = (a - 3.0) @ (b - 200.0)
    check("MatMulInteger", [a, b, np.uint8([3]), np.uint8([200])], {}, want.astype(np.int64))


@pytest.mark.parametrize(
    ("a", "b", "zeros", "most"),
    [
        (np.uint8(255), np.int8(-128), [], 65793),
        (np.int8(-128), np.int8(-128), [], 131071),
        (np.uint8(255), np.uint8(255), [], 33025),
        (np.uint8(0), np.int8(-128), [np.uint8(255), np.int8(127)], 33025),
    ],
)
def test_the_longest_sums_are_exact_and_longer_ones_never_wrap_around(a, b, zeros, most):
    a_zero, b_zero = map(int, zeros or (0, 0))
    want = np.full((2, 3), most * (int(a) - a_zero) * (int(b) - b_zero))
    assert abs(want[0, 0]) > 2**31 - 2**16
    zeros = list(map(np.asarray, zeros))
    check("MatMulInteger", [np.full((2, most), a), np.full((most, 3), b), *zeros], {}, want)
    too_long = [np.full((2, most + 1), a), np.full((most + 1, 3), b), *zeros]
    with pytest.raises(Error, match=r"does not fit into int32.*widens=1"):
        result_of(*product_net("MatMulInteger", too_long, {}), "y")
    wide = result_of(*product_net("MatMulInteger", too_long, {"widens": 1}), "y")
    np.testing.assert_array_equal(wide, want // most * (most + 1), strict=True)


@pytest.mark.parametrize("case", LONG_SUMS)
def test_long_sums_that_fit_are_exact(case):
    check(*long_sums(case))


@pytest.mark.parametrize(
    ("zeros", "message"),
    [
        ([np.int8([0])], "x_zero must be uint8, like x"),
        ([np.uint8([0, 0])], "x_zero must hold one value"),
        ([np.uint8([0]), np.int8([0, 0])], "one for each of the 4 output channels"),
    ],
)
def test_wrong_zero_points_are_refused(zeros, message):
    inputs = [random_bytes(np.uint8, 1, 2, 5, 5), random_bytes(np.int8, 4, 2, 3, 3), *zeros]
    with pytest.raises(Error, match=message):
        result_of(*product_net("ConvInteger", inputs, {}), "y")


def test_padding_that_crops_the_image():
    """With legacy_pad=2, a stride beyond the kernel starts inside the image."""
    x, w = random_bytes(np.uint8, 1, 4, 12, 12), random_bytes(np.int8, 5, 4, 1, 1)
    want = exact_convolution(x[..., 1:, 1:] - np.int64([9]), w, 1, [4, 4], [1, 1], [0] * 4)
    check("ConvInteger", [x, w, np.uint8([9])], {"stride": 4, "legacy_pad": 2}, want)


@given(st.data(), dtypes, st.sampled_from([1, 3, 16, 37]), st.sampled_from(["NCHW", "NHWC"]))
def test_max_pooling_of_bytes(data, dtype, channels, order):
    size = data.draw(st.lists(st.integers(3, 9), min_size=1, max_size=3))
    kernels, strides = ([data.draw(st.integers(1, 3)) for _ in size] for _ in range(2))
    pads = [data.draw(st.integers(0, kernel - 1)) for kernel in kernels * 2]
    x = random_bytes(dtype, 2, *([channels, *size] if order == "NCHW" else [*size, channels]))
    arguments = {"kernels": kernels, "strides": strides, "pads": pads, "order": order}
    want = run_operator("MaxPool", [x.astype(np.float64)], **arguments).astype(dtype)
    net, feeds = product_net("MaxPool", [x], arguments)
    for got in result_of(net, feeds, "y"), find_operator("MaxPool")(net.Proto().op[0]).run(x):
        np.testing.assert_array_equal(got, want, strict=True)


def requantised_layers():
    """Each kind of convolution in turn, in NCHW order, with uint8 between them."""
    net, feeds = core.Net("layers"), {"x": random_bytes(np.uint8, 2, 3, 9, 9)}
    layers = [
        ("ConvInteger", (24, 3, 3, 3), {"pad": 1}),
        ("ConvInteger", (24, 1, 3, 3), {"pad": 1, "group": 24}),
        ("ConvInteger", (24, 24, 1, 1), {}),
        ("ConvTransposeInteger", (24, 24, 4, 4), {"pad": 1, "stride": 2}),
    ]
    x, zero = "x", net.Constant([], "zero", shape=[1], values=[120], dtype=core.DataType.UINT8)
    for at, (op_type, shape, arguments) in enumerate(layers):
        feeds[f"w{at}"] = random_bytes(np.uint8, *shape, seed=at)
        feeds[f"scale{at}"] = 400 + 20 * random(24, seed=at)
        sums = getattr(net, op_type)([x, f"w{at}", zero, zero], f"sums{at}", **arguments)
        floats = net.Cast(sums, to=core.DataType.FLOAT)
        x = net.QuantizeLinear([floats, f"scale{at}", zero], f"y{at}")
    return net, feeds


def test_sums_that_only_the_epilogue_reads_get_no_memory():
    net, feeds = requantised_layers()
    ws = created(net, feeds, ["y3"])
    compiled = ws.created_net(net).segment_at(0).compiled
    assert not any((storage.blob or "").startswith("sums") for storage in compiled.memory.offsets)
    steps = [step for operator in explain_segment(compiled).operators for step in operator.steps]
    assert sum(", then generated" in step for step in steps) == 4
    assert sum("(prepacking)" in step for step in steps if step.startswith("pack")) == 4
    assert result_of(net, feeds, "y3").std() > 10
    np.testing.assert_array_equal(result_of(net, feeds, "y3", ["y3"]), result_of(net, feeds, "y3"))


def test_weights_that_are_transposed_or_cut_are_packed_only_when_they_change():
    _, (a, b, *_), *_ = long_sums("product")
    net, feeds = core.Net("long"), {"a": a // 4, "b": b.T.copy()}
    net.MatMulInteger(["a", net.Transpose("b")], "y")
    ws = created(net, feeds, ["y"])
    compiled = ws.created_net(net).segment_at(0).compiled
    steps = [step for operator in explain_segment(compiled).operators for step in operator.steps]
    assert [step for step in steps if step.startswith("pack")] == ["pack (prepacking)"] * 3
    for weights in b, b // 2:
        ws.FeedBlob("b", weights.T)
        ws.RunNet(net)
        np.testing.assert_array_equal(ws.FetchBlob("y"), feeds["a"] @ weights.astype(np.int64))


def test_new_sizes_need_no_new_versions():
    net, feeds = requantised_layers()
    ws, versions = created(net, feeds, ["y3"]), set()
    for batch, size in (2, 9), (3, 10), (4, 12), (2, 17), (5, 11):
        feeds["x"] = random_bytes(np.uint8, batch, 3, size, size + 1 + size // 10)
        ws.FeedBlob("x", feeds["x"])
        ws.RunNet(net)
        versions.add(ws.created_net(net).segment_at(0).compiled)
        np.testing.assert_array_equal(ws.FetchBlob("y3"), result_of(net, feeds, "y3"))
    assert len(versions) == 2


def test_new_weights_and_zero_points_are_packed_again():
    a, b = random_bytes(np.uint8, 5, 9), random_bytes(np.int8, 9, 4)
    net, feeds = product_net("MatMulInteger", [a, b, np.uint8([1]), np.int8([0])], {})
    ws = created(net, feeds)
    for name, array in ("x0", a), ("x1", b[::-1]), ("x2", np.uint8([7])), ("x3", np.int8([-5])):
        ws.FeedBlob(name, feeds.update({name: array}) or array)
        ws.RunNet(net)
        a, b, a_zero, b_zero = (each.astype(np.int64) for each in feeds.values())
        np.testing.assert_array_equal(ws.FetchBlob("y"), (a - a_zero) @ (b - b_zero))


@pytest.mark.parametrize(
    "vectors",
    [
        *("avx2", "avx512_vnni"),
        *(pytest.param(name, marks=slow) for name in ("avx2_vnni", "avx512", "sse", "neon")),
    ],
)
def test_the_other_instruction_sets(vectors):
    """What this host lacks is spelt in portable code."""
    if vectors == VECTORS:
        pytest.skip("all other tests use these")
    options = ["-q", "-x", "-p", "no:cacheprovider", "-k", "not instruction_sets"]
    files = __file__, "tests/cpu/test_integer_winograd.py"
    run_python("-m", "pytest", *options, *files, env={"BLOBGRAPH_VECTORS": vectors}, cwd=ROOT)
