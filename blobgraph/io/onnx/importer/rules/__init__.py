"""How each of ONNX's operators is spelt in blobgraph's. Importing this fills the table."""

from blobgraph.io.onnx.importer.rules import (  # noqa: F401
    control,
    elementwise,
    indexing,
    layers,
    quantized,
    recurrent,
    reductions,
    shapes,
    signals,
)
