"""Fields under the names that they had in older versions of Caffe2."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any


def accept_old_names(message_class: Any, new_names: Mapping[str, str]) -> None:
    """Let programs read, assign and pass as keywords the old names of a message's fields."""
    construct, assign = message_class.__init__, message_class.__setattr__

    def __init__(self: Any, **fields: Any) -> None:
        construct(self, **{new_names.get(name, name): value for name, value in fields.items()})

    def __setattr__(self: Any, name: str, value: Any) -> None:
        assign(self, new_names.get(name, name), value)

    message_class.__init__, message_class.__setattr__ = __init__, __setattr__
    for old, new in new_names.items():
        setattr(message_class, old, property(attrgetter(new)))
