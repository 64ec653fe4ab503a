"""Measuring how far the outputs move when one tensor, or one layer's weights, are rounded."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from blobgraph.graph.spec import Array
from blobgraph.proto.dtypes import kind_of
from blobgraph.quantization.calibration import Runner
from blobgraph.quantization.graph import Graph, Sample
from blobgraph.quantization.layers import Layer
from blobgraph.quantization.writing import TrialWriter

Results = Sequence[Mapping[str, Any]]

_READING_SHAPES = {"Shape", "Size"}


def relative_error(got: Results, wanted: Results, blobs: Iterable[str]) -> float:
    """For the worst blob: the root mean square of its error, over its standard deviation."""
    return max((_error([x[b] for x in got], [x[b] for x in wanted]) for b in blobs), default=0)


def _error(got: list[Array], wanted: list[Array]) -> float:
    if [x.shape for x in got] != [x.shape for x in wanted]:
        return math.inf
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
    last = {name: graph.specs.get(name) for name in probes | (smooth & graph.exposed)}
    return {name for name, spec in last.items() if spec and kind_of(spec.dtype) == "f"}


def measure_effects(writer: TrialWriter, samples: Sequence[Sample]) -> dict[Layer | str, float]:
    """The error that each of the writer's layers causes by its weights, and each of its tensors."""
    graph = writer.graph
    probes: dict[Layer | str, set[str]] = {x: probes_for(graph, [x]) for x in writer.grids}
    probes |= {layer: probes_for(graph, layer.output) for layer in writer.layers}
    probes = {key: set(map(writer.operand, blobs)) for key, blobs in probes.items()}
    outputs = set(graph.header.external_output).union(*probes.values())
    net, weights = writer.write(outputs)
    runner = Runner(net, weights, outputs)
    exact, effects = [runner.run(sample) for sample in samples], {}
    for key, blobs in probes.items():
        if isinstance(key, Layer):
            steps, scales, bias, _ = writer.layers[key]
            w = key.as_stored(steps * scales.reshape(len(steps), -1, 1, 1))
            change = dict(zip(writer.parameters[key], (w, bias)))
        else:
            change = {writer.switch(key): np.array(True)}
        runner.feed(change)
        effects[key] = relative_error([runner.run(x, blobs) for x in samples], exact, blobs)
        runner.feed({name: weights[name] for name in change if name in weights})
    return effects
