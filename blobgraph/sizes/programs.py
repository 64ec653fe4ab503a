"""Running what was recorded, for other dimensions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from blobgraph.sizes.numbers import Size, replaced
from blobgraph.sizes.recording import Instruction, Recording, Term

T = TypeVar("T")

_REMEMBERED = 64
_RAISED = -1  # in place of a guard's slot; compiling will meet the error too, and report it
_SPELLINGS: dict[Any, str] = {
    operator.add: "{} + {}",
    operator.mul: "{} * {}",
    operator.floordiv: "{} // {}",
    operator.lt: "{} < {}",
    operator.eq: "{} == {}",
}

_Outcome: TypeAlias = list[Any] | int
"""All the values, or else the slot of the first guard that fails."""


class Sizes:
    """The values of a program's sizes, for certain dimensions."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        """By their slots."""

    def __call__(self, structure: T) -> T:
        """The structure with numbers in the place of its sizes."""
        return replaced(structure, self.number) if self.values else structure

    def number(self, size: Size) -> Any:
        base = self._value_of(size.base)
        return base if size.scale == 1 and not size.offset else size.scale * base + size.offset

    def _value_of(self, term: Term) -> Any:
        if term.slot is not None:
            return self.values[term.slot]
        return term.function(*map(self._value_of, term.operands)) if term.function else term.example


FIXED = Sizes([])
"""For what was compiled without variables."""


class Program(Generic[T]):
    """A recording, with the `result` of its compilation, and the programs for where it fails."""

    def __init__(self, recording: Recording, result: T) -> None:
        self.result = result
        self._values, self._instructions = recording.values, recording.instructions
        self._function: Callable[..., _Outcome] | None = None
        self._forks: dict[int, Program[T]] = {}
        """For a guard's slot, the program to try next."""
        self._found: dict[tuple[int, ...], tuple[T, Sizes]] = {}
        """For the latest dimensions, as those of pictures and sentences often come back."""

    def find(self, dimensions: Sequence[int]) -> tuple[T, Sizes] | None:
        """The result whose guards these values of the variables pass, and its sizes."""
        key = tuple(dimensions)
        if (found := self._found.pop(key, None)) is None:
            program, outcome = self._search(dimensions)
            if isinstance(outcome, int):
                return None
            found = program.result, Sizes(outcome)
        self._found[key] = found
        if len(self._found) > _REMEMBERED:
            del self._found[next(iter(self._found))]
        return found

    def add(self, other: "Program[T]", dimensions: Sequence[int]) -> None:
        """Take in the program that was recorded for dimensions that `find` found nothing for."""
        program, outcome = self._search(dimensions)
        if isinstance(outcome, int):
            program._forks[outcome] = other

    def _search(self, dimensions: Sequence[int]) -> tuple["Program[T]", _Outcome]:
        program = self
        while isinstance(outcome := program._run(dimensions), int) and outcome in program._forks:
            program = program._forks[outcome]
        return program, outcome

    def _run(self, dimensions: Sequence[int]) -> _Outcome:
        self._function = self._function or _as_function(self._instructions, len(self._values))
        try:
            return self._function(*dimensions, *self._values[len(dimensions) :])
        except Exception:
            return _RAISED


def _as_function(instructions: Sequence[Instruction], slots: int) -> Callable[..., _Outcome]:
    """Python runs its own bytecode several times as fast as a loop over the instructions."""
    values = ", ".join(f"v{slot}" for slot in range(slots))
    lines = [f"def run({values}):"]
    for target, function, operands, outcome in instructions:
        call = f"f{target}({', '.join(['{}'] * len(operands))})"
        spelled = _SPELLINGS.get(function, call).format(*(f"v{slot}" for slot in operands))
        lines.append(f"v{target} = {spelled}")
        if outcome is not None:
            lines.append(f"if {'not ' * outcome}v{target}: return {target}")
    names = {f"f{instruction.target}": instruction.function for instruction in instructions}
    exec("\n    ".join([*lines, f"return [{values}]"]), names)
    return names["run"]
