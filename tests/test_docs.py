import re
import shlex

import pytest

from blobgraph import cli
from tests.support import ROOT, code_blocks, run_python

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


def test_the_operator_reference_is_current():
    program = "from docs.make_operators import PAGE, page; print(PAGE.read_text('utf-8') == page())"
    assert run_python("-c", program).stdout == "True\n", "run `make docs`"


def run_page(page, folder, more=""):
    program = folder / "page.py"
    assert code_blocks(page, "python")
    program.write_text("\n".join([*code_blocks(page, "python"), more]), "utf-8")
    return run_python("-W", "error::UserWarning", program, cwd=folder, env={"MPLBACKEND": "Agg"})


@pytest.mark.parametrize(
    "page", ["README.md", "docs/guide.md", "docs/notebooks.md", "docs/onnx.md"]
)
def test_the_examples_run(page, tmp_path):
    run_page(page, tmp_path)


def test_the_added_operator_kernel_and_pass_work(tmp_path):
    use = """
import numpy as np
from blobgraph import core, workspace

ws, net = workspace.Workspace(), core.Net("n")
net.Triple(net.Copy("x", "copy"), "y")
ws.FeedBlob("x", np.arange(3, dtype=np.float32))
ws.CreateNet(net, keep=["y"])
ws.RunNet(net)
print(ws.FetchBlob("y"), *ws.created_net(net).plan_at(0).plan.kernels.values())
"""
    assert run_page("docs/architecture.md", tmp_path, use).stdout == "[0. 3. 6.] cpu triple\n"


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_are_understood(page):
    """Most need weights, data or hours, so the systems' own tests run them on small models."""
    lines = "\n".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines):
        if "blobgraph" in words:
            cli._parse(words[words.index("blobgraph") + 1 :])
        for path in (word for word in words if word.startswith(("examples/", "tests/"))):
            assert (ROOT / path).exists()


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    text = (ROOT / page).read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
