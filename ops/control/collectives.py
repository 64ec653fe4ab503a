"""Operators through which a model's replicas meet: within one process, and across ranks."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.distributed.nccl import Finish
from blobgraph.backends.distributed.peers import peers
from blobgraph.backends.interface import Buffer, Device, DeviceArray
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import ANY_DEVICE, tuned
from blobgraph.compiler.steps import HostCall
from blobgraph.compiler.trace import Node, Value
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Numbers
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.proto.dtypes import kind_of, widened

_travelling: dict[str, tuple[Finish, DeviceArray]] = {}
"""The sums that StartAllreduce has begun, by their buckets' names."""


class _Collective(Operator):
    """Works on a bucket: a flat array in which its parts lie end to end."""

    is_pure = False

    def purpose(self, parts: Sequence[Spec | Array]) -> str:
        """What all ranks must agree on."""
        named = zip(self.input_names[-len(parts) :], parts)
        listed = ", ".join(f'"{name}" {part.dtype}{list(part.shape)}' for name, part in named)
        return f"{self.definition.type} of {listed}"

    def begin_sum(self, purpose: str, device: Device, bucket: DeviceArray) -> Finish:
        others = peers()
        return others.begin_sum(purpose, device, bucket) if others else lambda: None


def _bucket_for(parts: Sequence[Spec | Array]) -> Spec:
    kinds = {kind_of(part.dtype) for part in parts}
    require(
        len(kinds) == 1 and kinds < set("fiu"), "Its inputs must be all floats or all integers."
    )
    dtypes = [widened(part.dtype) for part in parts]  # MPI lacks float16
    return Spec((sum(part.size for part in parts),), np.result_type(*dtypes))


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([part.ravel() for part in parts], dtype=_bucket_for(parts).dtype)


class StartAllreduce(_Collective):
    """Joins its inputs in a flat bucket, and starts to sum that over all ranks.

    The operators that follow run meanwhile. Only an Allreduce may read the bucket.
    """

    outputs = "bucket"

    def infer(self, *parts: Spec) -> Spec:
        return _bucket_for(parts)

    def run(self, x: Array, *more: Array) -> Array:
        bucket = _joined([x, *more])
        self.send(self.purpose([x, *more]), HOST, bucket)
        return np.zeros_like(bucket)

    def send(self, purpose: str, device: Device, bucket: DeviceArray) -> None:
        (name,) = self.output_names
        require(
            name not in _travelling or not peers(),
            f'The last sum of "{name}" never came to its Allreduce, so the ranks cannot go on.',
        )
        _travelling[name] = self.begin_sum(purpose, device, bucket), bucket
        if others := peers():
            others.leave_running(device)


class Allreduce(_Collective):
    """Each input's sum over all ranks; in a single process, the input itself.

    With one more input than outputs, the first is the bucket that a StartAllreduce has made of the
    others, and it only waits for their sums.
    """

    outputs = "y more*"
    keeps_shape = True

    @property
    def has_bucket(self) -> bool:
        return len(self.input_names) > len(self.output_names)

    def infer(self, *inputs: Spec) -> Specs:
        parts = inputs[self.has_bucket :]
        require(len(parts) == len(self.output_names), "It needs an output for each input.")
        bucket = _bucket_for(parts)
        require(
            not self.has_bucket or Spec.of(inputs[0]) == bucket,
            "The first input is not the bucket of the others.",
        )
        return parts

    def run(self, x: Array, *more: Array) -> Arrays:
        parts = more if self.has_bucket else (x, *more)
        if self.has_bucket:
            bucket = self.receive(x)
        else:
            bucket = _joined(parts)
            self.begin_sum(self.purpose(parts), HOST, bucket)()
        pieces = np.split(bucket, np.cumsum([part.size for part in parts[:-1]], dtype=np.int64))
        return [piece.reshape(part.shape) for piece, part in zip(pieces, parts)]

    def receive(self, like: DeviceArray) -> DeviceArray:
        name = self.input_names[0]
        require(name in _travelling, f'No StartAllreduce has sent "{name}" off.')
        finish, bucket = _travelling.pop(name)
        finish()
        require(
            type(bucket) is type(like) and bucket.shape == like.shape,
            f'"{name}" has moved or changed since its StartAllreduce. Give both the same device.',
        )
        return bucket


