"""Write api.md from the public modules' `__all__`, signatures and docstrings: `make docs`.

Annotations and classes' docstrings are read from the source, because what Python makes of them at
run time differs between its versions.
"""

import ast
import dataclasses
import importlib
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, get_origin

import blobgraph
from blobgraph.files import atomic_write
from blobgraph.locks import cached_property

PAGE = Path(__file__).with_name("api.md")
INTERNAL = "autograd", "backends", "compiler", "graph", "runtime", "sizes", "train", "view"
# Methods of public classes that only the engine calls.
ENGINES_OWN = (
    *("BlobStore.blob", "BlobStore.share", "BlobStore.tensor_in"),
    *("Workspace.compile", "Workspace.created_net"),
)
INTRODUCTION = """# API reference

These are the public names, generated from the code by `make docs`. Each module lists its own in
`__all__`. The operators, which are methods of `Net`, have [a page of their own](operators.md). The
modules under `caffe2.python` are there for [Caffe2's programs](from-caffe2.md), and can be imported
after `blobgraph.compat.install()`.
"""

Definition = ast.FunctionDef | ast.ClassDef


def public_modules() -> list[ModuleType]:
    package = Path(blobgraph.__file__).parent
    names = {"blobgraph.ops"}  # a link, which rglob does not follow
    for path in package.rglob("*.py"):
        parts = path.relative_to(package).with_suffix("").parts
        if parts[0] not in INTERNAL and "\n__all__ = " in path.read_text("utf-8"):
            names.add(".".join(("blobgraph", *parts)).removesuffix(".__init__"))
    return sorted(map(importlib.import_module, names - {"blobgraph"}), key=title_of)


def title_of(module: ModuleType) -> str:
    return module.__name__.replace("blobgraph.compat.legacy", "caffe2.python")


def link(title: str, text: str) -> str:
    return f"[`{text}`](#{title.replace('.', '').lower()})"


@cache
def source_of(module: str) -> tuple[list[bytes], ast.Module]:
    source = Path(sys.modules[module].__file__).read_bytes()
    return source.splitlines(), ast.parse(source)


def spelling(node: ast.expr, module: str) -> str:
    """An expression as it is written, on one line."""
    lines = source_of(module)[0][node.lineno - 1 : node.end_lineno]
    lines[-1] = lines[-1][: node.end_col_offset]
    lines[0] = lines[0][node.col_offset :]
    text = " ".join(b" ".join(lines).decode().split())
    return text if "Literal" in text else text.replace('"', "")


def definition_of(thing: Any) -> Definition | None:
    """None for what is not ours, or was generated, as a dataclass's `__init__` is."""
    if not (getattr(thing, "__module__", None) or "").startswith("blobgraph"):
        return None
    node: Any = source_of(thing.__module__)[1]
    for name in thing.__qualname__.replace(".<locals>", "").split("."):
        found = [n for n in getattr(node, "body", ()) if getattr(n, "name", None) == name]
        node = found[0] if found else None
    return node


def function_in(member: Any) -> Any:
    """The function inside a decorator, a bound method, a class method or a property."""
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    member = inspect.unwrap(member)
    return inspect.unwrap(getattr(member, "__func__", member))


def annotations_of(thing: Any) -> dict[str, str]:
    """Of a function's parameters and its "return", or of a class's fields."""
    node = definition_of(thing)
    if isinstance(node, ast.ClassDef):
        found = {n.target.id: n.annotation for n in node.body if isinstance(n, ast.AnnAssign)}
    elif node:
        found = {n.arg: n.annotation for n in ast.walk(node.args) if isinstance(n, ast.arg)}
        found["return"] = node.returns
    else:
        found = {}
    return {name: spelling(node, thing.__module__) for name, node in found.items() if node}


class Verbatim(str):
    __repr__ = str.__str__


def literal(value: Any) -> str:
    """The value as Python would read it, or "..." if it has no short form of that kind."""
    try:
        is_plain = ast.literal_eval(repr(value)) == value
    except (ValueError, SyntaxError):
        is_plain = False
    return repr(value) if is_plain and len(repr(value)) <= 40 else "..."


def signature(callable_: Any, annotations: dict[str, str]) -> str:
    parameters = [
        p.replace(
            annotation=Verbatim(annotations[p.name]) if p.name in annotations else p.empty,
            default=p.empty if p.default is p.empty else Verbatim(literal(p.default)),
        )
        for p in inspect.signature(callable_).parameters.values()
        if p.name not in ("self", "cls")
    ]
    returns = annotations.get("return", "None")
    return str(inspect.Signature(parameters)) + f" -> {returns}" * (returns != "None")


def call(name: str, function: Any) -> str:
    """A function's signature. That of a context manager is shown in a `with` statement."""
    inner = function_in(function)
    annotations = annotations_of(inner)
    if inspect.isgeneratorfunction(inner) and not inspect.isgeneratorfunction(function):
        return f"with {name}{signature(function, annotations | {'return': 'None'})}"
    return name + signature(function, annotations)


def escaped(text: str) -> str:
    """Outside code, Markdown would take a word in angle brackets for a tag."""
    return re.sub(r"(?s)(```.*?```|`.*?`)|<", lambda found: found[1] or "&lt;", text)


