"""Embedding, attention, RMS norm and Gelu, against their formulas in float64."""

import numpy as np
import pytest

from blobgraph import brew, core, workspace
from blobgraph.errors import Error
from blobgraph.model_helper import ModelHelper
from tests.onnx_export.support import check_export
from tests.support import assert_close, check_gradients, dense_gradient, random, run_operator
from tests.train.nets import names

WIDTH, HEADS = 6, 2


def random_parameters(model, dtype=np.float32):
    shapes = {name: model.get_param_info(name).shape for name in names(model.params)}
    return {n: random(*s, seed=at, dtype=dtype) / 2 for at, (n, s) in enumerate(shapes.items())}


def run(model, blobs):
    for name, array in blobs.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(model.net)


def attend(blobs, causal=False, mask=None, score_bias=None, context="x"):
    """One query of one head at a time."""

    def linear(x, name):
        return np.float64(x) @ blobs[f"{name}_w"].T + blobs[f"{name}_b"]

    q, k, v = (
        linear(blobs["x"], "y_q"),
        linear(blobs[context], "y_k"),
        linear(blobs[context], "y_v"),
    )
    mixed, width = np.zeros_like(q), WIDTH // HEADS
    for sample, token, head in np.ndindex(*q.shape[:2], HEADS):
        part = slice(head * width, (head + 1) * width)
        scores = k[sample, :, part] @ q[sample, token, part] / np.sqrt(width)
        weights = np.exp(scores + (blobs[score_bias][head, token] if score_bias else 0))
        if mask:
            weights *= blobs[mask][sample]
        if causal:
            weights[token + k.shape[1] - q.shape[1] + 1 :] = 0
        mixed[sample, token, part] = weights @ v[sample, :, part] / weights.sum()
    return linear(mixed, "y")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True},
        {"mask": "present", "context": "memory"},
        {"causal": True, "mask": "present", "score_bias": "offsets", "context": "memory"},
    ],
    ids=" ".join,
)
def test_attention_at_any_batch_size_and_length(options):
    model = ModelHelper("attending")
    brew.attention(model, "x", "y", WIDTH, HEADS, **options)
    for batch, queries, keys in (2, 3, 5), (1, 4, 4):
        present = random(batch, keys) > -0.5
        present[:, 0], present[0, 1] = True, False
        blobs = random_parameters(model) | {
            "x": random(batch, queries, WIDTH),
            "memory": random(batch, keys, WIDTH, seed=1),
            "offsets": random(HEADS, queries, keys),
            "present": present,
        }
        run(model, blobs)
        assert_close(workspace.FetchBlob("y"), attend(blobs, **options))


def test_padding_on_the_left_changes_no_other_token():
    model, x = ModelHelper("padded"), random(1, 5, WIDTH)
    brew.attention(model, "x", "y", WIDTH, HEADS, causal=True, mask="present")
    blobs = random_parameters(model)
    run(model, blobs | {"x": x, "present": np.int64([[0, 0, 1, 1, 1]])})
    assert np.isfinite(workspace.FetchBlob("y")).all()
    assert_close(workspace.FetchBlob("y")[:, 2:], attend(blobs | {"x": x[:, 2:]}, causal=True))


def language_model():
    model = ModelHelper("language")
    x = brew.embedding(model, "tokens", "embedded", 7, WIDTH)
    x = brew.attention(
        model, brew.rms_norm(model, x, "normal", WIDTH), "y", WIDTH, HEADS, True, "present"
    )
    scores = brew.fc(model, brew.gelu(model, x, "bent"), "scores", WIDTH, 7, axis=2)
    how = {"axis": 2, "label_smoothing": 0.1, "ignore_index": -100}
    model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"], **how)
    return model


def batch_of(rows):
    tokens = np.random.default_rng(rows).integers(0, 7, (rows, 5))
    present = np.int32(np.arange(4) >= np.arange(rows)[:, None] % 3)
    label = np.where(present, tokens[:, 1:], -100)
    return {"tokens": tokens[:, :-1], "present": present, "label": label}


def test_the_gradients_of_a_language_model():
    model = language_model()
    gradients = model.AddGradientOperators({"loss": "dloss"})
    assert isinstance(gradients["embedded_w"], core.GradientSlice)
    parameters = random_parameters(model, np.float64)
    run(model, parameters | batch_of(3) | {"dloss": np.ones(())})
    found = {n: dense_gradient(workspace, gradients[n], p) for n, p in parameters.items()}
    for name, parameter in parameters.items():
        step, losses = 1e-6 * random(*parameter.shape, seed=99, dtype=np.float64), []
        for sign in 1, -1:
            run(model, parameters | {name: parameter + sign * step})
            losses.append(workspace.FetchBlob("loss"))
        measured = (losses[0] - losses[1]) / 2
        assert np.sum(found[name] * step) == pytest.approx(measured, rel=1e-5, abs=1e-14)


def test_a_language_model_exports_to_onnx():
    model = language_model()
    check_export(
        model.net, random_parameters(model), [batch_of(2), batch_of(5)], ["scores", "loss"]
    )


def test_an_embeddings_gradient_can_be_dense():
    model = ModelHelper("dense")
    rows = brew.embedding(model, "tokens", "rows", 3, 2, dense_gradient=True)
    gradients = model.AddGradientOperators([model.SumElements(rows, "loss")])
    run(model, random_parameters(model) | {"tokens": np.int32([[2, 0, 2]])})
    assert workspace.FetchBlob(gradients["rows_w"]).tolist() == [[1, 1], [0, 0], [2, 2]]


def test_layers_within_a_name_scope():
    with core.NameScope("left"):
        scoped = language_model()
    assert names(scoped.params) == [f"left/{name}" for name in language_model().params]


@pytest.mark.parametrize("axis", [1, -1])
def test_rms_norm(axis):
    x = random(2, 3, 4)
    scale, axes = random(*x.shape[axis:]), tuple(range(axis % 3, 3))
    want = scale * x / np.sqrt(np.mean(np.float64(x) ** 2, axes, keepdims=True) + 0.25)
    assert_close(run_operator("RMSNorm", [x, scale], axis=axis, eps=0.25), want)
    check_gradients("RMSNorm", [x, scale, scale], (0, 1, 2), outputs=2, axis=axis, eps=0.25)


@pytest.mark.parametrize("x", [np.float16([[1024, -1024]]), np.float32([[2**90, -(2**90)]])])
def test_rms_norm_where_the_squares_would_overflow(x):
    assert run_operator("RMSNorm", [x, np.array([1, 2], x.dtype)]).tolist() == [[1, -2]]


@pytest.mark.parametrize(
    ("options", "present", "message"),
    [
        ({"heads": 4}, np.ones((2, 3), bool), "heads=4 must be positive and divide dim_in=6"),
        ({"mask": "present"}, np.zeros((2, 3), np.float32), "booleans or integers, 0 for padding"),
        ({"mask": "present"}, np.ones((3, 3), bool), r"mask must have the shape \[2, 3\]"),
        ({"causal": True, "context": "present"}, random(2, 2, WIDTH), "3 queries, but only 2 keys"),
    ],
)
def test_what_attention_refuses(options, present, message):
    model = ModelHelper("wrong")
    with pytest.raises(Error, match=message):
        brew.attention(model, "x", "y", WIDTH, **{"heads": HEADS} | options)
        run(model, random_parameters(model) | {"x": random(2, 3, WIDTH), "present": present})
