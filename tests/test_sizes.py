"""Recorded arithmetic, against the same arithmetic on plain numbers."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.errors import Error
from blobgraph.sizes import (
    Program,
    Recording,
    Size,
    bound,
    choose,
    largest,
    sizing,
    smallest,
    tentatively,
)

FUNCTIONS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(min, max, smallest, largest),
    lambda a, b: a if a > b else -b,
    lambda a, b: choose(a > b, a, 2 * b),
    lambda a, b: int(a) + b,
    lambda a, b: sizing(divmod)(a, b)[1],
    lambda a, b: round(a / 3) + abs(b),
]
numbers = st.integers(-4, 9)
steps = st.tuples(
    st.sampled_from(FUNCTIONS), st.integers(0, 20), st.integers(0, 20) | st.tuples(numbers)
)


def compute(recipe, dimensions):
    values = list(dimensions)
    for function, first, second in recipe:
        other = second[0] if isinstance(second, tuple) else values[second % len(values)]
        values.append(function(values[first % len(values)], other))
    return values


def recorded(function, *dimensions):
    with Recording() as recording:
        result = function([Size(recording, recording.variable(n)) for n in dimensions])
        for size in result:
            if type(size) is Size:
                size.slot()
    return Program(recording, result)


@given(st.lists(steps, max_size=8), st.lists(st.tuples(numbers, numbers), min_size=2, max_size=20))
def test_a_program_gives_what_plain_numbers_do_or_nothing(recipe, history):
    root = None
    for dimensions in history:
        try:
            want = compute(recipe, dimensions)
        except ZeroDivisionError:
            assert root is None or root.find(dimensions) is None
            continue
        if root is None or root.find(dimensions) is None:
            program = recorded(lambda sizes: compute(recipe, sizes), *dimensions)
            root = root or program
            root.add(program, dimensions)
        result, sizes = root.find(dimensions)
        assert sizes(result) == want


def test_only_what_decides_something_is_guarded():
    program = recorded(lambda n: [smallest(n[0], 5) * 3, 1 if n[0] > 2 else 0], 4)
    assert [(found := program.find([n])) and found[1](found[0]) for n in (2, 3, 9)] == [
        None,
        [9, 1],
        [15, 1],
    ]


def test_a_bound_serves_all_counts_up_to_it():
    program = recorded(lambda n: [bound(n[0])], 7)
    assert program.result == [14]
    assert [n for n in range(40) if program.find([n])] == list(range(15))


def test_an_attempt_that_fails_leaves_no_guard():
    def attempt(sizes):
        with pytest.raises(KeyError), tentatively():
            raise KeyError(int(sizes[0]))
        return sizes

    assert recorded(attempt, 3).find([4])


def test_a_size_cannot_decide_anything_after_its_recording():
    (size,) = recorded(list, 3).result
    with pytest.raises(Error, match="kept and used later"):
        int(size)
