"""NetBuilder, which collects nets and steps while its `with` block is open."""

import threading
from collections.abc import Iterable
from typing import Any, TypeVar

from blobgraph.errors import Error, require
from blobgraph.graph.execution import ExecutionStep, execution_step
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, blob_name

Builder = TypeVar("Builder", bound="NetBuilder")


class _OpenBuilders(threading.local):
    def __init__(self) -> None:
        self.stack: list[NetBuilder] = []


_open = _OpenBuilders()


class NetBuilder:
    """Collects what `ops` adds within its `with` block, for `core.to_execution_step`.

    `initial_scope` names blobs from outside that nested nets may write. With `_use_control_ops`,
    the result is a single net, `get()[0]`.
    """

    def __init__(
        self,
        name: str | None = None,
        initial_scope: Iterable[BlobName] | None = None,
        _use_control_ops: bool = False,
    ) -> None:
        self._parent = parent = NetBuilder.current(required=False)
        self.name: str = "/".join(filter(None, [parent and parent.name, name]))
        self._outer_blobs = {*map(blob_name, initial_scope or ())}
        self._outer_blobs |= parent._visible_blobs() if parent else set()
        self._is_one_net = _use_control_ops
        self._children: list[Net | ExecutionStep | NetBuilder] = []
        self._net: Net | None = None
        self._stop_blob: BlobReference | None = None

    @staticmethod
    def current(required: bool = True) -> Any:
        """The innermost open builder."""
        require(_open.stack or not required, "`ops` only works within `with NetBuilder():`.")
        return _open.stack[-1] if _open.stack else None

    def __enter__(self: Builder) -> Builder:
        _open.stack.append(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._close()
        finally:
            _open.stack.pop()

    def _close(self) -> None:
        if self._is_one_net:
            self._children = [self._merged()]
        if self._parent is not None:
            self._parent.add(self)

    def __str__(self) -> str:
        return self.name

    def add(self, child: Any) -> Any:
        """Append a net, which `ops` then adds to, or a step or a builder."""
        self._children.append(child)
        self._net = child if isinstance(child, Net) else None
        return child

    def current_net(self, name: str | None = None) -> Net:
        """The net that `ops` adds to; with a name, a new one."""
        if self._net is None or name is not None:
            net: Net = self.add(self._new_net(name))
            return net
        return self._net

    def _new_net(self, name: str | None = None) -> Net:
        return Net("/".join(filter(None, [self.name, name])) or "block")

    def get(self) -> "list[Net | ExecutionStep | NetBuilder]":
        return list(self._children)

    def stop_blob(self) -> BlobReference:
        """The boolean that ends this block. A block that has one repeats until it is true."""
        if self._stop_blob is None:
            require(not self._is_one_net, _ONLY_NETS)
            reset = self._new_net("start")
            self._stop_blob = reset.Const(False, BlobReference(f"{reset}/stop_blob"))
            self._children.insert(0, reset)
        return self._stop_blob

    def stop_if(self, blob: BlobName) -> None:
        stop = self.stop_blob()
        self.current_net().Or([stop, blob], stop)
        self._net = None  # steps only stop between nets

    def as_step(self) -> ExecutionStep:
        return execution_step(self.name, self._children, should_stop_blob=self._stop_blob)

    def _visible_blobs(self) -> set[str]:
        names = set(self._outer_blobs)
        for child in self._children:
            if isinstance(child, NetBuilder):
                names |= child._visible_blobs()
            else:
                nets = [child] if isinstance(child, Net) else child.Nets()
                names.update(*(net.UsedBlobNames() for net in nets))
        return names

    def _merged(self) -> Net:
        merged = self._new_net()
        for child in self._children:
            if isinstance(child, NetBuilder) and child._is_one_net:
                child = child._children[0]
            if not isinstance(child, Net):
                raise Error(_ONLY_NETS)
            merged.AppendNet(child)
        return merged


_ONLY_NETS = (
    "This block becomes a single net, so it cannot hold ops.If, ops.loop or ops.stop_if. Use "
    "ops.IfNet and ops.WhileNet."
)
