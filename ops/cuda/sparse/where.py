"""Choosing between two tensors by flags, and the gradient."""

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import any_dtype
from blobgraph.compiler.trace import Node
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.shape.moving import choose
from blobgraph.ops.math.selection import Where, WhereGradient


@on_gpu(Where, when=any_dtype)
def where(b: Builder, node: Node[Where]) -> None:
    (flags, *options), (y,) = map(b.read, node.inputs), node.outputs
    choose(b, flags, options, b.write(y), y.size // node.inputs[0].size, y.size)


@on_gpu(WhereGradient, when=any_dtype)
def where_gradient(b: Builder, node: Node[WhereGradient]) -> None:
    flags, dy = map(b.read, node.inputs)
    for dx, options in zip(node.outputs, ((dy, None), (None, dy))):
        if dx.is_needed:
            choose(b, flags, options, b.write(dx), dx.size // node.inputs[0].size, dx.size)
