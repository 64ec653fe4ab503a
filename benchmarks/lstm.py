"""Training a two-layer LSTM on batches whose length changes. Real Caffe2 imports this too."""

import numpy as np

BATCH, WIDTH, CLASSES = 32, 256, 64
LENGTHS = [20 + 14 * step % 32 for step in range(16)]
RATE = 0.1


def inputs():
    """Names and arrays: the initial state, a batch for each length, and the first once more."""
    rng = np.random.RandomState(0)
    yield "zeros", np.zeros((1, BATCH, WIDTH), np.float32)
    for suffix, length in [*zip(LENGTHS, LENGTHS), ("", LENGTHS[0])]:
        yield f"data{suffix}", rng.randn(length, BATCH, WIDTH).astype(np.float32)
        yield f"label{suffix}", rng.randint(CLASSES, size=length * BATCH).astype(np.int32)


def add_training(model, brew, rnn_cell, optimizer):
    """It takes the modules of blobgraph or of Caffe2."""
    states = [model.net.Copy("zeros", f"state{number}") for number in range(4)]
    hidden, *_ = rnn_cell.LSTM(model, "data", None, states, WIDTH, [WIDTH, WIDTH], "lstm")
    scores = brew.fc(model, hidden, "scores", WIDTH, CLASSES, axis=2)
    rows, _ = model.net.Reshape(scores, ["rows", "shape"], shape=[-1, CLASSES])
    _, loss = model.net.SoftmaxWithLoss([rows, "label"], ["softmax", "loss"])
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, RATE)
