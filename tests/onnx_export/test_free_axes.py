"""Axes that the user frees, on ONNX Runtime at other sizes than the exported one."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from blobgraph import brew, cli, core, model_helper, models, workspace
from blobgraph.errors import Error
from blobgraph.io import write_net, write_weights
from blobgraph.io.onnx import export_onnx
from tests.onnx_export.support import check_export, declared_shapes, run_model, run_net
from tests.support import assert_close, random, single_operator

IMAGE = {2: "height", 3: "width"}


def initial_weights(model):
    workspace.RunNetOnce(model.param_init_net)
    return {name: workspace.FetchBlob(name) for name in workspace.Blobs()}


def test_a_resnet_takes_any_image():
    model = model_helper.ModelHelper("resnet")
    logits = models.resnet(model, "x", 18, classes=4, is_test=True)
    feeds = [{"x": random(*shape)} for shape in [(1, 3, 4, 4), (2, 3, 71, 40)]]
    exported = check_export(
        model.net, initial_weights(model), feeds, [logits, "layer4.1"], free_axes={"x": IMAGE}
    )
    assert declared_shapes(exported.graph.input) == [["batch", 3, "height", "width"]]
    assert declared_shapes(exported.graph.output) == [["batch", 4], ["batch", 512, None, None]]


@pytest.mark.parametrize("length", [1, 5, 12])
def test_a_transformer_takes_any_length_that_it_has_positions_for(length):
    model = model_helper.ModelHelper("transformer")
    net, init = model.net, model.param_init_net
    words, places = (init.GaussianFill([], name, shape=[12, 8]) for name in ("words", "places"))
    ends = net.Concat([net.Shape("ids", axes=[1]), net.Const(np.int64([8]))], 2, axis=0)[0]
    places = net.Slice([places, net.Const(np.int64([0, 0])), ends])
    x = net.Add([net.Gather([words, "ids"]), places])
    x = net.Add([x, brew.attention(model, x, "attended", 8, 2, causal=True, mask="mask")])
    x = net.LayerNorm(net.Gelu(brew.fc(model, x, "wide", 8, 6, axis=2)), 3, axis=2)[0]
    net.ReduceMean(net.Copy(x, "tokens"), "sentence", axes=[1], keepdims=False)
    rng = np.random.default_rng(0)
    feeds = [
        {"ids": rng.integers(0, 12, shape), "mask": np.tri(*shape, 2, np.int32)}
        for shape in [(1, length), (3, 1), (2, 7), (1, 12)]
    ]
    axes = {"ids": {1: "length"}, "mask": {-1: "length"}}
    exported = check_export(
        net, initial_weights(model), feeds, ["tokens", "sentence"], free_axes=axes
    )
    assert declared_shapes(exported.graph.output) == [["batch", "length", 6], ["batch", 6]]


def check_images(op_type, sizes, weights=(), order="NCHW", **arguments):
    """Export for the first of the sizes that the operator takes, and compare at all of those."""
    axes = (0, 1, 2, 3) if order == "NCHW" else (0, 2, 3, 1)
    feeds, constants = [], {f"x{at}": w.transpose(axes) for at, w in enumerate(weights, 1)}
    for size in sizes:
        feed = {"x0": random(2, 2, *size).transpose(axes)}
        net = single_operator(op_type, [*(feed | constants).values()], order=order, **arguments)[1]
        try:
            run_net(net, feed | constants, ["y0"])
        except Error:
            continue
        feeds.append(feed)
    if len(feeds) > 1:
        free = {axes.index(axis): name for axis, name in IMAGE.items()}
        check_export(net, constants, feeds, ["y0"], free_axes={"x0": free})
    return len(feeds)


@given(
    st.sampled_from(["MaxPool", "AveragePool", "Conv"]),
    st.sampled_from(["NCHW", "NHWC"]),
    st.tuples(st.integers(1, 4), st.integers(1, 4), st.integers(0, 2)),
    st.sampled_from([0, 1, 2, 2, 3, 3]),
    st.booleans(),
)
def test_every_kind_of_padding_at_every_remainder(op_type, order, geometry, legacy_pad, flag):
    kernel, stride, pad = geometry
    arguments = {"kernel": kernel, "stride": stride, "legacy_pad": legacy_pad}
    arguments |= {"pad": pad * (legacy_pad in (0, 3))}
    arguments |= {"AveragePool": {"count_include_pad": flag}, "Conv": {"dilation": 1 + flag}}.get(
        op_type, {}
    )
    weights = [random(3, 2, kernel, kernel)] * (op_type == "Conv")
    sizes = [(8, 9), (9, 10), (10, 11), (11, 8), (1, 2)]
    assume(check_images(op_type, sizes, weights, order, **arguments) > 1)


@pytest.mark.parametrize(
    ("op_type", "arguments"),
    [
        ("ResizeNearest", {"height_scale": 2.0, "width_scale": 3.0}),
        ("ResizeNearest", {"height_scale": 0.7, "width_scale": 1.3}),
        ("UpsampleBilinear", {"height_scale": 1.5, "width_scale": 2.0}),
        ("PadImage", {"pads": [3, 1, -1, 2], "mode": "reflect"}),
        ("PadImage", {"pad": 2, "mode": "edge"}),
        ("SpaceToBatch", {"pad": 1}),
        ("LRN", {"size": 3, "alpha": 0.5, "beta": 0.7}),
        ("AveragePool", {"global_pooling": True}),
    ],
)
def test_operators_on_images(op_type, arguments):
    assert check_images(op_type, [(4, 6), (10, 2), (2, 20)], **arguments) == 3


@pytest.mark.parametrize("free_batch", [True, False])
def test_a_correlation_searches_any_area(free_batch):
    net = core.Net("correlation")
    net.XCorrDepthwise(["x", "k"], "y")
    feeds = [{"x": random(2, 4, *size), "k": random(2, 4, 3, 2)} for size in [(7, 6), (3, 11)]]
    check_export(net, {}, feeds, ["y"], free_axes={"x": IMAGE}, free_batch=free_batch)


def test_traced_operators_with_three_free_sizes():
    net = core.Net("traced")
    net.ChannelStats(net.Cube("x"), ["sums", "squares"])
    feeds = [{"x": random(*shape)} for shape in [(1, 3, 4, 4), (2, 3, 1, 7)]]
    check_export(net, {}, feeds, ["sums", "squares"], free_axes={"x": IMAGE})


@pytest.mark.parametrize("exported_at", [2, 50, 2000])
def test_a_size_that_stops_growing_is_not_taken_for_fixed(exported_at):
    net = core.Net("truncating")
    net.ReduceMean(net.Slice("x", starts=[0, 0], ends=[-1, 40]), "y", axes=[1])
    feeds = [{"x": random(2, length)} for length in (exported_at, 3, 40, 90)]
    check_export(net, {}, feeds, ["y"], free_axes={"x": {1: "length"}})


@pytest.mark.parametrize(("start", "end", "exported_at"), [(0, 40, 50), (20, -1, 1)])
def test_nor_is_a_part_of_the_batch(start, end, exported_at):
    net = core.Net("truncating")
    net.Shape(net.Slice("x", starts=[start], ends=[end]), "y")
    check_export(net, {}, [{"x": random(rows, 2)} for rows in (exported_at, 3, 30, 90)], ["y"])


def test_a_net_that_takes_only_multiples():
    net = core.Net("skip")
    small = net.MaxPool("x", kernel=8, stride=8)
    net.Sum(["x", net.ResizeNearest(small, height_scale=8.0, width_scale=8.0)], "y")
    feeds = [{"x": random(1, 2, *size)} for size in [(24, 24), (8, 40)]]
    check_export(net, {}, feeds, ["y"], free_axes={"x": IMAGE})


def refusing():
    net = core.Net("refusing")
    net.FC(["x", "w", "b"], "dense")
    net.Add(["x", "offsets"], "shifted")
    net.Im2Col("x", "columns", kernel=2)
    net.Sum(["x", "other"], "paired")
    return {"w": random(2, 16), "b": random(2), "offsets": random(4, 4)}, net


@pytest.mark.parametrize(
    ("output", "free_axes", "complaint"),
    [
        ("dense", {"x": IMAGE}, r'Axis 2 of "x" \("height"\) cannot be free.*size 4.*FC'),
        ("shifted", {"x": {3: "width"}}, r'Axis 3 of "x" \("width"\) cannot be free.*Add'),
        ("columns", {"x": IMAGE}, r'(?s)"height"\) cannot be free.*Im2Col'),
        ("paired", {"x": {0: "a"}, "other": {0: "b"}}, r'(?s)"a"\) cannot be free.*same name'),
        ("dense", {"x": {0: "n", 2: "n"}}, r'"n" must be equally long, not \[1, 4\]'),
        ("dense", {"x": {3: "a", -1: "b"}}, "two names"),
        ("dense", {"x": {4: "n"}}, "no axis 4"),
        ("dense", {"w": {0: "n"}}, '"w" is to have a free axis, but is no input'),
        ("dense", {"x": [2, 3]}, "must be like"),
        ("dense", {"x": {"height": 2}}, "must be like"),
    ],
)
def test_an_axis_that_cannot_be_free_is_refused_by_name(output, free_axes, complaint):
    shapes = dict.fromkeys(["x", "other"], (1, 1, 4, 4))
    with pytest.raises(Error, match=complaint):
        export_onnx(*refusing(), shapes, outputs=output, free_axes=free_axes)


def test_the_command(tmp_path, capsys):
    net, weights = core.Net("filter"), {"w": random(2, 3, 3, 3)}
    net.Conv(["x", "w"], "y", kernel=3, pad=1)
    write_net(net, tmp_path / "net.pb")
    write_weights(weights, tmp_path / "w.npz")
    target = tmp_path / "model.onnx"
    command = ["export", str(tmp_path / "w.npz"), str(tmp_path / "net.pb"), "-o", str(target)]
    command += ["--shape", "x=1,3,8,8", "--free-axis", "x:2=height", "--free-axis"]
    assert cli.main([*command, "x:1=channels"]) == 1
    assert '"channels"' in capsys.readouterr().err and not target.exists()
    assert cli.main([*command, "x:3=width"]) == 0
    assert "output y [batch, 2, height, width]" in capsys.readouterr().out
    feed = {"x": random(2, 3, 5, 13)}
    assert_close(run_model(onnx.load(target), feed)[0], run_net(net, weights | feed, ["y"])[0])
