import re

import pytest

from tests.support import ROOT, run_python


@pytest.mark.parametrize("page", ["notebooks.md", "onnx.md"])
def test_the_examples_run(page, tmp_path):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"))
    assert blocks
    program = "\n".join(blocks)
    run_python("-W", "error::UserWarning", "-c", program, cwd=tmp_path, env={"MPLBACKEND": "Agg"})
