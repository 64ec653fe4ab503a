import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobgraph.experiments import Position, Prefetcher, Ranks, Shuffled, generator, order, prefetch


@settings(max_examples=30, derandomize=True)
@given(count=st.integers(1, 50), seed=st.integers(-5, 2**70), number=st.integers(0, 10**6))
def test_each_pass_has_every_item_once(count, seed, number):
    indices = range(number * count, (number + 1) * count)
    items = [Shuffled(count, seed)[index] for index in indices]
    assert sorted(items) == list(range(count))


def test_streams_depend_on_their_keys_alone():
    keys = [(1,), (1, 0), (1, "0"), (0, 1), (1, 0, 0), (-1,)]
    assert len({generator(*key).random() for key in keys}) == len(keys)
    assert generator(1, np.int32(7)).random() == generator(1, 7).random()
    shuffled = Shuffled(30, 1)
    assert [shuffled[i] for i in range(30)] != [shuffled[i] for i in range(30, 60)]


@pytest.mark.parametrize("size", [1, 2, 5])
def test_shards_cover_the_samples_without_overlap(monkeypatch, size):
    taken = []
    for rank in range(size):
        monkeypatch.setattr(order, "world", lambda rank=rank: Ranks(rank, size))
        taken += itertools.chain(*itertools.islice(Position(2, 7).batches(3), 4))
    assert sorted(taken) == list(range(7, 7 + 12 * size))


def test_batches_come_in_order_whichever_is_made_first():
    second_is_made = threading.Event()

    def make(item):
        if item == 0:
            assert second_is_made.wait(30)
        second_is_made.set()
        return item * item

    with Prefetcher(make, range(50), threads=3, depth=4) as batches:
        assert list(batches) == [item * item for item in range(50)]


@pytest.mark.parametrize("in_items", [False, True])
def test_an_error_comes_in_the_place_of_its_batch(in_items):
    def invert(item):
        return 6 // (3 - item)

    items = itertools.count()
    batches = Prefetcher(int, map(invert, items)) if in_items else Prefetcher(invert, items)
    assert list(itertools.islice(batches, 3)) == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert list(batches) == []


def test_a_stray_stop_iteration_does_not_pass_for_the_end():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Prefetcher(next, [iter([])]))


def test_closing_frees_a_reader_although_a_thread_is_stuck(monkeypatch):
    monkeypatch.setattr(prefetch, "_CLOSING_SECONDS", 0.01)
    never = threading.Event()
    batches = Prefetcher(lambda _: never.wait(), itertools.count())
    reader = threading.Thread(target=list, args=[batches])
    reader.start()
    batches.close()
    reader.join(30)
    never.set()
    assert not reader.is_alive()
