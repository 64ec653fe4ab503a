"""Finding the operators and names that a net or program uses and blobgraph lacks.

Nothing is run. In a program, nets are known by how they were made or what they are called, so
computed names, and operators that are called on a blob, go unnoticed.
"""

import ast
import importlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from blobgraph.compat.aliases import is_package, stand_in_for
from blobgraph.compat.cnn import CNNModelHelper
from blobgraph.compat.net_builder_blocks import Operations
from blobgraph.graph.dataflow import all_operators
from blobgraph.graph.net import Net
from blobgraph.graph.operator import OPERATORS
from blobgraph.proto.caffe2_pb2 import NetDef

_NET_LIKE = re.compile(r"(^|_)(net|model)\d*$")
_NET_MAKERS = {"Net", "ModelHelper", "CNNModelHelper", "Clone"}
_METHODS = {name for kind in (Net, NetDef, CNNModelHelper, Operations) for name in dir(kind)}


class Lack(NamedTuple):
    name: str
    kind: str
    """Either "operator" or "name"."""
    line: int | None = None


def lacking_in_net(net: NetDef) -> list[Lack]:
    """One entry for each operator that is unknown, in nested nets too."""
    return [Lack(op.type, "operator") for op in all_operators(net) if op.type not in OPERATORS]


def names_defined_in(programs: Iterable[ast.AST]) -> set[str]:
    """Functions and classes of the programs' own, which may be methods of a model or operators."""
    nodes = (node for program in programs for node in ast.walk(program))
    return {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def lacking_in_program(program: ast.AST, own_names: set[str]) -> list[Lack]:
    """One entry for each line that uses something unknown, in the order of the lines."""
    imports = list(_imports(program))
    bound = {local: full for local, full, _, _ in imports}
    uses = [(imported, line) for _, _, imported, line in imports]
    for node in ast.walk(program):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            root, *attributes = _dotted(node)
            if root in bound and not _first_lacking(bound[root]):
                uses.append((".".join([bound[root], *attributes]), node.lineno))
    found = {Lack(lack, "name", line) for name, line in uses if (lack := _first_lacking(name))}
    if imports:
        found.update(
            Lack(name, "operator", line)
            for name, line in _operators(program, bound)
            if name not in OPERATORS and name not in own_names
        )
    return sorted(found, key=lambda lack: (lack.line, lack.name))


def _imports(program: ast.AST) -> Iterator[tuple[str, str, str, int]]:
    """For each import from caffe2: the variable, what it stands for, what is imported, the line."""
    for node in ast.walk(program):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if isinstance(node, ast.Import):
                local, imported = alias.asname or "caffe2", alias.name
                full = imported if alias.asname else "caffe2"
            else:
                local = alias.asname or alias.name
                full = imported = f"{'.' * node.level}{node.module}.{alias.name}".removesuffix(".*")
            if imported.partition(".")[0] == "caffe2":
                yield local, full, imported, node.lineno


def _dotted(node: ast.expr) -> list[str]:
    """The words of `a.b.c`. The first is empty if `a` is more than a name."""
    words = []
    while isinstance(node, ast.Attribute):
        words.append(node.attr)
        node = node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(words)]


def _first_lacking(name: str) -> str | None:
    """The shortest start of a dotted name that does not exist here."""
    words = name.split(".")
    holder: Any = None
    for count, word in enumerate(words, 1):
        start = ".".join(words[:count])
        if stand_in := stand_in_for(start):
            holder = importlib.import_module(stand_in)
        elif isinstance(holder, Operations):
            return None  # its attributes are operators
        elif holder is not None and hasattr(holder, word):
            holder = getattr(holder, word)
        elif not is_package(start):
            return start
    return None


def _operators(program: ast.AST, bound: dict[str, str]) -> Iterator[tuple[str, int]]:
    nets = {local for local, full in bound.items() if full.endswith("net_builder.ops")}
    for node in ast.walk(program):
        match node:
            case ast.Assign(targets, ast.Call(maker)) if _dotted(maker)[-1] in _NET_MAKERS:
                nets.update(_dotted(target)[-1] for target in targets)
    for node in ast.walk(program):
        match node:
            case ast.Call(maker, [ast.Constant(str(name)), *_]) if (
                _dotted(maker)[-1] == "CreateOperator"
            ):
                yield name, node.lineno
            case ast.Tuple([ast.Constant(str(name)), ast.Dict()]) if name.endswith("Fill"):
                yield name, node.lineno
            case ast.Call(ast.Attribute(owner, name)) if name[0].isupper() and name not in _METHODS:
                root, last = _dotted(owner)[0], _dotted(owner)[-1]
                is_net = bool(last) and last in nets
                if is_net or (_NET_LIKE.search(last) and root not in bound):
                    yield name, node.lineno
