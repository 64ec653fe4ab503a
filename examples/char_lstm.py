"""Train an LSTM on the characters of a text file, and let it write a sample."""

import argparse
import sys
from pathlib import Path

import numpy as np
from gpt import read_text

from blobgraph import brew, model_helper, optimizer, rnn_cell, workspace
from blobgraph.errors import Error, require

TEMPERATURE, REPORTS = 0.7, 10
SIZES = {
    "steps": (1000, "of training"),
    "batch": (16, "places in the text that are read side by side"),
    "context": (32, "characters of each in a step"),
    "width": (128, "of the model"),
    "layers": (2, "of the model"),
    "length": (300, "characters to write"),
}


def add_lstm(model: model_helper.ModelHelper, letters: int, options: argparse.Namespace):
    """From "tokens", [time, batch], to the scores of each next letter.

    Also returns the blob that each state starts from, with the one in which it ends.
    """
    width, widths = options.width, [options.width] * options.layers
    x = brew.embedding(model, "tokens", "letter", letters, width, ("GaussianFill", {"std": 1.0}))
    initial = [f"state{number}" for number in range(2 * options.layers)]
    states = rnn_cell.LSTM(
        model, x, None, initial, width, widths, "lstm", forget_bias=1, return_last_layer_only=False
    )
    scores = brew.fc(model, states[-4], "scores", width, letters, axis=2)
    return scores, dict(zip(initial, states[1::2]))


def carry_on(model: model_helper.ModelHelper, states: dict, batch: int, width: int) -> None:
    """Start from zeros, and let each run go on where the last one ended."""
    for first, last in states.items():
        workspace.FeedBlob(first, np.zeros((1, batch, width), np.float32))
        model.net.Copy(last, first)


def train(tokens: np.ndarray, letters: int, options: argparse.Namespace) -> None:
    model, steps = model_helper.ModelHelper(name="train"), options.steps
    scores, states = add_lstm(model, letters, options)
    _, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"], axis=2)
    model.AddGradientOperators([loss])
    optimizer.build_adamw(model, 5e-3, max_gradient_norm=1.0)
    carry_on(model, states, options.batch, options.width)
    model.param_init_net.set_rand_seed(options.seed)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["tokens", "label"], keep=[loss])

    starts = np.arange(options.batch) * len(tokens) // options.batch
    places, losses = np.arange(options.context + 1)[:, None] + starts, []
    for step in range(1, steps + 1):
        batch = tokens.take(places, mode="wrap")
        places += options.context
        workspace.FeedBlob("tokens", batch[:-1])
        workspace.FeedBlob("label", batch[1:])
        workspace.RunNet(model.net)
        losses.append(workspace.FetchBlob(loss))
        if step % max(steps // REPORTS, 1) == 0 or step == steps:
            print(f"step {step}/{steps}, loss {np.mean(losses):.3f}", flush=True)
            losses.clear()


def continued(prompt: list[int], letters: int, options: argparse.Namespace) -> list[int]:
    model = model_helper.ModelHelper(name="write", init_params=False)
    scores, states = add_lstm(model, letters, options)
    carry_on(model, states, 1, options.width)
    workspace.CreateNet(model.net, keep=[scores])
    rng, tokens, unread = np.random.default_rng(options.seed), list(prompt), prompt
    for _ in range(options.length):
        workspace.FeedBlob("tokens", np.int32(unread)[:, None])
        workspace.RunNet(model.net)
        last = workspace.FetchBlob(scores)[-1, 0]
        # The largest score after Gumbel noise is a draw from the softmax.
        unread = [int(np.argmax(last / TEMPERATURE + rng.gumbel(size=letters)))]
        tokens += unread
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="the file to learn from; the sample starts like it")
    parser.add_argument("--seed", type=int, default=0)
    for name, (default, meaning) in SIZES.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, help=f"{meaning} (default: {default})"
        )
    options = parser.parse_args()
    for name in SIZES:
        require(getattr(options, name) > 0, f"--{name} must be positive.")
    require(0 <= options.seed < 2**31, "--seed must lie from 0 to 2**31 - 1.")

    text = read_text(options.text)
    require(text, f'"{options.text}" is empty.')
    alphabet, tokens = np.unique(list(text), return_inverse=True)
    print(f"{len(text)} characters, {len(alphabet)} different ones")
    train(tokens.astype(np.int32), len(alphabet), options)
    print("\n" + "".join(alphabet[continued(list(tokens[:8]), len(alphabet), options)]))


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
