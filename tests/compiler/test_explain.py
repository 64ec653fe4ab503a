import re

import numpy as np
import pytest

from blobgraph import cli, core, io, workspace
from blobgraph.errors import Error
from tests.support import random


@pytest.fixture(autouse=True)
def on_the_cpu():
    with core.DeviceScope(core.DeviceOption(0)):
        yield


def convolving():
    net = core.Net("small")
    net.Sigmoid(net.Relu(net.Conv(["x", "w"], "c", kernel=3), "r"), "y")
    net.Tanh("r", "unused")
    workspace.FeedBlob("x", random(1, 3, 8, 8))
    workspace.FeedBlob("w", random(4, 3, 3, 3))
    return net


def row(text, operator):
    return " ".join(re.search(rf"(?m)^ *\d+  {operator} .*", str(text))[0].split())


def test_it_shows_fusion_layouts_and_memory_and_runs_nothing():
    text = str(workspace.ExplainNet(convolving(), keep=["y"]))
    assert row(text, "Conv").startswith("0 Conv cpu conv direct")
    assert row(text, "Relu") == "1 Relu r float32[1, 4, 6, 6] channels last fused into 0"
    assert "not needed" in row(text, "Tanh") and "pack (prepacking)" in text
    assert re.search(r'(?m)^y +0 +576 B +tensor "y"', text) and "It ends with the net." in text
    assert workspace.Blobs() == ["w", "x"] and not workspace.Nets()


@pytest.mark.parametrize("keep", [None, ["y"]])
def test_it_names_the_kernels_that_a_run_uses(keep):
    net = convolving()
    workspace.CreateNet(net, keep=keep)
    text = workspace.ExplainNet(net)
    workspace.RunNet(net)
    for node, kernel in (
        workspace.C.Workspace.current.created_net(net).segment_at(0).compiled.kernels.items()
    ):
        assert kernel in row(text, node.type)
    assert ("fused into 0" in str(text)) == bool(keep)


@pytest.mark.parametrize(
    ("op_type", "x", "reason"),
    [
        ("ArgMax", random(2, 3, dtype=np.float64), '"x" is float64'),
        ("Relu", random(0), '"x" is empty'),
        ("NanCheck", random(2, 3), "it has state or effects"),
    ],
)
def test_it_says_why_an_operator_runs_in_numpy(op_type, x, reason):
    net = core.Net("slow")
    getattr(net, op_type)("x", "y")
    workspace.FeedBlob("x", x)
    assert f"runs in NumPy, as {reason}" in str(workspace.ExplainNet(net))


def test_it_goes_past_shapes_that_depend_on_data_once_they_are_known():
    net = core.Net("masking")
    net.Relu(net.BooleanMask([net.Tanh("x", "t"), "mask"], "picked"), "y")
    workspace.FeedBlob("x", random(3))
    workspace.FeedBlob("mask", np.array([True, False, True]))
    workspace.CreateNet(net)
    before = str(workspace.ExplainNet(net))
    assert "It ends before BooleanMask" in before and 'shape of "picked" is not known' in before
    workspace.RunNet(net)
    assert "y float32[2]" in row(workspace.ExplainNet(net.Name()), "Relu")


def test_names_stay_text_and_mistakes_are_named():
    net = core.Net("<script>")
    net.Relu("x", "<b>")
    workspace.FeedBlob("x", random(3))
    page = workspace.ExplainNet(net)._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "<script>" not in page
    net.MatMul(["<b>", "x"], "y")
    with pytest.raises(Error, match=r"^MatMul"):
        workspace.ExplainNet(net)


def test_the_command(tmp_path, capsys):
    io.write_net(convolving().Proto(), path := tmp_path / "net.pb")
    shapes = "--shape", "x=1,3,8,8", "--shape", "w=4,3,3,3"
    assert cli.main(["explain", str(path), *shapes, "--out", str(tmp_path / "net.html")]) == 0
    assert "cpu conv direct" in row(capsys.readouterr().out, "Conv")
    assert "<table" in (tmp_path / "net.html").read_text()


def test_an_eager_output_has_the_shape_of_the_last_run_whatever_its_blob_holds_now():
    net = core.Net("reusing")
    net.SumElements(net.Add([net.BooleanMask(["x", "mask"], "picked"), "x"], "y"), "picked")
    workspace.FeedBlob("x", random(3))
    workspace.FeedBlob("mask", np.ones(3, bool))
    workspace.CreateNet(net)
    workspace.RunNet(net)
    assert "picked float32[3]" in row(workspace.ExplainNet(net), "BooleanMask")
    workspace.FeedBlob("x", random(5))
    workspace.FeedBlob("mask", np.ones(5, bool))
    assert "Run the net again" in str(workspace.ExplainNet(net))


def test_another_net_of_a_created_ones_name_is_explained_as_it_is():
    workspace.CreateNet(net := convolving())
    other = type(net.Proto())(name=net.Name(), op=[core.CreateOperator("Exp", "x", "y")])
    assert "has 1 operator." in str(workspace.ExplainNet(other))
