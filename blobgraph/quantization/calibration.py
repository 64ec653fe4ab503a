"""Running the float model on the samples, for the ranges and the means of its tensors."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.experiments.order import seeding_operators
from blobgraph.graph.spec import Array
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.quantization.graph import Graph, Sample, workspace_with
from blobgraph.quantization.layers import Layer
from blobgraph.quantization.rounding import Moments
from blobgraph.quantization.writing import Grid, Writer

_OUTLIER = 8  # times as far from zero as three quarters of the samples reach
_HEADROOM = 3  # standard deviations
_SMALLEST_RANGE = 1e-15


class Runner:
    """A net in a workspace of its own, whose weights can be changed."""

    def __init__(self, net: NetDef, weights: Mapping[str, Any], outputs: Iterable[str]) -> None:
        self._workspace, self._name, self._outputs = workspace_with(weights), net.name, [*outputs]
        inputs = [name for name in net.external_input if name not in weights]
        kept = [name for name in self._outputs if name not in net.external_input]
        self._workspace.CreateNet(net, input_blobs=inputs, keep=kept)

    def feed(self, blobs: Mapping[str, Any]) -> None:
        for name, value in blobs.items():
            self._workspace.FeedBlob(name, value)

    def run(self, sample: Sample, outputs: Iterable[str] | None = None) -> dict[str, Any]:
        self.feed(sample)
        try:
            with seeding_operators(0, sample.number):  # or a model's own noise would count as error
                self._workspace.RunNet(self._name)
        except Error as error:
            raise Error(f"The model does not run on sample {sample.number}. {error}") from None
        names = self._outputs if outputs is None else outputs
        return {name: self._workspace.FetchBlob(name) for name in names}


class Observed(NamedTuple):
    """Of one tensor, as [samples, channels]. The extremes include zero."""

    lows: Array
    highs: Array
    means: Array

    @property
    def is_usual(self) -> Array:
        """For each sample: whether it stays near the others. One outlier must not set the range."""
        reaches = np.maximum(-self.lows, self.highs).max(1)
        usual = np.quantile(reaches[reaches > 0], 0.75, method="higher") if reaches.any() else 0
        return np.asarray(reaches <= _OUTLIER * usual)

    def without_outliers(self) -> "Observed":
        return Observed(*(each[self.is_usual] for each in self))

    @property
    def grid(self) -> Grid | None:
        """It is to clip nothing but outliers, since the largest activations tend to matter most."""
        lows, highs, _ = self.without_outliers()
        low, high = -_expected_peak(-lows), _expected_peak(highs)
        return Grid.covering(low, high) if high - low > _SMALLEST_RANGE else None


def _expected_peak(peaks: Array) -> float:
    """The more the higher half of the peaks is spread, the further later inputs will exceed it."""
    middle = np.median(peaks)
    spread = np.sqrt(2 * np.square((peaks - middle).clip(min=0)).mean())
    return float(max(peaks.max(), middle + _HEADROOM * spread))


def observe(
    graph: Graph, samples: Sequence[Sample], layers: Iterable[Layer], others: Collection[str] = ()
) -> dict[Layer | str, Observed]:
    """Each layer's input by channel, and other blobs as a whole."""
    blobs: dict[Layer | str, str] = {layer: layer.x for layer in layers if not layer.is_table}
    blobs |= {name: name for name in others}
    rows: dict[Layer | str, list[Array]] = {key: [] for key in blobs}
    for sample, values in zip(samples, _results(graph, samples, {*blobs.values()})):
        for key, name in blobs.items():
            x = values[name]
            x = key.by_channel(x) if isinstance(key, Layer) else x.reshape(-1, 1)
            means = x.sum(0, np.float64) / max(len(x), 1)
            require(
                np.isfinite(means).all(),
                f'For sample {sample.number}, "{name}" holds NaN or infinity in the float model. '
                "Leave that sample out, or check how the samples are normalized.",
            )
            rows[key].append(np.stack([x.min(0, initial=0), x.max(0, initial=0), means]))
    return {key: Observed(*np.stack(own, 1)) for key, own in rows.items()}


def moments_of(
    graph: Graph, samples: Sequence[Sample], layers: Iterable[Layer]
) -> dict[Layer, Moments]:
    moments = {layer: Moments(layer, len(samples)) for layer in layers if Moments.suit(layer)}
    for values in _results(graph, samples, {layer.x for layer in moments}):
        for layer, own in moments.items():
            own.add(values[layer.x])
    return moments


def _results(
    graph: Graph, samples: Sequence[Sample], blobs: Collection[str]
) -> Iterator[dict[str, Any]]:
    if blobs:
        runner = Runner(*Writer(graph).write(blobs), blobs)
        yield from map(runner.run, samples)
