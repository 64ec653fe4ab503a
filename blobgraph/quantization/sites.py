"""The tensors that are to be held in 8 bits."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from blobgraph.compiler.passes.integers import MAX_POOLS
from blobgraph.quantization.graph import Graph
from blobgraph.quantization.layers import Layer

_KEEPING_THE_RANGE = {*MAX_POOLS, "Flatten", "NCHW2NHWC", "NHWC2NCHW", "Reshape", "Transpose"}
_CLIPPING = {"Clip", "Relu"}


@dataclass(eq=False)
class Site:
    blob: str
    readers: list[Layer] = field(default_factory=list)
    """They read it as it is, or pooled or reshaped."""
    writer: Layer | None = None
    """The convolution that gives it. Other runtimes' integer kernels must end in a rounding."""
    is_shared: bool = False
    """Whether all operators read the rounded values. Images are too large to store twice."""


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
            sites.setdefault(y, Site(y, is_shared=True)).writer = layer
    for layer in products:
        x = origin(layer.x) if origin(layer.x) in sites else layer.x
        sites.setdefault(x, Site(x)).readers.append(layer)
    return list(sites.values())


def _before_layers(graph: Graph) -> set[str]:
    """The blobs that a layer depends on. The others lead straight to the outputs."""
    blobs: set[str] = set()
    for step in reversed(graph.steps):
        if isinstance(step, Layer) or not blobs.isdisjoint(step.output):
            blobs.update(step.input)
    return blobs
