"""The fully connected layer: n rows, each with c inputs and m outputs."""

from functools import partial

from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.contraction import contract
from blobgraph.ops.cuda.sums import sum_channels
from blobgraph.ops.cuda.views import View
from blobgraph.ops.dense import FC, FCGradient
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.trace import Node


@on_gpu(FC)
def dense(b: Builder, node: Node[FC]) -> None:
    (x, w, bias), (y,) = node.inputs, node.outputs
    sizes = dict(zip("ncm", node.op.sizes(x.spec, w.spec)))
    view = partial(View.dense, sizes=sizes)
    operands = view(b.read(x), "nc"), view(b.read(w), "mc")
    contract(b, sizes, *operands, view(b.write(y), "nm"), view(b.read(bias), "m"))


@on_gpu(FCGradient)
def dense_gradient(b: Builder, node: Node[FCGradient]) -> None:
    (x, w, dy), (dw, db, *dx) = node.inputs, node.outputs
    sizes = dict(zip("ncm", node.op.sizes(x.spec, w.spec)))
    view = partial(View.dense, sizes=sizes)
    errors = view(b.read(dy), "nm")
    if dw.is_needed:
        contract(b, sizes, errors, view(b.read(x), "nc"), view(b.write(dw), "mc"))
    if db.is_needed:
        sum_channels(b, b.read(dy), b.write(db), sizes["n"], sizes["m"], 1)
    if dx and dx[0].is_needed:
        contract(b, sizes, errors, view(b.read(w), "mc"), view(b.write(dx[0]), "nc"))
