from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.quantization.selection import Selection, select
from blobgraph.quantization.sites import Site


@dataclass(eq=False)
class Layer:
    flops: int
    w = np.ones(1)
    is_table = False


def on_integers(flops, errors, tolerance):
    """The numbers of the layers that keep their inputs' rounding, which has these errors."""
    layers = [Layer(count) for count in flops]
    sites = [Site(f"x{at}", False, [layer]) for at, layer in enumerate(layers)]
    effects = dict.fromkeys(layers, 0.0) | dict(zip(sites, errors))
    chosen = select(Selection(layers, sites), effects, tolerance)
    return {layers.index(layer) for layer in chosen.on_integers}


def test_a_small_layer_comes_back_once_a_large_one_has_had_to_go():
    assert on_integers([1, 100, 100], [0.02, 0.1, 0.01], tolerance=0.05) == {0, 2}


@given(st.lists(st.tuples(st.integers(1, 99), st.floats(0.001, 0.1)), min_size=1, max_size=6))
def test_the_tolerance_is_kept_and_used(layers):
    flops, errors = zip(*layers)
    kept = on_integers(flops, errors, tolerance=0.05)
    room = 0.05**2 - sum(errors[at] ** 2 for at in kept)
    assert room > -1e-12
    assert all(error**2 > room - 1e-12 for at, error in enumerate(errors) if at not in kept)
