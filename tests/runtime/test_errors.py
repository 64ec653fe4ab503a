"""Each mistake is refused with the operator, its blobs and shapes, the user's line and a fix."""

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.errors import BlobgraphWarning
from tests.support import random, run_operator

X, IMAGE, FILTERS, BIAS = random(2, 3), random(1, 4, 5, 5), random(6, 4, 3, 3), random(4)


def test_the_whole_message():
    net = core.Net("mistaken")
    net.FC(["pixels", "w", "b"], "scores")  # the guilty line
    for name, array in {"pixels": X, "w": random(4, 5), "b": BIAS}.items():
        workspace.FeedBlob(name, array)
    with pytest.raises(RuntimeError) as caught:
        workspace.RunNetOnce(net)
    complaint, inputs, outputs, in_net, origin = map(str.strip, str(caught.value).splitlines())
    assert complaint.startswith("FC: ") and complaint.endswith("dim_in must be 3.")
    assert inputs == 'inputs: "pixels" float32[2, 3], "w" float32[4, 5], "b" float32[4]'
    assert (outputs, in_net) == ('outputs: "scores"', f'net: "{net}"')
    assert origin.startswith(f"added at {__file__}:") and origin.endswith("# the guilty line")
    workspace.FeedBlob("w", random(4, 3))
    assert workspace.RunNetOnce(net)


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments", "message"),
    [
        ("FC", [X.astype(float), random(4, 3), BIAS], {}, r'"x0" is float64.*astype\(np.float32\)'),
        ("FC", [X, random(4, 3)], {}, "takes the inputs x, w, b, but was given 2"),
        ("FC", [X, random(4, 3), BIAS], {"axis": 2}, "axis=2 is out of range"),
        ("FC", [X, random(4, 3), BIAS], {"axis": 0.5}, '"axis" must be int'),
        ("Relu", [np.int32([1])], {}, "must hold floats"),
        ("Relu", ["text"], {}, "no tensor"),
        ("Conv", [IMAGE, FILTERS], {"stride": 0}, "`stride` must lie from 1"),
        ("Conv", [IMAGE, FILTERS], {"group": 4}, "group=4"),
        ("Conv", [IMAGE, FILTERS], {"kernel": 5}, "made for"),
        ("Conv", [IMAGE, FILTERS], {"dilation": 3}, "larger than the padded image"),
        ("Conv", [IMAGE, FILTERS], {"order": "CHWN"}, '"NCHW" or "NHWC"'),
        ("Conv", [IMAGE[:, :3], FILTERS], {}, "dim_in must be 3"),
        ("ConvGradient", [IMAGE, FILTERS, IMAGE], {}, "dy must have the shape"),
        ("MaxPool", [IMAGE], {}, "needs `kernel`"),
        ("MaxPool", [IMAGE], {"kernel": 2, "pad": 2}, "only padding"),
        ("XCorr", [IMAGE, FILTERS[:1, :3]], {}, "multiple"),
        ("XCorrDepthwise", [IMAGE, FILTERS], {}, "same batch size"),
        ("Add", [X, BIAS], {}, "do not broadcast"),
        ("Sum", [X, X.T], {}, "must have the shape"),
        ("LabelCrossEntropy", [X, np.int32([0, -1])], {}, "label -1, at position 1"),
        ("LabelCrossEntropy", [X, np.float32([0, 1])], {}, r"astype\(np.int32\)"),
        ("Accuracy", [X, np.eye(2, 3, dtype="i4")], {}, "argmax"),
        ("Gather", [X, np.int32([2])], {}, "index 2"),
        ("Reshape", [X], {"shape": [4, -1], "outputs": 2}, "do not fit"),
        ("ConstantFill", [], {"shape": [2**32, 2**32]}, "past the limit"),
        ("ConstantFill", [], {"shape": [-1]}, "negative"),
        ("GivenTensorFill", [], {"shape": [3], "values": [1.0]}, "needs 3 values"),
        ("SpatialBN", [IMAGE, *[BIAS] * 4], {}, 'needs the argument "is_test"'),
        (
            "LearningRate",
            [np.int64([0])],
            {"base_lr": 1.0, "policy": "stpe"},
            'Did you mean "step"',
        ),
        ("LearningRate", [np.int64([0])], {"base_lr": 1.0, "policy": "exp"}, '"gamma"'),
    ],
)
def test_bad_input(op_type, inputs, arguments, message):
    with pytest.raises(RuntimeError, match=f"(?s)^{op_type}: .*{message}.*added at .*support.py"):
        run_operator(op_type, inputs, **arguments)


def test_missing_blobs_are_all_listed_with_a_suggestion():
    net = core.Net("hungry")
    net.FC(["data", "w", "b"], "y")
    workspace.FeedBlob("gpu_0/data", X)
    with pytest.raises(RuntimeError, match=r'(?s)FC.*"data", "w", "b".*Did you mean "gpu_0/data"'):
        workspace.CreateNet(net)
    workspace.CreateNet(net, input_blobs=["data", "w", "b"])
    with pytest.raises(
        RuntimeError, match=r'(?s)FC: Blob "data" exists, but holds nothing.*test_errors'
    ):
        workspace.RunNet(net)


def test_an_unknown_operator_in_a_netdef():
    with pytest.raises(RuntimeError, match=r'(?s)"Sigmod".*Did you mean "Sigmoid".*test_errors'):
        workspace.RunOperatorOnce(core.CreateOperator("Sigmod", "x", "y"))


def test_a_failed_run_leaves_no_garbage_to_fetch():
    net = core.Net("failing")
    net.AveragedLoss(net.LabelCrossEntropy(["x", "label"]), "loss")
    workspace.FeedBlob("x", X)
    workspace.FeedBlob("label", np.int32([0, 3]))
    workspace.CreateNet(net)
    with pytest.warns(BlobgraphWarning, match="label 3"):
        assert not workspace.RunNet(net, allow_fail=True)
    assert workspace.FetchBlob("loss").startswith(b"loss, an empty blob")


@pytest.mark.parametrize("value", [None, [[1], [1, 2]], np.uint64([1]), np.array([1j]), {"a": 1}])
def test_what_cannot_be_fed(value):
    with pytest.raises(RuntimeError, match='Blob "odd"'):
        workspace.FeedBlob("odd", value)
    assert not workspace.HasBlob("odd")
