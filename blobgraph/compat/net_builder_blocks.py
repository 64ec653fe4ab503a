"""Writing branches and loops as `with` blocks.

`ops.If` and `ops.loop` become steps of a plan. `ops.IfNet` and `ops.WhileNet` become operators,
and so can be differentiated.
"""

from numbers import Integral
from typing import Any

import numpy as np

from blobgraph.compat.net_builder import NetBuilder
from blobgraph.errors import Error, require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, resolve
from blobgraph.proto.dtypes import DataType
from blobgraph.train.control import add_if_op, add_while_op

# ---- Blocks that become steps ----


class _Once(NetBuilder):
    def _close(self) -> None:
        if self._stop_blob is not None:
            self.current_net().Const(True, self._stop_blob)
        super()._close()


class _StopGuard(_Once):
    def __init__(self, has_stopped_blob: BlobName | None, name: str | None) -> None:
        self._stopped = ops.net().Const(True, has_stopped_blob)
        super().__init__(name)

    def has_stopped(self) -> BlobReference:
        """A blob that tells afterwards whether the block ended early."""
        return self._stopped

    def _close(self) -> None:
        self.current_net().Const(False, self._stopped)
        super()._close()


class _If(_Once):
    def __init__(
        self, condition: BlobName | None, name: str | None, taken: BlobReference | None = None
    ) -> None:
        net = ops.net()
        self._taken = net.Const(False) if taken is None else taken
        skip = self._taken if condition is None else net.Or([net.Not(condition), self._taken])
        super().__init__(name)
        self.stop_if(skip)
        self.current_net().Const(True, self._taken)

    def Elif(self, cond: BlobName, name: str | None = None) -> "_If":
        return _If(cond, name, self._taken)

    def Else(self, name: str | None = None) -> "_If":
        return _If(None, name, self._taken)


class _Loop(NetBuilder):
    def __init__(self, iters: int | BlobName | None, name: str | None) -> None:
        net = ops.net()
        self._one, self._count = (net.Const(value, dtype=np.int64) for value in (1, 0))
        limit: Any = net.Const(iters) if isinstance(iters, Integral) else iters
        limit = None if limit is None else net.Cast(limit, to=DataType.INT64)
        super().__init__(name)
        if limit is not None:
            self.stop_if(self.current_net().GE([self._count, limit]))

    def iter(self) -> BlobReference:
        """A blob that counts the finished rounds."""
        return self._count

    def _close(self) -> None:
        require(self._stop_blob, "This loop would never end. Give it a count, or ops.stop_if.")
        self.current_net().Add([self._count, self._one], self._count)
        super()._close()


# ---- Blocks that become operators ----


class _IfNet(NetBuilder):
    def __init__(self, condition: BlobName, name: str | None) -> None:
        self._parent_block = NetBuilder.current()
        super().__init__(name, _use_control_ops=True)
        self._condition = BlobReference(resolve(condition))
        self.then_net: Net | None = None

    def _close(self) -> None:
        self.then_net = self._merged()
        self.lower(self.then_net, None)
        self._parent_block.add(self)

    def lower(self, then_net: Net, else_net: Net | None) -> None:
        net = self._new_net("if_net")
        add_if_op(net, self._condition, self._outer_blobs, then_net, else_net)
        self._children = [net]


class _ElseNet(NetBuilder):
    def __init__(self, name: str | None) -> None:
        branch = next(reversed(NetBuilder.current().get()), None)
        if not isinstance(branch, _IfNet) or branch.then_net is None:
            raise Error(
                "ops.Else() must directly follow a block of ops.IfNet. After "
                "`with ops.If(x) as branch:`, use branch.Else()."
            )
        super().__init__(name, _use_control_ops=True)
        self._branch, self._then_net, branch.then_net = branch, branch.then_net, None
        self._outer_blobs = branch._outer_blobs

    def _close(self) -> None:
        self._branch.lower(self._then_net, self._merged())


class _WhileNet(NetBuilder):
    def __init__(self, name: str | None) -> None:
        self._parent_block = NetBuilder.current()
        super().__init__(name, _use_control_ops=True)
        self.condition_net: Net | None = None

    def _close(self) -> None:
        if self.condition_net is None:
            raise Error("A block of ops.WhileNet must start with `with ops.Condition():`.")
        condition = BlobReference(self.condition_net.Proto().op[-1].output[-1])
        net = self._new_net("while_net")
        add_while_op(net, condition, self._outer_blobs, self._merged(), self.condition_net)
        self._children = [net]
        self._parent_block.add(self)


class _Condition(NetBuilder):
    def __init__(self, name: str | None) -> None:
        loop = NetBuilder.current()
        if not isinstance(loop, _WhileNet) or loop.get() or loop.condition_net:
            raise Error("ops.Condition() must come first in a block of ops.WhileNet.")
        super().__init__(name, _use_control_ops=True)
        self._loop = loop

    def _close(self) -> None:
        net = self._loop.condition_net = self._merged()
        require(
            net.Proto().op and net.Proto().op[-1].output,
            "A block of ops.Condition must end with the operator that computes the condition.",
        )


class Operations:
    """Adds to the innermost open NetBuilder. Operators and `Const` are methods, as on a Net."""

    def net(self, net: Net | None = None, name: str | None = None) -> Net:
        """The net that is being added to. Given a net or a name, it goes on in that."""
        builder: NetBuilder = NetBuilder.current()
        if net is not None:
            builder.add(net)
        return builder.current_net(name if net is None else None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.net(), name)

    def stop(self) -> None:
        """End the present block here."""
        self.stop_if(self.net().Const(True))

    def stop_if(self, blob: BlobName) -> None:
        """End the present block here if the boolean is true."""
        NetBuilder.current().stop_if(blob)

    def loop(self, iters: int | BlobName | None = None, name: str | None = None) -> _Loop:
        """A block that runs `iters` times, or until it is stopped."""
        return _Loop(iters, name)

    def stop_guard(
        self, has_stopped_blob: BlobName | None = None, name: str | None = None
    ) -> _StopGuard:
        """A block that runs once, and that `stop_if` leaves without ending the one around it."""
        return _StopGuard(has_stopped_blob, name)

    def If(self, cond: BlobName, name: str | None = None) -> _If:
        """A block that runs if the boolean is true. It offers `Elif` and `Else`."""
        return _If(cond, name)

    def IfNet(self, cond: BlobName, name: str | None = None) -> NetBuilder:
        """A block that becomes an If operator. Blobs that are new in it stay local."""
        return _IfNet(cond, name)

    def Else(self, name: str | None = None) -> NetBuilder:
        """The other branch of the `IfNet` just before."""
        return _ElseNet(name)

    def WhileNet(self, name: str | None = None) -> NetBuilder:
        """A block that becomes a While operator. It starts with a `Condition`."""
        return _WhileNet(name)

    def Condition(self, name: str | None = None) -> NetBuilder:
        """The test of a `WhileNet`. Its last output decides."""
        return _Condition(name)


ops = Operations()
