"""Translating expressions."""

import ast
import inspect
from collections.abc import Callable, Sequence
from enum import EnumMeta
from typing import Any

from blobgraph.backends.cpu.translator import arithmetic
from blobgraph.backends.cpu.translator.paths import UNASSIGNED, Unusable, fork, join_values
from blobgraph.backends.cpu.translator.source import KernelError, Source, Unsupported
from blobgraph.backends.cpu.translator.values import (
    Value,
    describe,
    from_python,
    is_constant,
    kind_of,
    members_of,
)

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}

Call = Callable[[Any, Any, Sequence[Value], dict[str, Value]], Value]
"""Emits a call, given the builder, the function and its arguments."""


class Expressions(ast.NodeVisitor):
    """Visiting an expression emits its code and gives its value."""

    def __init__(self, b: Any, function: Any, source: Source, call: Call) -> None:
        self.b, self._function, self._source, self._call = b, function, source, call
        self.variables: dict[str, Value] = {}

    def visit(self, node: Any) -> Value:
        try:
            return super().visit(node)
        except Unsupported as reason:
            raise self._source.error(reason, node.lineno) from None

    def generic_visit(self, node: ast.AST) -> Value:
        raise Unsupported(f"A kernel cannot use Python's {type(node).__name__}.")

    def condition(self, node: ast.expr) -> Value:
        return arithmetic.truth(self.b, self.visit(node))

    def operate(self, operator: ast.AST, left: Value, right: Value) -> Value:
        if isinstance(operator, ast.Is | ast.IsNot) and right is None:
            return (left is None) == isinstance(operator, ast.Is)
        if isinstance(operator, ast.In | ast.NotIn):
            is_in = arithmetic.contains(self.b, right, left)
            return arithmetic.binary(self.b, "xor", is_in, isinstance(operator, ast.NotIn))
        if type(operator) not in OPERATORS:
            self.generic_visit(operator)
        return arithmetic.binary(self.b, OPERATORS[type(operator)], left, right)

    def variable(self, name: str) -> Value:
        value = self.variables.get(name, UNASSIGNED)
        if isinstance(value, Unusable):
            raise Unsupported(f"`{name}` cannot be read here. {value.reason}")
        return value

    def visit_Constant(self, node: ast.Constant) -> Value:
        return from_python(node.value)

    def visit_Name(self, node: ast.Name) -> Value:
        name, function, code = node.id, self._function, self._function.__code__
        if name in code.co_varnames:
            return self.variable(name)
        if name in code.co_freevars:
            return from_python(function.__closure__[code.co_freevars.index(name)].cell_contents)
        for names in function.__globals__, function.__builtins__:
            if name in names:
                return from_python(names[name])
        raise Unsupported(f"`{name}` is not defined.")

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        owner, name = self.visit(node.value), node.attr
        if name in getattr(type(owner), "_fields", ()):
            return getattr(owner, name)
        if name == "value" and is_constant(owner):  # of an IntEnum's member
            return owner
        # The fingerprint sees a module's attributes only if one function names both.
        is_global = inspect.ismodule(owner) and not self._reads_variables(node)
        if (is_global or isinstance(owner, EnumMeta)) and hasattr(owner, name):
            return from_python(getattr(owner, name))
        raise Unsupported(f"{describe(kind_of(owner))} has no field `{name}`.")

    def _reads_variables(self, node: ast.expr) -> bool:
        return any(getattr(part, "id", None) in self.variables for part in ast.walk(node))

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(owner, tuple):
            return arithmetic.member(self.b, members_of(owner), index)
        return arithmetic.read(self.b, arithmetic.element(self.b, owner, index))

    def visit_Tuple(self, node: ast.Tuple) -> Value:
        return tuple(self._spread(node.elts))

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += members_of(self.visit(node.value))
            else:
                values.append(self.visit(node))
        return values

    def visit_Call(self, node: ast.Call) -> Value:
        function, arguments = self.visit(node.func), self._spread(node.args)
        named = {keyword.arg or "**": self.visit(keyword.value) for keyword in node.keywords}
        try:
            return self._call(self.b, function, arguments, named)
        except KernelError as error:  # in the callee
            raise KernelError(f"{error}\n{self._source.quote(node.lineno)}") from None

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        return self.operate(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return arithmetic.binary(self.b, "xor", self.condition(node.operand), True)
        value = self.visit(node.operand)
        if isinstance(node.op, ast.USub):
            return arithmetic.negative(self.b, value)
        return arithmetic.inverted(self.b, value) if isinstance(node.op, ast.Invert) else value

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        if is_constant(condition := self.condition(node.test)):
            return self.visit(node.body if condition else node.orelse)
        arrivals = []
        for block, branch in zip(fork(self.b, condition), (node.body, node.orelse)):
            self.b.position_at_end(block)
            value = self.visit(branch)
            arrivals.append((self.b.block, value))
        return join_values(self.b, arrivals)

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        early: list[tuple[Any, Value]] = []
        for operand in node.values[:-1]:
            self._leave_if(self.visit(operand), isinstance(node.op, ast.Or), early)
        last = self.visit(node.values[-1])
        return join_values(self.b, [*early, (self.b.block, last)])

    def visit_Compare(self, node: ast.Compare) -> Value:
        early: list[tuple[Any, Value]] = []
        left, result = self.visit(node.left), None
        for operator, operand in zip(node.ops, node.comparators):
            if result is not None:
                self._leave_if(result, False, early)
            right = self.visit(operand)
            left, result = right, self.operate(operator, left, right)
        return join_values(self.b, [*early, (self.b.block, result)])

    def _leave_if(self, value: Value, outcome: bool, early: list[tuple[Any, Value]]) -> None:
        """Skip the rest of an `and` or `or` if the value's truth is `outcome`."""
        truth = arithmetic.truth(self.b, value)
        blocks = fork(self.b, truth)
        is_flag = truth is value and not is_constant(value)
        early.append((blocks[not outcome], outcome if is_flag else value))
        self.b.position_at_end(blocks[outcome])
