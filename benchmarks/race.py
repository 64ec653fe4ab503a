"""Timing the contenders on one work: each in its own process, in turns, with outputs compared."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
TURN_SECONDS = 0.25
SAMPLE_SECONDS = 0.005
PAUSE_SECONDS = 0.06  # lets the last contender's idle threads stop spinning
OUT_OF_THE_RACE = 1.6  # a peer this much slower than the fastest peer gets no further turns
TOLERANCE = 2e-3

# Without these, peers pay for page faults in every call, and Caffe2's MKL takes a slow path on AMD.
PEER_ENVIRONMENT = {
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "MALLOC_MMAP_MAX_": "0",
    "MKL_DEBUG_CPU_TYPE": "5",
}
NAMES = {
    "ours": "blobgraph",
    "pytorch": "PyTorch",
    "ort": "ONNX Runtime",
    "vino": "OpenVINO",
    "caffe": "Caffe2",
    "pytorch_tracker": "PyTorch",
}

Summary = Callable[[np.ndarray], np.ndarray]
"""Reduces an output to the numbers that are compared between contenders."""


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


class Contender:
    def __init__(self, python: str, engine: str, variant: str, folder: Path, threads: int) -> None:
        self.engine, self.name = engine, f"{NAMES[engine]} {variant}".strip()
        self.seconds = math.inf
        """The best so far. On a shared machine, anything else mostly measures the neighbours."""
        self._outputs = folder / f"{engine}-{variant}.npz"
        counts = (
            "BLOBGRAPH_NUM_THREADS",
            "OMP_NUM_THREADS",
            "MKL_NUM_THREADS",
            "OPENBLAS_NUM_THREADS",
        )
        environment = os.environ | dict.fromkeys(counts, str(threads)) | {"BLOBGRAPH_DEVICE": "cpu"}
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, "-m", "benchmarks.contenders", engine, variant, folder, str(threads)],
            cwd=ROOT,
            env=environment if engine == "ours" else environment | PEER_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        self.megabytes = math.nan

    def wait_until_ready(self) -> None:
        self.megabytes = self._reply()

    def _reply(self) -> float:
        if line := self.process.stdout.readline():
            return float(line)
        self._log.seek(0)
        errors = [line for line in self._log if "Error: " in line] or ["no message"]
        raise RuntimeError(f"{self.name} failed: {errors[-1][:200]}")

    def _time(self, runs: int) -> float:
        print(runs, file=self.process.stdin, flush=True)
        return self._reply() / runs

    def take_turn(self) -> None:
        time.sleep(PAUSE_SECONDS)
        end = time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < end:
            self.seconds = min(self.seconds, self._time(max(1, int(SAMPLE_SECONDS / self.seconds))))

    def difference_from(self, other: "Contender", summarize: Summary) -> float:
        with np.load(self._outputs) as ours, np.load(other._outputs) as theirs:
            pairs = [(summarize(ours[name]), summarize(theirs[name])) for name in ours]
        return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs]))


def engines_for(
    work: dict, caffe2_python: str | None, is_quick: bool = False
) -> list[tuple[str, str, str]]:
    """The Python, engine and variant of blobgraph, and of each installed peer that can run it.

    With `is_quick`, PyTorch runs in one variant, which needs no time to trace or compile.
    """
    kind, peers = work["kind"], []
    if kind == "tracker training":
        layouts = ["channels-last", "contiguous"] if find_spec("torch") else []
        peers = [(sys.executable, "pytorch_tracker", layout) for layout in layouts]
        return [(sys.executable, "ours", ""), *peers[: 1 if is_quick else None]]
    if kind == "lstm":
        peers += [(sys.executable, "pytorch", "")] if find_spec("torch") else []
        peers += [(caffe2_python, "caffe", "")] if caffe2_python else []
        return [(sys.executable, "ours", ""), *peers]
    if kind != "caffe2 only" and find_spec("torch"):
        variants = ["channels-last", "contiguous"] + ["onednn"] * (kind == "inference")
        variants += ["compiled"] * (kind != "correlation")
        peers += [(sys.executable, "pytorch", v) for v in (["eager"] if is_quick else variants)]
    is_forward = kind == "inference" or work["outputs"] == ["y"]
    for engine, package in ("ort", "onnxruntime"), ("vino", "openvino"):
        if is_forward and find_spec(package) and find_spec("onnx"):
            peers += [(sys.executable, engine, "")]
    if caffe2_python:
        peers += [(caffe2_python, "caffe", variant) for variant in ("", "ideep")]
    return [(sys.executable, "ours", ""), *peers]


def race(
    engines: list[tuple[str, str, str]],
    folder: Path,
    threads: int,
    turns: int,
    summarize: Summary = np.ravel,
    tolerance: float = TOLERANCE,
    cutoff: float = OUT_OF_THE_RACE,
) -> list[Contender]:
    """blobgraph, and then the peers that gave the same outputs, the fastest first."""
    with ExitStack() as processes:
        started, contenders = [], []
        for python, engine, variant in engines:  # they load side by side, as nothing is timed yet
            started.append(Contender(python, engine, variant, folder, threads))
            processes.enter_context(started[-1].process)
        for contender in started:
            try:
                contender.wait_until_ready()
                difference = (
                    contender.difference_from(contenders[0], summarize) if contenders else 0
                )
                if not difference < tolerance:
                    raise RuntimeError(f"{contender.name}'s outputs differ by {difference:.1e}.")
                contenders.append(contender)
            except RuntimeError as error:
                if contender.engine == "ours":
                    raise
                print(f"  left out: {str(error).strip()}", file=sys.stderr)
        ours, *peers = contenders
        racing = peers
        for turn in range(turns):
            for contender in (ours, *racing):
                contender.take_turn()
            best = min((peer.seconds for peer in racing), default=0)
            limit = best * cutoff * (1 if turn else 2)
            racing = [peer for peer in racing if peer.seconds < limit]
        return [ours, *sorted(peers, key=lambda peer: peer.seconds)]
