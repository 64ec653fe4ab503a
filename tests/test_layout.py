"""The shape of the source tree. lint-imports checks the layers between its folders."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from blobgraph.graph.operator import OPERATORS, Operator
from tests.support import ROOT

PACKAGE = ROOT / "blobgraph"


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_the_files_of_the_engine_import_each_other_without_a_cycle():
    graph = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for folder in ("compiler", "runtime", "backends")
        for path in (PACKAGE / folder).rglob("*.py")
    }
    needs = {module: set(imports_of(path)) & graph.keys() for module, path in graph.items()}
    assert set(TopologicalSorter(needs).static_order()) == graph.keys()


def test_no_folder_is_crowded():
    sources = [*PACKAGE.rglob("*.py"), *(ROOT / "ops").rglob("*.py"), *ROOT.glob("ops/**/*.cu*")]
    counts = Counter(path.parent for path in sources if not path.name.startswith("__"))
    assert counts.pop(PACKAGE) <= 24  # most of these must have Caffe2's names
    assert not {folder: count for folder, count in counts.items() if count > 21}


def test_no_built_in_operator_hides_another_of_its_name():
    unseen = [Operator]
    while unseen:
        kind = unseen.pop()
        unseen += kind.__subclasses__()
        if kind.__module__.startswith("blobgraph.ops.") and kind.__name__ in OPERATORS:
            assert OPERATORS[kind.__name__] is kind
