"""What the sections of the configuration share: checks that name their key."""

import math
from typing import ClassVar

from blobgraph.errors import require

MAX_SIDE = 8192
"""Of an image as the net takes it, in pixels."""


class Section:
    group: ClassVar[str] = ""

    def key(self, name: str) -> str:
        return f"{self.group}.{name.upper()}".lstrip(".")

    def limit(self, names: str, low: float, high: float = math.inf) -> None:
        """Require the values of these fields to lie in a range."""
        allowed = f"be {low} or more" if high == math.inf else f"lie between {low} and {high}"
        for name in names.split():
            value = getattr(self, name)
            is_within = all(low <= x <= high for x in (value if type(value) is tuple else [value]))
            require(is_within, f"{self.key(name)} must {allowed}, but is {value}.")

    def need(self, names: str) -> None:
        """Require these fields to be set, or true."""
        for name in names.split():
            value = getattr(self, name)
            wanted = "True: nothing else is implemented" if value is False else "given"
            require(value, f"{self.key(name)} must be {wanted}.")
