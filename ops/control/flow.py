"""Branches, loops and local scopes: operators that run the nets among their arguments."""

import weakref
from collections.abc import Sequence

from blobgraph.autograd import Backward
from blobgraph.autograd.nested import Body, Effects, Nesting, check_nesting
from blobgraph.errors import Error, require
from blobgraph.graph.dataflow import nested_nets, read_before_written
from blobgraph.graph.definitions import device_option_of
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import find_origin, record_origin
from blobgraph.graph.spec import Array
from blobgraph.locks import cached_property
from blobgraph.ops.loops.whiles import NativeLoop
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.runtime.eager import PassThrough, WorkspaceOperator
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.numerics import is_watching
from blobgraph.runtime.recording import BackwardPasses, Record
from blobgraph.runtime.schedule import is_true
from blobgraph.runtime.tensor import Blob
from blobgraph.runtime.workspace import Workspace

_NEEDS_SCOPE = "Its last input and output must be a scope from CreateScope."


class _Subnet(Body):
    """A nested net, compiled when it first runs: whole, or operator by operator for a record."""

    def __init__(self, proto: NetDef, holder: OperatorDef) -> None:
        super().__init__(proto)
        self._holder = holder
        self._workspace: weakref.ref[Workspace] | None = None
        self._whole: CompiledNet | None = None
        self._singles: list[CompiledNet] = []

    def _placed(self) -> NetDef:
        net = NetDef(device_option=self._holder.device_option)
        net.MergeFrom(self.proto)
        return net

    def inlined(self) -> list[OperatorDef]:
        """Copies of its operators with their device options. A Do gives way to those within it."""
        net, ops = self._placed(), list[OperatorDef]()
        for definition, op in zip(net.op, self.ops):
            definition.device_option.CopyFrom(device_option_of(definition, net))
            ops += op.inlined(definition) if isinstance(op, Do) else [definition]
        return ops

    def _split(self) -> list[NetDef]:
        net = self._placed()
        for index, op in enumerate(net.op):
            option = device_option_of(op, net)
            if option.HasField("random_seed"):  # alone in a net, all would draw the same numbers
                option.random_seed = (option.random_seed + index) % 2**32
            op.device_option.CopyFrom(option)
        return [NetDef(name=net.name, op=[op]) for op in net.op]

    def run(self, workspace: Workspace, record: Record | None) -> None:
        if not self._workspace or self._workspace() is not workspace:
            self._workspace, self._whole, self._singles = weakref.ref(workspace), None, []
        if record is None:
            self._whole = self._whole or workspace.compile(self._placed())
            self._whole.run()
            return
        self._singles = self._singles or [CompiledNet(net, workspace) for net in self._split()]
        for single in self._singles:
            op = single.ops[0].op
            if isinstance(op, _Control):
                require(not op.recorded, "Its nets already have gradient operators of their own.")
                op.perform(workspace, record)
            else:
                record.run(single, workspace)


class _Control(Nesting, WorkspaceOperator):
    outputs = "outputs*"

    def __init__(self, definition: OperatorDef, seed: Sequence[int] | None = None) -> None:
        check_nesting(definition)
        super().__init__(definition, seed)
        require(self.output_names or not self.recorded, "With `recorded`, it needs an output.")
        self._nets = {
            name: _Subnet(value, definition)
            for name, value in self.arguments.items()
            if isinstance(value, NetDef)
        }

    def perform(self, workspace: Workspace, record: Record | None) -> None:
        raise NotImplementedError

    def blobs_used_unnamed(self) -> set[str] | None:
        inner = [op for net in self._nets.values() for op in net.ops]
        if any(isinstance(o, WorkspaceOperator) and o.blobs_used_unnamed() is None for o in inner):
            return None
        return {*self.effects.reads.difference(self.input_names), *self.effects.writes}

    def _execute(self, workspace: Workspace) -> None:
        try:
            if self.recorded:
                self._record(workspace)
            else:
                self.perform(workspace, None)
        except Error:
            raise
        except Exception as error:  # from a Python operator
            raise PassThrough(error) from None

    def _record(self, workspace: Workspace) -> None:
        *outputs, home = (workspace.blob(name, create=True) for name in self.output_names)
        record, home.tensor = Record(self.definition.type), None
        record.inputs = [record.value_in(workspace.blob(n, create=True)) for n in self.input_names]
        self.perform(workspace, record)
        record.outputs = [record.value_in(blob) for blob in outputs]
        home.store(record, None)

    def gradient(self, g: Backward) -> None:
        require(self.recorded, "Only Net.AddGradientOperators can differentiate it.")
        given = [index for index in range(len(self.output_names)) if g.has_output_gradient(index)]
        sources = self.sources_of({self.output_names[index] for index in given})
        wanted = sorted(self.input_names.index(n) for n in sources.intersection(self.input_names))
        g.ignore(*given)
        if wanted:
            g.add(
                f"{self.definition.type}Gradient",
                [g.output(-1), *map(g.output_gradient, given)],
                [g.input_gradient(index) for index in wanted],
                inherit=False,
                output_indices=given,
                input_indices=wanted,
            )


