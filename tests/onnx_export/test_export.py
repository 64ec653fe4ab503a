import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from blobgraph import brew, cli, core, model_helper, workspace
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.io import write_net, write_weights
from blobgraph.io.onnx import export_onnx
from blobgraph.predictor import mobile_exporter
from tests.onnx_export.support import check_export, declared_shapes, run_model, run_net
from tests.support import assert_close, random, single_operator


def batches(*shape, name="x"):
    return [{name: random(batch, *shape)} for batch in (1, 3)]


def check_operator(op_type, feeds, weights=(), outputs=1, **arguments):
    """`feeds` lists the first inputs for each run; the weights follow them."""
    ws, net = single_operator(op_type, [*feeds[0], *weights], outputs, **arguments)
    named = [{f"x{i}": x for i, x in enumerate(feed)} for feed in feeds]
    constants = {name: ws.FetchBlob(name) for name in ws.Blobs()}
    return check_export(net, constants, named, [f"y{i}" for i in range(outputs)])


def lenet(order="NCHW"):
    model = model_helper.ModelHelper("lenet", arg_scope={"order": order})
    x = brew.conv(model, "x", "conv", 3, 4, kernel=3, pad=1)
    x = brew.relu(model, brew.spatial_bn(model, x, x, 4, is_test=True), x)
    x = brew.max_pool(model, x, "pool", kernel=3, stride=2, legacy_pad=3)
    brew.softmax(model, brew.fc(model, brew.dropout(model, x, x, is_test=True), "fc", 64, 5), "p")
    workspace.RunNetOnce(model.param_init_net)
    return model, {name: workspace.blobs[name] for name in workspace.blobs}


@pytest.mark.parametrize(("order", "shape"), [("NCHW", (3, 8, 8)), ("NHWC", (8, 8, 3))])
def test_a_model_with_blobs_in_place(order, shape):
    model, weights = lenet(order)
    exported = check_export(model.net, weights, batches(*shape), ["p", "conv"])
    assert declared_shapes(exported.graph.input) == [["batch", *shape]]
    assert [each.name for each in exported.graph.output] == ["p", "conv"]


def test_every_source_of_parameters_gives_one_model():
    model, weights = lenet()
    init_net, net = mobile_exporter.Export(workspace, model.net, model.GetAllParams())
    sources = weights, workspace.blobs, workspace.C.Workspace.current, init_net
    exported = [export_onnx(source, net, {"x": (1, 3, 8, 8)}, outputs="p") for source in sources]
    assert all(each == exported[0] for each in exported)


SECRET = np.full((2, 2), 1234.5, np.float32)


@pytest.mark.parametrize("use", ["Mul", "FC", "Gather"])
@pytest.mark.parametrize("is_current", [True, False])
def test_what_was_fed_into_a_workspace_is_no_constant(use, is_current):
    net = core.Net("two_inputs")
    inputs = {"Mul": ["x", "fed"], "FC": ["x", "fed", "y_b"], "Gather": ["fed", "x"]}[use]
    getattr(net, use)(inputs, "y")
    x = np.ones((2, 2), np.int32 if use == "Gather" else np.float32)
    source = workspace.blobs if is_current else workspace.C.Workspace.current
    for name, value in {"fed": SECRET, "y_b": random(2)}.items():
        workspace.FeedBlob(name, value)
    with pytest.raises(Error, match='reads "fed", which may be'):
        export_onnx(source, net, {"x": x})
    as_input = export_onnx(source, net, {"x": x, "fed": SECRET}, free_batch=False)
    assert SECRET.tobytes() not in as_input.SerializeToString()
    as_constant = export_onnx(source, net, {"x": x}, constants="fed", free_batch=False)
    assert SECRET.tobytes() in as_constant.SerializeToString()


def test_a_placeholder_is_no_constant():
    net = core.Net("masked")
    net.Mul(["x", "mask"], "y")
    with pytest.raises(Error, match=r"\['mask'\]. Give the shape"):
        export_onnx(*mobile_exporter.Export(workspace, net, []), {"x": (1, 1)})


def test_the_command_asks_about_a_layers_stored_input(tmp_path, capsys):
    net = core.Net("queries")
    net.Add([net.FC(["query", "w", "b"], "answer"), "x"], "y")
    write_net(net, tmp_path / "net.pb")
    write_weights({"query": SECRET, "w": random(2, 2), "b": random(2)}, tmp_path / "all.npz")
    command = ["export", *(str(tmp_path / name) for name in ("all.npz", "net.pb"))]
    command += ["-o", str(tmp_path / "model.onnx"), "--shape", "x=2,2", "--fixed-batch"]
    assert cli.main(command) == 1
    assert '"query"' in capsys.readouterr().err
    assert cli.main([*command, "--constant", "query", "--shape", "x=1,2"]) == 1
    assert "two shapes" in capsys.readouterr().err
    assert cli.main([*command, "--constant", "query"]) == 0


