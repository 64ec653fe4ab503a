"""Net: a NetDef under construction."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from blobgraph.autograd.nested import add_gradients
from blobgraph.autograd.reverse import already_added
from blobgraph.errors import Error, did_you_mean
from blobgraph.graph import functions, surgery
from blobgraph.graph.dataflow import all_operators, nested_nets
from blobgraph.graph.definitions import SLICES, CreateOperator, refuse_unheeded
from blobgraph.graph.displays import Drawable
from blobgraph.graph.methods import OperatorMethods
from blobgraph.graph.names import NET_NAMES, BlobIndex, NameCounts, unique_net_name
from blobgraph.graph.origins import CellHistory, record_origin
from blobgraph.graph.records import Records
from blobgraph.graph.reference import (
    BlobName,
    BlobNames,
    BlobReference,
    GradientSlice,
    ScopedBlobReference,
    as_list,
    blob_name,
    resolve,
)
from blobgraph.graph.scope import DeviceOption, ScopedName
from blobgraph.graph.signatures import Signatures
from blobgraph.proto import caffe2_pb2
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import CUDA, NetDef, OperatorDef
from blobgraph.proto.dtypes import DATA_TYPES
from blobgraph.proto.reading import as_message

GradientMap = dict[BlobReference, BlobReference | GradientSlice]

_CONSTANT_FILLS = {
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
}

LIVING_NETS: "WeakSet[Net]" = WeakSet()
"""Lets an error name the net that would have written a missing blob."""

ON_NEW_OPERATOR: list[Callable[[OperatorDef], object]] = []
"""Each is called before an operator that a method has made is added, and may refuse it."""


def free_unused_functions() -> None:
    """Let go of the functions of Python operators whose nets are gone."""
    functions.free_unused_functions((net._proto, net._functions) for net in list(LIVING_NETS))


class Net(Signatures, OperatorMethods, Records, Drawable):
    """Builds a NetDef. Every operator is a method: `net.Relu(inputs, outputs, **arguments)`.

    Such a method returns a reference to the output, or a tuple of them. `outputs` may also be a
    count, or left out for one, and then the names are made up. The NetDef is the only state that
    matters, so edits to `net.Proto()` count.
    """

    def __init__(self, name_or_proto: str | NetDef, inplace: bool = False) -> None:
        Records.__init__(self)
        self._proto = NetDef()
        self._functions: functions.Held = {}
        if isinstance(name_or_proto, str):
            self._proto.name = name_or_proto
        elif not isinstance(name_or_proto, NetDef):
            raise Error(f"A Net is made from a name or a NetDef, not from {name_or_proto!r:.80}.")
        elif inplace:
            self._proto = name_or_proto
        else:
            self._proto.CopyFrom(name_or_proto)
        self._proto.name = unique_net_name(self._proto.name)
        self._cached_index: BlobIndex | None = None
        self._is_shared = inplace
        self._name_counts = NameCounts()
        self._cells = CellHistory()
        self._seeded: set[tuple[str, object]] = set()
        LIVING_NETS.add(self)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            functions.outlive(self._proto)

    def Proto(self) -> NetDef:
        """The NetDef itself, not a copy."""
        NET_NAMES.note_reading(self._proto.name)
        self._cached_index, self._is_shared = None, True
        return self._proto

    @property
    def _net(self) -> NetDef:
        """Programs read and assign this private name of Caffe2's."""
        return self.Proto()

    @_net.setter
    def _net(self, proto: NetDef) -> None:
        self._proto = proto
        self.Proto()

    def Name(self) -> str:
        return NET_NAMES.own_copy(self._proto.name)

    def __str__(self) -> str:
        return self.Name()

    def __repr__(self) -> str:
        return f'<Net "{self}" of {len(self._proto.op)} operators>'

    # ---- Operators ----

    def _add_operator(
        self,
        op_type: str,
        inputs: BlobNames | None,
        outputs: BlobNames | int | None,
        /,
        **kwargs: Any,
    ) -> Any:
        if outputs is None:
            outputs = self.NextName(op_type)
        elif isinstance(outputs, int):
            outputs = self._next_names(op_type, [f":{i}" for i in range(outputs)])
        op = CreateOperator(op_type, inputs, outputs, **kwargs)
        record_origin(op, self.Name())
        refuse_unheeded(op, self.Name())
        for observe in ON_NEW_OPERATOR:
            observe(op)
        self._cells.note(op, self._proto)
        self._declare_inputs(op.input)
        self.extend_ops([op])
        references = tuple(BlobReference(name, self) for name in op.output)
        return references[0] if len(references) == 1 else references or None

    def extend_ops(self, new_ops: Iterable[OperatorDef]) -> None:
        """Append copies of finished operators."""
        index = self._index()
        for op in new_ops:
            self._proto.op.append(op)
            index.add_operator(op)

    _ExtendOps = extend_ops  # private in Caffe2, but programs use it

    def AddArgument(self, arg_name: str, arg_value: Any) -> None:
        """Give the net itself an argument."""
        self._proto.arg.append(make_argument(arg_name, arg_value))

    def Python(
        self,
        f: functions.Given,
        grad_f: functions.Given | None = None,
        python_func_type: functions.Wrapper | None = None,
        pass_workspace: bool = False,
        grad_output_indices: Sequence[int] | None = None,
        grad_input_indices: Sequence[int] | None = None,
    ) -> Callable[..., Any]:
        """A method that adds `f(inputs, outputs)` as an operator: `net.Python(f)(["x"], ["y"])`.

        `grad_f` gets the inputs, the outputs and the outputs' gradients, and sets the inputs'
        gradients; the two lists of indices narrow those gradients down. With `pass_workspace`,
        both functions also get the workspace. `python_func_type` is a decorator for both.

        Either may be a triple `(make, args, kwargs)`. Each operator of a created net then gets a
        function of its own from `make(*args, **kwargs)`, which can keep state.
        """
        given = functions.python_functions(f, grad_f, python_func_type, pass_workspace)
        free_unused_functions()
        token = functions.register_functions(given)
        self._functions[token] = given

        def add(
            inputs: BlobNames | None, outputs: BlobNames | int | None = None, **kwargs: Any
        ) -> Any:
            return self._add_operator(
                "Python",
                inputs,
                outputs,
                grad_output_indices=grad_output_indices or [],
                grad_input_indices=grad_input_indices or [],
                **kwargs,
                token=token,
            )

        return add

    def Const(
        self, array: Any, blob_out: BlobName | None = None, dtype: Any = None
    ) -> BlobReference:
        """A blob filled with the array. Python's floats become float32."""
        values = np.asarray(array, dtype)
        if dtype is None and values.dtype == np.float64:
            values = values.astype(np.float32)
        fill = _CONSTANT_FILLS.get(values.dtype.name)
        data_type = None if fill else DATA_TYPES.get(values.dtype, DATA_TYPES[np.dtype(object)])
        add = getattr(self, fill or "GivenTensorFill")
        blob: BlobReference = add(
            [], blob_out or 1, shape=values.shape, values=values, dtype=data_type
        )
        return blob

    def AddGradientOperators(
        self, ys: BlobNames | Mapping[BlobName, BlobName | GradientSlice | None], skip: int = 0
    ) -> GradientMap:
        """Append the backward pass, and return the gradient of each blob that has one.

        `ys` lists the losses, whose gradients are ones, or maps each to the blob that holds its
        gradient. The first `skip` operators are left out.
        """
        given = ys if isinstance(ys, Mapping) else dict.fromkeys(as_list(ys))
        seeds = {blob_name(y): dy for y, dy in given.items()}
        # The first pass may overwrite a given gradient, so a second one would start from another.
        pairs = [(y, dy) for y, dy in seeds.items() if dy is not None]
        if repeated := next((y for y, dy in pairs if (y, dy) in self._seeded), None):
            raise already_added(repeated, self.Name())
        gradients = add_gradients(self._proto, seeds, skip)
        self._seeded.update(pairs)
        self._cached_index = None
        return {
            BlobReference(name, self): BlobReference(gradient, self)
            if isinstance(gradient, str)
            else GradientSlice(*(BlobReference(part, self) for part in gradient))
            for name, gradient in gradients.items()
        }

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        """The sparse gradient with each index once, and the "sum" or "mean" of its rows."""
        merge = {"sum": "UnsortedSegmentSum", "mean": "UnsortedSegmentMean"}.get(aggregator.lower())
        if merge is None:
            raise Error(f'The aggregator must be "sum" or "mean", not "{aggregator}".')
        indices, positions = self._add_operator("Unique", g.indices, 2, engine="SparseHash")
        return GradientSlice(indices, self._add_operator(merge, [g.values, positions], 1))

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        """Place the operators that have no device of their own on a GPU."""
        ops = list(all_operators(self._proto))
        for net in self._proto, *(inner for op in ops for inner in nested_nets(op)):
            net.device_option.MergeFrom(DeviceOption(CUDA, gpu_id))
        for op in ops if use_cudnn else ():
            op.engine = SLICES if op.engine == SLICES else "CUDNN"

    def RunAllOnIDEEP(self) -> None:
        """Place the operators that have no device of their own on the CPU."""
        self._proto.device_option.device_type = caffe2_pb2.IDEEP

    RunAllOnMKL = RunAllOnIDEEP

    def set_rand_seed(
        self, seed: int = 100, sequence_seed: bool = True, seed_on_op_def: bool = False
    ) -> None:
        """Make the net's random operators repeat exactly. Each still has a stream of its own."""
        self._proto.device_option.random_seed = seed
        for index, op in enumerate(self._proto.op):
            op.device_option.random_seed = seed + index * (sequence_seed or seed_on_op_def)

    # ---- Other nets ----

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, BlobName] | None = None,
        op_id_mask: Iterable[int] | None = None,
        remap_funcs: surgery.RemapFunctions | None = None,
        keep_schema: bool = True,
        update_external_list: bool = False,
    ) -> "Net":
        """A copy with blobs renamed, and with only the operators at the positions in the mask.

        With `update_external_list`, its external inputs and outputs are worked out anew.
        """
        proto = surgery.clone(self._proto, name, blob_remap, op_id_mask, remap_funcs)
        if update_external_list:
            surgery.redeclare(proto)
        copy = Net(proto)
        copy._inherit(self, (blob_remap or {}) if keep_schema else None)
        return copy

    def ClonePartial(
        self,
        name: str,
        inputs: Mapping[Any, BlobName] | Iterable[Any],
        outputs: BlobNames,
        remap_funcs: surgery.RemapFunctions | None = None,
    ) -> "tuple[Net, list[BlobReference]]":
        """A net of the operators that lead from the inputs to the outputs, and its outputs.

        `inputs` lists blobs, or maps them to new names. What the part computes is named `name/...`.
        """
        part = Net(surgery.clone_part(self._proto, name, inputs, as_list(outputs), remap_funcs))
        return part, part.external_outputs

    def AppendNet(
        self, net: "Net | NetDef", device_option: caffe2_pb2.DeviceOption | None = None
    ) -> "Net":
        """Append copies of another net's operators, and return this net."""
        surgery.append(self._proto, as_message(NetDef, net), device_option)
        return self

    def reroute_tensor(
        self, tensor: BlobName, new_producer: OperatorDef, can_modify: Iterable[OperatorDef]
    ) -> None:
        """Let these operators read the first output of a new one, in place of the blob."""
        surgery.reroute(self.Proto(), blob_name(tensor), new_producer, list(can_modify))

    # ---- External inputs and outputs ----

    def _declare_inputs(self, names: Iterable[str]) -> None:
        index = self._index()
        for name in names:
            if not index.defines(name):
                self._proto.external_input.append(name)
                index.add_input(name)

    def AddExternalInput(self, *inputs: BlobNames) -> Any:
        """Declare blobs that come from outside, under exactly these names."""
        names, index = (
            [blob_name(blob) for given in inputs for blob in as_list(given)],
            self._index(),
        )
        for name in names:
            if name not in index.inputs:
                self._proto.external_input.append(name)
                index.add_input(name)
        references = [BlobReference(name, self) for name in names]
        return references[0] if len(references) == 1 else references

    def AddExternalInputs(self, *inputs: BlobName) -> Any:
        return self.AddExternalInput(*inputs)

    def AddScopedExternalInputs(self, *inputs: BlobName) -> Any:
        return self.AddExternalInput(*map(resolve, inputs))

    def AddExternalOutput(self, *outputs: BlobName) -> None:
        """Declare the net's results."""
        for name in [str(self.GetBlobRef(blob)) for blob in outputs]:
            if name not in self._proto.external_output:
                self._proto.external_output.append(name)

    def AddExternalOutputs(self, *outputs: BlobName) -> None:
        self.AddExternalOutput(*outputs)

    def AddScopedExternalOutputs(self, *outputs: BlobName) -> None:
        self.AddExternalOutput(*map(resolve, outputs))

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_output]

    def is_external_input(self, blob: BlobName) -> bool:
        return blob_name(blob) in self._proto.external_input

    # ---- Names ----

    def _index(self) -> BlobIndex:
        if self._cached_index is None or not self._cached_index.has_size_of(self._proto):
            self._cached_index = BlobIndex(self._proto)
        return self._cached_index

    def _fresh_index(self) -> BlobIndex:
        """The index, rebuilt if the NetDef was handed out, since it may have been edited."""
        if self._is_shared:
            self._cached_index = None
        return self._index()

    def BlobIsDefined(self, blob: BlobName) -> bool:
        """Whether the blob is an external input or an operator's output."""
        return self._fresh_index().defines(blob_name(blob))

    def UsesBlob(self, blob: BlobName) -> bool:
        """Whether the blob is an external input or an operator's input."""
        index, name = self._fresh_index(), blob_name(blob)
        return name in index.read or name in index.inputs

    def computes_from(self, blob: BlobName, source: BlobName) -> bool:
        """Whether an operator writes the blob from something that depends on `source`."""
        name, reached = blob_name(blob), {blob_name(source)}
        for op in self._proto.op if name in self._index().written else ():
            if not reached.isdisjoint(op.input):
                if name in op.output:
                    return True
                reached.update(op.output)
        return False

    def UsedBlobNames(self) -> set[str]:
        index = self._fresh_index()
        return {*index.inputs, *index.read, *index.written, *self._proto.external_output}

    def GetBlobRef(self, blob_name: BlobName) -> BlobReference:
        reference = BlobReference(blob_name, self)
        if not self.BlobIsDefined(reference):
            hint = did_you_mean(str(reference), self.UsedBlobNames())
            raise UndefinedBlob(f'Net "{self}" defines no blob "{reference}".{hint}')
        return reference

    def _next_names(self, prefix: str, suffixes: Sequence[str]) -> list[str]:
        index, key = self._index(), ScopedName(prefix + "".join(suffixes[:1]))
        count = self._name_counts.stems.get(key, 1)
        while True:
            stem = f"{self}/{prefix}" + f"_{count}" * (count > 1)
            if not any(index.defines(ScopedName(stem + suffix)) for suffix in suffixes):
                self._name_counts.stems[key] = count
                return [stem + suffix for suffix in suffixes]
            count += 1

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """A name that the net does not define yet, before scoping."""
        if prefix:
            return self._next_names(prefix, ["" if output_id is None else f":{output_id}"])[0]
        while True:
            count = self._name_counts.unnamed
            self._name_counts.unnamed += 1
            if not self._index().defines(ScopedName(name := f"{self}_blob_{count}")):
                return name

    def NextBlob(self, prefix: str = "unnamed") -> BlobReference:
        """A reference that neither the net nor an earlier call has used."""
        while True:
            count = self._name_counts.references[prefix]
            self._name_counts.references[prefix] += 1
            name = f"{prefix}_auto_{count - 1}" if count else prefix
            if not self._index().defines(name):
                return BlobReference(name, self)

    def NextScopedBlob(self, prefix: str = "unnamed") -> BlobReference:
        return self.NextBlob(str(ScopedBlobReference(prefix)))


class UndefinedBlob(Error, KeyError):
    """Also a KeyError, which is what programs written for Caffe2 catch."""

    __str__ = Error.__str__
