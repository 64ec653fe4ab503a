"""Predictor: a trained model, packed for inference."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from blobgraph.autograd.nested import check_nesting
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.dataflow import all_operators, nested_nets
from blobgraph.graph.functions import functions_in
from blobgraph.graph.operator import find_operator
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.graph.roles import input_roles
from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.placeholders import placeholders
from blobgraph.runtime.workspace import NetLike, Workspace


class Predictor:
    """Runs `init_net` once, in a workspace of its own, and `predict_net` for each call of `run`.

    In place of the init net, it also takes the parameters as a mapping from names to arrays.
    Threads may share it; their calls take turns, and each uses all cores. Every call must give
    the inputs that the init net has no real value for, and all that an earlier call gave.
    """

    def __init__(self, init_net: NetLike | Mapping[str, Any], predict_net: NetLike) -> None:
        given, self._net = as_message(NetDef, predict_net), NetDef()
        for op in given.op:
            check_nesting(op)
        self._net.CopyFrom(given)
        self._kept_alive = functions_in(self._net)
        require(self._net.op, "The predict net has no operators. Is its file empty?")
        self._net.name = self._net.name or "predict"
        self._outputs = list(self._net.external_output or self._net.op[-1].output[:1])
        self._workspace = Workspace()
        if isinstance(init_net, Mapping):
            for name, array in init_net.items():
                self._workspace.FeedBlob(name, array)
        else:
            init = as_message(NetDef, init_net)
            self._workspace.RunNetOnce(init)
            for name in placeholders(init, self._net):
                self._workspace.remove_blob(name)
        read, present = input_roles(self._net).keys(), set(self._workspace.Blobs())
        written = {name for op in all_operators(self._net) for name in op.output}
        self._used = read | (set(self._outputs) - written)
        self._inputs = _inputs_of(self._net)
        self._unfilled = [name for name in self._inputs if name not in present]
        self._needed = [name for name in self._unfilled if name in self._used]
        self._resets = {
            name: self._workspace.FetchBlob(name) if name in present else None
            for name in _written_by_branches(self._net) - (read & present)
        }
        self._fed: set[str] = set()
        self._compiled: CompiledNet | None = None
        self._lock = fork_safe_lock()

    def run(self, inputs: Sequence[Any] | Mapping[BlobName, Any]) -> list[Any]:
        """The external outputs, for inputs that are given by name or in the net's order."""
        named = self._by_name(inputs)
        with self._lock:
            stale = sorted((self._fed & self._used) - named.keys())
            require(
                not stale,
                f"An earlier call fed {stale}, so every call must. To change a parameter for "
                "good, make a new Predictor.",
            )
            if self._compiled is not None and self._fed.issuperset(named):
                return self._answer(self._compiled, named)
            return self._answer_with_new_inputs(named)

    def _answer(self, compiled: CompiledNet, named: dict[str, Any]) -> list[Any]:
        for name, initial in self._resets.items():
            if initial is None:
                self._workspace.remove_blob(name)
            else:
                self._workspace.FeedBlob(name, initial)
        for name, array in named.items():
            self._workspace.FeedBlob(name, array)
        compiled.run()
        for name in self._outputs:
            self._workspace.blob(name).contents()  # refuses an output that nothing wrote
        return self._workspace.FetchBlobs(self._outputs)

    def _answer_with_new_inputs(self, named: dict[str, Any]) -> list[Any]:
        """Compile for a new set of inputs and run. A failure restores overwritten parameters."""
        before, workspace = self._fed, self._workspace
        replaced = named.keys() - before - set(self._unfilled)
        originals = {name: workspace.FetchBlob(name) for name in replaced}
        self._fed, self._compiled = before.union(named), None
        try:
            for name in named:
                workspace.CreateBlob(name)
            self._compiled = self._compile()
            return self._answer(self._compiled, named)
        except BaseException:
            self._compiled = None
            for name, array in originals.items():
                workspace.FeedBlob(name, array)
            self._fed = before
            raise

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
        require(
            not missing,
            f"This call lacks the inputs {missing}. If one is a parameter, the init net has no "
            "value for it; export the model with it.",
        )
        return named

    def _names_for(self, count: int) -> list[str]:
        """The names of the inputs that a list of this many arrays is for."""
        if count == len(self._unfilled):
            return self._unfilled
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
    return list(dict.fromkeys([*net.external_input, *input_roles(net)]))


def _written_by_branches(net: NetDef) -> set[str]:
    """The blobs that branches and loops write. A run that skips those would leave old values."""
    branches = (branch for op in net.op if op.type != "Do" for branch in nested_nets(op))
    return {name for branch in branches for op in all_operators(branch) for name in op.output}


def _split_off_constants(net: NetDef, fed: set[str]) -> tuple[NetDef, NetDef]:
    """Split the net into the operators that need to run only once, and the rest."""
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
