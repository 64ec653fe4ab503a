"""An argument parser that lets nothing that was typed replace something else that was."""

import argparse
from collections.abc import Sequence
from typing import Any

from blobgraph.errors import require


class _StoreOnce(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        first = vars(namespace).setdefault("_typed", {}).setdefault(self.dest, values)
        if option_string and first != values:
            raise argparse.ArgumentError(self, f"takes one value, but got {first} and {values}")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """Refuses a second value for an option that takes one. Its subparsers do too."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in None, "store":
            self.register("action", name, _StoreOnce)


def check_overrides(words: Sequence[Any]) -> None:
    """Refuse KEY VALUE pairs that give one setting two values."""
    values: dict[str, Any] = {}
    for key, value in zip(words[::2], words[1::2]):
        first = values.setdefault(key.upper(), value)
        require(first == value, f"{key} is given twice, as {first} and as {value}. Remove one.")
