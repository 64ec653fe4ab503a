"""Translating statements."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from blobgraph.backends.cpu.translator import arithmetic
from blobgraph.backends.cpu.translator.expressions import Call, Expressions
from blobgraph.backends.cpu.translator.paths import (
    UNASSIGNED,
    Path,
    fork,
    join,
    jump,
    meeting_kind,
    new_phi,
)
from blobgraph.backends.cpu.translator.source import Source, Unsupported
from blobgraph.backends.cpu.translator.values import (
    INT64,
    NUMBERS,
    Kind,
    Range,
    Value,
    convert,
    describe,
    is_constant,
    kind_of,
    members_of,
    zero,
)

_COUNTER = "the counter of loop {}"  # no variable has such a name


@dataclass
class Findings:
    """What shows only in the middle of a function, but shapes the code before it."""

    loop_kinds: dict[tuple[ast.AST, str], Kind] = field(default_factory=dict)
    """Of the variables that a loop widens, say from int to float."""
    zeros: dict[str, Value] = field(default_factory=dict)
    """The first values of variables that are read where only some paths have assigned them."""


class StartAgain(Exception):
    """There is a new finding."""


class Body(Expressions):
    """A function's statements. `findings` are those of earlier attempts."""

    def __init__(
        self, b: Any, function: Any, source: Source, call: Call, findings: Findings
    ) -> None:
        super().__init__(b, function, source, call)
        self._findings = findings
        self._last_assigned: dict[str, Value] = {}
        self._returns: list[tuple[Any, Value]] = []
        self._breaks: list[list[Path]] = []
        self._continues: list[list[Path]] = []
        self._is_reached = True

    def translate(self, arguments: dict[str, Value]) -> list[tuple[Any, Value]]:
        """Gives the unfinished blocks that return, each with its value."""
        start = Path(self.b.block, arguments | self._findings.zeros)
        ends = self._follow(start, self._source.tree.body)
        return [*self._returns, *((end.block, None) for end in ends)]

    def variable(self, name: str) -> Value:
        if self.variables.get(name, UNASSIGNED) == UNASSIGNED and name in self._last_assigned:
            kind = kind_of(self._last_assigned[name])
            self._findings.zeros[name] = False if kind in NUMBERS else zero(kind)
            self._findings.loop_kinds.clear()  # some may say that it is unassigned
            raise StartAgain
        return super().variable(name)

    def _follow(self, start: Path, statements: Sequence[ast.stmt]) -> list[Path]:
        """Gives the path that reaches their end, if one does."""
        self.b.position_at_end(start.block)
        self.variables, self._is_reached = dict(start.variables), True
        for statement in statements:
            self.visit(statement)
            if not self._is_reached:
                return []
        return [self._here()]

    def _here(self) -> Path:
        return Path(self.b.block, self.variables)

    def _go_on(self, paths: Sequence[Path]) -> None:
        self._is_reached = bool(paths)
        if paths:
            self.variables = join(self.b, paths)

    # ---- Simple statements ----

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):  # a docstring
            self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            place = self._place(node.target)
            old = arithmetic.read(self.b, place)
            arithmetic.write(self.b, place, self.operate(node.op, old, self.visit(node.value)))
        else:
            old = self.visit(node.target)
            self._assign(node.target, self.operate(node.op, old, self.visit(node.value)))

    def _place(self, node: ast.Subscript) -> Any:
        return arithmetic.element(self.b, self.visit(node.value), self.visit(node.slice))

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = self._last_assigned[target.id] = value
        elif isinstance(target, ast.Subscript):
            arithmetic.write(self.b, self._place(target), value)
        elif not isinstance(target, ast.Tuple):
            raise Unsupported("Only variables and a pointer's elements can be assigned.")
        elif len(members_of(value)) == len(target.elts):
            for member_target, member in zip(target.elts, value):
                self._assign(member_target, member)
        else:
            raise Unsupported(f"{describe(kind_of(value))} is not {len(target.elts)} values.")

    # ---- Control flow ----

    def visit_Return(self, node: ast.Return) -> None:
        value = self.visit(node.value) if node.value else None
        self._returns.append((self.b.block, value))
        self._is_reached = False

    def visit_Break(self, node: ast.Break) -> None:
        self._breaks[-1].append(self._here())
        self._is_reached = False

    def visit_Continue(self, node: ast.Continue) -> None:
        self._continues[-1].append(self._here())
        self._is_reached = False

    def _branch(self, condition: Value) -> tuple[list[Path], list[Path]]:
        """The paths for true and for false. A constant condition has only one."""
        if is_constant(condition):
            return ([self._here()], []) if condition else ([], [self._here()])
        yes, no = fork(self.b, condition)
        return [Path(yes, self.variables)], [Path(no, self.variables)]

    def _follow_all(self, starts: Sequence[Path], statements: Sequence[ast.stmt]) -> list[Path]:
        return [end for start in starts for end in self._follow(start, statements)]

    def visit_If(self, node: ast.If) -> None:
        yes, no = self._branch(self.condition(node.test))
        self._go_on(self._follow_all(yes, node.body) + self._follow_all(no, node.orelse))

    def visit_While(self, node: ast.While) -> None:
        self._loop(node, lambda: self.condition(node.test))

    def visit_For(self, node: ast.For) -> None:
        b, items, counter = self.b, self.visit(node.iter), _COUNTER.format(len(self._breaks))
        if not isinstance(items, tuple):
            raise Unsupported(f"A loop needs a range or a tuple, not {describe(kind_of(items))}.")
        steps = items if isinstance(items, Range) else Range(0, len(items), 1)
        self.variables[counter] = steps.start

        def goes_on() -> Value:
            at, stop, step = self.variables[counter], steps.stop, steps.step
            if is_constant(step) and step:
                return arithmetic.binary(b, "lt" if step > 0 else "gt", at, stop)
            stop, step, zero = convert(b, stop, INT64), convert(b, step, INT64), INT64(0)
            up = b.and_(b.icmp_signed(">", step, zero), b.icmp_signed("<", at, stop))
            down = b.and_(b.icmp_signed("<", step, zero), b.icmp_signed(">", at, stop))
            return b.or_(up, down)

        def enter() -> None:
            at = self.variables[counter]
            self._assign(node.target, at if items is steps else arithmetic.member(b, items, at))
            self.variables[counter] = b.add(at, convert(b, steps.step, INT64), flags=["nsw"])

        self._loop(node, goes_on, enter, counter)

    def _loop(
        self,
        node: ast.For | ast.While,
        goes_on: Callable[[], Value],
        enter: Callable[[], None] = lambda: None,
        *counters: str,
    ) -> None:
        b, before, head = self.b, self._here(), self.b.append_basic_block()
        b.position_at_end(head)
        kinds = {}
        for name in *counters, *_assigned(node):
            self._last_assigned.setdefault(name, False)  # by an earlier round, for all we know
            if name in before.variables:
                first = kind_of(before.variables[name])
                widened = self._findings.loop_kinds.get((node, name), first)
                kinds[name] = meeting_kind([widened, first])
        phis = {name: new_phi(b, kind) for name, kind in kinds.items()}
        self.variables = before.variables | phis
        inside, outside = self._branch(goes_on())
        self._breaks.append([])
        self._continues.append([])
        repeats = []
        for path in inside:
            self._go_on([Path(path.block, dict(path.variables))])
            enter()
            repeats += self._follow(self._here(), node.body)
        repeats += self._continues.pop()
        breaks = self._breaks.pop()
        self._check_kinds(node, kinds, repeats)
        for path in before, *repeats:
            jump(b, path, head, phis)
        self._go_on(self._follow_all(outside, node.orelse) + breaks)

    def _check_kinds(self, loop: ast.AST, kinds: dict[str, Kind], repeats: list[Path]) -> None:
        needed = {
            name: meeting_kind([kind, *(kind_of(path.variables[name]) for path in repeats)])
            for name, kind in kinds.items()
        }
        if needed != kinds:
            self._findings.loop_kinds |= {(loop, name): kind for name, kind in needed.items()}
            raise StartAgain


def _assigned(loop: ast.AST) -> dict[str, None]:
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
