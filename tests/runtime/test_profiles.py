import numpy as np
import pytest

from blobgraph import cli, core, workspace


@pytest.fixture
def command(tmp_path):
    init, net = core.Net("init"), core.Net("deploy")
    init.ConstantFill([], "data", shape=[1])  # a placeholder, as in exported models
    net.Relu("data", "y")
    for name, each in (("init", init), ("net", net)):
        (tmp_path / f"{name}.pbtxt").write_text(str(each.Proto()))
    return ["profile", str(tmp_path / "net.pbtxt"), "--init", str(tmp_path / "init.pbtxt")]


def test_a_misspelt_input_does_not_time_the_placeholder(command, capsys):
    assert cli.main([*command, "--shape", "date=8,3"]) == 1
    assert 'no input "date". Did you mean "data"' in capsys.readouterr().err
    assert cli.main([*command, "--shape", "data=8,3"]) == 0
    assert "Relu y" in capsys.readouterr().out


@pytest.mark.parametrize("dtype", ["str", "U3", "object", "complex64"])
def test_made_up_inputs_are_real_numbers(command, capsys, dtype):
    with pytest.raises(SystemExit):
        cli.main([*command, "--shape", f"data=8:{dtype}"])
    assert "label=8:int32" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("runs", "named"), [((1, 1e2), "timed"), ((1, 0), "timed"), ((-1, 1), "warm-up")]
)
def test_counts_of_runs_are_checked(runs, named):
    net = core.Net("small")
    net.Relu("x", "y")
    workspace.FeedBlob("x", np.float32([1]))
    workspace.CreateNet(net)
    with pytest.raises(RuntimeError, match=f"{named} runs must be a whole number"):
        workspace.BenchmarkNet(net, *runs)
    assert len(workspace.BenchmarkNet(net, np.int64(1), np.int32(2), True)) == 2