class Broadcast(_Collective):
    """The values that its inputs have on the rank `root`. Their shapes must be equal on all."""

    outputs = "y more*"
    keeps_shape = True
    root: int = 0

    def infer(self, *parts: Spec) -> Specs:
        require(len(parts) == len(self.output_names), "It needs an output for each input.")
        require(self.root >= 0, f"root={self.root} is no rank.")
        return parts

    def run(self, x: Array, *more: Array) -> Arrays:
        parts, others = [x, *more], peers()
        purpose = self.purpose(parts)
        values = others.link.share(purpose, parts, self.root) if others else parts
        return [np.array(value) for value in values]

    def purpose(self, parts: Sequence[Spec | Array]) -> str:
        size = others.link.size if (others := peers()) else 1
        require(self.root < size, f"root={self.root}, but the ranks go from 0 to {size - 1}.")
        return f"{super().purpose(parts)} from rank {self.root}"


class Allgather(_Collective):
    """All ranks' inputs, joined along the first axis, in which alone they may differ."""

    def run(self, x: Array) -> Array:
        require(x.ndim, "Its input needs an axis.")
        others, purpose = peers(), self.purpose([x[:0]])
        return np.concatenate(others.link.gather(purpose, x) if others else [x])


def _address(array: DeviceArray) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _offsets(parts: Sequence[Value]) -> list[int]:
    return [0, *itertools.accumulate(part.size for part in parts)]


def _pack(b: Builder, parts: Sequence[Value], bucket: Buffer) -> Buffer:
    for part, offset in zip(parts, _offsets(parts)):
        b.copy(b.read(part), bucket + offset, part.size)
    return bucket


def _unpack(
    b: Builder, node: Node[Operator], bucket: Buffer, fill: Callable[[Device, DeviceArray], None]
) -> None:
    *offsets, size = _offsets(node.outputs)
    b.steps.append(HostCall((bucket,), size, fill, node))
    for result, offset in zip(node.outputs, offsets):
        b.copy(bucket + offset, b.write(result), result.size)


def _scratch_bucket(b: Builder, parts: Sequence[Value]) -> Buffer:
    return _pack(b, parts, b.scratch(sum(part.size for part in parts)))


@tuned(ANY_DEVICE, StartAllreduce)
def start_allreduce(b: Builder, node: Node[StartAllreduce]) -> None:
    (bucket,), op = node.outputs, node.op
    send = partial(op.send, op.purpose([part.spec for part in node.inputs]))
    b.steps.append(HostCall((_pack(b, node.inputs, b.write(bucket)),), bucket.size, send, node))


@tuned(ANY_DEVICE, Allreduce)
def allreduce(b: Builder, node: Node[Allreduce]) -> None:
    op, purpose = node.op, node.op.purpose([part.spec for part in node.outputs])

    def fill(device: Device, bucket: DeviceArray) -> None:
        if op.has_bucket:
            is_same = _address(op.receive(bucket)) == _address(bucket)
            require(is_same, "Its bucket was copied or overwritten while it was being summed.")
        else:
            op.begin_sum(purpose, device, bucket)()

    bucket = b.read(node.inputs[0]) if op.has_bucket else _scratch_bucket(b, node.inputs)
    _unpack(b, node, bucket, fill)


@tuned(ANY_DEVICE, Broadcast)
def broadcast(b: Builder, node: Node[Broadcast]) -> None:
    purpose, root = node.op.purpose([part.spec for part in node.inputs]), node.op.root

    def fill(device: Device, bucket: DeviceArray) -> None:
        if others := peers():
            others.begin_broadcast(purpose, device, bucket, root)()

    _unpack(b, node, _scratch_bucket(b, node.inputs), fill)


class NCCLAllreduce(Operator):
    """The sum of the inputs, once for each of them. They all belong to this process."""

    outputs = "y more*"
    keeps_shape = True

    def infer(self, *parts: Spec) -> Specs:
        require(len(parts) == len(self.output_names), "It needs as many outputs as inputs.")
        for part in parts:
            expect_shape("Every input, like the first,", part, parts[0].shape)
        return parts

    def run(self, x: Numbers, *more: Numbers) -> Arrays:
        total = reduce(np.add, more, x)
        return [total.copy() for _ in self.output_names]


class FileStoreHandlerCreate(Operator):
    """Always refused: in Caffe2, it lets several machines find each other through a folder."""

    outputs = "store"
    is_pure = False

    def run(self) -> Result:
        raise Error(
            "Training on several machines through a store is not supported. Run the program as "
            "one shard with no rendezvous, and start it with mpiexec; see docs/scaling.md."
        )
