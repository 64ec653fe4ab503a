"""Measuring how far the outputs move when one tensor, or one layer's weights, are rounded."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from blobgraph.graph.spec import Array
from blobgraph.proto.dtypes import kind_of
from blobgraph.quantization.calibration import Runner
from blobgraph.quantization.graph import Graph, Sample
from blobgraph.quantization.layers import Layer
from blobgraph.quantization.sites import Site
from blobgraph.quantization.writing import TrialWriter

Results = Sequence[Mapping[str, Any]]

_READING_SHAPES = {"Shape", "Size"}
_GAP = 8  # times the next channel's peak; beyond it, channels hold another kind of number


def relative_error(got: Results, wanted: Results, blobs: Iterable[str]) -> float:
    """For the worst blob: the root mean square of its error, over its standard deviation."""
    return max((_error([x[b] for x in got], [x[b] for x in wanted]) for b in blobs), default=0)


def _error(got: list[Array], wanted: list[Array]) -> float:
    if [x.shape for x in got] != [x.shape for x in wanted]:
        return math.inf
    errors = [_error_of_part(got, wanted)]
    for axis, channels in _small_channels(wanted):
        parts = ([x.compress(channels, axis) for x in each] for each in (got, wanted))
        errors.append(_error_of_part(*parts))
    return max(errors)


def _small_channels(results: list[Array]) -> Iterator[tuple[int, Array]]:
    """An axis and a mask, for channels that others would drown, as boxes in pixels do scores."""
    for axis in (1, -1) if all(x.ndim > 1 for x in results) else ():
        if len(sizes := {x.shape[axis] for x in results}) > 1 or (size := sizes.pop()) < 2:
            continue
        rows = abs(np.concatenate([np.moveaxis(x, axis, -1).reshape(-1, size) for x in results]))
        peaks = rows.max(0, initial=1, where=np.isfinite(rows))  # so probabilities stay together
        ordered = np.sort(peaks)
        gaps = ordered[1:] / ordered[:-1]
        if gaps.max() > _GAP:
            yield axis, peaks <= ordered[np.argmax(gaps > _GAP)]


def _error_of_part(got: list[Array], wanted: list[Array]) -> float:
    ours, exact = (np.concatenate(each, None, dtype=np.float64) for each in (got, wanted))
    ours, exact = ours[np.isfinite(exact)], exact[np.isfinite(exact)]
    if np.array_equal(ours, exact):
        return 0.0
    spread = exact.std() or abs(exact.mean())
    error = float(np.sqrt(np.square(ours - exact).mean()))
    return error / float(spread) if spread and math.isfinite(error) else math.inf


def probes_for(graph: Graph, changed: Iterable[str]) -> set[str]:
    """The last floats that follow these blobs smoothly: outputs, and what choices are made from."""
    smooth, chosen, probes = set(changed), set[str](), set[str]()
    for step in graph.steps:
        if step.type in _READING_SHAPES:
            continue
        reached = smooth.intersection(step.input)
        chooses = reached and graph.discrete.intersection(step.output)
        if chooses or chosen.intersection(step.input):
            chosen.update(step.output)
            probes |= reached
        elif reached:
            smooth.update(step.output)
    probes |= smooth & graph.exposed
    kinds = {name: kind_of(spec.dtype) for name in smooth if (spec := graph.specs.get(name))}
    for step in reversed(graph.steps):  # for a comparison, what was compared
        if any(kinds.get(name) == "b" for name in probes.intersection(step.output)):
            probes |= smooth.intersection(step.input)
    return {name for name in probes if kinds.get(name) == "f"}


def measure_effects(writer: TrialWriter, samples: Sequence[Sample]) -> dict[Layer | Site, float]:
    """The error that each of the selected layers causes by its weights, and each of the sites."""
    graph, (layers, sites) = writer.graph, writer.selection
    changed: dict[Layer | Site, str] = {layer: layer.y for layer in layers}
    changed |= {site: site.blob for site in sites}
    probes = {part: {*map(writer.operand, probes_for(graph, [x]))} for part, x in changed.items()}
    outputs = set(graph.header.external_output).union(*probes.values())
    net, weights = writer.write(outputs)
    runner = Runner(net, weights, outputs)
    exact, effects = [runner.run(sample) for sample in samples], {}
    for part, blobs in probes.items():
        if isinstance(part, Layer):
            steps, scales, bias, _ = writer.rounded[part]
            w = part.as_stored(steps * scales.reshape(len(steps), -1, 1, 1))
            change = dict(zip(writer.parameters[part], (w, bias)))
        else:
            change = {writer.switch(part): np.array(True)}
        runner.feed(change)
        effects[part] = relative_error([runner.run(x, blobs) for x in samples], exact, blobs)
        runner.feed({name: weights[name] for name in change if name in weights})
    return effects
