"""Training that is really killed, or fills the disk, must resume to an unbroken run's bits."""

import itertools
import json
import os
import re
import signal

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.experiments import newest_snapshot, read_snapshot
from blobgraph.io import read_weights
from tests.experiments.toy import Toy, train_toy
from tests.ranks.support import (
    PATIENCE,
    bits,
    needs_experiments,
    needs_mpi,
    run,
    started,
    wait_until,
)
from tests.support import assert_close

pytestmark = needs_experiments

ENDLESS = 10**6

# Past the limit a write fails as on a full disk; or, with SIGXFSZ's own action, kills the writer.
LIMIT = """
import resource, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
signal.signal(signal.SIGXFSZ, signal.{action})
"""


def toy(folder, options=(), **arguments):
    options = {"folder": str(folder), "toy": arguments, **dict(options)}
    return "-m", "tests.experiments.toy", json.dumps(options)


def step_in(folder):
    return read_snapshot(newest_snapshot(folder)).position.step


def wait_for_progress(job, folder):
    before = set(folder.glob("step*"))
    wait_until(lambda: set(folder.glob("step*")) - before, job)


def process_of(job, rank):
    """Each rank names itself as it starts."""
    for line in itertools.islice(job.stdout, 20):
        if found := re.search(rf"rank {rank} is process (\d+)", line):
            return int(found[1])
    pytest.fail(f"rank {rank} did not name its process")


def test_a_killed_process_resumes_to_the_same_bits(tmp_path):
    for number in signal.SIGTERM, signal.SIGKILL:
        with started(None, *toy(tmp_path, steps=ENDLESS, dropout=True)) as job:
            wait_for_progress(job, tmp_path)
            job.send_signal(number)
            output, _ = job.communicate(timeout=PATIENCE)
        if number == signal.SIGTERM:
            assert job.returncode == 143
            assert f"Stopped after step {step_in(tmp_path)}." in output
    steps = step_in(tmp_path) + 7
    resumed, unbroken = (train_toy(tmp_path / name, Toy(steps, dropout=True)) for name in ("", "2"))
    assert bits(resumed) == bits(unbroken)


@needs_mpi
def test_a_killed_job_resumes_to_the_same_bits_and_with_other_ranks(tmp_path):
    folder, same = tmp_path / "broken", {"batch_size": 4, "bad_samples": [21]}
    skipping = {"skips_bad_steps": True}
    for number in signal.SIGKILL, signal.SIGTERM:
        with started(2, *toy(folder, skipping, steps=ENDLESS, **same)) as job:
            victim = process_of(job, 1) if number == signal.SIGKILL else job.pid
            wait_for_progress(job, folder)
            os.kill(victim, number)
            output, _ = job.communicate(timeout=PATIENCE)
        assert job.returncode != 0
        assert number == signal.SIGKILL or f"Stopped after step {step_in(folder)}." in output
    steps = step_in(folder) + 7
    alone = train_toy(
        tmp_path / "alone", Toy(steps, 8), resume=newest_snapshot(folder), skips_bad_steps=True
    )
    for place in folder, tmp_path / "unbroken":
        output = run(2, *toy(place, skipping, steps=steps, **same))
    assert output.count("Step 3 went wrong") == 1
    assert bits(newest_snapshot(folder)) == bits(newest_snapshot(tmp_path / "unbroken"))
    assert read_snapshot(alone).position == read_snapshot(newest_snapshot(folder)).position
    for name, array in read_weights(newest_snapshot(folder)).items():
        assert_close(array, read_weights(alone)[name], 1e-4)

    joined = train_toy(tmp_path / "joined", Toy(5, 8, [21]), skips_bad_steps=True)
    for name, array in read_weights(folder / "step5.safetensors").items():
        assert_close(array, read_weights(joined)[name], 1e-5)


@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"])
def test_a_snapshot_that_is_cut_off_loses_nothing(tmp_path, action):
    unbroken = train_toy(tmp_path / "unbroken")
    good = train_toy(tmp_path, Toy(3))
    program = "from tests.experiments.toy import train_toy\n"
    program += LIMIT.format(size=good.stat().st_size - 100, action=action)
    output = run(None, "-B", "-c", f"{program}train_toy({str(tmp_path)!r})", check=False)
    drafts = list(tmp_path.glob(".step5*"))
    assert drafts if action == "SIG_DFL" else "Cannot write the snapshot" in output and not drafts
    assert newest_snapshot(tmp_path) == good
    assert bits(train_toy(tmp_path)) == bits(unbroken)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"])
@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
def test_a_save_that_is_cut_off_leaves_the_previous_file(tmp_path, db_type, action):
    pytest.importorskip("lmdb")
    place = {"db": str(tmp_path / "db"), "db_type": db_type, "absolute_path": 1}
    workspace.FeedBlob("w", np.float32([1, 2]))
    workspace.RunOperatorOnce(core.CreateOperator("Save", "w", [], **place))
    program = "import numpy; from blobgraph import core, workspace\n"
    program += "workspace.FeedBlob('w', numpy.ones(100_000)); print('Saving', flush=True)\n"
    program += LIMIT.format(size=8192, action=action)
    program += f"workspace.RunOperatorOnce(core.CreateOperator('Save', 'w', [], **{place}))"
    output = run(None, "-B", "-c", program, check=False)
    assert "Saving" in output
    assert ("Cannot write the database" in output) == (action == "SIG_IGN")
    workspace.ResetWorkspace()
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], "w", **place))
    assert workspace.FetchBlob("w").tolist() == [1, 2]
