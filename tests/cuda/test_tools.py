"""`blobgraph info --check`, and the command that reports on a GPU."""

import sys
import time

import pytest

from benchmarks import gpu_report
from tests.cuda.support import on_standin
from tests.support import run_python

TAMPERING = """
import os, sys
if sys.orig_argv[-1] == "cublas":
    from cuda import cublas
    cublas.blend = lambda *_: os.abort()
if sys.orig_argv[-1] == "tuning":  # keeps its races short
    from blobgraph.ops.cuda import routes
    routes._MOST_REPEATS = routes.trials._LAPS = 1
"""


def check(environment):
    done = run_python("-m", "blobgraph", "info", "--check", env=environment, check=False)
    rows = done.stdout.partition("\nroute")[2].splitlines()[1:]
    return done, {row[:13].strip(): row[13:].split()[0] for row in rows}


def test_the_check_tells_routes_apart_and_goes_on_past_a_failure(compiler, is_real, tmp_path):
    if is_real:
        pytest.skip("breaks the stand-in's cuBLAS")
    (tmp_path / "sitecustomize.py").write_text(TAMPERING)
    environment = on_standin()
    environment["PYTHONPATH"] = f"{tmp_path}:{environment['PYTHONPATH']}"
    done, verdicts = check(environment)
    working = dict.fromkeys(["own kernels", "cuDNN", "TF32", "capture", "tuning"], "ok")
    assert verdicts == working | {"cuBLAS": "FAILED"}, done.stdout
    assert done.returncode == 1


def test_the_check_needs_a_gpu():
    done, _ = check(on_standin(STANDIN_GPUS="0", BLOBGRAPH_DEVICE="cpu"))
    assert done.returncode == 1
    assert "no GPU to check" in done.stderr


def test_a_report_keeps_what_each_stage_printed_however_it_ended(monkeypatch):
    monkeypatch.setattr(gpu_report, "GRACE_SECONDS", 0.2)
    programs = {
        "passed": ("print('fine')", 60),
        "FAILED": ("raise SystemExit('broken')", 60),
        "OUT OF TIME": ("import time; time.sleep(60)", 0.5),
    }
    results = [
        gpu_report.run(
            gpu_report.Stage(title, [sys.executable, "-c", code]), time.monotonic() + limit
        )
        for title, (code, limit) in programs.items()
    ]
    results.append(gpu_report.run(gpu_report.Stage("NOT RUN", ["no-such-program"]), 0))
    assert all(result.verdict == result.stage.title for result in results)
    assert {"    fine", "    broken"} <= set(gpu_report.report(results).splitlines())
