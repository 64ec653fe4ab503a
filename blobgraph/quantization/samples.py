"""Checking the sample inputs, and cutting batches into samples of their own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.reference import blob_name
from blobgraph.graph.spec import FLOAT32, DType
from blobgraph.proto.dtypes import kind_of
from blobgraph.quantization.calibration import Runner
from blobgraph.quantization.graph import Sample
from blobgraph.runtime.feeding import as_host_value

_ENOUGH = 32  # samples to tell an outlier among them


def named_samples(
    given: Any, inputs: Sequence[str], needed: Sequence[str], dtypes: Mapping[str, DType]
) -> list[Sample]:
    """`needed` are those of the net's `inputs` that the model has no value for."""
    is_one = isinstance(given, Mapping) or hasattr(given, "shape")
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    require(is_one or is_several, f"The samples must be arrays, not {given!r:.80}.")
    samples: list[Sample] = []
    for number, sample in enumerate([given] if is_one else given, 1):
        try:
            named = _by_name(sample, inputs, needed)
            samples.append({x: _checked(x, named[x], dtypes.get(x)) for x in inputs if x in named})
            same = samples[-1].keys() == samples[0].keys()
            require(same, f"It must have the inputs of the first, {list(samples[0])}.")
        except Error as error:
            raise Error(f"Sample {number} cannot be used. {error}") from None
    require(samples, "There are no samples. Give some inputs like those that the model will get.")
    firsts = {name: x.ravel()[:1] for name, x in samples[0].items()}
    require(
        any((x != firsts[name]).any() for sample in samples for name, x in sample.items()),
        "Each input holds one value throughout the samples, which shows nothing of the ranges that "
        "real inputs need. Give typical inputs.",
    )
    return samples


def _by_name(sample: Any, inputs: Sequence[str], needed: Sequence[str]) -> Mapping[str, Any]:
    if not isinstance(sample, Mapping):
        arrays = sample if isinstance(sample, list | tuple) else [sample]
        names = needed or inputs[: len(arrays)]
        require(len(arrays) == len(names), f"The model takes {names}, but it has {len(arrays)}.")
        return dict(zip(names, arrays))
    named = {blob_name(name): value for name, value in sample.items()}
    for name in named.keys() - inputs:
        raise Error(f'The model has no input "{name}".{did_you_mean(name, inputs)}')
    missing = [name for name in needed if name not in named]
    require(named and not missing, f"It lacks the inputs {missing or inputs[:1]}.")
    return named


def _checked(name: str, value: Any, declared: DType | None) -> Any:
    array = np.asarray(as_host_value(name, value))
    require(array.size, f'"{name}" is empty.')
    if kind_of(array.dtype) == "f":
        require(not np.isnan(array).any(), f'"{name}" holds NaN.')
    if declared is None:
        return array.astype(FLOAT32) if array.dtype == np.float64 else array
    fits = kind_of(array.dtype).replace("u", "i") == kind_of(declared).replace("u", "i")
    require(fits, f'"{name}" is {array.dtype}, but the model takes {declared}.')
    return array.astype(declared, copy=False)


def in_pieces(samples: list[Sample], runner: Runner, batch: int | None) -> list[Sample]:
    """Smaller samples need less memory, and show outliers. `batch` is a size that is prescribed."""
    count = -(-_ENOUGH // len(samples))
    return [piece for sample in samples for piece in _cut(sample, runner, count, batch)]


def _cut(sample: Sample, runner: Runner, count: int, batch: int | None) -> Collection[Sample]:
    sizes = {len(x) if x.ndim else 0 for x in sample.values()}
    rows = sizes.pop() if len(sizes) == 1 else 0
    choices = [batch] if batch else [-(-rows // count), 1]
    for size in (size for size in choices if 0 < size < rows):
        starts = [min(start, rows - size) for start in range(0, rows, size)]
        pieces = [{name: x[at : at + size] for name, x in sample.items()} for at in starts]
        with suppress(Error):  # only the net can tell whether the first axis is a batch
            runner.run(pieces[0], ())
            runner.run(pieces[-1], ())
            return pieces
    return [sample]
