"""The kernels add up in int32, so they get longer sums in parts."""

from blobgraph.compiler.lowering import expands
from blobgraph.ops.quantized.long_sums import in_parts
from blobgraph.ops.quantized.products import ConvInteger, ConvTransposeInteger, MatMulInteger

expands("cpu", ConvInteger, ConvTransposeInteger, MatMulInteger)(in_parts)
