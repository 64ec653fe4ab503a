import re

from tests.support import ROOT, run_python


def test_the_operator_reference_is_current():
    program = "from docs.make_operators import PAGE, page; print(PAGE.read_text('utf-8') == page())"
    assert run_python("-c", program).stdout == "True\n", "run `make docs`"


def test_the_examples_in_the_docs_run():
    for page in ("README.md", "docs/guide.md"):
        blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
        assert blocks
        run_python("-W", "error::UserWarning", "-c", "\n".join(blocks))