@given(
    st.sampled_from(["MaxPool", "AveragePool", "Conv"]),
    st.sampled_from(["NCHW", "NHWC"]),
    st.tuples(st.integers(3, 9), st.integers(1, 3), st.integers(1, 4), st.integers(0, 2)),
    st.integers(0, 3),
    st.booleans(),
)
def test_every_kind_of_padding(op_type, order, geometry, legacy_pad, counts_padding):
    size, kernel, stride, pad = geometry
    arguments = {"kernel": kernel, "stride": stride, "legacy_pad": legacy_pad, "order": order}
    arguments |= {"pad": pad * (legacy_pad in (0, 3))}
    arguments |= {"count_include_pad": counts_padding} if op_type == "AveragePool" else {}
    axes = (0, 1, 2, 3) if order == "NCHW" else (0, 2, 3, 1)
    weights = [random(3, 2, kernel, kernel).transpose(axes)] * (op_type == "Conv")
    feeds = [[random(batch, 2, size, size + 1).transpose(axes)] for batch in (1, 2)]
    ws, net = single_operator(op_type, feeds[0] + weights, **arguments)
    try:
        ws.RunNetOnce(net)
    except Error:
        assume(False)
    check_operator(op_type, feeds, weights, **arguments)


@pytest.mark.parametrize(("op_type", "depth"), [("XCorrDepthwise", 4), ("XCorr", 12)])
def test_each_sample_meets_its_own_kernel(op_type, depth):
    feeds = [{"x": random(n, 4, 7, 6), "k": random(n, depth, 3, 2)} for n in (2, 1, 5)]
    net = core.Net("correlation")
    getattr(net, op_type)(["x", "k"], "y")
    check_export(net, {}, feeds, ["y"])
    fixed = check_export(net, {}, feeds[:1], ["y"], free_batch=False)
    assert [node.op_type for node in fixed.graph.node] == ["Reshape", "Reshape", "Conv", "Reshape"]


ROIS = np.float32([[0, 1, 1, 6, 5], [0, 0, 2, 3, 7], [0, -3, 2, 20, 4]])


@pytest.mark.parametrize(
    ("op_type", "weights", "arguments"),
    [
        ("UpsampleNearest", [], {"scale": 3}),
        ("GroupSpatialSoftmax", [], {"num_classes": 4}),
        ("RoIPoolF", [ROIS], {"pooled_h": 2, "pooled_w": 3}),
        ("FloatToHalf", [], {"clip": True}),
        ("ZerosLike", [], {}),
        ("CopyCPUToGPU", [], {}),
        ("LRN", [], {"size": 3, "alpha": 0.5, "beta": 0.7}),
    ],
)
def test_operators_on_maps(op_type, weights, arguments):
    check_operator(op_type, [[random(n, 8, 7, 7)] for n in (1, 3)], weights, **arguments)


def test_position_sensitive_pooling():
    feeds = [[random(n, 8, 7, 7), np.concatenate([ROIS] * n)] for n in (1, 2)]
    feeds[1][1][3:, 0] = 1
    ws, net = single_operator("PSRoIPool", feeds[0], 2, group_size=2, output_dim=2)
    check_export(net, {}, [dict(zip(ws.Blobs(), feed)) for feed in feeds], ["y0"])


def test_operators_with_two_batches():
    check_operator("SpatialNarrowAs", [[random(n, 2, 5, 6), random(n, 2, 3, 4)] for n in (1, 3)])
    check_operator("SampleAs", [[random(n, 2), np.int32([1, 0, 2, -1, 1][:n])] for n in (2, 5)])


def test_bags_of_any_number_and_length():
    feeds = [[np.int32([3, 0, 1]), np.int32([2, 1])], [np.int32([4, 4, 2, 0]), np.int32([0, 4, 0])]]
    net = core.Net("bags")
    net.SparseLengthsMean(["table", "indices", "lengths"], "y")
    named = [dict(zip(("indices", "lengths"), feed)) for feed in feeds]
    check_export(net, {"table": random(5, 3)}, named, ["y"])