class If(_Control):
    """Runs `then_net` if the condition, one boolean, is true, and else `else_net`.

    Both run in the same workspace. AddGradientOperators sets `recorded`, and adds an output.
    """

    then_net: NetDef
    else_net: NetDef | None = None

    def execute(self, condition: str, *inputs: str, workspace: Workspace) -> None:
        self._execute(workspace)

    def perform(self, workspace: Workspace, record: Record | None) -> None:
        holds = is_true(workspace.blob(self.input_names[0]))
        if branch := self._nets.get("then_net" if holds else "else_net"):
            branch.run(workspace, record)

    def _branches(self) -> tuple[Body, Body]:
        return self._nets["then_net"], self._nets.get("else_net") or Body(NetDef())

    def inner_effects(self) -> Effects:
        return Effects.either(*(branch.effects for branch in self._branches()))

    def sources_of(self, blobs: set[str]) -> set[str]:
        return {name for branch in self._branches() for name in branch.sources_of(blobs)}


class While(_Control):
    """Runs `loop_net` for as long as the condition is true. `cond_net` runs before each check.

    Both run in the same workspace. AddGradientOperators sets `recorded`, and adds an output. If no
    shape changes between rounds, they are compiled once, and run as a native loop.
    """

    loop_net: NetDef
    cond_net: NetDef | None = None

    def execute(self, condition: str, *inputs: str, workspace: Workspace) -> None:
        self._execute(workspace)

    def perform(self, workspace: Workspace, record: Record | None) -> None:
        body, test = self._nets["loop_net"], self._nets.get("cond_net")
        native = None if is_watching() else self._native
        while True:
            if test:
                test.run(workspace, record)
            if not is_true(workspace.blob(self.input_names[0])):
                return
            if native and native.can_run(workspace):
                native.run(workspace, record)
                return
            body.run(workspace, record)

    @cached_property
    def _native(self) -> NativeLoop | None:
        nets = [self._nets[name] for name in ("loop_net", "cond_net") if name in self._nets]
        ops = [op for net in nets for op in net.inlined()]
        for option in (op.device_option for op in ops if op.device_option.HasField("random_seed")):
            option.random_seed ^= 1 << 31  # or it would draw what a round by itself has drawn
        written = {name for op in ops for name in op.output}
        results = written & {name for net in nets for name in net.effects.writes}
        if (written - results).intersection(read_before_written(ops)):
            return None  # a Do's own blob lasts from round to round
        one_round = NetDef(op=ops, device_option=self.definition.device_option)
        return NativeLoop.of(one_round, sorted(results), self.input_names[0])

    def _parts(self) -> tuple[Body, Body]:
        return self._nets.get("cond_net") or Body(NetDef()), self._nets["loop_net"]

    def inner_effects(self) -> Effects:
        test, body = self._parts()
        return Effects.in_turn([test.effects, body.effects.either(Effects())])

    def sources_of(self, blobs: set[str]) -> set[str]:
        test, body = self._parts()
        sources = test.sources_of(blobs)
        while not sources >= (one_round_earlier := test.sources_of(body.sources_of(sources))):
            sources |= one_round_earlier
        return sources


class Scope:
    """The workspace that a Do last used, for the next one that reuses it."""

    latest: Workspace | None = None


class CreateScope(Operator):
    """A scope for Do."""

    outputs = "scope"
    is_pure = False

    def run(self) -> Scope:
        return Scope()


