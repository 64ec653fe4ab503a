"""Starting real ranks, and killing them."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from blobgraph.io import read_weights
from tests.support import ROOT

PATIENCE = 300
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and find_spec("mpi4py")), reason="needs the packages mpi4py and mpich"
)
needs_experiments = pytest.mark.skipif(
    not find_spec("tensorboardX"), reason="needs the extra 'experiments'"
)


@contextmanager
def started(ranks, *arguments, env=None, cwd=None):
    """Python on this checkout: under mpiexec, or by itself if `ranks` is None."""
    env = {**os.environ, "BLOBGRAPH_DEVICE": "cpu", "OPENBLAS_NUM_THREADS": "1", **(env or {})}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), env.get("PYTHONPATH")]))
    env.pop("PYTHONUNBUFFERED", None)  # which lets the ranks' lines mix, piece by piece
    launcher = [] if ranks is None else [MPIEXEC, "-n", ranks]
    command = list(map(str, [*launcher, sys.executable, *arguments]))
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=env, cwd=cwd, text=True, **pipes) as job:
        try:
            yield job
        finally:
            if job.poll() is None:
                for pid in descendants(job.pid):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                job.kill()


def run(ranks, *arguments, check=True, **options):
    """The job's output. With `check=False`, the job must fail."""
    with started(ranks, *arguments, **options) as job:
        output, _ = job.communicate(timeout=PATIENCE)
    assert (job.returncode == 0) == check, output
    return output


def descendants(pid):
    """Parents come before their children."""
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in files for child in file.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


def wait_until(has_happened, job):
    deadline = time.monotonic() + PATIENCE
    while not has_happened():
        assert job.poll() is None, job.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def bits(path):
    return {name: array.tobytes() for name, array in read_weights(path).items()}
