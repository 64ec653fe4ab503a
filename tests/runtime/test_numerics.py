import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.errors import Error


def hidden_infinity():
    net = core.Net("hiding")
    net.Log(net.Relu("x", "positive"), "logarithm")
    net.Scale("logarithm", "y", scale=0.5)
    workspace.FeedBlob("x", np.float32([[1, -1], [-2, 2]]))
    workspace.CreateNet(net, keep=["y"])
    return net


def test_it_stops_at_the_first_operator_and_names_its_line():
    net = hidden_infinity()
    workspace.RunNet(net)
    with workspace.StopAtNaN(), pytest.raises(Error) as caught:
        workspace.RunNet(net)
    message = str(caught.value)
    assert message.startswith('Log: It wrote 2 infinities (the first at [0, 1]) to "logarithm".')
    assert "Its inputs were finite" in message
    assert "test_numerics.py:10: net.Log(" in message
    assert workspace.FetchBlob("positive").tolist() == [[1, 0], [0, 2]]
    workspace.RunNet(net)
    assert workspace.FetchBlob("y")[0].tolist() == [0, -np.inf]
    with pytest.raises(Error, match="dropped"):
        workspace.FetchBlob("positive")


def filled_mask(net):
    return net.GivenTensorFill([], "mask", shape=[1, 2], values=[0, -np.inf])


def fed_mask(net):
    workspace.FeedBlob("mask", np.float32([[0, -np.inf]]))
    return "mask"


@pytest.mark.parametrize("mask", [filled_mask, fed_mask, lambda net: net.Log("visible", "mask")])
def test_it_passes_an_attention_mask_and_reaches_the_nan(mask):
    net = core.Net("attention")
    net.Sqrt(net.Sub([net.Softmax(net.Add(["scores", mask(net)])), "offset"]), "y")
    workspace.FeedBlob("visible", np.float32([[1, 0]]))
    workspace.FeedBlob("scores", np.float32([[1, 2]]))
    workspace.FeedBlob("offset", np.float32([0]))
    with workspace.StopAtNaN():
        workspace.RunNetOnce(net)
        workspace.FeedBlob("offset", np.float32([0.5]))
        with pytest.raises(Error, match=r"^Sqrt: It wrote 1 NaN"):
            workspace.RunNetOnce(net)


def test_it_names_where_an_infinite_loss_began():
    net = core.Net("likelihood")
    net.Negative(net.Log("p", "logarithm"), "loss")
    workspace.FeedBlob("p", np.float32([0]))
    with workspace.StopAtNaN(), pytest.raises(Error, match=r"(?s)^Negative: .*began at Log: "):
        workspace.RunNetOnce(net)


@pytest.mark.parametrize(("x", "cause"), [(np.nan, '"x" already held 1 NaN'), (-1, "were finite")])
def test_it_tells_whether_an_overwritten_input_was_to_blame(x, cause):
    workspace.FeedBlob("x", np.float32([x]))
    with workspace.StopAtNaN(), pytest.raises(Error, match=cause):
        workspace.RunOperatorOnce(core.CreateOperator("Sqrt", "x", "x"))


def test_it_looks_into_branches():
    net, branch = core.Net("outer"), core.Net("branch")
    branch.Reciprocal("x", "inverse")
    net.If(net.Const(True), [], then_net=branch.Proto())
    workspace.FeedBlob("x", np.float32([0]))
    with workspace.StopAtNaN(), pytest.raises(Error, match=r"^Reciprocal: It wrote 1 infinity"):
        workspace.RunNetOnce(net)


def test_it_changes_no_result():
    def total(watched_runs):
        ws, net = workspace.Workspace(), core.Net("random")
        net.Add(["total", net.GaussianFill([], "noise", shape=[4])], "total")
        net.set_rand_seed(1)
        ws.FeedBlob("total", np.zeros(4, np.float32))
        ws.CreateNet(net)
        ws.RunNet(net, 3 - watched_runs)
        with workspace.StopAtNaN():
            ws.RunNet(net, watched_runs)
        return ws.FetchBlob("total").tolist()

    assert total(0) == total(2)


def test_the_environment_switches_it_on(monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_STOP_AT_NAN", "1")
    monkeypatch.setattr(workspace.StopAtNaN, "is_on", None)
    with pytest.raises(Error, match="Log: It wrote 2 infinities"):
        workspace.RunNet(hidden_infinity())


@pytest.mark.parametrize(
    "use", [lambda net: net.Print("loss", []), lambda net: net.ConstantFill("loss", "seed")]
)
def test_a_loss_of_minus_infinity_counts_although_it_is_read(use):
    net = core.Net("likelihood")
    net.SumElements(net.Log("p"), "loss")
    use(net)
    workspace.FeedBlob("p", np.float32([0, 1]))
    with workspace.StopAtNaN(), pytest.raises(Error, match=r"^Log: "):
        workspace.RunNetOnce(net)