def test_from_a_pyramid_to_detections():
    net, names = core.Net("fpn"), ["rois2", "rois3", "scores2", "scores3"]
    for level in (2, 3):
        inputs = [f"objectness{level}", f"deltas{level}", "im_info", f"anchors{level}"]
        net.GenerateProposals(
            inputs, names[level - 2 :: 2], spatial_scale=2.0**-level, min_size=2.0
        )
    levels = {
        "rpn_max_level": 3,
        "roi_max_level": 3,
        "roi_canonical_level": 3,
        "roi_canonical_scale": 12,
    }
    rois, *parts, order = net.CollectAndDistributeFpnRpnProposals(
        names, 4, rpn_post_nms_topN=30, **levels
    )
    pooled = [
        net.RoIAlign(["deltas2", part], 1, spatial_scale=0.25, pooled_h=2, pooled_w=2)
        for part in parts
    ]
    features = net.BatchPermutation([net.Concat(pooled, 2, axis=0)[0], order])
    scores = net.Softmax(net.FC([features, "class_w", "class_b"]))
    boxes = net.BBoxTransform([rois, net.FC([features, "box_w", "box_b"]), "im_info"])
    outputs = net.BoxWithNMSLimit([scores, boxes], 3, detections_per_im=9)
    weights = {f"anchors{n}": np.float32([[-1, -1, 1, 1]]) * 2**n for n in (2, 3)}
    weights |= {
        "class_w": random(3, 16),
        "class_b": random(3),
        "box_w": random(12, 16) / 9,
        "box_b": random(12) / 9,
    }
    feeds = [
        {"im_info": np.float32([[32, 32, 1]] * batch)}
        | {f"objectness{n}": random(batch, 1, 32 >> n, 32 >> n) for n in (2, 3)}
        | {f"deltas{n}": random(batch, 4, 32 >> n, 32 >> n) / 4 for n in (2, 3)}
        for batch in (1, 2)
    ]
    check_export(net, weights, feeds, [rois, *outputs])


def test_a_size_that_depends_on_data_stays_free():
    net = core.Net("positive")
    kept = net.BooleanMask(["x", "mask"], "kept")
    net.Softmax(kept, "y")
    feeds = [
        {"x": random(4, 2, 3), "mask": np.array(m, bool)} for m in ([1, 0, 1, 1], [0, 0, 1, 0])
    ]
    model = check_export(net, {}, feeds, ["y"], free_batch=False)
    assert declared_shapes(model.graph.output) == [[None, 2, 3]]


@pytest.mark.parametrize("shape", [(0, -1), (-1, 12), (2, -1, 3), (-1,)])
def test_the_batch_stays_free_through_reshape(shape):
    net = core.Net("reshaping")
    net.Reshape("x", ["flat", "old"], shape=shape)
    net.Reshape([net.Sqr("flat"), "old"], ["y", "_"])
    model = check_export(net, {}, batches(3, 4), ["flat", "y"])
    assert declared_shapes(model.graph.output)[1] == ["batch", 3, 4]


def test_a_shape_that_the_net_computes():
    net = core.Net("computed")
    rows = net.Slice(net.Shape("x"), starts=[0], ends=[1])
    shape, _ = net.Concat([rows, net.Const(np.int64([2, 6]))], 2, axis=0)
    net.Softmax(net.Reshape(["x", shape], 2)[0], "y")
    model = check_export(net, {}, batches(3, 4), ["y"])
    assert declared_shapes(model.graph.output) == [["batch", 2, 6]]


@pytest.mark.parametrize("shape", [(1, 12), (1, -1)])
def test_a_batch_size_that_is_written_into_reshape_is_freed(shape):
    net, weights = core.Net("baked"), {"w": random(5, 12), "b": random(5)}
    net.FC([net.Reshape("x", 2, shape=shape)[0], "w", "b"], "y")
    x = random(4, 3, 4)
    (y,) = run_model(export_onnx(weights, net, {"x": (1, 3, 4)}), {"x": x})
    assert_close(y, x.reshape(4, 12) @ weights["w"].T + weights["b"])


def test_a_net_for_one_batch_size_says_so():
    net = core.Net("paired")
    net.Sum(["x", "offsets"], "y")
    with pytest.warns(BlobgraphWarning, match="(?s)only at the given batch size.*Sum"):
        model = export_onnx({"offsets": random(2, 3)}, net, {"x": (2, 3)})
    assert declared_shapes(model.graph.input) == [[2, 3]]


def test_outputs_that_are_inputs_constants_or_each_other():
    net = core.Net("aliases")
    net.Copy("x", "before")
    net.Copy(net.Relu("x", "x"), "again")
    net.Const([1.0, 2.0], "constant")
    model = check_export(net, {}, batches(2), ["before", "x", "again", "constant"])
    assert [each.name for each in model.graph.output] == ["before", "x_out", "again", "constant"]


