"""One contender in a process of its own. It answers a number on stdin with so many runs' time."""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def peak_megabytes():
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0)


def comparable(work, outputs):
    """A parameter among the outputs stands for how far it has moved, which checks its gradients."""
    for name, output in zip(work.outputs, outputs):
        is_trained = work.kind == "training" and name in work.parameters
        yield np.linalg.norm(np.float64(output) - work.blobs[name]) if is_trained else output


def main(engine, variant, folder, threads):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the engine prints stays out of the replies
    folder = Path(folder)
    work = SimpleNamespace(**json.loads((folder / "work.json").read_text()))
    work.net, work.blobs = (folder / "net.pb").read_bytes(), np.load(folder / "blobs.npz")
    work.threads = int(threads)
    module = getattr(work, "modules", {}).get(engine, engine)
    run, outputs = importlib.import_module(f"benchmarks.contenders.{module}").load(work, variant)
    run(3)  # so that a training step's outputs depend on its updates too
    peak = peak_megabytes()
    np.savez(folder / f"{engine}-{variant}.npz", *comparable(work, outputs()))
    print(peak, file=replies, flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        run(int(line))
        print(time.perf_counter() - start, file=replies, flush=True)


main(*sys.argv[1:])
