"""A function's source text and syntax tree, and errors that point into them."""

import ast
import hashlib
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from blobgraph.errors import Error
from blobgraph.locks import cached_property


class Unsupported(Exception):
    """Why something cannot be translated. Whoever knows the line makes a `KernelError` of it."""


class KernelError(Error):
    """A kernel cannot be compiled as it is written."""


class Source:
    """The text is read when the function is defined, since its file may be edited later."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._code = code = function.__code__
        linecache.checkcache(code.co_filename)
        self._lines = _command_lines(code) or linecache.getlines(
            code.co_filename, function.__globals__
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256("".join(self._lines).encode(errors="replace")).hexdigest()

    @cached_property
    def tree(self) -> ast.FunctionDef:
        code = self._code
        block = "".join(inspect.getblock(self._lines[code.co_firstlineno - 1 :]))
        # The padding keeps the line numbers, and the `if` allows any indentation.
        head = "if 1:" if block[:1].isspace() else ""
        try:
            found = ast.walk(ast.parse(head + "\n" * (code.co_firstlineno - 1) + block))
            tree = next(
                n for n in found if isinstance(n, ast.FunctionDef) and n.name == code.co_name
            )
        except (SyntaxError, StopIteration):
            raise KernelError(
                f"Cannot compile {code.co_name}, because {code.co_filename} does not hold its "
                "source. Define it with `def` in a file, a notebook or `python -c`."
            ) from None
        if tree.args.vararg or tree.args.kwarg:
            raise self.error("Give each parameter a name of its own, without a star.", tree.lineno)
        return tree

    def error(self, reason: object, line: int = 0) -> KernelError:
        line = line or self.tree.lineno
        return KernelError(f"Cannot compile {self._code.co_name}: {reason}\n{self.quote(line)}")

    def quote(self, line: int) -> str:
        return (
            f'  File "{self._code.co_filename}", line {line}\n    {self._lines[line - 1].strip()}'
        )


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def _command_lines(code: CodeType) -> list[str]:
    """The program of `python -c`, if the code is from there and not from a string's `exec`."""
    if code.co_filename != "<string>" or sys.argv[:1] != ["-c"]:
        return []
    command = sys.orig_argv[-len(sys.argv)]
    try:
        is_there = code in with_nested(compile(command, "<string>", "exec"))
    except SyntaxError:  # the program has changed its arguments
        return []
    return command.splitlines(keepends=True) if is_there else []
