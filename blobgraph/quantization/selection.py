"""Leaving in floats what does the most harm for the least gain, until the error is tolerable."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from blobgraph.quantization.layers import Layer
from blobgraph.quantization.sites import Site

_WORTH_OF_STORING = 0.03  # a tensor in 8 bits, beside that of multiplying it in 8 bits


class Selection(NamedTuple):
    layers: Sequence[Layer]
    """Those whose weights are rounded."""
    sites: Sequence[Site]

    @property
    def on_integers(self) -> set[Layer]:
        """The layers that read nothing but integers."""
        fed = {layer for site in self.sites for layer in site.readers}
        return {layer for layer in self.layers if layer.is_table or layer in fed}

    def without(self, parts: Collection[Layer | Site]) -> "Selection":
        """A tensor is rounded only for the sake of a layer that is computed on integers."""
        layers = [layer for layer in self.layers if layer not in parts]
        sites = [site for site in self.sites if site not in parts]
        served = Selection(layers, sites).on_integers
        return Selection(layers, [site for site in sites if not served.isdisjoint(site.layers)])

    def worth(self) -> tuple[float, int]:
        """The arithmetic that it speeds up, and the weights that it shrinks."""
        stored = (site.layers[0].flops for site in self.sites if not site.readers)
        flops = sum(layer.flops for layer in self.on_integers) + _WORTH_OF_STORING * sum(stored)
        return flops, sum(layer.w.size for layer in self.layers)


def select(whole: Selection, effects: Mapping[Layer | Site, float], tolerance: float) -> Selection:
    """The errors are taken to be independent, so that their squares add up."""
    totals = [max(total, 1) for total in whole.worth()]

    def harm_and_worth(selection: Selection) -> tuple[float, float]:
        harm = sum(min(effects[part], 1e3) ** 2 for parts in selection for part in parts)
        return harm, sum(own / total for own, total in zip(selection.worth(), totals))

    def merit(part: Layer | Site) -> float:
        less_harm, less_worth = harm_and_worth(chosen.without([part]))
        return (harm - less_harm) / max(worth - less_worth, 1e-12)

    chosen, (harm, worth), left_out = whole, harm_and_worth(whole), list[Layer | Site]()
    while harm > tolerance**2:
        parts: list[Layer | Site] = [*chosen.layers, *chosen.sites]
        left_out.append(max(parts, key=merit))
        harm, worth = harm_and_worth(chosen := whole.without(left_out))
    for part in left_out[::-1]:  # the last step may have made room for earlier ones
        fewer = [other for other in left_out if other is not part]
        more_harm, more_worth = harm_and_worth(whole.without(fewer))
        if more_harm <= tolerance**2 and more_worth > worth:
            left_out, worth = fewer, more_worth
    return whole.without(left_out)
