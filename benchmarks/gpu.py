"""Time blobgraph on a GPU beside eager and graphed PyTorch, in float32 and in lower precisions."""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from benchmarks import works
from benchmarks.architectures import Architecture, transformer
from benchmarks.race import ROOT, duration
from blobgraph import core
from blobgraph.backends.selection import default_device
from blobgraph.proto import caffe2_pb2
from blobgraph.workspace import Workspace

SAMPLE_SECONDS, SAMPLES = 0.05, 7
STEPS_BEFORE_COMPARING = 3
LAYOUTS = ("contiguous", "channels-last")
TRANSFORMER = Architecture("Transformer encoder, 512 tokens", transformer, (512, 768), 1, 32)


class Mode(NamedTuple):
    """Our precision, and what PyTorch may do."""

    precision: str
    tolerance: float
    tf32_convolutions: bool = True
    tf32_products: bool = False
    autocast: bool = False


MODES = {
    "float32": Mode("float32", 2e-3, tf32_convolutions=False),
    "tf32, against PyTorch's defaults": Mode("tf32", 5e-2),
    "tf32": Mode("tf32", 5e-2, tf32_products=True),
    "bfloat16, against autocast": Mode("bfloat16", 2e-1, autocast=True),
    "float16, against autocast": Mode("float16", 5e-2, autocast=True),
}
IN_ALL_MODES = "resnet50", "resnet50-train", "transformer", "transformer-train"
"""The other works are timed in float32 and against PyTorch's defaults."""

# Each with its targets against eager and against graphed PyTorch.
WORKS = {
    "intro": (works.WORKS["intro"], 5, 1.0),
    "lenet": (works.WORKS["lenet"], 5, 1.0),
    "xcorr-train": (
        works.Work(
            "Depthwise correlation, batch 28, both gradients", partial(works.correlation, True)
        ),
        3,
        3,
    ),
    "resnet50": (works.WORKS["resnet50"], 2.5, 1.1),
    "siamrpn": (works.WORKS["siamrpn"], 2.5, 1.1),
    "resnet50-train": (
        works.Work("ResNet-50, training step, batch 64", partial(works.resnet50_training, 64)),
        1.0,
        None,
    ),
    "transformer": (
        works.Work(f"{TRANSFORMER.title}, batch 1", partial(works.inference_of, TRANSFORMER)),
        2.5,
        1.1,
    ),
    "transformer-train": (
        works.Work("The same, training step, batch 32", partial(works.training_of, TRANSFORMER)),
        1.0,
        None,
    ),
}


def ours(work, precision):
    """A step, a function that waits for all steps, and the outputs after the first few."""
    ws, name = Workspace(), caffe2_pb2.NetDef.FromString(work.net).name
    for blob, array in work.blobs.items():
        ws.FeedBlob(blob, array)
    ws.RunOperatorsOnce(core.CreateOperator("CreateMutex", [], m) for m in work.mutexes)
    keep = work.outputs if getattr(work, "keep", True) else None
    ws.CreateNet(work.net, keep=keep, precision=precision)
    ws.RunNet(name, STEPS_BEFORE_COMPARING)
    return partial(ws.RunNet, name), default_device().synchronize, ws.FetchBlobs(work.outputs)


def pytorch(work, mode, layout, is_graphed):
    import torch

    from benchmarks.contenders import pytorch as peer

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = mode.tf32_convolutions
    torch.backends.cuda.matmul.allow_tf32 = mode.tf32_products
    torch.set_grad_enabled(work.kind != "inference")
    tensors = peer.tensors_of(work, layout, "cuda")
    if mode.autocast:
        step = peer.with_autocast(work, tensors, getattr(torch, mode.precision))
    elif work.kind == "inference":
        step = partial(peer.Forward(work, tensors, work.outputs), tensors["data"])
    else:
        step = peer.STEPS[work.kind](work, tensors, layout)
    side = torch.cuda.Stream() if is_graphed else torch.cuda.current_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(STEPS_BEFORE_COMPARING - 1):
            step()
    torch.cuda.synchronize()
    if is_graphed:
        gc.collect()  # freeing one of our graphs in the midst of the capture would spoil it
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            outputs = step()
        graph.replay()
        step = partial(lambda _its_tensors: graph.replay(), step)  # a graph keeps none alive
    else:
        outputs = step()
    return step, torch.cuda.synchronize, [y.detach().float().cpu().numpy() for y in outputs]


def seconds_per_step(step, wait):
    """The median of several samples, each of which ends when the GPU is done."""

    def sample(steps):
        wait()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        wait()
        return (time.perf_counter() - start) / steps

    steps = max(2, int(SAMPLE_SECONDS / min(sample(3), sample(3))))
    return statistics.median(sample(steps) for _ in range(SAMPLES))


def time_peer(work, mode, is_graphed, expected):
    """The seconds of the faster layout among those that give our outputs, or None."""
    times = []
    for layout in LAYOUTS:
        try:
            step, wait, outputs = pytorch(work, mode, layout, is_graphed)
            pairs = [(got.ravel(), want.ravel()) for got, want in zip(outputs, expected)]
            error = np.max([np.abs(got - want).max() / np.abs(got).max() for got, want in pairs])
            if not error < mode.tolerance:
                raise RuntimeError(f"its outputs and ours differ by {error:.1e}")
            times.append(seconds_per_step(step, wait))
        except Exception as failure:
            print(f"PyTorch, {layout}, is left out: {failure!r:.300}", file=sys.stderr)
    return min(times, default=None)


def print_rows(name):
    work, *targets = WORKS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        works.save(work, folder)
        saved = SimpleNamespace(**json.loads((folder / "work.json").read_text()))
        saved.net, saved.blobs = (
            (folder / "net.pb").read_bytes(),
            dict(np.load(folder / "blobs.npz")),
        )
    for title, mode in list(MODES.items())[: None if name in IN_ALL_MODES else 2]:
        step, wait, outputs = ours(saved, mode.precision)
        seconds = seconds_per_step(step, wait)
        del step
        cells = [work.title, title, duration(seconds)]
        for is_graphed, target in zip((False, True), targets):
            peer = time_peer(saved, mode, is_graphed, outputs)
            cells += [duration(peer), f"**{peer / seconds:.2f}**"] if peer else ["failed", ""]
            cells.append(
                f"{target}{', missed' * (not peer or peer < target * seconds)}" if target else ""
            )
        print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)}")
    parser.add_argument("--rows-of", choices=WORKS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.works) - set(WORKS):
        parser.error(f"there is no work {', '.join(sorted(unknown))}")
    os.environ.update(BLOBGRAPH_DEVICE="cuda", BLOBGRAPH_TF32="0")
    if options.rows_of:
        print_rows(options.rows_of)
        return 0
    print(default_device().describe(), end="\n\n")
    print("| Work | Precision | blobgraph | Eager | Ratio | Target | Graphed | Ratio | Target |")
    print("|---" * 9 + "|", flush=True)
    command = [sys.executable, "-m", "benchmarks.gpu", "--rows-of"]
    runs = [subprocess.run([*command, name], cwd=ROOT) for name in options.works or WORKS]
    return int(any(run.returncode for run in runs))


if __name__ == "__main__":
    sys.exit(main())
