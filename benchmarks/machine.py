"""What this machine can do at best, and how long blobgraph takes to start on it."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.race import ROOT
from blobgraph import workspace
from blobgraph.backends.cpu.jit import Routine
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.vectors import splat, total
from blobgraph.proto import caffe2_pb2
from blobgraph.runtime.profile import profile

_FIRST_ANSWER = """
import sys, numpy
from blobgraph import workspace
blobs = numpy.load(sys.argv[1] + "/blobs.npz")
workspace.Predictor(blobs, open(sys.argv[1] + "/net.pb", "rb").read()).run({"data": blobs["data"]})
"""


@Routine
def _twelve_chains(rounds: int) -> int:
    x, y = splat(1 / rounds), splat(2 / rounds)
    a, b, c, d, e, f = x, x + 1, x + 2, x + 3, x + 4, x + 5
    g, h, i, j, k, m = y, y + 1, y + 2, y + 3, y + 4, y + 5
    for _ in range(rounds):
        a, b, c, d, e, f = a * x + y, b * x + y, c * x + y, d * x + y, e * x + y, f * x + y
        g, h, i, j, k, m = g * x + y, h * x + y, i * x + y, j * x + y, k * x + y, m * x + y
    return int(total(a + b + c + d + e + f + g + h + i + j + k + m))


def peak_flops_per_core() -> float:
    """Multiply-adds that never leave the registers."""
    chains = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(_twelve_chains.address)
    rounds, seconds = 5_000_000, []
    for _ in range(20):
        start = time.perf_counter()
        chains(rounds)
        seconds.append(time.perf_counter() - start)
    return 24 * WIDTH * rounds / min(seconds)


def flops_of(work: dict, folder: Path) -> int:
    """What the direct algorithms would take. Winograd's can so exceed the peak."""
    ws, net = workspace.Workspace(), caffe2_pb2.NetDef.FromString((folder / "net.pb").read_bytes())
    with np.load(folder / "blobs.npz") as blobs:
        for name in blobs:
            ws.FeedBlob(name, blobs[name])
    for name in work["mutexes"]:
        ws.FeedBlob(name, "unused")
    compiled, flops = ws.compile(net), 0
    for feed in work["feeds"] if "steps" in work else [{}]:
        for blob, source in feed.items():
            ws.FeedBlob(blob, ws.FetchBlob(source))
        flops += sum(timing.flops for timing in profile(compiled, runs=1))
    return flops


def _seconds_for(*arguments: object, **environment: str) -> float:
    start, variables = time.perf_counter(), os.environ | environment | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=variables)
    return time.perf_counter() - start


def start_up_times(resnet50: Path) -> dict[str, tuple[float, float]]:
    """Whole processes, with an empty kernel cache and with a full one."""
    programs = {
        "`examples/first_net.py`": [ROOT / "examples/first_net.py"],
        "A ResNet-50 Predictor's first answer": ["-c", _FIRST_ANSWER, resnet50],
    }
    times = {}
    for name, arguments in programs.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (_seconds_for(*arguments, BLOBGRAPH_CACHE_DIR=cache) for _ in range(4))
        times[name] = cold, sorted(warm)[1]
    return times
