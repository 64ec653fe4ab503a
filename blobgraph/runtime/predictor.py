"""Predictor: a trained model, packed for inference."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.nested import check_nesting
from blobgraph.graph.operator import find_operator
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.workspace import NetLike, Workspace


class Predictor:
    """Runs `init_net` once, in a workspace of its own, and `predict_net` for each call of `run`.

    In place of the init net, it also takes the parameters as a mapping from names to arrays.
    Threads may share it; their calls take turns, and each uses all cores.
    """

    def __init__(self, init_net: NetLike | Mapping[str, Any], predict_net: NetLike) -> None:
        given, self._net = as_message(NetDef, predict_net), NetDef()
        for op in given.op:
            check_nesting(op)
        self._net.CopyFrom(given)
        require(self._net.op, "The predict net has no operators. Is its file empty?")
        self._net.name = self._net.name or "predict"
        self._outputs = list(self._net.external_output or self._net.op[-1].output[:1])
        self._workspace = Workspace()
        if isinstance(init_net, Mapping):
            for name, array in init_net.items():
                self._workspace.FeedBlob(name, array)
        else:
            self._workspace.RunNetOnce(init_net)
        self._inputs = _inputs_of(self._net)
        self._unfilled = [name for name in self._inputs if not self._workspace.HasBlob(name)]
        read = {name for op in self._net.op for name in op.input}
        self._needed = [name for name in self._unfilled if name in read]
        self._fed: set[str] = set()
        self._compiled: CompiledNet | None = None
        self._lock = fork_safe_lock()

    def run(self, inputs: Sequence[Any] | Mapping[BlobName, Any]) -> list[Any]:
        """The external outputs, for inputs that are given by name or in the net's order."""
        named = self._by_name(inputs)
        with self._lock:
            for name, array in named.items():
                self._workspace.FeedBlob(name, array)
            if self._compiled is None or not self._fed.issuperset(named):
                self._compiled = None
                self._fed.update(named)
                self._compiled = self._compile()
            self._compiled.run()
            return self._workspace.FetchBlobs(self._outputs)

    def _by_name(self, inputs: Sequence[Any] | Mapping[BlobName, Any]) -> dict[str, Any]:
        if isinstance(inputs, Mapping):
            named = {blob_name(name): array for name, array in inputs.items()}
            for name in named.keys() - set(self._inputs):
                hint = did_you_mean(name, self._inputs)
                raise Error(f'Net "{self._net.name}" has no input "{name}".{hint}')
        elif not isinstance(inputs, Sequence):
            raise Error("Predictor.run takes a list of arrays, such as [image], or a dict of them.")
        else:
            named = dict(zip(self._names_for(len(inputs)), inputs))
        missing = [name for name in self._needed if name not in named]
        require(not missing, f"Neither the init net nor this call gave the blobs {missing}.")
        return named

    def _names_for(self, count: int) -> list[str]:
        """The inputs that a list of this many arrays stands for."""
        if count == len(self._unfilled):
            return self._unfilled
        # Exported init nets also fill the data, with a placeholder; it then comes first.
        if count <= len(self._inputs) and set(self._needed) <= set(self._inputs[:count]):
            return self._inputs
        takes = self._needed or self._inputs
        require(
            count == len(takes),
            f'Net "{self._net.name}" takes {takes}, but the list holds {count} arrays. To feed '
            "other blobs, pass a dict of names and arrays.",
        )
        return takes

    def _compile(self) -> CompiledNet:
        once, each_run = _split_off_constants(self._net, self._fed)
        self._workspace.RunNetOnce(once)
        written = {name for op in each_run.op for name in op.output}
        return self._workspace.compile(each_run, [n for n in self._outputs if n in written])


def _inputs_of(net: NetDef) -> list[str]:
    """The declared inputs, and then any others that the net reads before it writes them."""
    return list(dict.fromkeys([*net.external_input, *read_before_written(net.op)]))


def _split_off_constants(net: NetDef, fed: set[str]) -> tuple[NetDef, NetDef]:
    """The operators whose results no run can change, and the others."""
    once, each_run = (NetDef(name=net.name, device_option=net.device_option) for _ in range(2))
    writes, inputs = Counter(name for op in net.op for name in op.output), set(_inputs_of(net))
    constant = inputs - fed - writes.keys()
    # An operator that holds a net may write blobs that it does not list.
    can_fold = not any(argument.HasField("n") for op in net.op for argument in op.arg)
    for op in net.op:
        is_sole_writer = all(writes[name] == 1 and name not in inputs for name in op.output)
        is_constant = find_operator(op.type).is_pure and constant.issuperset(op.input)
        if can_fold and is_constant and is_sole_writer:
            constant.update(op.output)
            once.op.append(op)
        else:
            each_run.op.append(op)
    return once, each_run
