"""The tracker and the detector show that the public names suffice. lint-imports checks modules."""

import ast
import importlib
from pathlib import Path

import pytest

import blobgraph


def imported_names(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("blobgraph."):
                yield from ((node.module, alias.name) for alias in node.names)


@pytest.mark.parametrize("package", ["tracking", "detection", "models"])
def test_the_systems_import_only_public_names(package):
    names = set(imported_names(Path(blobgraph.__file__).parent / package))
    private = {
        f"{module}.{name}"
        for module, name in names
        if module.split(".")[1] != package
        and name not in getattr(importlib.import_module(module), "__all__", ())
    }
    assert names
    assert not private
