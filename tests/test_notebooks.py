import os

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT, slow

NOTEBOOKS = [
    pytest.param(path, marks=[slow] * ("hf_hub_download" in path.read_text("utf-8")), id=path.stem)
    for path in sorted((ROOT / "examples").glob("*.ipynb"))
]


@pytest.mark.parametrize("path", NOTEBOOKS)
def test_it_is_kept_without_outputs_and_runs_without_a_warning(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    monkeypatch.setenv("QUICK_NOTEBOOKS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if "BlobgraphWarning" in output.get("text", "")]
    shown = [output.data for output in outputs if "data" in output]
    assert any("<svg" in data.get("text/html", "") for data in shown)
