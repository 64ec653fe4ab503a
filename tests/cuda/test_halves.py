"""float32 kernels that serve float16 and bfloat16."""

import pytest

from blobgraph.workspace import Workspace
from tests import half_nets, indexed_cases
from tests.cuda.support import GPU, at_length, operator_on_gpu, placements
from tests.half_casts import HALVES
from tests.support import random

pytestmark = pytest.mark.usefixtures("cupy")
FLOAT16, BFLOAT16 = HALVES


@pytest.mark.parametrize("family", [indexed_cases.bags, indexed_cases.updates])
def test_tables(family):
    half_nets.check_indexed_operators(GPU, "cuda", BFLOAT16, family, seed=1)


def test_training():
    half_nets.check_training(GPU, FLOAT16, half_nets.convolutions, keeps_all=False)


@at_length
def test_training_a_transformer():
    half_nets.check_training(GPU, BFLOAT16, half_nets.small_transformer, keeps_all=False)


def test_a_random_fill():
    ws, net = operator_on_gpu("GaussianFill", [], shape=[1000], mean=3.0, dtype="float16")
    assert placements(ws, net) == [("GaussianFill", "cuda")]
    ws.RunNet(net)
    y = ws.FetchBlob("y0")
    assert (y.dtype, y.mean(dtype=float)) == (FLOAT16, pytest.approx(3, abs=0.2))


def test_bfloat16_goes_to_cupy_and_back():
    ws, x = Workspace(), random(3, 4, dtype=BFLOAT16)
    ws.FeedBlob("x", x, GPU)
    ws.FeedBlob("y", ws.FetchCupy("x"), GPU)
    assert (ws.FetchBlob("y").dtype, ws.FetchBlob("y").tobytes()) == (BFLOAT16, x.tobytes())
