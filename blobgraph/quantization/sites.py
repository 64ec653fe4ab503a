"""The tensors that are to be held in 8 bits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from blobgraph.compiler.passes.integers import MAX_POOLS
from blobgraph.quantization.graph import Graph
from blobgraph.quantization.layers import Layer

_KEEPING_THE_RANGE = {*MAX_POOLS, "Flatten", "NCHW2NHWC", "NHWC2NCHW", "Reshape", "Transpose"}
_CLIPPING = {"Clip", "Relu"}


@dataclass(eq=False)
class Site:
    """A blob as some of its readers see it."""

    blob: str
    is_shared: bool
    """Whether it is for the operators that are no layers. An image is costly to store twice."""
    readers: list[Layer] = field(default_factory=list)
    """The layers that read it: as it is, or pooled or reshaped."""
    neighbours: list[Layer] = field(default_factory=list)
    """If it has no readers, the layers whose input or output it is."""
    writer: Layer | None = None
    """The convolution that gives it. Other runtimes' integer kernels must end in a rounding."""

    @property
    def layers(self) -> list[Layer]:
        return self.readers or self.neighbours


def find_sites(graph: Graph, layers: Iterable[Layer]) -> list[Site]:
    readers, writers, sites = graph.readers(), graph.writers(), dict[str, Site]()
    products, inner = [layer for layer in layers if not layer.is_table], _before_layers(graph)

    def origin(blob: str) -> str:
        while (step := writers.get(blob)) and step.type in _KEEPING_THE_RANGE:
            if not graph.is_plain_float(step.input[0]) or blob in graph.exposed:
                break
            blob = step.input[0]
        return blob

    for layer in (each for each in products if each.is_convolution):
        sites.setdefault(x := origin(layer.x), Site(x, is_shared=True))
        y, following = layer.y, readers[layer.y]
        if len(following) == 1 and following[0].type in _CLIPPING:
            y = following[0].output[0]
        if y in inner and graph.is_plain_float(y) and y not in graph.exposed:
            site = sites.setdefault(y, Site(y, is_shared=True))
            site.writer, site.neighbours = layer, [layer]
    for layer in products:
        before = sites.get(origin(layer.x))
        x = before.blob if before and before.is_shared else layer.x
        sites.setdefault(x, Site(x, is_shared=False)).readers.append(layer)
    return [part for site in sites.values() for part in _split(site, readers[site.blob])]


def _split(site: Site, steps: list[Any]) -> list[Site]:
    """A residual sum may suffer more from a rounding than the layers do, and can do without it."""
    is_direct = site.readers and all(layer.x == site.blob for layer in site.readers)
    if not (site.is_shared and is_direct) or all(isinstance(step, Layer) for step in steps):
        return [site]
    for_others = Site(site.blob, is_shared=True, neighbours=site.readers, writer=site.writer)
    return [Site(site.blob, is_shared=False, readers=site.readers), for_others]


def _before_layers(graph: Graph) -> set[str]:
    """The blobs that a layer depends on. The others lead straight to the outputs."""
    blobs: set[str] = set()
    for step in reversed(graph.steps):
        if isinstance(step, Layer) or not blobs.isdisjoint(step.output):
            blobs.update(step.input)
    return blobs
