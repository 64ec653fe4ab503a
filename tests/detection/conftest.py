import pytest

from blobgraph.detection import train
from tests.detection.support import tiny_config, write_dataset


@pytest.fixture(scope="session")
def labels(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def trained(labels, tmp_path_factory):
    """The folder of a run of three steps, with a snapshot after the second."""
    config = tiny_config(labels, TRAIN__SNAPSHOT_ITERS=2)
    return train(config, tmp_path_factory.mktemp("trained")).parent
