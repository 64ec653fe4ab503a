"""Evening out the channels of a layer's input, which all have to share one scale.

A channel can be divided by any factor if its weights are multiplied by it. The factor that gives
both the same range shares out the harm of rounding (Nagel et al., 2019; Xiao et al., 2023).
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from blobgraph.compiler.passes.integers import MAX_POOLS
from blobgraph.graph.spec import FLOAT32, Array, Spec
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.quantization.calibration import Observed
from blobgraph.quantization.graph import Graph
from blobgraph.quantization.layers import Layer

# A positive factor on each channel passes through these.
_ELEMENTWISE, _POOLS = {"Copy", "LeakyRelu", "Relu"}, {*MAX_POOLS, "AveragePool"}
_UNEVEN = 4  # times the median channel's range; that is worth an operator of its own


def equalize(graph: Graph, layers: Iterable[Layer], observed: Mapping[Any, Observed]) -> None:
    by_input = defaultdict(list)
    for layer in layers:
        if not (layer.is_table or layer.is_shared):
            by_input[layer.x, layer.axis, layer.inputs].append(layer)
    readers, writers, plan = graph.readers(), graph.writers(), []
    for group in by_input.values():
        lows, highs, _ = observed[group[0]].without_outliers()
        ranges = np.maximum(-lows, highs).max(0)
        if (factors := _factors(ranges, group)) is None:
            continue
        is_closed = readers[group[0].x] == group
        source = _source(graph, group[0], readers, writers) if is_closed else None
        is_dense = not any(layer.is_convolution for layer in group)
        is_flat = graph.specs[group[0].x].shape[-1] == group[0].inputs
        if source or (is_dense and is_flat and ranges.max() > _UNEVEN * np.median(ranges)):
            plan.append((source, group, factors))
    for source, group, factors in plan:
        if source:
            source.map_outputs(1 / factors)
        else:
            _insert_factors(graph, group, 1 / factors)
        for layer in group:
            layer.scale_inputs(factors)


def _factors(ranges: Array, layers: list[Layer]) -> Array | None:
    norms = np.sqrt(sum(np.square(x.w, dtype=np.float64).sum((1, 3)).ravel() for x in layers))
    if not (weights := ranges * norms).any():
        return None
    # A channel that is quiet in the samples may not be so later, and must not be amplified.
    weights = weights.clip(min=np.median(weights[weights > 0]))
    factors = np.sqrt(weights) / norms.clip(min=1e-6 * norms.max())
    return np.asarray(factors / np.median(factors))


def _source(
    graph: Graph, reader: Layer, readers: Mapping[str, list[Any]], writers: Mapping[str, Any]
) -> Layer | None:
    """The layer whose outputs can take the factors, since they reach nothing but this input."""
    blob, order = reader.x, b"NCHW" if reader.axis == 1 else b"NHWC"
    while blob not in graph.exposed and (step := writers.get(blob)):
        if isinstance(step, Layer):
            fits = (step.axis, step.bias.size) == (reader.axis, reader.inputs)
            return step if fits and not step.is_shared else None
        own_order = next((each.s for each in step.arg if each.name == "order"), b"NCHW")
        passes = step.type in _ELEMENTWISE or (step.type in _POOLS and own_order == order)
        if not passes or len(readers[blob := step.input[0]]) > 1:
            break
    return None


def _insert_factors(graph: Graph, layers: list[Layer], factors: Array) -> None:
    x = layers[0].x
    vector, y = graph.names.claim(f"{x}/factors"), graph.names.claim(f"{x}/equalized")
    graph.weights[vector] = factors.astype(FLOAT32)
    graph.specs |= {vector: Spec(factors.shape), y: graph.specs[x]}
    first = next(at for at, step in enumerate(graph.steps) if step is layers[0])
    graph.steps.insert(first, OperatorDef(type="Mul", input=[x, vector], output=[y]))
    for layer in layers:
        layer.x = y
