"""Loops in the table of launches.

A loop's last row is a kernel that moves the pointers of the rows before it. While it returns true,
the native runner goes back to the first of them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import I64, Raw, is_given
from blobgraph.backends.cpu.thread_pool import ROW_WORDS
from blobgraph.backends.interface import Buffer, Launch, Loops, Storage, Window
from blobgraph.graph.spec import INT64

TABLE = Storage(HOST, 0)
"""Stands for the words of the table itself."""

_DONE, _MOVING, _PAIRS = range(3)  # a loop's state, which ends with each pointer's word and stride


@kernel
def _repeat(task: Task, table: I64, state: I64, count: int, condition: Raw) -> bool:
    """After the last round, it puts the pointers back."""
    done = state[_DONE] + 1
    goes_on = done < count
    if is_given(condition) and condition[0] == 0:
        goes_on = False
    distance = 1 if goes_on else 1 - done
    for at in range(_PAIRS, _PAIRS + 2 * state[_MOVING], 2):
        table[state[at]] = table[state[at]] + distance * state[at + 1]
    state[_DONE] = done if goes_on else 0
    return goes_on


def with_loop_rows(launches: Sequence[Launch], loops: Loops) -> tuple[list[Launch], list[int]]:
    """The table's rows, and the loops' states, which follow all their arguments."""
    rows, states = list(launches), list[int]()
    extra = len(_repeat.argument_types)
    start = ROW_WORDS * (len(launches) + len(loops))
    firsts = [*itertools.accumulate((len(each.arguments) for each in launches), initial=start)]
    table = Buffer(TABLE, INT64)
    for number, (span, (count, windows, condition)) in enumerate(loops.items()):
        body = [_in_first_round(launches[at], windows) for at in span]
        arguments: Any = (argument for at in span for argument in launches[at].arguments)
        pairs = [
            (word, windows[argument.storage].stride)
            for word, argument in enumerate(arguments, firsts[span.start] + number * extra)
            if type(argument) is Buffer and argument.storage in windows
        ]
        state = table + (firsts[-1] + len(loops) * extra + len(states))
        states += [0, len(pairs), *itertools.chain.from_iterable(pairs)]
        last = Launch(HOST, _repeat, -len(span), (table, state, count, condition))
        rows[span.start + number : span.stop + number] = [*body, last]
    return rows, states


def _in_first_round(launch: Launch, windows: dict[Storage, Window]) -> Launch:
    def placed(argument: Any) -> Any:
        if type(argument) is not Buffer or argument.storage not in windows:
            return argument
        first = windows[argument.storage].first
        return replace(argument, storage=first.storage, offset=first.offset + argument.offset)

    return launch._replace(arguments=tuple(map(placed, launch.arguments)))
