"""Counters that threads may share."""

from collections.abc import Callable

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array
from blobgraph.io.blobs import STORABLE, Storable
from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import BlobProto
from blobgraph.proto.tensors import NumpyArrayToCaffe2Tensor, to_array


class Counter:
    def __init__(self, count: int) -> None:
        self.count = count
        self._lock = fork_safe_lock()

    def change(self, rule: Callable[[int], int]) -> int:
        """Apply the rule, and return the former count."""
        with self._lock:
            former, self.count = self.count, rule(self.count)
        return former


STORABLE["std::unique_ptr<Counter<int64_t>>"] = Storable(
    Counter,
    lambda counter: BlobProto(tensor=NumpyArrayToCaffe2Tensor(np.array([counter.count], np.int64))),
    lambda proto: Counter(int(to_array(proto.tensor).item())),
)


class _Counting(Operator):
    is_pure = False
    gradient = no_gradient

    def former(self, counter: object, rule: Callable[[int], int] = int) -> Array:
        if not isinstance(counter, Counter):
            raise Error(f'"{self.input_names[0]}" must be a counter, as CreateCounter makes.')
        return np.array(counter.change(rule), np.int64)


class _Starting(_Counting):
    init_count: int = 0

    def start(self) -> int:
        require(self.init_count >= 0, f"init_count={self.init_count} must not be negative.")
        return self.init_count


class CreateCounter(_Starting):
    """A counter that starts at `init_count`."""

    outputs = "counter"

    def run(self) -> Counter:
        return Counter(self.start())


class ResetCounter(_Starting):
    """Sets the counter to `init_count`, and gives its former count."""

    outputs = "former?"

    def run(self, counter: object) -> Array:
        return self.former(counter, lambda _: self.start())


class CountUp(_Counting):
    """Adds one to the counter, and gives its former count."""

    outputs = "former"

    def run(self, counter: object) -> Array:
        return self.former(counter, lambda count: count + 1)


class CountDown(_Counting):
    """Takes one from the counter, and tells whether it was already at zero or below."""

    outputs = "done"

    def run(self, counter: object) -> Array:
        return self.former(counter, lambda count: count - 1) <= 0


class RetrieveCount(_Counting):
    """The counter's count."""

    outputs = "count"

    def run(self, counter: object) -> Array:
        return self.former(counter)


class CheckCounterDone(_Counting):
    """Whether the counter is at zero or below."""

    outputs = "done"

    def run(self, counter: object) -> Array:
        return self.former(counter) <= 0
