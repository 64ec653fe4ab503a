"""Real ranks must train as one process does on the joined batch, and fail together."""

import re
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

from blobgraph import settings
from blobgraph.errors import Error
from tests.cuda.support import on_standin
from tests.ranks.support import needs_mpi, run
from tests.support import ROOT, code_blocks, random, run_operator, slow

SCENARIOS = "-m", "tests.ranks.scenarios"

needs_standin = pytest.mark.skipif(
    not shutil.which("g++"), reason="the stand-in for a GPU needs g++"
)


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_agree_with_one_process(ranks, tmp_path):
    output = run(ranks, *SCENARIOS, "agree", tmp_path, env={"BLOBGRAPH_NUM_THREADS": ""})
    assert output.count("All agree.") == ranks


@needs_mpi
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("exception", "ValueError: This rank's own complaint."),
        ("exit", "Rank 1 has ended"),
        ("kill", "Killed"),
        ("shape", "out of step"),
    ],
)
def test_a_rank_that_fails_ends_the_job(how, message):
    output = run(2, "-m", "tests.ranks.failing", how, check=False)
    assert message in output
    assert "Nobody noticed." not in output


@needs_mpi
def test_processes_that_mpi_does_not_join_are_refused():
    program = "from blobgraph.data_parallel_model import world; world()"
    output = run(None, "-c", program, env={"SLURM_STEP_NUM_TASKS": "4"}, check=False)
    assert "4 processes were started, but MPI sees 1" in output


@needs_mpi
@needs_standin
@pytest.mark.parametrize("gpus", [2, pytest.param(1, marks=slow)])
def test_ranks_use_nccl_if_each_has_a_gpu(gpus):
    output = run(2, *SCENARIOS, "on_gpus", env=on_standin(STANDIN_GPUS=str(gpus)))
    assert output.count("NCCL: ['allReduce', 'broadcast']" if gpus == 2 else "NCCL: []") == 2
    assert ("through the hosts' memory" in output) == (gpus == 1)


@needs_mpi
@needs_standin
@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("nccl_fails network", "has failed: NCCL_ERROR_REMOTE_ERROR"),
        ("nccl_fails fault", "has failed: cudaErrorIllegalAddress"),
        ("one_rank_lacks_a_gpu", "Rank 0 has a GPU and rank 1 has none"),
    ],
)
def test_trouble_with_a_gpu_ends_the_job(scenario, message):
    output = run(2, *SCENARIOS, *scenario.split(), env=on_standin(), check=False)
    assert message in output
    assert "Nobody noticed." not in output


def test_ranks_on_a_machine_share_its_cores(monkeypatch):
    monkeypatch.setattr(settings, "cores", lambda: set(range(16)))
    monkeypatch.setenv("BLOBGRAPH_NUM_THREADS", "")
    monkeypatch.setenv("MPI_LOCALNRANKS", "3")
    assert settings.thread_count() == 5
    monkeypatch.setenv("BLOBGRAPH_MPI", "0")
    assert settings.thread_count() == 16


@pytest.mark.parametrize("op_type", ["Allreduce", "Broadcast", "Allgather"])
@pytest.mark.parametrize("dtype", ["f4", "f2", "i8"])
def test_a_single_process_keeps_its_values(op_type, dtype):
    x = (random(3, 2) * 9).astype(dtype)
    np.testing.assert_array_equal(run_operator(op_type, [x]), x, strict=True)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([random(2), np.arange(2)], 2, "all floats or all integers"),
        ([random(3), random(2)], 1, "not the bucket"),
        ([random(2), random(2)], 1, "No StartAllreduce"),
        ([random(2)], 2, "an output for each"),
    ],
)
def test_allreduce_refuses(inputs, outputs, message):
    with pytest.raises(Error, match=message):
        run_operator("Allreduce", inputs, outputs)


@needs_mpi
def test_the_example_in_the_docs_gives_the_loss_of_one_process(capsys):
    (program,) = code_blocks("docs/scaling.md", "python")
    exec(program, {})
    assert re.findall(r"loss .*\n", run(2, "-c", program)) == [capsys.readouterr().out]


@slow
@needs_mpi
@pytest.mark.skipif(not find_spec("sklearn"), reason="needs the extra 'examples'")
def test_the_mnist_example_shares_its_batches():
    alone, together = (run(n, ROOT / "examples/mnist.py", "--steps", "8") for n in (None, 3))
    for figure in r"loss \S+", r"test accuracy: \S+":
        (wanted,) = re.findall(figure, alone)
        assert re.findall(figure, together) == [wanted]
