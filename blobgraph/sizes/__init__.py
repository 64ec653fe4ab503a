"""Sizes that may change without another compilation.

While a segment is compiled, a `Size` stands in for each dimension of an input that has changed
before. It behaves like the number, so shape rules and lowerings need not know of it. It records the
arithmetic that it takes part in, and each comparison that decides something becomes a *guard*. The
result is a `Program`, which gives all counts, strides and offsets for other dimensions, provided
that they pass the guards.

Code that needs the number itself, such as `range` or NumPy, *pins* it with a guard that only this
value passes. That is never wrong, but each other value must then be compiled. The functions in
`arithmetic.py` avoid it.
"""

from blobgraph.sizes.arithmetic import (
    bound,
    broadcast_shapes,
    choose,
    is_same_shape,
    largest,
    possibly,
    sizing,
    smallest,
)
from blobgraph.sizes.numbers import Size, example, is_variable, pinned, replaced
from blobgraph.sizes.programs import FIXED, Program, Sizes
from blobgraph.sizes.recording import RECORDING, Recording, tentatively

__all__ = [
    "FIXED",
    "RECORDING",
    "Program",
    "Recording",
    "Size",
    "Sizes",
    "bound",
    "broadcast_shapes",
    "choose",
    "example",
    "is_same_shape",
    "is_variable",
    "largest",
    "pinned",
    "possibly",
    "replaced",
    "sizing",
    "smallest",
    "tentatively",
]
