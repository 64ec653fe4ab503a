"""Label smoothing and ignored rows. In float32 the kernels run, and in float64 NumPy does."""

import numpy as np
import pytest

from blobgraph.errors import Error
from tests.support import assert_close, check_gradients, random, run_operator, single_operator

X, LABELS = 2 * random(2, 3, 5), np.int32([[4, -100, 0], [2, 2, -100]])
IGNORING = {"axis": -1, "ignore_index": -100}


def loss_and_gradient(inputs, **arguments):
    ws, net = single_operator("SoftmaxWithLoss", inputs, 2, **arguments)
    gradients = net.AddGradientOperators({"y1": "dloss"})
    ws.FeedBlob("dloss", np.ones((), inputs[0].dtype))
    ws.RunNetOnce(net)
    return ws.FetchBlobs(["y1", gradients["x0"]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_both_are_the_same_as_soft_labels_for_the_other_rows(dtype):
    x, counts = X.astype(dtype), LABELS >= 0
    hard = np.eye(5, dtype=dtype)[LABELS[counts]]
    loss, gradient = loss_and_gradient([x[counts], 0.75 * hard + 0.05], label_prob=1)
    x[~counts] = np.nan
    got_loss, got_gradient = loss_and_gradient([x, LABELS], label_smoothing=0.25, **IGNORING)
    assert_close(got_loss, loss)
    assert_close(got_gradient[counts], gradient)
    assert (got_gradient[~counts] == 0).all()
    smoothed = loss_and_gradient([x[counts], hard], label_prob=1, label_smoothing=0.25)
    assert_close(smoothed[0], loss)
    assert_close(smoothed[1], gradient)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_batch_that_is_all_ignored_has_no_loss(dtype):
    loss, gradient = loss_and_gradient([X.astype(dtype), np.full_like(LABELS, -100)], **IGNORING)
    assert loss == 0 and not gradient.any()


def test_the_gradient_with_weights():
    inputs = [X, LABELS, np.abs(random(6))]
    check_gradients("SoftmaxWithLoss", inputs, outputs=2, of=1, label_smoothing=0.3, **IGNORING)


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        (LABELS, {"ignore_index": 4}, "label -100, at position 1, is out of range"),
        (LABELS, {"label_smoothing": 1.5}, "label_smoothing=1.5 must lie from 0 to 1"),
        (X, {"label_prob": 1, "ignore_index": 0}, "ignore_index cannot apply"),
    ],
)
def test_what_is_refused(labels, arguments, message):
    with pytest.raises(Error, match=message):
        run_operator("SoftmaxWithLoss", [X, labels], 2, axis=-1, **arguments)
