import pytest

from blobgraph import io, tracking
from blobgraph.experiments.settings import settings_text
from tests.tracking.support import tiny, write_sequence


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for seed, name in enumerate(("first", "second", "third")):
        write_sequence(folder / name, seed=seed)
    return folder


@pytest.fixture(scope="session")
def crops(videos, tmp_path_factory):
    return tracking.prepare(tracking.video_frames(videos), tmp_path_factory.mktemp("crops"))


@pytest.fixture(scope="session")
def experiment(tmp_path_factory):
    """The command's options for the tiny model with random weights."""
    folder = tmp_path_factory.mktemp("experiment")
    (folder / "tiny.yaml").write_text(settings_text(tiny()))
    io.write_weights(tracking.initial_weights(tiny()), folder / "tiny.safetensors")
    return ["--config", str(folder / "tiny.yaml"), "--weights", str(folder / "tiny.safetensors")]
