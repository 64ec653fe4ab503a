"""MatMul and BatchMatMul, as a pointwise convolution with a group for each pair of matrices."""

import math
from typing import Any

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.nn.convolution import Products, along_a_line
from blobgraph.ops.math.products import BatchMatMul, MatMul
from blobgraph.ops.nn.convolution import Convolution


def _lower(b: Builder, node: Node[Any], batch: int, rows: int, depth: int, columns: int) -> str:
    def products(outputs: int, inputs: int, pixels: int) -> Products:
        conv = Convolution(1, batch, inputs, outputs, along_a_line(pixels))
        return Products(b, conv, "NCHW", is_dense=True)

    (left, right), result = map(b.read, node.inputs[:2]), b.write(node.outputs[0])
    if node.op.trans_b:
        if node.op.trans_a:
            given, left = left, b.scratch(batch * rows * depth)
            b.transpose(given, left, batch, depth, rows)
        return products(rows, columns, depth).weight_gradient(right, left, result)
    if node.op.trans_a:
        return products(depth, rows, columns).input_gradient(left, right, result)
    return products(rows, depth, columns).forward(right, left, result)


@on_gpu(MatMul, has_library=True)
def mat_mul(b: Builder, node: Node[MatMul]) -> str:
    left, right, *like = (value.spec for value in node.inputs)
    return _lower(b, node, 1, *node.op.sizes(left, right, like[0] if like else None))


def _has_equal_batches(node: Node[BatchMatMul]) -> bool:
    left, right = (value.shape for value in node.inputs)
    return all_float32(node) and min(len(left), len(right)) > 1 and left[:-2] == right[:-2]


@on_gpu(BatchMatMul, when=_has_equal_batches, has_library=True)
def batch_mat_mul(b: Builder, node: Node[BatchMatMul]) -> str:
    *batch, rows, columns = node.outputs[0].shape
    depth = node.inputs[0].shape[-2 if node.op.trans_a else -1]
    return _lower(b, node, math.prod(batch), rows, depth, columns)
