"""A record of what a schedule asked of the builder, so that it can serve a like group too."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from blobgraph.backends.interface import Buffer, Storage, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Value


class _Numbered(NamedTuple):
    """Stands for one of a group's values."""

    number: int


class Renaming:
    """Which storage of the group at hand is which of the recorded one."""

    def __init__(self) -> None:
        self.current: dict[Storage, Storage] = {}
        self.recorded: dict[Storage, Storage] = {}

    def of(self, buffer: Buffer) -> Buffer:
        return Buffer(self.current[buffer.storage], buffer.dtype, buffer.offset)

    def matches(self, old: Any, new: Any) -> bool:
        """Whether two answers of the builder are the same but for their storages."""
        if isinstance(old, View):
            return old.strides == new.strides and self.matches(old.buffer, new.buffer)
        if not isinstance(old, Buffer):
            return bool(old == new)
        return (
            (old.dtype, old.offset) == (new.dtype, new.offset)
            and self.current.setdefault(old.storage, new.storage) is new.storage
            and self.recorded.setdefault(new.storage, old.storage) is old.storage
        )


class Recorder:
    """A stand-in for the builder, which notes each call of a method and its answer."""

    def __init__(self, b: Builder, values: Sequence[Value]) -> None:
        self._b, self._numbers = b, {value: _Numbered(at) for at, value in enumerate(values)}
        self.device, self.journal, self.renaming = b.device, Journal([]), Renaming()

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        answer = getattr(self._b, method)(*arguments)
        noted = [self._numbers[a] if isinstance(a, Value) else a for a in arguments]
        self.journal.entries.append((method, noted, answer))
        self.renaming.matches(answer, answer)
        return answer


class Journal(NamedTuple):
    entries: list[tuple[str, list[Any], Any]]

    def replay(self, b: Builder, values: Sequence[Value], renaming: Renaming) -> bool:
        """Make the same calls for other values. False as soon as an answer differs."""

        def current(argument: Any) -> Any:
            if isinstance(argument, View):
                return View(renaming.of(argument.buffer), argument.strides)
            return values[argument.number] if isinstance(argument, _Numbered) else argument

        return all(
            renaming.matches(answer, getattr(b, method)(*map(current, arguments)))
            for method, arguments, answer in self.entries
        )
