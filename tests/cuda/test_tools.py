"""`blobgraph info --check`, and the command that reports on a GPU."""

import sys
import time

import numpy as np
import pytest

from benchmarks import gpu_report
from blobgraph import core
from blobgraph.backends.cuda import libraries
from blobgraph.cli import gpu_check, main
from blobgraph.proto import caffe2_pb2
from blobgraph.workspace import Workspace
from tests.cuda.support import at_length, on_standin
from tests.support import run_python

BROKEN_CUBLAS = """
import os, sys
if sys.orig_argv[-1] == "cublas":
    from cuda import cublas
    cublas.blend = lambda *_: os.abort()
"""


def verdicts_in(table):
    rows = table.partition("\nroute")[2].splitlines()[1:]
    return {row[:13].strip(): row[13:].split()[0] for row in rows}


def test_the_check_goes_on_past_a_crash(standin, monkeypatch, tmp_path, capsys):
    (tmp_path / "sitecustomize.py").write_text(BROKEN_CUBLAS)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{on_standin()['PYTHONPATH']}")
    monkeypatch.setattr(gpu_check, "ROUTES", {n: gpu_check.ROUTES[n] for n in ("cublas", "cudnn")})
    assert main(["info", "--check"]) == 1
    assert verdicts_in(capsys.readouterr().out) == {"cuBLAS": "FAILED", "cuDNN": "ok", "NCCL": "ok"}


@pytest.mark.parametrize(
    ("library", "variable", "verdict"),
    [("cuDNN", "UNKNOWN", "FAILED"), ("NCCL", "DAMAGED", "FAILED"), ("NCCL", "LACKS", "absent")],
)
def test_the_check_fails_if_an_installed_library_does_not_load(
    standin, monkeypatch, capsys, library, variable, verdict
):
    monkeypatch.setenv("PYTHONPATH", on_standin()["PYTHONPATH"])
    monkeypatch.setenv(f"STANDIN_{variable}", library.lower())
    monkeypatch.setattr("cupy.cuda.nccl.available", library != "NCCL")
    monkeypatch.setattr(libraries, "_has_wheel", lambda _: False)
    routes = {name: route for name, route in gpu_check.ROUTES.items() if route.title == library}
    monkeypatch.setattr(gpu_check, "ROUTES", routes)
    assert main(["info", "--check"]) == (verdict == "FAILED")
    assert verdicts_in(capsys.readouterr().out)[library] == verdict


@at_length
def test_every_route_passes_the_check(standin):
    done = run_python("-m", "blobgraph", "info", "--check", env=on_standin())
    assert list(verdicts_in(done.stdout).values()) == ["ok"] * (len(gpu_check.ROUTES) + 1)


@at_length
def test_the_check_needs_a_gpu():
    environment = on_standin(STANDIN_GPUS="0", BLOBGRAPH_DEVICE="cpu")
    done = run_python("-m", "blobgraph", "info", "--check", env=environment, check=False)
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


def test_an_explanation_names_what_leaves_the_gpu(cupy):
    ws, net, gpu = Workspace(), core.Net("mixed"), core.DeviceOption(caffe2_pb2.CUDA)
    net.ArgMax(net.Cast("x", "wide", to=core.DataType.DOUBLE), "y")
    net.RunAllOnGPU()
    ws.FeedBlob("x", np.ones(4, np.float32), gpu)
    text = str(ws.ExplainNet(net))
    assert 'runs in NumPy, as "wide" is float64' in text
    assert "copies 32 B cuda to cpu" in text