def prose(docstring: str | None) -> str:
    """A docstring as Markdown, with fences around its indented examples."""
    fenced = re.sub(
        r"(?m)(?<=\n\n)(?: {4}.*\n*)+",
        lambda block: f"```text\n{textwrap.dedent(block[0]).strip()}\n```\n\n",
        inspect.cleandoc(docstring or ""),
    )
    return escaped(fenced.strip())


def bullet(head: str, docstring: str | None) -> str:
    return f"- `{head}`" + f": {escaped(' '.join((docstring or '').split()))}" * bool(docstring)


def documented_fields(kind: type) -> Iterator[str]:
    """The attributes that a string follows, in the class or in its `__init__`."""
    body = definition_of(kind).body
    inits = [node.body for node in body if getattr(node, "name", None) == "__init__"]
    for statements in body, *inits:
        for node, after in itertools.pairwise(statements):
            is_text = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            if is_text and isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                name = spelling(target, kind.__module__).removeprefix("self.")
                if not name.startswith("_"):
                    yield bullet(name, after.value.value)


def is_defined(thing: Any) -> bool:
    """Whether it is a function or a class. Python 3.10 takes `list[int]` for a class too."""
    return inspect.isfunction(thing) or (inspect.isclass(thing) and not get_origin(thing))


def entries_of(module: ModuleType) -> dict[str, Any]:
    """Its public functions and classes, by their headings."""
    prefix = title_of(module).removeprefix("blobgraph.")
    things = {f"{prefix}.{name}": getattr(module, name) for name in sorted(module.__all__)}
    return {title: thing for title, thing in things.items() if is_defined(thing)}


class Reference:
    """Describes each function and class once, and links to that from its other names."""

    def __init__(self, modules: list[ModuleType]) -> None:
        self._homes: dict[Any, str] = {}
        for module in modules:
            for title, thing in entries_of(module).items():
                self._homes.setdefault(function_in(thing), title)

    def module(self, module: ModuleType) -> Iterator[str]:
        yield from (f"## {title_of(module)}", prose(module.__doc__))
        others = [
            link(title_of(thing), name) if hasattr(thing, "__all__") else f"`{name}`"
            for name in module.__all__
            if not is_defined(thing := getattr(module, name))
        ]
        if others:
            yield f"Besides any functions and classes below, it has {', '.join(others)}."
        for title, thing in entries_of(module).items():
            yield f"### {title}"
            name, inner = title.rpartition(".")[2], function_in(thing)
            if (home := self._homes[inner]) != title:
                yield f"The same as {link(home, home)}."
            elif inspect.isclass(thing):
                yield from self._class(name, thing)
            else:
                yield from (f"`{call(name, thing)}`", prose(thing.__doc__))

    def _class(self, name: str, kind: type) -> Iterator[str]:
        family = [base for base in kind.__mro__ if definition_of(base)]
        if definition_of(init := function_in(kind.__init__)):
            yield f"`class {name}{signature(init, annotations_of(init))}`"
        elif hasattr(kind, "_fields") or dataclasses.is_dataclass(kind):
            fields = {k: v for base in reversed(family) for k, v in annotations_of(base).items()}
            yield f"`class {name}{signature(kind, fields)}`"
        else:
            yield f"`class {name}`"
        yield prose(ast.get_docstring(definition_of(kind)))
        if parent := next((base for base in family[1:] if base in self._homes), None):
            yield f"It is a subclass of {link(self._homes[parent], self._homes[parent])}."
            family = [base for base in family if base not in parent.__mro__]
        members = {k: v for base in reversed(family) for k, v in vars(base).items()}
        yield from self._members(members, list(documented_fields(kind)))

    def _members(self, members: dict[str, Any], lines: list[str]) -> Iterator[str]:
        elsewhere = []
        for name, member in sorted(members.items()):
            function = function_in(member)
            if (name.startswith("_") and name != "__call__") or not inspect.isfunction(function):
                continue
            if function.__qualname__ in ENGINES_OWN:
                continue
            if function in self._homes:
                elsewhere.append(link(self._homes[function], name))
            elif isinstance(member, property | cached_property):
                lines.append(bullet(name, function.__doc__))
            else:
                lines.append(
                    bullet(call(name, getattr(member, "__func__", member)), function.__doc__)
                )
        yield "\n".join(lines)
        if elsewhere:
            yield f"It also has the methods {', '.join(elsewhere)}."


def page() -> str:
    modules = public_modules()
    contents = ",\n".join(link(title, title) for title in map(title_of, modules))
    # These come first, and so are the home of the names that other modules have too.
    first = [blobgraph.core, blobgraph.workspace, blobgraph.model_helper]
    ordered = [*first, *(module for module in modules if module not in first)]
    reference = Reference(ordered)
    sections = [part for module in ordered for part in reference.module(module)]
    return "\n\n".join(filter(None, [INTRODUCTION.strip(), contents, *sections])) + "\n"


if __name__ == "__main__":
    with atomic_write(PAGE) as file:
        file.write(page().encode())
