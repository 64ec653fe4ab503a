"""Leaving in floats what does the most harm for the least gain, until the error is tolerable."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from blobgraph.quantization.layers import Layer
from blobgraph.quantization.sites import Site

_ONLY_ELSEWHERE = 0.1  # the worth of a gain that only other runtimes have


class Selection(NamedTuple):
    layers: frozenset[Layer]
    sites: frozenset[Site]

    def without(self, layers: Collection[Layer], sites: Collection[Site] = ()) -> "Selection":
        """A layer needs its input in integers, and a tensor is rounded only for a layer's sake."""
        kept = self.layers.difference(layers, *(site.readers for site in sites))
        useful = (x for x in self.sites if not kept.isdisjoint(x.readers or [x.writer]))
        return Selection(kept, frozenset(useful).difference(sites))


def select(whole: Selection, effects: Mapping[Layer | str, float], tolerance: float) -> Selection:
    """The errors are taken to be independent, so that their squares add up."""
    flops = max(sum(layer.flops for layer in whole.layers), 1)
    size = max(sum(layer.w.size for layer in whole.layers), 1)

    def harm(layers: Collection[Layer], sites: Collection[Site]) -> float:
        keys: list[Layer | str] = [*layers, *(site.blob for site in sites)]
        return sum(sorted(min(effects[key], 1e6) ** 2 for key in keys))

    def merit(smaller: Selection) -> float:
        layers, sites = chosen.layers - smaller.layers, chosen.sites - smaller.sites
        elsewhere = sum(site.writer.flops for site in sites if site.writer) * _ONLY_ELSEWHERE
        work, saved = sum(x.flops for x in layers), sum(x.w.size for x in layers)
        return harm(layers, sites) / ((work + elsewhere) / flops + saved / size)

    chosen = whole
    while harm(*chosen) > tolerance**2:
        layers = [chosen.without([x]) for x in sorted(chosen.layers, key=lambda x: x.name)]
        sites = [chosen.without([], [x]) for x in sorted(chosen.sites, key=lambda x: x.blob)]
        chosen = max(layers + sites, key=merit)
    return chosen
