"""Each operator as a formula of ONNX's, a family to a module. Importing them fills the table.

A rule gets the operator, with its arguments read and its inputs checked, and an `Operand` for each
input. It raises `Error`, with a reason in lower case, for a use that ONNX cannot express.

An operator without a rule is converted from its expressions. So it needs one only if it cannot be
traced, or if runtimes have something faster for it.
"""

from blobgraph.io.onnx.rules import (  # noqa: F401
    arrays,
    attention,
    boxes,
    dense,
    elementwise,
    images,
    indexing,
    losses,
    normalization,
    quantized,
    reductions,
    regions,
    shapes,
    windows,
)
