"""An index numbers keys from 1, in the order in which it meets them. 0 stands for unknown keys."""

from typing import Any, ClassVar

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import INT32, INT64, Array, DType, Result, Spec
from blobgraph.io.blobs import STORABLE, Storable
from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import BlobProto
from blobgraph.proto.tensors import NumpyArrayToCaffe2Tensor, to_array


class Index:
    """Threads may share it. Its `capacity` counts the number 0 too."""

    def __init__(self, dtype: DType, capacity: int) -> None:
        self.dtype, self.capacity, self.is_frozen = dtype, capacity, False
        self.numbers: dict[Any, int] = {}
        self._lock = fork_safe_lock()

    def _listed(self, keys: Array) -> list[Any]:
        wanted = Spec(keys.shape, self.dtype)
        require(keys.dtype == self.dtype, f"The keys must be {wanted}, but are {Spec.of(keys)}.")
        return list(keys.ravel().tolist())

    def _check_room(self, count: int) -> None:
        require(
            count < self.capacity,
            f"{count} keys do not fit into an index with max_elements={self.capacity}.",
        )

    def get(self, keys: Array) -> Array:
        listed = self._listed(keys)
        with self._lock:
            known = self.numbers
            if not self.is_frozen:
                new = [key for key in dict.fromkeys(listed) if key not in known]
                self._check_room(len(known) + len(new))
                known.update((key, number) for number, key in enumerate(new, len(known) + 1))
            return np.array([known.get(key, 0) for key in listed], INT64).reshape(keys.shape)

    def load(self, keys: Array) -> None:
        numbers = {key: number for number, key in enumerate(self._listed(keys), 1)}
        require(len(numbers) == keys.size, "The keys to load must be distinct.")
        self._check_room(len(numbers))
        with self._lock:
            self.numbers = numbers

    def keys(self) -> Array:
        with self._lock:
            return np.array(list(self.numbers), self.dtype)


def _saved(index: Index) -> BlobProto:
    settings = f"{index.capacity} {index.is_frozen:d}"
    return BlobProto(tensor=NumpyArrayToCaffe2Tensor(index.keys()), content=settings.encode())


def _loaded(proto: BlobProto) -> Index:
    keys, (capacity, is_frozen) = to_array(proto.tensor), map(int, proto.content.split())
    index = Index(keys.dtype, capacity)
    index.load(keys)
    index.is_frozen = bool(is_frozen)
    return index


STORABLE["std::unique_ptr<caffe2::IndexBase>"] = Storable(Index, _saved, _loaded)


class _Indexing(Operator):
    is_pure = False
    gradient = no_gradient

    def checked(self, index: object) -> Index:
        if not isinstance(index, Index):
            raise Error(f'"{self.input_names[0]}" must be an index, as LongIndexCreate makes.')
        return index


class IntIndexCreate(_Indexing):
    """An empty index for int32 keys, with room for fewer than `max_elements` of them."""

    outputs = "index"
    key_type: ClassVar[DType] = INT32
    max_elements: int = 2**31 - 1

    def run(self) -> Index:
        require(self.max_elements > 0, f"max_elements={self.max_elements} must be positive.")
        return Index(self.key_type, self.max_elements)


class LongIndexCreate(IntIndexCreate):
    """IntIndexCreate, for int64 keys."""

    key_type = INT64


class StringIndexCreate(IntIndexCreate):
    """IntIndexCreate, for strings."""

    key_type = np.dtype(object)


class IndexGet(_Indexing):
    """The keys' numbers. A new key gets the next one, or 0 if the index is frozen."""

    outputs = "numbers"

    def run(self, index: object, keys: Array) -> Array:
        return self.checked(index).get(keys)


class IndexFreeze(_Indexing):
    """Makes the index take no more keys."""

    outputs = "same_index"

    def run(self, index: object) -> Index:
        (frozen := self.checked(index)).is_frozen = True
        return frozen


class IndexLoad(_Indexing):
    """Replaces the index's keys by these, or with `skip_first_entry` by all but the first."""

    outputs = "same_index"
    skip_first_entry: bool = False

    def run(self, index: object, keys: Array) -> Index:
        (loaded := self.checked(index)).load(keys.ravel()[int(self.skip_first_entry) :])
        return loaded


class IndexStore(_Indexing):
    """The index's keys, in the order of their numbers."""

    outputs = "keys"

    def run(self, index: object) -> Array:
        return self.checked(index).keys()


class IndexSize(_Indexing):
    """The number that the next key would get."""

    outputs = "size"

    def run(self, index: object) -> Array:
        return np.array(len(self.checked(index).numbers) + 1, INT64)


class IndexHash(Operator):
    """Each integer hashed, with `seed`, to one from 0 up to `modulo`. This needs no index."""

    keeps_shape = True
    seed: int = 0
    modulo: int
    gradient = no_gradient

    def infer(self, keys: Spec) -> Spec:
        require(keys.dtype in (INT32, INT64), f"The keys must be int32 or int64, but are {keys}.")
        require(
            0 < self.modulo <= np.iinfo(keys.dtype).max, f"modulo={self.modulo} is out of range."
        )
        return keys

    def run(self, keys: Indices) -> Result:
        hashed = np.full(keys.size, self.seed, INT64) * 0xDEADBEEF
        for byte in keys.reshape(-1, 1).astype(keys.dtype.newbyteorder("<")).view(np.int8).T:
            hashed = hashed * 65537 + byte
        return (hashed.astype(keys.dtype) % self.modulo).reshape(keys.shape)
