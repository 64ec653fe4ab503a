import gzip
import itertools
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pydot
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import brew, cli, core, model_helper, models, optimizer, workspace
from blobgraph.errors import Error
from blobgraph.io import write_net
from blobgraph.io.nets import as_net
from blobgraph.view.diagram import panels_of
from blobgraph.view.layout import lay_out
from blobgraph.view.outline import Pass, outline_of
from tests.support import SHARED, needs_shared, random

SHAPES = {"data": (8, 1, 6, 6), "label": (8,)}
SVG = "{http://www.w3.org/2000/svg}"


def small_model():
    model = model_helper.ModelHelper("small")
    x = brew.relu(model, brew.conv(model, "data", "conv", 1, 2, kernel=3), "conv")
    scores = model.Add([brew.fc(model, x, name, 32, 3) for name in ("left", "right")], "scores")
    _, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
    model.AddGradientOperators([loss])
    brew.accuracy(model, ["softmax", "label"], "accuracy")
    optimizer.build_sgd(model, 0.1, weight_decay=0.01)
    return model


def panels(net, max_boxes=30, unfold=(), only=()):
    return panels_of(outline_of(net, None), max_boxes, unfold, only)


def names(panel):
    return [node.name for node in panel.nodes if node.detail]


def texts(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_the_summary_counts_parameters_and_flops():
    lines = str(small_model().summary(SHAPES)).splitlines()
    assert lines[2].split()[3:9] == ["[8,", "2,", "4,", "4]", "20", f"{2 * 8 * 2 * 16 * 9:,}"]
    assert f"{20 + 2 * 99} parameters, 7.68 kFLOP forward" in lines[-1]


def test_resnet50_has_its_known_size():
    model = model_helper.ModelHelper("resnet")
    models.resnet(model, "data", 50, 1000, is_test=True)
    assert "25,557,032 parameters, 8.18 GFLOP" in str(model.summary({"data": (1, 3, 224, 224)}))


def test_matrix_products_count():
    net = core.Net("products")
    net.MatMul(["a", "b"], "ab", trans_b=1)
    net.BatchMatMul(["c", "d"], "cd", trans_a=1)
    shapes = {"a": (2, 3), "b": (5, 3), "c": (7, 3, 2), "d": (7, 3, 5)}
    assert [entry.flops for entry in outline_of(net, shapes).entries] == [60, 420]


def test_shapes_come_from_the_workspace_and_what_is_missing_is_said():
    model = small_model()
    assert 'without the shape of "data", "label"' in str(model.summary())
    workspace.RunNetOnce(model.param_init_net)
    workspace.blobs["data"], workspace.blobs["label"] = random(8, 1, 6, 6), np.zeros(8, np.int32)
    assert str(model.net.summary()) == str(model.summary(SHAPES))
    with pytest.raises(Error, match='Did you mean "data"'):
        model.summary({"date": (1,)})


def test_what_a_python_operator_writes_has_the_given_shape_or_the_last_runs():
    net = core.Net("reading")
    net.Relu(net.Python(lambda _, outputs: outputs[0].feed(random(2, 3)))([], "batch"), "y")
    assert outline_of(net, None).entries[1].outputs == [None]
    workspace.RunNetOnce(net)
    assert outline_of(net, None).entries[1].outputs[0].shape == (2, 3)
    assert outline_of(net, {"batch": (5,)}).entries[1].outputs[0].shape == (5,)


def test_an_operator_that_does_not_fit_is_marked_and_explained():
    model, shapes = small_model(), {"data": (8, 1, 7, 7)}
    assert "dim_in must be 50" in str(model.summary(shapes))
    forward = panels_of(outline_of(model, shapes), 30, (), ())[0]
    assert [node.name for node in forward.nodes if node.is_wrong] == ["left", "right"]


def test_the_passes_are_told_apart():
    entries = outline_of(small_model(), None).entries
    types = {part: {e.op.type for e in entries if e.part is part} for part in Pass}
    assert types[Pass.FORWARD] == {"Conv", "Relu", "FC", "Add", "SoftmaxWithLoss", "Accuracy"}
    assert {t for t in types[Pass.BACKWARD] if "Gradient" not in t} == {"ConstantFill", "Sum"}
    assert types[Pass.UPDATE] == {"AtomicIter", "LearningRate", "WeightedSum"}


def test_a_small_net_is_drawn_whole():
    model = small_model()
    forward = panels(model)[0]
    labels = [f"{node.detail or 'input'} {node.name}" for node in forward.nodes]
    edges = {(labels[source], labels[target]) for source, target in forward.edges}
    assert {
        ("input data", "Conv conv"),
        ("Relu conv", "FC right"),
        ("FC left", "Add scores"),
    } < edges
    assert len(edges) == 10
    assert "conv [8, 2, 4, 4]" in texts(model.draw(SHAPES).render("svg"))
    assert "<svg" in model._repr_html_() and "<svg" in model.net._repr_html_()


def scoped_net():
    net, x = core.Net("scoped"), core.BlobReference("data")
    for block in range(4):
        with core.NameScope(f"gpu_0/block{block}"):
            x = net.Relu(net.Sqr(x, "first"), "second")
    return net


def test_scopes_fold_and_unfold():
    (panel,) = panels(scoped_net())
    assert (panel.title, names(panel)) == ("forward, in gpu_0/", [f"block{i}/" for i in range(4)])
    assert names(panels(scoped_net(), unfold=["block1"])[0])[1:3] == [
        "block1/first",
        "block1/second",
    ]
    assert names(panels(scoped_net(), only=["gpu_0/block2"])[0]) == [
        "block2/first",
        "block2/second",
    ]
    assert len(names(panels(scoped_net(), max_boxes=None)[0])) == 8
    with pytest.raises(Error, match='writes a blob "blok'):
        scoped_net().draw(unfold="blok1")


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "a_1", "a_2", "b/a", "b/c", "7", "_"]),
            st.integers(0, 99),
            st.integers(0, 99),
        ),
        min_size=1,
        max_size=60,
    ),
    st.integers(1, 12),
)
def test_any_net_folds_into_few_boxes_without_a_cycle(steps, most):
    net, blobs = core.Net("random"), ["x"]
    for name, *picks in steps:
        blobs.append(net.Add([blobs[pick % len(blobs)] for pick in picks], name))
    (panel,) = panels(net, most)
    assert 1 <= len(names(panel)) <= most
    assert len({(node.name, node.detail) for node in panel.nodes}) == len(panel.nodes)
    places = lay_out([(10, 10)] * len(panel.nodes), panel.edges).places
    assert all(places[source].y < places[target].y for source, target in panel.edges)


