"""The expected lines and numbers are those that Caffe2 gives."""

from pathlib import Path

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.errors import Error
from tests.io.support import run


@pytest.mark.parametrize(
    ("array", "line"),
    [
        (
            np.float32([[1e-7, 123456789], [1 / 3, 5]]),
            "float. Dims: (2,2,): 1e-07,1.23457e+08,0.333333",
        ),
        (np.array(3, np.int64), "long int. Dims: (): 3"),
        (np.array([True]), "bool. Dims: (1,): 1"),
        (np.array(["x", "y"]), "std::basic_string<char>. Dims: (2,): x,y"),
        (np.float32([]), "float. Dims: (0,): "),
    ],
)
def test_print(array, line, capsys):
    workspace.FeedBlob("x", array)
    run("Print", "x", [], limit=3)
    assert capsys.readouterr().err == f"Tensor x of type {line}\n"


def test_log_starts_anew_and_grows():
    workspace.ResetWorkspace("root")
    net = core.Net("net")
    net.Print("gpu_0/i", [], every_n=2, to_file=1)
    net.Add(["gpu_0/i", "gpu_0/i"], "gpu_0/i")
    for _ in range(2):
        workspace.FeedBlob("gpu_0/i", np.int32([1]))
        workspace.CreateNet(net, overwrite=True)
        workspace.RunNet(net, 5)
    lines = [f"Tensor gpu_0/i of type int. Dims: (1,): {i}" for i in (1, 4, 16)]
    assert Path("root/gpu_0/i.log").read_text().splitlines() == lines


def test_log_stays_in_the_root_folder():
    workspace.ResetWorkspace("root")
    workspace.FeedBlob("../x", [1])
    with pytest.raises(Error, match="outside"):
        run("Print", "../x", [], to_file=1)


def test_summarize():
    workspace.FeedBlob("x", np.float32([1, 2, 4.5]))
    run("Summarize", "x", [], to_file=1)
    assert Path("x.summary").read_text() == "1 4.5 2.5 1.80278\n"
    workspace.FeedBlob("x", np.float32([3]))
    run("Summarize", "x", "summary")
    assert workspace.FetchBlob("summary").tolist() == [3, 3, 3, 0]
