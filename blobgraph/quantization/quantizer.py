"""The steps from a float model to an Int8 model."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from blobgraph.errors import did_you_mean, require
from blobgraph.graph.reference import BlobNames, distinct_names
from blobgraph.quantization.calibration import Observed, Runner, moments_of, observe
from blobgraph.quantization.effects import measure_effects, probes_for, relative_error
from blobgraph.quantization.equalization import equalize
from blobgraph.quantization.graph import Graph, Sample, graph_of
from blobgraph.quantization.layers import Layer, find_layers
from blobgraph.quantization.model import LayerReport, QuantizedModel, size_of
from blobgraph.quantization.rounding import Rounded, rounded
from blobgraph.quantization.samples import in_pieces, named_samples
from blobgraph.quantization.selection import Selection, select
from blobgraph.quantization.sites import Site, find_sites
from blobgraph.quantization.sources import interface_of, read_source
from blobgraph.quantization.writing import Grid, Int8Writer, TrialWriter, Writer

TOLERANCE = 0.08

_FLOPS_PER_TRIAL = 4e10  # which limits the samples that each effect is measured on
_MOST_TRIED = 32  # samples


def quantize(
    model: Any, samples: Any, *, exclude: BlobNames = (), tolerance: float = TOLERANCE
) -> QuantizedModel:
    """An Int8 model for a float model, which is left unchanged.

    `model` is an ONNX model or its path, a `Predictor`, or a pair of an init net (or a dict of
    parameters) and a predict net. `samples` is one batch of typical inputs, or an iterable of them.
    Each is an array, or for several inputs a dict of arrays or a list in the net's order.

    The layers that `exclude` names stay in floats; a name may have wildcards, as in `"head.*"`. So
    do the most harmful of the others, until the error of the outputs is expected to be within
    `tolerance` times their standard deviation.
    """
    require(tolerance > 0, f"The tolerance must be positive, such as 0.05, not {tolerance}.")
    source = read_source(model)
    pieces = in_pieces(named_samples(samples, source), source)
    graph = graph_of(source.net, source.weights, pieces[0])
    layers = find_layers(graph)
    require(
        layers,
        "The model has nothing to quantize: no convolution, product or embedding table with "
        "constant weights in float32, outside branches and loops.",
    )
    excluded = _matching(layers, distinct_names(exclude))
    candidates = [layer for layer in layers if layer not in excluded]
    equalize(graph, candidates, observe(graph, pieces, candidates))

    sites = find_sites(graph, candidates)
    observed = observe(graph, pieces, candidates, [site.blob for site in sites])
    grids = {x.blob: grid for x in sites if (grid := observed[x.blob].grid)}
    idle = [site for site in sites if site.blob not in grids]
    tried = Selection(candidates, sites).without([*idle, *(x for s in idle for x in s.readers)])
    usual = _usual(pieces, observed.values())
    numbers = grids, _rounded_weights(graph, tried, grids, observed, usual)

    affordable = _FLOPS_PER_TRIAL / max(sum(layer.flops for layer in layers), 1)
    effects = measure_effects(TrialWriter(graph, tried, *numbers), _spread_over(usual, affordable))
    chosen = select(tried, effects, tolerance)
    reasons = dict.fromkeys(layers, "it is excluded")
    reasons |= dict.fromkeys(candidates, "its input is zero in all samples")
    reasons |= dict.fromkeys(tried.layers, "its error is too large")
    reasons |= dict.fromkeys(chosen.layers, "only its weights can be rounded")
    reasons |= dict.fromkeys(chosen.on_integers, "")
    net, weights = Int8Writer(graph, chosen, *numbers).write()
    reports = [_report(layer, sites, effects, reasons[layer]) for layer in layers]
    error = _error(graph, Int8Writer(graph, chosen, *numbers), pieces)
    interface = interface_of(source, pieces)
    return QuantizedModel(net, weights, reports, error, interface, size_of(graph.weights))


def _matching(layers: Sequence[Layer], patterns: Iterable[str]) -> set[Layer]:
    found: set[Layer] = set()
    for pattern in patterns:
        own = {x for x in layers if any(n == pattern or fnmatchcase(n, pattern) for n in x.aliases)}
        hint = did_you_mean(pattern, [name for layer in layers for name in layer.aliases])
        require(own, f'No layer is named "{pattern}", so it cannot be excluded.{hint}')
        found |= own
    return found


def _rounded_weights(
    graph: Graph,
    selection: Selection,
    grids: Mapping[str, Grid],
    observed: Mapping[Any, Observed],
    samples: Sequence[Sample],
) -> dict[Layer, Rounded]:
    moments = moments_of(graph, _spread_over(samples, np.inf), selection.layers)
    weights = {layer: rounded(layer) for layer in selection.layers if layer.is_table}
    for site in selection.sites:
        for layer in site.readers:
            means = observed[layer].without_outliers().means.mean(0)
            weights[layer] = rounded(layer, grids[site.blob].scale, means, moments.get(layer))
    return weights


def _usual(samples: Sequence[Sample], observed: Iterable[Observed]) -> list[Sample]:
    """Those with the fewest outliers."""
    oddness = sum((~each.is_usual for each in observed), np.zeros(len(samples)))
    return [samples[at] for at in np.flatnonzero(oddness <= np.median(oddness)).tolist()]


def _spread_over(samples: Sequence[Sample], most: float) -> list[Sample]:
    count = int(np.clip(most, 1, min(_MOST_TRIED, len(samples))))
    return [samples[at * len(samples) // count] for at in range(count)]


def _report(
    layer: Layer, sites: Sequence[Site], effects: Mapping[Any, float], why: str
) -> LayerReport:
    x = next((site for site in sites if layer in site.readers), None)
    y = next((site for site in sites if layer is site.writer), None)
    return LayerReport(
        layer.name, layer.type, effects.get(layer), effects.get(x), effects.get(y), why
    )


def _error(graph: Graph, writer: Writer, samples: Sequence[Sample]) -> float:
    blobs = probes_for(graph, (step.y for step in graph.steps if isinstance(step, Layer)))
    runners = (Runner(*each.write(blobs), blobs) for each in (writer, Writer(graph)))
    some = _spread_over(samples, np.inf)
    got, wanted = ([runner.run(sample) for sample in some] for runner in runners)
    return relative_error(got, wanted, blobs)
