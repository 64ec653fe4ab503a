import io
import itertools
import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from blobgraph import core, model_helper, net_drawer
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.proto.caffe2_pb2 import PlanDef
from blobgraph.view.dot import Graph
from tests.support import run_python

pydot = pytest.importorskip("pydot")

ODD_NAMES = ['a"b', "back\\", "<b>bold</b>", "port:1", "node", "\\N", "&lt;", 'x" -> "y', "größe"]


def small_net():
    net = core.Net("small")
    net.FC(["x", "w", "b"], "y", name="fc1")
    net.Relu("y", "y")
    net.Sum(["y", "x"], "z")
    net.Sum(["z", "y"], "out")
    return net


def odd_net():
    net = core.Net('odd "net"')
    net.Sum(ODD_NAMES, "out", name="<i>sum</i>")
    return net


def edges(graph):
    return [f"{e.get_source()} {e.get_destination()}".replace('"', "") for e in graph.get_edges()]


def test_a_blob_has_a_node_for_each_write():
    graph = net_drawer.GetPydotGraph(small_net(), rankdir="TB")
    assert graph.get_rankdir() == "TB"
    assert len(graph.get_nodes()) == 4 + 7
    assert edges(graph)[3:7] == [
        "fc1/FC (op#0) y#1",
        "y#1 Relu (op#1)",
        "Relu (op#1) y#2",
        "y#2 Sum (op#2)",
    ]


@pytest.mark.parametrize(("minimal", "more"), [(True, []), (False, ["Relu (op#1) Sum (op#3)"])])
def test_the_minimal_graph_joins_operators(minimal, more):
    graph = net_drawer.GetPydotGraphMinimal(small_net().Proto().op, minimal_dependency=minimal)
    chain = ["fc1/FC (op#0) Relu (op#1)", "Relu (op#1) Sum (op#2)", "Sum (op#2) Sum (op#3)"]
    assert edges(graph) == chain + more


def test_a_producer_styles_the_operators():
    producer = net_drawer.GetOpNodeProducer(True, color="red")
    graph = net_drawer.GetPydotGraphMinimal(small_net().Proto(), op_node_producer=producer)
    assert '"Sum (op#2)\\nz" [color=red]' in graph.to_string()


@pytest.mark.filterwarnings("ignore:.*deprecated")  # pydot's use of pyparsing
def test_odd_names_add_nothing_to_the_dot_text():
    (parsed,) = pydot.graph_from_dot_data(net_drawer.GetPydotGraph(odd_net()).to_string())
    assert len(parsed.get_edges()) == len(ODD_NAMES) + 1
    assert len(parsed.get_nodes()) == len(ODD_NAMES) + 2


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's program dot")
def test_graphviz_shows_odd_names_as_they_are():
    producer = net_drawer.GetOpNodeProducer(False)
    svg = net_drawer.GetPydotGraph(odd_net(), op_node_producer=producer).create_svg(encoding="utf8")
    texts = {element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert texts == {*ODD_NAMES, "out", "<i>sum</i>/Sum (op#0)"}


def test_json_has_the_same_graph(tmp_path):
    net_drawer.GetGraphInJson(small_net(), tmp_path / "graph.json")
    graph = json.loads((tmp_path / "graph.json").read_text())
    labels = [node["label"] for node in graph["nodes"]]
    assert labels == ["fc1/FC", "x", "w", "b", "y", "Relu", "y", "Sum", "z", "Sum", "out"]
    assert [edge["source"] for edge in graph["edges"] if edge["target"] == 7] == [6, 1]
    with pytest.raises(Error, match=r"Cannot write .*graph\.json"):
        net_drawer.GetGraphInJson(small_net(), tmp_path / "absent" / "graph.json")


def test_a_plan_is_drawn_step_by_step():
    plan = PlanDef(name="plan", network=[small_net().Proto()])
    outer = plan.execution_step.add(name="outer")
    outer.substep.add(name="same", network=["init"])
    outer.substep.add(name="same", network=["train"], num_iter=5)
    graph = net_drawer.GetPlanGraph(plan)
    labels = [node.get_label().strip('"') for node in graph.get_nodes()]
    assert labels == ["outer", "same", "init", "same\\n5 times", "train"]
    assert "step_0_0 step_0_1" in edges(graph)
    assert [len(ops) for ops in net_drawer.GetOperatorMapForPlan(plan).values()] == [4]


def test_a_failed_drawing_gives_a_blank_picture():
    image = pytest.importorskip("PIL.Image")
    with pytest.warns(BlobgraphWarning, match="could not be drawn"):
        png = net_drawer.GetGraphPngSafe(net_drawer.GetPydotGraph, 5)
    image.open(io.BytesIO(png)).verify()
    assert image.open(io.BytesIO(png)).tobytes() == b"\xff"


def test_only_nets_are_drawn():
    with pytest.raises(Error, match="Only a net"):
        net_drawer.GetPydotGraph("train")


def test_the_modules_import_without_their_extra():
    program = (
        "import sys; sys.modules['pydot'] = sys.modules['matplotlib'] = None\n"
        "from blobgraph import net_drawer, visualize\n"
        "net_drawer.GetPydotGraph([])"
    )
    assert "extra 'plots'" in run_python("-c", program, check=False).stderr


@pytest.mark.parametrize("draw", [net_drawer.GetPydotGraph, net_drawer.GetPydotGraphMinimal])
def test_a_model_is_drawn_as_its_net(draw):
    model = model_helper.ModelHelper()
    model.net = small_net()
    assert draw(model).to_string() == draw(model.net).to_string()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's program dot")
def test_graphviz_shows_the_text_of_a_graph_as_it_is():
    cluster = Graph('"}', {"label": "{title}"}, {name: {"label": name} for name in ODD_NAMES})
    for source, target in itertools.pairwise(ODD_NAMES):
        cluster.add_edge(source, target, style="dashed")
    text = Graph("graph", clusters=[cluster]).text().encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=text, capture_output=True, check=True).stdout
    root = ElementTree.fromstring(svg)
    assert {element.text for element in root.findall(".//{*}text")} == {*ODD_NAMES, "{title}"}
    assert len(root.findall(".//{*}g[@class='edge']")) == len(ODD_NAMES) - 1
