"""Checking the sample inputs, and cutting batches into samples of their own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.reference import blob_name
from blobgraph.graph.spec import FLOAT32
from blobgraph.io.onnx.converter import needed_operators
from blobgraph.proto.dtypes import kind_of
from blobgraph.quantization.calibration import Runner
from blobgraph.quantization.graph import Sample
from blobgraph.quantization.sources import Source
from blobgraph.runtime.feeding import as_host_value
from blobgraph.runtime.serving.analysis import inputs_of

_ENOUGH = 32  # samples to tell an outlier among them


def named_samples(given: Any, source: Source) -> list[Sample]:
    net, weights, dtypes, *_ = source
    inputs, used = inputs_of(net), needed_operators(net, net.external_output)[1]
    needed = [x for x in inputs if x not in weights and (x in used or x in dtypes)]
    is_one = isinstance(given, Mapping) or hasattr(given, "shape")
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    require(is_one or is_several, f"The samples must be arrays, not {given!r:.80}.")
    samples: list[Sample] = []
    for number, sample in enumerate([given] if is_one else given, 1):
        try:
            named = _by_name(sample, inputs, needed)
            arrays = {x: _checked(x, named[x], source) for x in inputs if x in named}
            samples.append(Sample(arrays, number))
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
        require(
            len(arrays) == len(names),
            f"The model takes {names}, but it has {len(arrays)}. Give each sample as a dict of "
            "these inputs, or as an .npz file.",
        )
        return dict(zip(names, arrays))
    named = {blob_name(name): value for name, value in sample.items()}
    for name in named.keys() - inputs:
        raise Error(f'The model has no input "{name}"; it takes {needed or inputs[:1]}.')
    missing = [name for name in needed if name not in named]
    require(named and not missing, f"It lacks the inputs {missing or inputs[:1]}.")
    return named


def _checked(name: str, value: Any, source: Source) -> Any:
    array, declared = np.asarray(as_host_value(name, value)), source.dtypes.get(name)
    require(array.size, f'"{name}" is empty.')
    if kind_of(array.dtype) == "f":
        require(not np.isnan(array).any(), f'"{name}" holds NaN.')
    if declared is None:
        return array.astype(FLOAT32) if array.dtype == np.float64 else array
    fits = kind_of(array.dtype).replace("u", "i") == kind_of(declared).replace("u", "i")
    require(fits, f'"{name}" is {array.dtype}, but the model takes {declared}.')
    shape = source.shapes.get(name, array.shape)
    require(
        _is_batch_for(shape, array.shape),
        f'"{name}" has the shape {list(array.shape)}, but the model takes '
        f"[{', '.join(map(str, shape))}].",
    )
    return array.astype(declared, copy=False)


def _is_batch_for(declared: Sequence[int | str], shape: Sequence[int]) -> bool:
    """One with too many rows can be cut."""
    return len(declared) == len(shape) and all(
        isinstance(size, str) or (own == size if axis else own >= size)
        for axis, (size, own) in enumerate(zip(declared, shape))
    )


def in_pieces(samples: list[Sample], source: Source) -> list[Sample]:
    """Smaller samples need less memory, and show outliers."""
    runner = Runner(source.net, source.weights, source.net.external_output)
    firsts = (shape[0] for shape in source.shapes.values() if shape)
    batch = next((size for size in firsts if isinstance(size, int)), None)
    count = -(-_ENOUGH // len(samples))
    pieces = [piece for sample in samples for piece in _cut(sample, runner, count, batch)]
    runner.run(pieces[0], ())  # so that an error speaks of the user's own net
    return pieces


def _cut(sample: Sample, runner: Runner, count: int, batch: int | None) -> Collection[Sample]:
    sizes = {len(x) if x.ndim else 0 for x in sample.values()}
    rows = sizes.pop() if len(sizes) == 1 else 0
    choices = [batch] if batch else [-(-rows // count), 1]
    for size in (size for size in choices if 0 < size < rows):
        starts = [min(start, rows - size) for start in range(0, rows, size)]
        parts = ({name: x[at : at + size] for name, x in sample.items()} for at in starts)
        pieces = [Sample(part, sample.number) for part in parts]
        with suppress(Error):  # only the net can tell whether the first axis is a batch
            runner.run(pieces[0], ())
            runner.run(pieces[-1], ())
            return pieces
    return [sample]
