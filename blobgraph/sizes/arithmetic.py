"""Functions of numbers that leave sizes variable, where Python's own would add guards."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

from blobgraph.sizes.numbers import Size, derive, example, is_variable

N = TypeVar("N", int, float)
F = TypeVar("F", bound=Callable[..., Any])


def smallest(*numbers: N) -> N:
    return cast(N, derive(min, *numbers) if numbers[1:] else numbers[0])


def largest(*numbers: N) -> N:
    return cast(N, derive(max, *numbers) if numbers[1:] else numbers[0])


def choose(condition: object, chosen: N, otherwise: N) -> N:
    """`chosen if condition else otherwise`, of which both are computed."""
    if type(condition) is not Size:
        return chosen if condition else otherwise
    return cast(N, derive(_chosen, condition, chosen, otherwise))


def _chosen(condition: object, chosen: Any, otherwise: Any) -> Any:
    return chosen if condition else otherwise


def possibly(condition: object) -> bool:
    """False only if it is for all sizes. This suits work that is merely needless if it is false."""
    return type(condition) is Size or bool(condition)


def sizing(function: F) -> F:
    """Mark a pure function as one that is called again for each new size, and not looked into.

    It may take and return tuples, whose lengths must not depend on the sizes.
    """

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not is_variable(arguments):
            return function(*arguments)
        return _unpacked(derive(function, *map(_packed, arguments)))

    return cast(F, call)


def _packed(argument: Any) -> Any:
    if issubclass(type(argument), tuple) and is_variable(argument):
        return derive(_tuple, type(argument), *map(_packed, argument))
    return argument


def _tuple(kind: Any, *items: Any) -> Any:
    return tuple.__new__(kind, items)


def _unpacked(result: Size) -> Any:
    if not isinstance(result.value, tuple):
        return result
    items = map(partial(derive, tuple.__getitem__, result), range(len(result.value)))
    return _tuple(type(result.value), *map(_unpacked, items))


def bound(count: int) -> int:
    """A plain number that is no less: the count itself if it is fixed, else one with room to grow.

    Any smaller count may be given the same number later, so no result may depend on it.
    """
    if not is_variable(count):
        return count
    room = max(2 * example(count), 4)
    bool(count <= room)  # the guard
    return room


def is_same_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    """`first == second`, without a guard where the fixed dimensions differ already."""
    answers = [a == b for a, b in zip(first, second)]
    return len(first) == len(second) and all(a is not False for a in answers) and all(answers)


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """As NumPy's function of this name."""
    result = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        common, *others = [size for size in sizes if (size == 1) is not True] or [1]
        for size in others:
            if size != common and size != 1:
                if common != 1:
                    raise ValueError(f"The shapes {list(map(list, shapes))} do not broadcast.")
                common = size
        result.append(common)
    return tuple(reversed(result))