def test_branches():
    net, then, otherwise = (core.Net(name) for name in ("branching", "then", "else"))
    net.GT([net.SumElements(net.Copy("x", "y")), net.Const(0.0)], "is_positive")
    then.Mul([then.Sqr("y", "local"), "w"], "y")
    otherwise.Negative("x", "y")
    net.If("is_positive", [], then_net=then.Proto(), else_net=otherwise.Proto())
    net.If("is_positive", [], then_net=then.Proto())
    feeds = [{"x": sign * np.abs(random(n, 2))} for n, sign in ((1, 1), (3, -1), (4, 1))]
    check_export(net, {"w": random(2)}, feeds, ["y"])


def test_a_loop_within_scopes():
    model, test, body = (model_helper.ModelHelper(name) for name in ("looping", "test", "body"))
    model.Copy("x", "y")
    model.net.Const(True, "goes_on")
    test.LT([test.SumSqrElements("y"), test.net.Const(1000.0)], "goes_on")
    body.Mul(["y", "w"], "y")
    brew.loop(model, "goes_on", ["y", "w", "goes_on"], body, test)
    feeds = [*batches(2), {"x": np.float32([[50, 0]])}]
    check_export(model.net, {"w": np.float32([2, 3])}, feeds, ["y"])


def test_all_that_cannot_be_converted_is_named():
    net = core.Net("mixed")
    first = net.Python(lambda inputs, outputs: None)("x", "first")
    net.Python(lambda inputs, outputs: None)(net.Relu(first, "relu"), "second")
    net.Dropout("x", "dropped", is_test=0)
    net.GaussianFill("x", "noise")
    net.Proto().op.add(type="Unheard", input=["second", "dropped", "noise"], output=["y"])
    net.Sigmoid("x", "fine")
    with pytest.raises(Error) as caught:
        export_onnx({}, net, {"x": (1, 2)}, outputs=["y"])
    assert str(caught.value).splitlines()[1:-1] == [
        '  Python x2, at "first": it has state or effects',
        '  Dropout, at "dropped": it is random without is_test=1',
        '  GaussianFill, at "noise": it has state or effects',
        '  Unheard, at "y": blobgraph has no such operator',
    ]
    assert [node.op_type for node in export_onnx({}, net, {"x": (1, 2)}).graph.node] == ["Sigmoid"]


@pytest.mark.parametrize(
    ("shapes", "outputs", "complaint"),
    [
        ({}, None, r"\['x'\]. Give the shape of each input"),
        ({"y": (1, 3, 8, 8)}, None, 'no blob "y"'),
        ({"x": (1, 3, 8, 8), "pool": (1,)}, None, 'computes "pool"'),
        ({"x": (1, 3, 8, 8)}, "fcc", 'Did you mean "fc"'),
        ({"x": (1, 5, 8, 8)}, None, "Conv: x has 5 channels"),
        ({"x": "1,3,8,8"}, None, "tuple of sizes"),
        ({"x": (-1, 3, 8, 8)}, None, "negative"),
    ],
)
def test_mistakes(shapes, outputs, complaint):
    model, weights = lenet()
    with pytest.raises(Error, match=complaint):
        export_onnx(weights, model.net, shapes, outputs=outputs)


def test_state_is_refused():
    net = core.Net("running_total")
    net.Add(["total", "x"], "total")
    with pytest.raises(Error, match='changes the parameter "total"'):
        export_onnx({"total": random(2)}, net, {"x": (2,)})


@pytest.mark.parametrize("source", ["init.pb", "weights.npz"])
def test_the_command(tmp_path, capsys, source):
    model, weights = lenet()
    init_net, net = mobile_exporter.Export(workspace, model.net, model.GetAllParams())
    del net.external_output[:]
    write_net(init_net, tmp_path / "init.pb")
    write_weights(weights, tmp_path / "weights.npz")
    write_net(net, tmp_path / "net.pbtxt")
    command = ["export", str(tmp_path / source), str(tmp_path / "net.pbtxt"), "-o"]
    target = tmp_path / "model.onnx"
    assert cli.main([*command, str(target)]) == 1
    assert "Give the shape" in capsys.readouterr().err
    assert cli.main([*command, command[2], "--shape", "x=1,3,8,8"]) == 1
    assert not target.exists()
    assert cli.main([*command, str(target), "--shape", "x=1,3,8,8"]) == 0
    assert "output p [batch, 5]" in capsys.readouterr().out
    feed = {"x": random(2, 3, 8, 8)}
    assert_close(run_model(onnx.load(target), feed)[0], run_net(net, weights | feed, ["p"])[0])
