import re
from functools import cache
from pathlib import Path

import pytest

from tests.support import PAGES, ROOT, code_blocks, run_python

GENERATED = "docs/api.md", "docs/operators.md"
WRITTEN = [page for page in [*PAGES, "CONTRIBUTING.md"] if page not in GENERATED]

# Blocks that need more than an empty folder. Shell blocks are for test_doc_commands.py.
RUN_ELSEWHERE = {
    ("docs/architecture.md", "python"): "tests/test_docs.py",
    ("docs/detection.md", "json"): "tests/detection/test_manual.py",
    ("docs/detection.md", "python"): "tests/detection/test_manual.py",
    ("docs/scaling.md", "python"): "tests/ranks/test_jobs.py",
    ("docs/tracking.md", "python"): "tests/tracking/test_manual.py",
    ("docs/tracking.md", "yaml"): "tests/test_doc_commands.py",
    ("docs/training.md", "python"): "tests/train/test_manual.py",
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


@pytest.mark.parametrize("name", [Path(page).stem for page in GENERATED])
def test_the_reference_is_current(name):
    program = f"from docs.make_{name} import PAGE, page; print(PAGE.read_text('utf-8') == page())"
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


def test_the_architecture_shows_what_explain_prints():
    """For the processor that the page names. Explaining compiles no kernel, so any host will do."""
    page = "docs/architecture.md"
    blocks = code_blocks(page, "python")
    last = next(at for at, block in enumerate(blocks) if "ExplainNet" in block)
    env = {"BLOBGRAPH_DEVICE": "cpu", "BLOBGRAPH_VECTORS": "avx2", "BLOBGRAPH_NUM_THREADS": "1"}
    (shown,) = (block for block in code_blocks(page, "text") if block.startswith("Net "))
    assert run_python("-c", "".join(blocks[: last + 1]), env=env).stdout == shown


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
    printed = run_page("docs/architecture.md", tmp_path, use).stdout
    assert printed.endswith("\n[0. 3. 6.] cpu triple\n")


@pytest.mark.parametrize("page", WRITTEN)
def test_the_named_source_files_exist(page):
    """A path starts at the top of the repository, or in the package."""
    text = (ROOT / page).read_text("utf-8")
    paths = re.findall(r"`((?:\w+/)+[\w-]+\.(?:py|cuh?|yaml))`", text)
    assert not [
        p for p in paths if not any((top / p).exists() for top in (ROOT, ROOT / "blobgraph"))
    ]


@cache
def anchors_of(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*WRITTEN, *GENERATED])
def test_the_links_lead_somewhere(page):
    text = (ROOT / page).read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
