import pytest

from blobgraph import workspace


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.ResetWorkspace(".")
    yield
    workspace.ResetWorkspace(".")