class Do(_Control):
    """Runs `net` in a workspace of its own. Its last input and output is a scope from CreateScope.

    `inner_blobs[i]` there is the blob at `outer_blobs_idx[i]` among the other inputs and then
    outputs. With `reuse_workspace`, it also sees what the last Do on that scope left.
    """

    net: NetDef
    inner_blobs: tuple[str, ...] = ()
    outer_blobs_idx: tuple[int, ...] = ()
    reuse_workspace: bool = False

    def __init__(self, definition: OperatorDef, seed: Sequence[int] | None = None) -> None:
        super().__init__(definition, seed)
        require(
            "saved_fwd_blobs" not in self.arguments,
            "This is a gradient that Caffe2 generated. Load the forward net alone, and call "
            "AddGradientOperators here.",
        )
        require(self.input_names and self.output_names, _NEEDS_SCOPE)
        outputs = self.output_names[: -2 if self.recorded else -1]
        outer = (*self.input_names[:-1], *outputs)
        require(
            len(self.inner_blobs) == len(self.outer_blobs_idx)
            and all(0 <= index < len(outer) for index in self.outer_blobs_idx),
            f"outer_blobs_idx must give each of inner_blobs a position below {len(outer)}.",
        )
        self._outer = {n: outer[i] for n, i in zip(self.inner_blobs, self.outer_blobs_idx)}
        require(
            len({*self._outer.values()}) == len(self.inner_blobs),
            "Each inner blob must stand for an outer blob of its own.",
        )
        self._inner = Workspace()
        self._bound: tuple[Workspace | None, list[Blob]] | None = None

    def execute(self, *inputs: str, workspace: Workspace) -> None:
        self._execute(workspace)

    def perform(self, workspace: Workspace, record: Record | None) -> None:
        scope = workspace.blob(self.input_names[-1]).read()
        if not isinstance(scope, Scope):
            raise Error(_NEEDS_SCOPE)
        earlier = scope.latest if self.reuse_workspace else None
        if earlier is self._inner and self._bound:
            earlier = self._bound[0]
        blobs = [workspace.blob(name, create=True) for name in self._outer.values()]
        if self._bound != (earlier, blobs):
            self._bound, self._inner = (earlier, blobs), Workspace(workspace.root_folder, earlier)
            for name, blob in zip(self._outer, blobs):
                self._inner.share(name, blob)
        scope.latest = self._inner
        self._nets["net"].run(self._inner, record)

    def inlined(self, placed: OperatorDef) -> list[OperatorDef]:
        """Its operators with the outer blobs' names, given its definition with a device option."""
        if self.reuse_workspace or self.recorded:
            return [placed]
        ops, scope = _Subnet(self.net, placed).inlined(), self.input_names[-1]
        for op in ops:
            origin = find_origin(op)
            for names in op.input, op.output:
                names[:] = [self._outer.get(name, f"{scope}/{name}") for name in names]
            if origin:
                record_origin(op, origin=origin)
        return [placed] if any(map(nested_nets, ops)) else ops

    def _outside(self, names: frozenset[str] | set[str]) -> frozenset[str]:
        return frozenset(self._outer[name] for name in names if name in self._outer)

    def inner_effects(self) -> Effects:
        return Effects(*map(self._outside, self._nets["net"].effects))

    def sources_of(self, blobs: set[str]) -> set[str]:
        body = self._nets["net"]
        sources = body.sources_of([name for name, outer in self._outer.items() if outer in blobs])
        require(
            not self.reuse_workspace or sources.issubset(self._outer),
            "Gradients cannot follow the blobs that it takes from a reused workspace. Make them "
            "outputs of the Do that writes them.",
        )
        return {*self._outside(sources), *blobs.difference(self._outer.values())}

    def declare(self, inputs: list[str], outputs: list[str]) -> None:
        op = self.definition
        op.input[-1:-1], op.output[-1:-1] = inputs, outputs
        positions = [[*op.input[:-1], *op.output].index(name) for name in self._outer.values()]
        for argument in op.arg:
            if argument.name == "outer_blobs_idx":
                argument.ints[:] = positions


class _ControlGradient(Operator):
    outputs = "input_gradients*"
    output_indices: tuple[int, ...]
    input_indices: tuple[int, ...]

    @cached_property
    def _passes(self) -> BackwardPasses:
        return BackwardPasses()

    def run(self, record: object, *output_gradients: Array) -> list[Array]:
        if not isinstance(record, Record):
            raise Error("Its first input must be the record that the forward operator left.")
        given = dict(zip(self.output_indices, output_gradients, strict=True))
        return self._passes.input_gradients(record, given, self.input_indices)


class IfGradient(_ControlGradient):
    pass


class WhileGradient(_ControlGradient):
    pass


class DoGradient(_ControlGradient):
    pass
