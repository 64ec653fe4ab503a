"""The tracker's and the detector's commands under mpiexec: killed, resumed, and equal."""

from importlib.util import find_spec

import pytest

from blobgraph.experiments import newest_snapshot, read_snapshot, settings_text
from tests.ranks.support import bits, needs_experiments, needs_mpi, run
from tests.support import slow

pytestmark = [needs_mpi, needs_experiments]

KILLED = """
import itertools, os, signal, sys
from blobgraph import cli, experiments

def is_bad(system, statistics, steps=itertools.count(1)):
    if next(steps) == {step} and experiments.world().rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return False

experiments.System.is_bad = is_bad
cli.main({command})
"""
FINISHED = "from blobgraph import cli\nfor command in {commands}: assert cli.main(command) == 0"


def check_resuming(command_for, folder, killed_in, resumed_at, steps):
    commands = [list(map(str, command_for(folder / name))) for name in ("broken", "unbroken")]
    run(2, "-c", KILLED.format(step=killed_in, command=commands[0]), check=False)
    assert read_snapshot(newest_snapshot(folder / "broken")).position.step == resumed_at
    output = run(2, "-c", FINISHED.format(commands=commands))
    assert output.count("Resuming from") == 1
    resumed, unbroken = (newest_snapshot(folder / name) for name in ("broken", "unbroken"))
    assert read_snapshot(resumed).position.step == steps
    assert bits(resumed) == bits(unbroken)


def test_the_tracker_resumes_across_the_unfreezing(tmp_path):
    from blobgraph import tracking
    from tests.tracking.support import tiny, training_on, write_sequence

    for seed in range(2):
        write_sequence(tmp_path / f"videos/{seed}", seed=seed)
    crops = tracking.prepare(tracking.video_frames(tmp_path / "videos"), tmp_path / "crops")

    def command_for(out):
        settings = tiny(training_on(crops, out) | {"DATASET.VIDEOS_PER_EPOCH": 8})
        out.with_suffix(".yaml").write_text(settings_text(settings))
        return "track", "train", "--config", out.with_suffix(".yaml")

    check_resuming(command_for, tmp_path, killed_in=3, resumed_at=2, steps=4)


@pytest.mark.skipif(not find_spec("pycocotools"), reason="needs the extra 'detection'")
@pytest.mark.parametrize(
    "family", ["", *(pytest.param(x, marks=slow) for x in ("RETINANET", "C4"))]
)
def test_the_detector_resumes(family, tmp_path):
    from tests.detection import support

    changes = getattr(support, family, {}) | {"SOLVER.MAX_ITER": 4, "TRAIN.SNAPSHOT_ITERS": 4}
    config = support.tiny_config(support.write_dataset(tmp_path), **changes)
    (tmp_path / "config.yaml").write_text(settings_text(config))

    def command_for(out):
        return "detect", "train", "--config", tmp_path / "config.yaml", "--out", out

    check_resuming(command_for, tmp_path, killed_in=3, resumed_at=2, steps=4)
