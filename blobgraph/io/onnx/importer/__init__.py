"""ONNX models as nets.

`files` reads a model. A `translator` goes through its nodes, and gives each to one of the `rules`,
which adds operators; a node without a rule is replaced by the function that ONNX defines it by.
"""

from blobgraph.errors import import_extra

import_extra("onnx", "onnx", "Importing an ONNX model")
