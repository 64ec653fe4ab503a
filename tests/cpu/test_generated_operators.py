"""Operators whose kernels are generated, in the forms that take most care to trace."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.errors import Error
from blobgraph.workspace import Workspace
from tests.cpu.compare import compare_operator
from tests.support import random, run_operator

IMAGE, ROWS, COUNT = random(2, 6, 5, 7), random(5, 19), np.float32([3])
LENGTHS = np.int32([0, 19, 3, 16, 1])
ROIS = np.float32([[1, 2, 3, 40, 30], [0, 5, 5, 9, 70], [1, 0, 0, 1, 1]])
IMAGE_INFO = np.float32([[60, 50, 2], [33, 47, 0.5]])


def labels(*shape, end):
    return np.random.default_rng(0).integers(-1, end, shape, np.int32)


def case(op_type, *inputs, **arguments):
    return pytest.param(op_type, inputs, arguments, id=op_type)


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments"),
    [
        case("CosineSimilarity", ROWS, random(5, 19, seed=1)),
        case("Normalize", IMAGE, axis=1),
        case("ReduceBackMean", ROWS, LENGTHS),
        case("ReduceFrontMax", ROWS.T.copy(), LENGTHS.clip(1)),
        case("PadImage", IMAGE, pads=[2, -1, -3, 4], value=1.5),
        case("PadImage", IMAGE, pads=[-6, 0, 3, 0], value=1.5, of=None),
        case("SpaceToBatch", IMAGE, pads=[1, 0, 0, 1]),
        case("Im2Col", IMAGE, kernel=3, stride=2, pad=1, of=None),
        case("SpatialNarrowAs", IMAGE, random(2, 3, 4)),
        case("SigmoidCrossEntropyWithLogits", ROWS, abs(ROWS) / 4),
        case("SigmoidFocalLoss", IMAGE, labels(2, 2, 5, 7, end=4), COUNT, num_classes=3, gamma=2.0),
        case("SoftmaxFocalLoss", IMAGE, labels(2, 2, 5, 7, end=3), COUNT, num_classes=3, outputs=2),
        case("SpatialSoftmaxWithLoss", IMAGE, labels(2, 5, 7, end=6), outputs=2, of=1),
        case("BBoxTransform", ROIS, random(3, 8), IMAGE_INFO, outputs=2, of=None),
        case("ConstantFill", ROWS, COUNT, of=None),
        *(
            case(
                "Adam",
                ROWS,
                ROWS / 2,
                ROWS**2,
                -ROWS,
                COUNT,
                done,
                enableRAdam=1,
                outputs=4,
                of=None,
            )
            for done in (np.int64([0]), np.int64([4]), np.int64([5]), np.int64([1000]))
        ),
    ],
)
def test_the_kernel_agrees_with_float64(op_type, inputs, arguments):
    assert set(compare_operator(op_type, inputs, **arguments)) == {"cpu generated"}


@pytest.mark.parametrize(
    ("op_type", "inputs", "complaint"),
    [
        ("ReduceBackSum", [ROWS, LENGTHS + 1], "length 20, at position 1"),
        ("SigmoidCrossEntropyLoss", [ROWS[:, 0], LENGTHS], "label 19, at position 1"),
        ("BBoxTransform", [ROIS, random(3, 4), IMAGE_INFO[:1]], "RoI 0 is said to lie in image 1"),
        ("Adam", [*[ROWS**2] * 4, COUNT, np.int64([-2])], "iteration -2 is negative"),
    ],
)
def test_a_kernel_that_refuses_gives_the_operators_message(op_type, inputs, complaint):
    with pytest.raises(Error, match=complaint):
        run_operator(op_type, inputs, outputs=3 if op_type == "Adam" else 1)


def test_the_message_is_right_for_an_input_that_is_a_view():
    ws, net = Workspace(), core.Net("viewing")
    ws.FeedBlob("x", ROWS[:4])
    ws.FeedBlob("lengths", LENGTHS + 1)
    net.ReduceBackSum(["x", net.Slice("lengths", "some", starts=[1], ends=[5])], "y")
    ws.CreateNet(net, keep=["y"])
    with pytest.raises(Error, match="length 20, at position 0"):
        ws.RunNet(net)
