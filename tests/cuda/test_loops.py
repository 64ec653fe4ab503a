"""Loops on the GPU, against the CPU."""

import numpy as np
import pytest

from blobgraph import core, model_helper, rnn_cell
from blobgraph.errors import Error
from blobgraph.workspace import Workspace
from tests.cuda.support import CPU, GPU
from tests.ops.test_loops import trained
from tests.recurrent.test_networks import looped
from tests.support import assert_close, random

pytestmark = pytest.mark.usefixtures("cupy")


@pytest.mark.parametrize("batch", [3, 8], ids=["steps lie unaligned", "steps lie aligned"])
def test_an_lstm_with_changing_lengths(batch):
    results = []
    for device in CPU, GPU:
        ws, model = Workspace(), model_helper.ModelHelper("lstm")
        with core.DeviceScope(device):
            hidden, *_ = rnn_cell.LSTM(model, "x", "lengths", None, 2, 8, "rnn")
            gradients = model.AddGradientOperators([model.net.SumSqrElements(hidden)])
            ws.RunNetOnce(model.param_init_net)
            for seed, name in enumerate(model.params):
                ws.FeedBlob(name, random(*ws.FetchBlob(name).shape, seed=seed))
            ws.CreateNet(model.net, input_blobs=["x", "lengths"])
            for steps in 3, 2, 4:
                ws.FeedBlob("x", random(steps, batch, 2))
                ws.FeedBlob("lengths", np.arange(batch, dtype=np.int32))
                ws.RunNet(model.net, 2)
                results += ws.FetchBlobs([hidden, *(gradients[name] for name in model.params)])
    for want, got in zip(results, results[len(results) // 2 :]):
        assert_close(got, want, 1e-4)


def test_a_bad_index_in_a_middle_step_is_named():
    with core.DeviceScope(GPU):
        ws, net = looped(lambda s: s.Gather(["x", s.Gather(["ids", "timestep"])], "new"))
    ws.FeedBlob("ids", np.int32([0, 7, 1, 3]))
    with pytest.raises(Error, match=r"Gather: .*7"):
        ws.RunNetOnce(net)


def test_a_while_loop_and_its_gradient():
    with core.DeviceScope(GPU):
        run = trained()
    for rounds in 6, 3:
        for got, want in zip(run(rounds), trained(rounds)(rounds), strict=True):
            assert_close(got, want, 1e-4)
