import re

import pytest

from tests.support import PAGES, ROOT, code_blocks, run_python

# Blocks that need more than an empty folder. Shell blocks are for test_doc_commands.py.
RUN_ELSEWHERE = {
    ("docs/architecture.md", "python"): "tests/test_docs.py",
    ("docs/detection.md", "json"): "tests/detection/test_manual.py",
    ("docs/detection.md", "python"): "tests/detection/test_manual.py",
    ("docs/scaling.md", "python"): "tests/ranks/test_jobs.py",
    ("docs/tracking.md", "python"): "tests/tracking/test_manual.py",
    ("docs/tracking.md", "yaml"): "tests/test_doc_commands.py",
}


@pytest.mark.parametrize("page", PAGES)
def test_no_block_escapes_the_tests(page):
    """A `text` block is output, a formula or a diagram."""
    fence, text = re.compile(r"(?ms)^```(\w*)\n.*?^```$"), (ROOT / page).read_text("utf-8")
    for language in fence.findall(text):
        assert language in ("python", "sh", "text") or (page, language) in RUN_ELSEWHERE
    assert not re.findall(r".*(?:```|~~~|\n\n(?: {4}|\t)).*", fence.sub("", text)), (
        "use a plain fence"
    )


@pytest.mark.parametrize(("page", "language"), RUN_ELSEWHERE)
def test_the_other_tests_read_their_blocks(page, language):
    test = (ROOT / RUN_ELSEWHERE[page, language]).read_text("utf-8")
    assert code_blocks(page, language) and page in test and f'"{language}")' in test


def test_the_operator_reference_is_current():
    program = "from docs.make_operators import PAGE, page; print(PAGE.read_text('utf-8') == page())"
    assert run_python("-c", program).stdout == "True\n", "run `make docs`"


def run_page(page, folder, more=""):
    program = folder / "page.py"
    assert code_blocks(page, "python")
    program.write_text("\n".join([*code_blocks(page, "python"), more]), "utf-8")
    return run_python("-W", "error::UserWarning", program, cwd=folder, env={"MPLBACKEND": "Agg"})


@pytest.mark.parametrize(
    "page", [p for p in PAGES if code_blocks(p, "python") and (p, "python") not in RUN_ELSEWHERE]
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
print(ws.FetchBlob("y"), *ws.created_net(net).segment_at(0).compiled.kernels.values())
"""
    assert run_page("docs/architecture.md", tmp_path, use).stdout == "[0. 3. 6.] cpu triple\n"


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    text = (ROOT / page).read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