@given(
    st.sets(st.tuples(st.integers(0, 11), st.integers(0, 11))),
    st.lists(st.integers(20, 200), min_size=12, max_size=12),
)
def test_no_node_covers_another_or_an_edge(pairs, widths):
    edges = sorted((a, b) for a, b in pairs if a < b)
    layout = lay_out([(width, 30) for width in widths], edges)
    for a, b in itertools.combinations(layout.places, 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= 30
    for place in layout.places:
        assert -1e-6 <= place.x - place.width / 2 <= layout.width - place.width + 1e-6
        for x, y in (point for route in layout.routes for point in route[1:-1]):
            assert abs(x - place.x) > place.width / 2 or abs(y - place.y) > 15


@needs_shared
@pytest.mark.parametrize("kind", ["faster", "mask", "keypoint"])
def test_an_rcnn_in_one_scope_stays_readable(kind):
    path = SHARED / f"reference/detection/nets/{kind}.train_net.pbtxt.gz"
    drawn = panels(core.Net(as_net(gzip.decompress(path.read_bytes()))))
    assert [panel.part for panel in drawn] == list(Pass)
    assert all(len(panel.nodes) <= 40 for panel in drawn)
    assert {"conv1", "pool1", "rois"} <= set(names(drawn[0]))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("ignore:::pydot.*")
@pytest.mark.parametrize("name", ["<i>x</i>", '"];a->b;["', "a&amp;b\\", "]]><b>", "图 $x$"])
def test_names_stay_text(name):
    net = core.Net(name)
    net.Relu(name, name + "2", name=name)
    net.Softmax(name + "2", "y", axis=5)
    workspace.blobs[name] = random(2)
    drawing, good = net.draw(), core.Net(name)
    good.Relu(name, name)
    workspace.CreateNet(good)
    for display in net, net.summary(), workspace.blobs, workspace.ProfileNet(good, 1):
        page = Page(display._repr_html_())
        assert name in page.text and not page.tags & {"i", "b"}
    assert f"{name} [2]" in texts(drawing.render("svg"))
    (cluster,) = pydot.graph_from_dot_data(drawing.render("dot"))[0].get_subgraphs()
    assert (len(cluster.get_nodes()), len(cluster.get_edges())) == (3, 2)


def test_control_characters_reach_neither_terminal_nor_svg():
    net = core.Net("odd\x1b")
    net.Relu("a\x00\nb", "\x1b[2J")
    assert "\\x1b[2J" in texts(net.draw().render("svg"))
    assert "a\\x00\\nb" in str(net.summary()) and "\x1b" not in str(net.summary())


def test_the_table_of_blobs():
    assert repr(workspace.blobs) == "The workspace has no blobs."
    workspace.blobs["x"] = np.float32([[-1.5, np.nan], [np.inf, 4], [np.nan, 0]])
    workspace.blobs["counts"], workspace.blobs["words"] = np.int32([3, 7]), np.array([b"a"])
    workspace.blobs["none"] = np.zeros((0, 2), np.float32)
    workspace.CreateBlob("later")
    rows = [
        " ".join(line.split()).replace("cuda", "cpu") for line in repr(workspace.blobs).splitlines()
    ]
    assert rows[1:6] == [
        "counts [2] int32 cpu 3 7",
        "later (empty)",
        "none [0, 2] float32 cpu",
        "words [1] string cpu",
        "x [3, 2] float32 cpu -1.5 4 2 1",
    ]
    assert rows[-1].endswith("1 with NaNs or infinities")


def test_a_workspace_of_ones_own_is_fed_by_assignment():
    ws = workspace.Workspace()
    ws.blobs["x"] = np.float32([1, 2])
    assert ws.FetchBlob("x").tolist() == [1, 2]
    assert "float32" in Page(ws._repr_html_()).text


def test_a_profile_saves_as_a_chrome_trace(tmp_path):
    net = core.Net("timed")
    net.Relu(net.MatMul(["x", "x"], "square"), "y")
    workspace.blobs["x"] = random(4, 4)
    workspace.CreateNet(net)
    workspace.ProfileNet(net, 2).save(tmp_path / "trace.json")
    _, first, second = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (first["name"], first["ph"], first["args"]["flops"]) == ("MatMul square", "X", 128)
    assert (first["ts"], second["ts"]) == (0, first["dur"])
    write_net(net, tmp_path / "net.pb")
    command = ["profile", str(tmp_path / "net.pb"), "--shape", "x=4,4"]
    assert cli.main([*command, "--trace", str(tmp_path / "other.json")]) == 0
    assert len(json.loads((tmp_path / "other.json").read_text())["traceEvents"]) == 3


def test_the_command(tmp_path, capsys):
    model = small_model()
    write_net(model.net, tmp_path / "net.pbtxt")
    write_net(model.param_init_net, tmp_path / "init.pb")
    command = ["show", str(tmp_path / "net.pbtxt"), "--init", str(tmp_path / "init.pb")]
    command += ["--shape", "data=8,1,6,6", "--shape", "label=8"]
    assert cli.main(command) == 0
    assert capsys.readouterr().out == f"{model.summary(SHAPES)}\n"
    assert cli.main([*command, "-o", str(tmp_path / "graph.SVG")]) == 0
    assert "scores [8, 3]" in texts((tmp_path / "graph.SVG").read_text("utf-8"))
    assert cli.main([*command, "-o", str(tmp_path / "graph.png")]) == 1
    assert ".svg, .html, .dot" in capsys.readouterr().err
    assert cli.main([*command, "-o", str(tmp_path / "nowhere/graph.svg")]) == 1
