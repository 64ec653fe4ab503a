"""A step of fine-tuning MiniLM as a classifier: imported from ONNX, against PyTorch's own model.

    python -m benchmarks.fine_tuning [--threads N] [--batch N] [--length N] [--mean]

Both use AdamW and no dropout, and the gradients must agree. It needs torch and transformers.
The classifier reads the first token, which lets blobgraph leave out most of the last layer. With
--mean it reads the mean of all tokens.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.race import PAUSE_SECONDS, PEER_ENVIRONMENT, duration

CLASSES, WIDTH, RATE, TOLERANCE = 4, 384, 2e-5, 1e-3

Arrays = dict[str, np.ndarray]
Pairs = list[tuple[np.ndarray, np.ndarray]]
"""Each parameter's value and gradient."""


def make_batch(size: int, length: int) -> tuple[Arrays, np.ndarray, np.ndarray]:
    """The model's inputs, the labels and the classifier's weights."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(length // 2, length + 1, (size, 1))
    inputs = {
        "input_ids": rng.integers(1000, 30000, (size, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
        "token_type_ids": np.zeros((size, length), np.int64),
    }
    head = rng.standard_normal((CLASSES, WIDTH), np.float32) / 20
    return inputs, rng.integers(CLASSES, size=size), head


def ours(
    inputs: Arrays, labels: np.ndarray, head: np.ndarray, mean: bool
) -> tuple[Callable[[], Any], Pairs]:
    from huggingface_hub import hf_hub_download

    from blobgraph import brew, optimizer, workspace
    from blobgraph.utils import load_trainable_model

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = load_trainable_model(path)
    if mean:
        model.net.ReduceMean("last_hidden_state", "pooled", axes=[1])
    else:
        model.net.Slice("last_hidden_state", "pooled", starts=[0, 0], ends=[-1, 1])
    scores = brew.fc(model, "pooled", "scores", WIDTH, CLASSES)
    _, loss = model.net.SoftmaxWithLoss([scores, "labels"], ["probabilities", "loss"])
    model.AddGradientOperators([loss])
    backward = model.net.Clone("backward")
    optimizer.build_adamw(model, RATE)
    workspace.RunNetOnce(model.param_init_net)
    for name, array in (inputs | {"labels": labels.astype(np.int32), "scores_w": head}).items():
        workspace.FeedBlob(name, array)

    gradients = {str(name): str(gradient) for name, gradient in model.param_to_grad.items()}
    workspace.CreateNet(backward, keep=gradients.values())
    workspace.RunNet(backward)
    pairs = [(workspace.FetchBlob(n), workspace.FetchBlob(g)) for n, g in gradients.items()]
    workspace.CreateNet(model.net, keep=[loss])
    return lambda: workspace.RunNet(model.net), pairs


def theirs(
    inputs: Arrays, labels: np.ndarray, head: np.ndarray, mean: bool
) -> tuple[Callable[[], Any], Pairs]:
    import torch
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False).eval()
    classifier = torch.nn.Linear(WIDTH, CLASSES)
    classifier.weight.data, classifier.bias.data = torch.tensor(head), torch.zeros(CLASSES)
    parameters = [*model.parameters(), *classifier.parameters()]
    solver = torch.optim.AdamW(parameters, RATE, fused=True)
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}

    def differentiate() -> None:
        solver.zero_grad()
        states = model(**tensors).last_hidden_state
        scores = classifier(states.mean(1) if mean else states[:, 0])
        torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels)).backward()

    differentiate()
    pairs = [(p.detach().numpy().copy(), p.grad.numpy().copy()) for p in parameters]
    return lambda: (differentiate(), solver.step()), pairs


def largest_error(mine: Pairs, other: Pairs) -> float:
    """The exporter has renamed and transposed some weights, so they are matched by value."""
    candidates = [*mine, *((value.T, gradient.T) for value, gradient in mine)]
    floor = 1e-3 * max(np.abs(gradient).max() for _, gradient in other)  # some are only noise
    errors = []
    for value, wanted in other:
        got = next(g for v, g in candidates if v.shape == value.shape and np.allclose(v, value))
        errors.append(np.abs(got - wanted).max() / max(np.abs(wanted).max(), floor))
    return float(max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in ("--threads", 1), ("--batch", 16), ("--length", 64), ("--turns", 8):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--mean", action="store_true")
    options = parser.parse_args()
    counts = dict.fromkeys(["BLOBGRAPH_NUM_THREADS", "OMP_NUM_THREADS"], str(options.threads))
    wanted = PEER_ENVIRONMENT | counts | {"BLOBGRAPH_DEVICE": "cpu"}
    if not wanted.items() <= os.environ.items():  # the allocator reads its settings at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | wanted)

    batch = *make_batch(options.batch, options.length), options.mean
    (step, mine), (other_step, other) = ours(*batch), theirs(*batch)
    error = largest_error(mine, other)
    print(f"The gradients of {len(other)} parameters differ by at most {error:.1e}.")
    clock, best = time.process_time if options.threads == 1 else time.perf_counter, [np.inf] * 2
    for _ in range(options.turns):
        for at, run in enumerate((step, other_step)):
            time.sleep(PAUSE_SECONDS)
            start = clock()
            run()
            best[at] = min(best[at], clock() - start)
    print(f"blobgraph {duration(best[0])}, PyTorch {duration(best[1])}: {best[1] / best[0]:.2f}")
    return int(error > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
