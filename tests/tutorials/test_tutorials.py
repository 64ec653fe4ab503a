"""Whole programs written for Caffe2, in the manner of its tutorials, run as a user runs them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import run_python

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def run(tmp_path):
    """Runs a program in a copy of its folder, and returns the JSON on its last line."""
    shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)

    def run_program(name, *arguments, needs=()):
        for package in needs:
            pytest.importorskip(package)
        command = "-m", "blobgraph", "run", name, *arguments
        done = run_python(*command, cwd=tmp_path, env={"MPLBACKEND": "agg"})
        return json.loads(done.stdout.splitlines()[-1])

    return run_program


def test_toy_regression_finds_the_line(run):
    result = run("toy_regression.py")
    assert result["weights"] == pytest.approx([2.0, 1.5], abs=0.05)
    assert result["bias"] == pytest.approx(0.5, abs=0.05)


def test_mnist_learns_and_deploys(run, tmp_path):
    result = run("mnist.py", "minidb", needs=["pydot", "matplotlib"])
    assert result["test_accuracy"] > 0.95
    assert result["deployed"] == result["labels"]
    assert "ConvGradient" in (tmp_path / "train.dot").read_text()
    assert (tmp_path / "digits.png").stat().st_size > 0
    assert len((tmp_path / "run" / "loss.log").read_text().splitlines()) > 1
    assert list((tmp_path / "run").glob("lenet_00020*"))


def test_cifar_exports_and_goes_on_training(run):
    result = run("cifar.py", "lmdb", needs=["lmdb"])
    assert result["resumed_loss"] < result["first_loss"] / 2
    assert result["predicted"] == result["labels"]


def test_multi_gpu_replicas_stay_equal(run):
    result = run("multi_gpu.py", needs=["PIL"])
    assert result["last_loss"] < result["first_loss"] / 2
    assert result["replicas_equal"]
    assert result["test_accuracy"] > 0.7


def test_the_resnet_trainer_resumes_from_its_checkpoint(run, tmp_path):
    unbroken = run("resnet_trainer.py", "--epochs", "2")
    resumed = run("resnet_trainer.py", "--epochs", "2", "--load", "resnext_1.mdl")
    assert (unbroken["epochs"], resumed["epochs"]) == ([1, 2], [2])
    assert resumed["loss"] == pytest.approx(unbroken["loss"], rel=1e-5)
    assert resumed["rate"] == unbroken["rate"] == pytest.approx(0.001)
    assert "inputs_per_sec" in next(tmp_path.glob("resnext_*.log")).read_text()
