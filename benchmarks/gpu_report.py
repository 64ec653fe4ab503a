"""Run all that needs a GPU, and write one report. It installs nothing, and ends in time."""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
GRACE_SECONDS = 10  # for an interrupted pytest to print what it has found
LINES_KEPT = 400

# The tests' processes share the cores.
FEW_THREADS = (("BLOBGRAPH_NUM_THREADS", "2"), ("OMP_NUM_THREADS", "1"))
NOT_THESE = "--ignore=tests/cuda", "--ignore=tests/cpu"  # the latter never use a GPU
KERNEL_TESTS = [
    *(f"test_{name}.py" for name in ("arithmetic", "kernels", "moving", "nets", "products")),
    *("test_regions.py", "test_training.py", "test_device.py::test_copy"),
    *("test_device.py::test_transpose", "test_routes.py::test_convolutions_through_cublas"),
]


class Stage(NamedTuple):
    title: str
    command: list[str]
    variables: tuple[tuple[str, str], ...] = ()


class Result(NamedTuple):
    stage: Stage
    verdict: str
    seconds: float
    output: str


def _pytest(share_of_cores: float, *arguments: str) -> list[str]:
    workers = max(1, int((os.cpu_count() or 1) * share_of_cores))
    options = ["--device=cuda", "-q", "--tb=short", "--continue-on-collection-errors"]
    spread = ["-n", str(workers)] if find_spec("xdist") else []
    return [sys.executable, "-m", "pytest", *options, *spread, *arguments]


def _sanitized(tool: str) -> Stage:
    """The tests of our kernels, with each tensor in an allocation of its own."""
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    sanitizer += ["--report-api-errors", "no"]  # some tests provoke them
    # Only pytest's workers use the GPU, and they start later than the sanitizer would wait.
    sanitizer += ["--target-processes", "all", "--launch-timeout", "0"]
    tests = [f"tests/cuda/{test}" for test in KERNEL_TESTS]
    off = [(f"BLOBGRAPH_{name}", "0") for name in ("CUDNN", "CUDA_GRAPHS")]
    command = [*sanitizer, *_pytest(1 / 8, "--hypothesis-profile", "quick", *tests)]
    variables = *off, *FEW_THREADS, ("TEST_WITHOUT_POOL", "1")
    return Stage(f"compute-sanitizer, {tool}", command, variables)


def rounds() -> list[tuple[float, list[Stage]]]:
    """Stages that run side by side, and the share of the time by which they must have ended."""
    return [
        (0.15, [Stage("Routes", [sys.executable, "-m", "blobgraph", "info", "--check"])]),
        (0.55, [Stage("Benchmarks", [sys.executable, "-m", "benchmarks.gpu"])]),
        (
            1.0,
            [
                Stage("Tests of the GPU", _pytest(1 / 4, "tests/cuda"), FEW_THREADS),
                Stage(
                    "All other tests, on the GPU",
                    _pytest(1 / 2, *NOT_THESE),
                    FEW_THREADS,
                ),
                _sanitized("memcheck"),
                _sanitized("racecheck"),
            ],
        ),
    ]


def run(stage: Stage, deadline: float) -> Result:
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1", **dict(stage.variables)}
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(
                stage.command,
                cwd=ROOT,
                env=os.environ | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            return Result(stage, "NOT RUN", 0, str(error))
        try:
            verdict = "FAILED" if process.wait(deadline - GRACE_SECONDS - start) else "passed"
        except subprocess.TimeoutExpired:
            verdict = "OUT OF TIME"
            _stop(process)
        log.seek(0)
        return Result(stage, verdict, time.monotonic() - start, log.read())


def _stop(process: subprocess.Popen) -> None:
    for request in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, request)
            process.wait(GRACE_SECONDS / 2)


def summary(results: list[Result]) -> str:
    rows = (f"| {r.stage.title} | {r.verdict} | {r.seconds:.0f} |" for r in results)
    return "\n".join(["| Stage | Result | Seconds |", "|---|---|---|", *rows])


def report(results: list[Result]) -> str:
    parts = ["# blobgraph on a GPU", summary(results)]
    for stage, _, _, output in results:
        lines = output.splitlines()
        if len(lines) > 2 * LINES_KEPT:
            lines[LINES_KEPT:-LINES_KEPT] = ["..."]
        command = shlex.join([*map("=".join, stage.variables), *stage.command])
        parts += f"## {stage.title}", "\n".join(f"    {line}" for line in [f"$ {command}", *lines])
    return "\n\n".join(parts) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_report", description=__doc__)
    parser.add_argument("report", nargs="?", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=570, help="at most (default: 570)")
    options = parser.parse_args()
    start, results = time.monotonic(), []
    with tempfile.TemporaryDirectory() as cache:  # timings on a crowded GPU must not be kept
        os.environ["BLOBGRAPH_CACHE_DIR"] = cache
        for share, stages in rounds():
            deadlines = [start + share * options.seconds] * len(stages)
            with ThreadPoolExecutor(len(stages)) as pool:
                results += pool.map(run, stages, deadlines)
            options.report.write_text(report(results), encoding="utf-8")
    print(f"{summary(results)}\n\nThe report is {options.report}.")
    return int(any(result.verdict != "passed" for result in results))


if __name__ == "__main__":
    sys.exit(main())
