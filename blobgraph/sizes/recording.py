"""Recording the arithmetic and the guards that a compilation depends on."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from operator import not_
from typing import Any, NamedTuple

from blobgraph.errors import Error

RECORDING: ContextVar["Recording | None"] = ContextVar("recording", default=None)


@dataclass(eq=False, slots=True)
class Term:
    """A function of other terms, or without one a constant or a variable."""

    example: Any
    """Its value for the dimensions that are being compiled."""
    function: Callable[..., Any] | None = None
    operands: tuple["Term", ...] = ()
    slot: int | None = None
    """Its place among a program's values, once something needs it."""
    serial: int = field(default_factory=itertools.count().__next__)


class Instruction(NamedTuple):
    target: int
    function: Callable[..., Any]
    operands: list[int | None]
    """Their slots."""
    outcome: bool | None
    """For a guard, the truth value that it must have."""


class Recording:
    """Within a `with` block, this collects the instructions that guards and results need."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.instructions: list[Instruction] = []
        self._terms: dict[Hashable, Term] = {}
        self._guards: dict[Term, int] = {}
        """Each guard's place among the instructions."""
        self._token: Token[Recording | None]

    def __enter__(self) -> "Recording":
        self._token = RECORDING.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        RECORDING.reset(self._token)
        self._terms.clear()

    def variable(self, example: int) -> Term:
        """Variables must be made first, so that they take the first slots."""
        self._append(term := Term(example), None)
        return term

    def constant(self, value: Hashable) -> Term:
        key = type(value), value
        return self._terms.get(key) or self._terms.setdefault(key, Term(value))

    def term(self, function: Callable[..., Any], *operands: Term) -> Term:
        if (term := self._terms.get((function, operands))) is None:
            self._require_open()
            example = function(*[operand.example for operand in operands])
            term = self._terms[function, operands] = Term(example, function, operands)
        return term

    def guard(self, term: Term) -> bool:
        """The term's truth value, which the program will insist on."""
        self._require_open()
        if term.function is not_:
            return not self.guard(term.operands[0])
        outcome = bool(term.example)
        if term not in self._guards:
            is_new = term.slot is None and term.function
            self._emit(term if is_new else Term(outcome, bool, (term,)), outcome)
            self._guards[term] = len(self.instructions) - 1
        return outcome

    def release_guards(self, first: int) -> None:
        """Stop insisting on what the instructions from this one onwards have found."""
        for term, at in list(self._guards.items()):
            if at >= first:
                del self._guards[term]
                self.instructions[at] = self.instructions[at]._replace(outcome=None)

    def slot_of(self, term: Term) -> int:
        """Have the program compute the term, and say where."""
        if term.slot is None:
            self._require_open()
            self._emit(term, None)
        assert term.slot is not None
        return term.slot

    def _emit(self, wanted: Term, outcome: bool | None) -> None:
        waiting = [wanted]
        while waiting:
            if missing := [operand for operand in waiting[-1].operands if operand.slot is None]:
                waiting += missing
            elif (term := waiting.pop()).slot is None:
                self._append(term, outcome if term is wanted else None)

    def _append(self, term: Term, outcome: bool | None) -> None:
        term.slot = len(self.values)
        self.values.append(term.example)
        if term.function:
            slots = [operand.slot for operand in term.operands]
            self.instructions.append(Instruction(term.slot, term.function, slots, outcome))

    def _require_open(self) -> None:
        if RECORDING.get() is not self:
            raise Error(
                "A size that `infer` or `run` was given has been kept and used later. Take sizes "
                "from the inputs each time."
            )


@contextmanager
def tentatively() -> Iterator[None]:
    """For an attempt that is given up if it raises, and that then leaves no guards."""
    recording = RECORDING.get()
    first = len(recording.instructions) if recording else 0
    try:
        yield
    except Exception:
        if recording:
            recording.release_guards(first)
        raise
