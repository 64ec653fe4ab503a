"""Proposals, and a small detector with all three heads, are on the GPU as on the CPU."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph.backends.selection import default_device
from blobgraph.detection import Detector, Trainer
from blobgraph.experiments import Position
from tests.cuda.support import at_length, check_kernel, given, placements
from tests.detection.support import tiny_config, write_dataset
from tests.proposal_cases import CASES
from tests.support import assert_close


@pytest.fixture
def choose(cupy, monkeypatch):
    def choose(device):
        monkeypatch.setenv("BLOBGRAPH_DEVICE", device)
        default_device.cache_clear()

    yield choose
    default_device.cache_clear()


@pytest.mark.parametrize("op_type", CASES)
@given(seed=st.integers(0, 10_000))
def test_the_kernels_around_proposals(cupy, op_type, seed):
    make, outputs = CASES[op_type]
    inputs, arguments = make(seed)
    check_kernel(op_type, inputs, outputs, **arguments)


@at_length
def test_a_training_step_and_then_inference(tmp_path, choose):
    sizes = {"TRAIN__SCALES": 24, "TEST__SCALE": 24, "TRAIN__BATCH_SIZE_PER_IM": 8}
    config = tiny_config(write_dataset(tmp_path), TRAIN__IMS_PER_BATCH=1, **sizes)
    start, results = None, []
    for device in ("cpu", "cuda"):
        choose(device)
        trainer = Trainer(config)
        trainer.begin(Position(), start)
        start = start or trainer.state()  # the devices draw other random numbers
        losses = trainer.compute(Position())
        trainer.close()
        assert f"{device} scatter_to_anchors" in str(
            trainer.workspace.ExplainNet(trainer.model.net)
        )
        detector = Detector(config, state := trainer.state())
        found = detector(tmp_path / "0.png")
        places = placements(detector.workspace, detector.model.net)
        assert {place for _, place in places} == {device}
        velocities = np.concatenate([x.ravel() for n, x in state.items() if "momentum" in n])
        results.append([np.array([*losses.values()]), velocities, found.boxes, found.scores])
        assert len(found)
    for on_cpu, on_gpu in zip(*results):
        assert_close(on_gpu, on_cpu, 1e-3)
