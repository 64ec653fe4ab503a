"""Merging several sources of features into one list for each example.

A *single* source has one feature, whose id comes from `feature_ids`, and says for each example
whether it is present. A *multi* source has a sequence of keyed features for each example. A feature
is a *scalar*, a *list* of values, or a *map* from keys to values. The inputs are those of the first
source, then those of the second, and so on. The result is a multi source.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from blobgraph.autograd import Backward, no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Flags, Floats, Indices
from blobgraph.graph.spec import INT32, INT64, Array, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.sparse.lengths import check_lengths, owners_of, rows_in, starts_of
from blobgraph.proto.dtypes import kind_of

_KINDS = {"presence": "b", "lengths": "i", "keys": "i", "counts": "i"}


class _Features(NamedTuple):
    """Each has an entry for each feature."""

    examples: Array
    keys: Array
    counts: Array
    starts: Array
    """Where its values lie among those of all sources."""


def _sources(fields: str, inputs: Sequence[Any]) -> list[dict[str, Any]]:
    names = fields.split()
    require(inputs and len(inputs) % len(names) == 0, f"Each source has the inputs: {fields}.")
    return [dict(zip(names, inputs[at:])) for at in range(0, len(inputs), len(names))]


def _examples(source: Mapping[str, Shaped]) -> int:
    return source["presence" if "presence" in source else "lengths"].size


def _expect_sources(fields: str, inputs: Sequence[Spec]) -> None:
    sources = _sources(fields, inputs)
    for source in sources:
        require(_examples(source) == _examples(sources[0]), "The sources' batch sizes differ.")
        for name, spec in source.items():
            expect_rank(f"A source's {name}", spec, 1, 1)
            require(
                kind_of(spec.dtype) in _KINDS.get(name, "fiubO")
                and spec.dtype == sources[0][name].dtype,
                f"A source's {name} cannot be {spec}.",
            )
        expect_shape("A map's keys", source.get("map_keys"), source["values"].shape)
        each = source["presence" if "presence" in source else "keys"].shape
        expect_shape("A source's lengths or values", source.get("counts", source["values"]), each)


def _features(source: dict[str, Array], key: int, offset: int) -> _Features:
    counts = source.get("counts", np.ones(len(source["values"]), INT32))
    if "presence" in source:
        examples = np.flatnonzero(source["presence"])
        keys, counts = np.full(len(examples), key), counts[examples]
        if "counts" not in source:  # an absent scalar still has its place
            return _Features(examples, keys, counts, offset + examples)
    else:
        check_lengths(source["lengths"], len(source["keys"]), "keys")
        examples, keys = owners_of(source["lengths"]), source["keys"]
    check_lengths(counts, len(source["values"]), "values")
    return _Features(examples, keys, counts, offset + starts_of(counts))


def _merged(sources: list[dict[str, Array]], ids: Sequence[int]) -> _Features:
    offsets = starts_of(np.array([len(source["values"]) for source in sources]))
    each = map(_features, sources, ids or [0] * len(sources), offsets)
    joined = _Features(*map(np.concatenate, zip(*each)))
    order = np.argsort(joined.examples, kind="stable")
    return _Features(*(column[order] for column in joined))


class _Merging(Operator):
    fields: ClassVar[str]

    def ids(self) -> Sequence[int]:
        return ()

    def infer(self, *inputs: Spec) -> None:
        _expect_sources(self.fields, inputs)

    def run(self, *inputs: Array) -> Arrays:
        sources = _sources(self.fields, inputs)
        examples, keys, counts, starts = _merged(sources, self.ids())
        lengths = np.bincount(examples, minlength=_examples(sources[0]))
        results = [lengths.astype(INT32), keys.astype(INT64)]
        results += [counts.astype(INT32)] * ("counts" in sources[0])
        for name in ["map_keys"] * ("map_keys" in sources[0]) + ["values"]:
            results.append(np.concatenate([s[name] for s in sources])[rows_in(starts, counts)])
        return results

    def gradient(self, g: Backward) -> None:
        indices = _sources(self.fields, range(len(self.input_names)))
        dvalues = [g.input_gradient(source["values"]) for source in indices]
        inputs = [g.output_gradient(len(self.output_names) - 1), *g.look_up("inputs")]
        g.add("MergeFeatureTensorsGradient", inputs, dvalues, inherit=False, fields=self.fields)


class _MergingSingles(_Merging):
    feature_ids: tuple[int, ...]

    def ids(self) -> Sequence[int]:
        count = len(self.input_names) // len(self.fields.split())
        require(len(self.feature_ids) == count, f"There must be {count} feature_ids.")
        return self.feature_ids


class MergeSingleScalarFeatureTensors(_MergingSingles):
    """Merges sources of (values, presence)."""

    fields, outputs = "values presence", "lengths keys values"


class MergeSingleListFeatureTensors(_MergingSingles):
    """Merges sources of (the lists' lengths, their values, presence)."""

    fields, outputs = "counts values presence", "lengths keys counts values"


class MergeSingleMapFeatureTensors(_MergingSingles):
    """Merges sources of (the maps' sizes, their keys, their values, presence)."""

    fields, outputs = "counts map_keys values presence", "lengths keys counts map_keys values"


class MergeMultiScalarFeatureTensors(_Merging):
    """Merges sources of (lengths, keys, values)."""

    fields = outputs = "lengths keys values"


class MergeMultiListFeatureTensors(_Merging):
    """Merges sources of (lengths, keys, the lists' lengths, their values)."""

    fields = outputs = "lengths keys counts values"


class MergeMultiMapFeatureTensors(_Merging):
    """Merges sources of (lengths, keys, the maps' sizes, their keys, their values)."""

    fields = outputs = "lengths keys counts map_keys values"


class MergeFeatureTensorsGradient(Operator):
    """The gradient of each source's values, where a source has the inputs that `fields` names."""

    outputs = "dvalues more*"
    fields: Literal[
        "values presence",
        "counts values presence",
        "counts map_keys values presence",
        "lengths keys values",
        "lengths keys counts values",
        "lengths keys counts map_keys values",
    ]

    def infer(self, dy: Spec, *inputs: Spec) -> Specs:
        _expect_sources(self.fields, inputs)
        sources = _sources(self.fields, inputs)
        require(len(self.output_names) == len(sources), "It needs an output for each source.")
        return [dy.with_shape(source["values"].size) for source in sources]

    def run(self, dy: Floats, *inputs: Array) -> Arrays:
        sources = _sources(self.fields, inputs)
        _, _, counts, starts = _merged(sources, ())
        picks, ends = rows_in(starts, counts), np.cumsum([len(s["values"]) for s in sources])
        expect_shape("dy", dy, picks.shape)
        joined = np.zeros(ends[-1], dy.dtype)
        joined[picks] = dy
        return np.split(joined, ends[:-1])


class MergeDenseFeatureTensors(Operator):
    """The present features of values[examples, features], with `feature_ids` as their keys."""

    outputs = "lengths keys present"
    feature_ids: tuple[int, ...]
    gradient = no_gradient

    def infer(self, values: Spec, presence: Spec) -> None:
        for role, spec in (("The values", values), ("The presence", presence)):
            expect_shape(role, spec, (*values.shape[:1], len(self.feature_ids)))
        expect_rank("The values", values, 2, 2)

    def run(self, values: Array, presence: Flags) -> Arrays:
        keys = np.array(self.feature_ids, INT64)[presence.nonzero()[1]]
        return presence.sum(axis=1, dtype=INT32), keys, values[presence]


class DenseVectorToIdList(Operator):
    """For each row, how many of its values are not zero, and their columns."""

    outputs = "lengths ids"
    gradient = no_gradient

    def infer(self, x: Spec) -> None:
        expect_rank("x", x, 2, 2)

    def run(self, x: Floats) -> Arrays:
        return (x != 0).sum(axis=1, dtype=INT32), x.nonzero()[1].astype(INT32)


class MergeIdLists(Operator):
    """For each example, the distinct ids in all pairs of (lengths, ids), in ascending order."""

    outputs = "lengths ids"
    gradient = no_gradient

    def infer(self, *pairs: Spec) -> None:
        for source in _sources("lengths ids", pairs):
            expect_shape("The lengths, like the first,", source["lengths"], (pairs[0].size,))
            expect_rank("The ids", source["ids"], 1, 1)

    def run(self, *pairs: Indices) -> Arrays:
        for lengths, ids in zip(pairs[::2], pairs[1::2]):
            check_lengths(lengths, len(ids), "ids")
        owners = np.concatenate([owners_of(lengths) for lengths in pairs[::2]])
        ids = np.concatenate(pairs[1::2])
        owners, distinct = np.unique(np.stack([owners, ids]), axis=1)
        lengths = np.bincount(owners, minlength=len(pairs[0]))
        return lengths.astype(INT32), distinct.astype(ids.dtype)
