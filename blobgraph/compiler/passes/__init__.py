"""Changes to a trace that make it cheaper and leave its kept outputs as they are.

Layouts, and what a hand-written kernel fuses, are settled later, while nodes are lowered, so that
each device gets just those that it has code for.
"""

from collections.abc import Callable

from blobgraph.compiler.passes.composites import expand_composites
from blobgraph.compiler.passes.concatenation import find_homes
from blobgraph.compiler.passes.constants import fold_constants
from blobgraph.compiler.passes.dead_code import drop_dead_code
from blobgraph.compiler.passes.frees import hoist_frees
from blobgraph.compiler.passes.fusion import delay_integer_products, fuse, trace_operators
from blobgraph.compiler.passes.host_scalars import move_scalars_to_the_device
from blobgraph.compiler.passes.integers import compute_on_integers
from blobgraph.compiler.passes.narrowing import narrow_gradients, narrow_to_picked_slices
from blobgraph.compiler.passes.patterns import find_patterns
from blobgraph.compiler.passes.precision import round_products
from blobgraph.compiler.passes.widening import widen_halves
from blobgraph.compiler.trace import Trace

PASSES: list[Callable[[Trace], None]] = [
    expand_composites,
    drop_dead_code,
    narrow_gradients,
    narrow_to_picked_slices,
    compute_on_integers,
    round_products,
    move_scalars_to_the_device,
    hoist_frees,
    widen_halves,
    trace_operators,
    drop_dead_code,
    fold_constants,
    find_patterns,
    fuse,
    delay_integer_products,
    find_homes,
]


def optimize(trace: Trace) -> None:
    for run_pass in PASSES:
        run_pass(trace)
