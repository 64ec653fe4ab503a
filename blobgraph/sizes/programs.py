"""Running what was recorded, for other dimensions."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from blobgraph.sizes.numbers import Size, replaced
from blobgraph.sizes.recording import Recording, Term

T = TypeVar("T")

_REMEMBERED = 64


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
        self._forks: dict[int, Program[T]] = {}
        """For a guard's slot, the program to try next."""
        self._found: dict[tuple[int, ...], tuple[T, Sizes]] = {}
        """For the latest dimensions, as those of pictures and sentences often come back."""

    def find(self, dimensions: Sequence[int]) -> tuple[T, Sizes] | None:
        """The result whose guards these values of the variables pass, and its sizes."""
        key = tuple(dimensions)
        if (found := self._found.pop(key, None)) is None:
            program, values, failed = self._search(dimensions)
            if failed is not None:
                return None
            found = program.result, Sizes(values)
        self._found[key] = found
        if len(self._found) > _REMEMBERED:
            del self._found[next(iter(self._found))]
        return found

    def add(self, other: "Program[T]", dimensions: Sequence[int]) -> None:
        """Take in the program that was recorded for dimensions that `find` found nothing for."""
        program, _, failed = self._search(dimensions)
        if failed is not None:
            program._forks[failed] = other

    def _search(self, dimensions: Sequence[int]) -> tuple["Program[T]", list[Any], int | None]:
        program = self
        while True:
            values = [*dimensions, *program._values[len(dimensions) :]]
            if (failed := program._run(values)) not in program._forks:
                return program, values, failed
            program = program._forks[failed]

    def _run(self, values: list[Any]) -> int | None:
        """Returns the slot of the first guard that fails, if any does."""
        try:
            for target, function, operands, outcome in self._instructions:
                values[target] = value = function(*operands(values))
                if outcome is not None and outcome is (not value):
                    return target
        except Exception:  # compiling for these dimensions will meet it too, and report it
            return target
        return None
