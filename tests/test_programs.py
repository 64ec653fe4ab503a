"""The command line and the examples, as users run them."""

import gzip
import re
import struct

import numpy as np
import pytest

from blobgraph import brew, model_helper
from blobgraph.io.nets import write_net
from tests.support import ROOT, SHARED, needs_shared, run_python

MNIST = ROOT / "examples/mnist.py"


def blobgraph(*arguments, **options):
    return run_python("-m", "blobgraph", *arguments, **options)


def accuracy_of(done):
    return float(re.fullmatch(r"test accuracy: (\d+\.\d\d)%", done.stdout.splitlines()[-1])[1])


def test_run_gives_a_program_caffe2_its_arguments_and_its_neighbours(tmp_path):
    (tmp_path / "neighbour.py").write_text("import caffe2.python.core as core")
    (tmp_path / "program.py").write_text(
        "import sys, blobgraph, neighbour\n"
        "from caffe2.proto.caffe2_pb2 import NetDef\n"
        "from caffe2.python import workspace\n"
        "same = neighbour.core is blobgraph.core, workspace is blobgraph.workspace\n"
        "print(__name__, sys.argv[1:], *same)\n"
        "sys.exit(3)\n"
    )
    done = blobgraph("run", tmp_path / "program.py", "--help", "x", check=False)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--help', 'x'] True True\n")


def test_run_gives_caffe2_to_a_programs_children(tmp_path):
    (tmp_path / "family.py").write_text(
        "import multiprocessing, subprocess, sys\n"
        "from caffe2.python import core\n"
        "def report(): print(core.Net.__module__, flush=True)\n"
        "if __name__ == '__main__':\n"
        "    child = multiprocessing.get_context('spawn').Process(target=report)\n"
        "    child.start()\n"
        "    subprocess.run([sys.executable, '-c', 'import family; family.report()'])\n"
        "    child.join()\n"
    )
    assert blobgraph("run", "family.py", cwd=tmp_path).stdout.count("blobgraph.graph.net") == 2


def test_run_shows_a_programs_traceback_alone(tmp_path):
    (tmp_path / "failing.py").write_text("1 / 0")
    done = blobgraph("run", tmp_path / "failing.py", check=False)
    assert (
        done.returncode == 1 and "ZeroDivisionError" in done.stderr and "runpy" not in done.stderr
    )
    assert 'no program "absent.py"' in blobgraph("run", "absent.py", check=False).stderr


def test_install_does_the_same_in_a_notebook():
    run_python("-c", "import blobgraph; blobgraph.compat.install(); from caffe2.python import brew")
    assert "No module" in run_python("-c", "import blobgraph, caffe2", check=False).stderr


def test_info():
    shown = blobgraph("info", env={"BLOBGRAPH_NUM_THREADS": "3"}).stdout
    assert re.search(
        r"(?s)default device.*floats to a vector.*3 threads.*cuda.*llvmlite: +\d", shown
    )


def test_profile_shows_each_operators_kernel_and_speed(tmp_path):
    model = model_helper.ModelHelper("profiled")
    x = brew.conv(model, "data", "conv", 64, 64, 3, pad=1)
    model.net.AddExternalOutput(model.net.Cast(brew.relu(model, x, x), "y", to="double"))
    write_net(model.net, tmp_path / "net.pbtxt")
    write_net(model.param_init_net, tmp_path / "init.pb")
    command, on_cpu = ["profile", tmp_path / "net.pbtxt"], {"BLOBGRAPH_DEVICE": "cpu"}
    shown = blobgraph(
        *command, "--init", tmp_path / "init.pb", "--shape", "data=1,64,32,32", env=on_cpu
    )
    rows = r"% +\d+\.\d +Conv conv +cpu conv winograd\n.*Relu conv +fused into Conv\n"
    assert re.search(rows + ".*Cast y +cpu generated", shown.stdout)
    assert "--init" in blobgraph(*command, check=False).stderr


def test_first_net_prints_its_netdef_and_learns():
    shown = run_python(ROOT / "examples/first_net.py").stdout
    assert shown.startswith('name: "my first net"\nop {') and 'type: "SoftmaxWithLoss"' in shown
    assert float(shown.split()[-1]) < 1.8


def test_lenet_learns_the_digits_that_need_no_download():
    assert accuracy_of(run_python(MNIST, "--steps", "400")) > 95


@needs_shared
def test_lenet_reaches_99_percent_on_mnist():
    assert accuracy_of(run_python(MNIST, "--data", SHARED / "data/mnist")) >= 99


@pytest.fixture
def digits(tmp_path):
    for part, rename, wrap in (("train", str, gzip.compress), ("t10k", str.upper, bytes)):
        images = struct.pack(">4I", 0x803, 2, 28, 28) + np.ones((2, 28, 28), np.uint8).tobytes()
        (tmp_path / rename(f"{part}-images.idx3-ubyte")).write_bytes(wrap(images))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(
            wrap(struct.pack(">2I2B", 0x801, 2, 7, 7))
        )
    return tmp_path


def test_mnist_reads_its_files_however_they_were_unpacked(digits):
    assert accuracy_of(run_python(MNIST, "--data", digits, "--steps", "20")) == 100


@pytest.mark.parametrize(
    "damage", [lambda data: data[:30], lambda data: b"", lambda data: b"<html>" * 9]
)
def test_mnist_names_a_damaged_file(digits, damage):
    path = digits / "train-images.idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    done = run_python(MNIST, "--data", digits, check=False)
    assert done.returncode == 1 and str(path) in done.stderr and "Traceback" not in done.stderr
