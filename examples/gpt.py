"""Train a small GPT on the characters of a text file, and let it write a sample."""

import argparse
import codecs
import sys
from pathlib import Path

import numpy as np

from blobgraph import brew, core, model_helper, optimizer, workspace
from blobgraph.errors import Error, require
from blobgraph.files import naming

HEADS, TEMPERATURE, REPORTS = 4, 0.8, 10
SIZES = {
    "steps": (1000, "of training"),
    "batch": (16, "pieces of text in a step"),
    "context": (64, "characters that the model sees at once"),
    "width": (128, f"of the model, a multiple of {HEADS}"),
    "layers": (3, "of the model"),
    "length": (300, "characters to write"),
}


def read_text(path: Path) -> str:
    with naming("read the text", path):
        with path.open("rb") as file:
            is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        try:
            text = path.read_text("utf-16" if is_wide else "utf-8-sig")
        except UnicodeError:
            text = "\0"
        require("\0" not in text, "It is not text in UTF-8 or marked UTF-16. Save it as UTF-8.")
    return text


def add_block(model: model_helper.ModelHelper, x: core.BlobReference, width: int):
    y = brew.rms_norm(model, x, "attention_norm", width)
    y = brew.attention(model, y, "attention", width, HEADS, causal=True)
    x = model.Add([x, y], "attended")
    y = brew.fc(model, brew.rms_norm(model, x, "mlp_norm", width), "up", width, 4 * width, axis=2)
    y = brew.fc(model, brew.gelu(model, y, "gelu"), "down", 4 * width, width, axis=2)
    return model.Add([x, y], "out")


def add_gpt(model: model_helper.ModelHelper, letters: int, options: argparse.Namespace):
    """From "tokens" and "positions", both [batch, length], to the scores of each next letter."""
    width = options.width
    what = brew.embedding(model, "tokens", "letter", letters, width)
    where = brew.embedding(model, "positions", "position", options.context, width)
    x = model.Add([what, where], "embedded")
    for number in range(options.layers):
        with core.NameScope(f"block{number}"):
            x = add_block(model, x, width)
    return brew.fc(model, brew.rms_norm(model, x, "norm", width), "scores", width, letters, axis=2)


def feed(tokens: np.ndarray) -> None:
    workspace.FeedBlob("tokens", tokens)
    workspace.FeedBlob("positions", np.indices(tokens.shape, np.int32)[1])


def train(tokens: np.ndarray, letters: int, options: argparse.Namespace) -> None:
    model, steps = model_helper.ModelHelper(name="train"), options.steps
    scores = add_gpt(model, letters, options)
    _, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"], axis=2)
    model.AddGradientOperators([loss])
    schedule = {"num_iter": steps // 20, "max_iter": steps, "end_multiplier": 0.1}
    optimizer.build_adamw(
        model, 3e-3, weight_decay=0.1, max_gradient_norm=1.0, policy="warmupCosine", **schedule
    )
    model.param_init_net.set_rand_seed(options.seed)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["tokens", "positions", "label"], keep=[loss])

    pieces = np.lib.stride_tricks.sliding_window_view(tokens, options.context + 1)
    rng, losses = np.random.default_rng(options.seed), []
    for step in range(1, steps + 1):
        batch = pieces[rng.integers(len(pieces), size=options.batch)]
        feed(batch[:, :-1])
        workspace.FeedBlob("label", batch[:, 1:])
        workspace.RunNet(model.net)
        losses.append(workspace.FetchBlob(loss))
        if step % max(steps // REPORTS, 1) == 0 or step == steps:
            print(f"step {step}/{steps}, loss {np.mean(losses):.3f}", flush=True)
            losses.clear()


def continued(prompt: list[int], letters: int, options: argparse.Namespace) -> list[int]:
    model = model_helper.ModelHelper(name="write", init_params=False)
    scores = add_gpt(model, letters, options)
    workspace.CreateNet(model.net, keep=[scores])
    rng, tokens = np.random.default_rng(options.seed), list(prompt)
    for _ in range(options.length):
        # No token sees a later one, so padding on the right is harmless and keeps to one shape.
        seen = tokens[-options.context :]
        feed(np.int32([seen + [0] * (options.context - len(seen))]))
        workspace.RunNet(model.net)
        last = workspace.FetchBlob(scores)[0, len(seen) - 1]
        # The largest score after Gumbel noise is a draw from the softmax.
        tokens.append(int(np.argmax(last / TEMPERATURE + rng.gumbel(size=letters))))
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="the file to learn from")
    parser.add_argument("--prompt", help="how the sample starts (default: as the text does)")
    parser.add_argument("--seed", type=int, default=0)
    for name, (default, meaning) in SIZES.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, help=f"{meaning} (default: {default})"
        )
    options = parser.parse_args()
    for name in SIZES:
        require(getattr(options, name) > 0, f"--{name} must be positive.")
    require(options.width % HEADS == 0, f"--width must be a multiple of {HEADS}.")
    require(0 <= options.seed < 2**31, "--seed must lie from 0 to 2**31 - 1.")

    text = read_text(options.text)
    require(
        len(text) > options.context,
        f'"{options.text}" has {len(text)} characters, but needs more than --context, which is '
        f"{options.context}.",
    )
    alphabet, prompt = sorted(set(text)), options.prompt or text[0]
    numbers = {letter: number for number, letter in enumerate(alphabet)}
    unknown = sorted(set(prompt) - numbers.keys())
    require(not unknown, f'--prompt has {unknown}, which "{options.text}" lacks. Leave those out.')

    print(f"{len(text)} characters, {len(alphabet)} different ones")
    train(np.int32([numbers[letter] for letter in text]), len(alphabet), options)
    sample = continued([numbers[letter] for letter in prompt], len(alphabet), options)
    print("\n" + "".join(alphabet[number] for number in sample))


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
