"""Predictor: a trained model, packed for inference."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from blobgraph.autograd.nested import check_nesting
from blobgraph.compiler.rounding import Precision, dtype_for
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.files import PathLike
from blobgraph.graph.dataflow import all_operators
from blobgraph.graph.functions import Held, functions_in, register_anew
from blobgraph.graph.reference import BlobName, BlobNames, as_list, blob_name
from blobgraph.graph.roles import input_roles
from blobgraph.graph.spec import Int8Tensor
from blobgraph.interrupts import import_whole
from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.feeding import ObjectDescription
from blobgraph.runtime.placeholders import placeholders
from blobgraph.runtime.serving.analysis import (
    inputs_of,
    operators_with_effects,
    split_off_constants,
    written_by_branches,
)
from blobgraph.runtime.serving.lanes import Lanes, overlay
from blobgraph.runtime.workspace import NetLike, Workspace

_MOST_SETUPS = 4  # kinds of call that stay compiled, each with working memory of its own

_State: TypeAlias = tuple[dict[str, Any], bytes, Held, frozenset[str], Precision]


class _Setup(NamedTuple):
    """What serves the calls that have certain inputs and outputs."""

    lanes: Lanes
    turn: AbstractContextManager[object]
    """A lock, if the calls must take turns."""


class Predictor:
    """Runs `init_net` once, in a workspace of its own, and `predict_net` for each call of `run`.

    In place of the init net, it also takes the parameters as a mapping from names to arrays.
    In place of both nets, it takes an ONNX model or its path. `precision` is that of `CreateNet`.
    Threads that share it run at the same time on one copy of the weights, unless the net has state
    or effects. It can be pickled and copied. Every call must give the inputs that the init net has
    no real value for, and all that an earlier call gave.
    """

    def __init__(
        self,
        init_net: NetLike | Mapping[str, Any] | PathLike,
        predict_net: NetLike | None = None,
        precision: Precision = "float32",
    ) -> None:
        dtype_for(precision)  # refuses a wrong one now, and not in the first call
        self._precision = precision
        if predict_net is None:  # by name, since files belong to a later layer
            predict_net, init_net, *_ = import_whole("blobgraph.io.onnx.loading").read_onnx(
                init_net
            )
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
        self._inputs = inputs_of(self._net)
        self._unfilled = [name for name in self._inputs if name not in present]
        self._needed = [name for name in self._unfilled if name in self._used]
        self._written, self._blobs = written, dict.fromkeys([*self._inputs, *written, *present])
        self._read_parameters = read & present
        by_branches = written_by_branches(self._net) - self._read_parameters
        self._resets = {name: self._workspace.FetchBlob(name) for name in by_branches & present}
        self._emptied = by_branches - present
        self._fed: frozenset[str] = frozenset()
        self._setups: dict[tuple[frozenset[str], tuple[str, ...]], _Setup] = {}
        self._folded = WeakValueDictionary[frozenset[str], Workspace]()
        """For each set of inputs, the constants that follow from the other blobs."""
        self._lock, self._turn = fork_safe_lock(), fork_safe_lock()

    def run(
        self, inputs: Sequence[Any] | Mapping[BlobName, Any], outputs: BlobNames | None = None
    ) -> list[Any]:
        """The external outputs, for inputs that are given by name or in the net's order.

        `outputs` asks for other blobs instead, such as intermediate ones.
        """
        named = self._by_name(inputs)
        wanted = tuple(self._outputs if outputs is None else map(blob_name, as_list(outputs)))
        fed = self._fed.union(named)
        if len(fed) > len(named):
            stale = sorted(n for n in fed - named.keys() if n in self._used or n in wanted)
            require(
                not stale,
                f"An earlier call fed {stale}, so every call must. To change a parameter for "
                "good, make a new Predictor.",
            )
        lanes, turn = self._setups.get((fed, wanted)) or self._set_up(fed, wanted)
        with turn:
            results = lanes.run(self._resets | named, self._emptied)
        if not fed <= self._fed:
            with self._lock:
                self._fed |= fed
        return results

    def __getstate__(self) -> _State:
        """The parameters as they are now, and nothing of what was compiled or of any call."""
        workspace = self._workspace
        with self._turn:
            names = [name for name in workspace.Blobs() if workspace.tensor_in(name)]
            parameters = dict(zip(names, workspace.FetchBlobs(names)))
        for name, value in parameters.items():
            require(
                not isinstance(value, ObjectDescription),
                f'This Predictor cannot be pickled or copied, since blob "{name}" holds no tensor. '
                "Make another from the init net and the predict net.",
            )
        return (
            parameters,
            self._net.SerializeToString(),
            self._kept_alive,
            self._fed,
            self._precision,
        )

    def __setstate__(self, state: _State) -> None:
        parameters, encoded, functions, fed = state[:4]
        register_anew(net := NetDef.FromString(encoded), functions)
        Predictor.__init__(self, parameters, net, *state[4:])
        self._fed = fed

    def _set_up(self, fed: frozenset[str], wanted: tuple[str, ...]) -> _Setup:
        for name in wanted:
            if name not in self._blobs:
                hint = did_you_mean(name, self._blobs)
                raise Error(f'Net "{self._net.name}" has no blob "{name}".{hint}')
        with self._lock:
            setup = self._setups.get((fed, wanted)) or self._compile(fed, wanted)
            self._setups[fed, wanted] = setup
            for oldest in list(self._setups)[:-_MOST_SETUPS]:
                del self._setups[oldest]
            return setup

    def _compile(self, fed: frozenset[str], wanted: tuple[str, ...]) -> _Setup:
        once, each_run = split_off_constants(self._net, fed)
        constants = {name for op in once.op for name in op.output}
        if (shared := self._folded.get(fed)) is None:
            shared = overlay(self._workspace, constants)
            shared.RunNetOnce(once, self._precision)
            self._folded[fed] = shared
        effects = list(operators_with_effects(each_run))
        # Such an operator may read its own output, as a Python function can.
        carried = self._read_parameters.union(*(op.output for op in effects))
        state = (carried & self._written) - fed - self._resets.keys()
        own = fed | (self._written - constants - state - self._emptied)
        lanes = Lanes(shared, each_run, own, wanted, self._precision)
        return _Setup(lanes, self._turn if state or effects else nullcontext())

    def _by_name(self, inputs: Sequence[Any] | Mapping[BlobName, Any]) -> dict[str, Any]:
        # A list is told without the slow ABC.
        if isinstance(inputs, (list, Sequence)) and type(inputs) is not Int8Tensor:
            named = dict(zip(self._names_for(len(inputs)), inputs))
        elif isinstance(inputs, (dict, Mapping)):
            named = {blob_name(name): array for name, array in inputs.items()}
            for name in named.keys() - self._inputs:
                hint = did_you_mean(name, self._inputs)
                raise Error(f'Net "{self._net.name}" has no input "{name}".{hint}')
        else:
            raise Error("Predictor.run takes a list of arrays, such as [image], or a dict of them.")
        if missing := [name for name in self._needed if name not in named]:
            raise Error(
                f"This call lacks the inputs {missing}. If one is a parameter, the init net has no "
                "value for it; export the model with it."
            )
        return named

    def _names_for(self, count: int) -> list[str]:
        """The names of the inputs that a list of this many arrays is for."""
        if count == len(self._unfilled):
            return self._unfilled
        if count <= len(self._inputs) and set(self._needed) <= set(self._inputs[:count]):
            return self._inputs
        takes = self._needed or self._inputs
        if count != len(takes):
            raise Error(
                f'Net "{self._net.name}" takes {takes}, but the list holds {count} arrays. To feed '
                "other blobs, pass a dict of names and arrays."
            )
        return takes
