"""Adding branches and loops to a net. What their nets create stays local to them."""

from collections.abc import Iterable

from blobgraph.autograd.nested import Body
from blobgraph.errors import require
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.definitions import CreateOperator
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, blob_name, resolve
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.dtypes import DataType
from blobgraph.train.arg_scopes import layer
from blobgraph.train.model import ModelHelper


def _references(names: Iterable[str]) -> list[BlobReference]:
    return [BlobReference(name) for name in dict.fromkeys(names)]


def _scoped(net: Net, label: str, body: Net, visible: set[str]) -> OperatorDef:
    """A Do that runs the body, on a new scope in `net`."""
    reads, writes, _ = Body(body.Proto()).effects
    local = writes.difference(visible, read_before_written(body.Proto().op))
    inputs, outputs = sorted(reads - local), sorted(writes - local)
    bound = list(dict.fromkeys(inputs + outputs))
    scope = net.CreateScope([], net.NextScopedBlob(f"{net}/workspace_{label}"))
    return CreateOperator(
        "Do",
        [*_references(inputs), scope],
        [*_references(outputs), scope],
        net=body.Proto(),
        inner_blobs=bound,
        outer_blobs_idx=[(inputs + outputs).index(name) for name in bound],
    )


def _add(net: Net, op_type: str, condition: str, parts: dict[str, OperatorDef]) -> None:
    getattr(net, op_type)(
        _references([condition, *(name for op in parts.values() for name in op.input)]),
        _references(name for op in parts.values() for name in op.output),
        **{key: NetDef(name=f"do_{key}", op=[op]) for key, op in parts.items()},
    )


def _visible(names: Iterable[BlobName]) -> set[str]:
    """Each name both as given and with the current name scope, since either may be meant."""
    return {name for blob in names for name in (blob_name(blob), resolve(blob))}


def add_if_op(
    if_net: Net,
    cond_blob: BlobName,
    lexical_scope: Iterable[BlobName],
    then_net: Net,
    else_net: Net | None = None,
) -> None:
    """Add an If. Of the blobs that a branch only writes, those in `lexical_scope` outlive it."""
    visible = _visible(lexical_scope)
    parts = {"then_net": _scoped(if_net, "if_then", then_net, visible)}
    if else_net is not None:
        parts["else_net"] = _scoped(if_net, "if_else", else_net, visible)
    _add(if_net, "If", resolve(cond_blob), parts)


def add_while_op(
    while_net: Net,
    cond_blob: BlobName,
    lexical_scope: Iterable[BlobName],
    loop_body_net: Net,
    condition_body_net: Net | None = None,
) -> None:
    """Add a While. Of the blobs that its nets only write, those in `lexical_scope` outlive it."""
    condition, visible = resolve(cond_blob), _visible(lexical_scope)
    writer = condition_body_net or loop_body_net
    require(
        any(condition in op.output for net in (writer, loop_body_net) for op in net.Proto().op),
        f'The loop would never end: net "{writer}" does not write its condition "{condition}".',
    )
    if condition_body_net and not (condition in visible or while_net.BlobIsDefined(condition)):
        while_net.ConstantFill([], BlobReference(condition), dtype=DataType.BOOL, value=False)
    visible.add(condition)
    parts = {"loop_net": _scoped(while_net, "loop_body", loop_body_net, visible)}
    if condition_body_net is not None:
        parts["cond_net"] = _scoped(while_net, "loop_cond", condition_body_net, visible)
    _add(while_net, "While", condition, parts)


@layer
def cond(
    model: ModelHelper,
    cond_blob: BlobName,
    external_blobs: Iterable[BlobName],
    then_model: ModelHelper,
    else_model: ModelHelper | None = None,
) -> None:
    """Run one model's net or the other's. `external_blobs` are those that they share with it."""
    else_net = else_model.net if else_model else None
    add_if_op(model.net, cond_blob, external_blobs, then_model.net, else_net)


@layer
def loop(
    model: ModelHelper,
    cond_blob: BlobName,
    external_blobs: Iterable[BlobName],
    loop_model: ModelHelper,
    cond_model: ModelHelper | None = None,
) -> None:
    """Repeat `loop_model`'s net while the condition, which `cond_model`'s net computes, holds."""
    cond_net = cond_model.net if cond_model else None
    add_while_op(model.net, cond_blob, external_blobs, loop_model.net, cond_net)
