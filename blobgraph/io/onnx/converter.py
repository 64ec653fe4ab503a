"""Following a net operator by operator, from its inputs' terms to its outputs'."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from blobgraph.autograd.nested import effects_of
from blobgraph.compiler.expansion import Composite, make
from blobgraph.compiler.expressions.symbols import listed
from blobgraph.compiler.plain import call_plain, computes_with_halves, protect
from blobgraph.errors import Error, require
from blobgraph.graph.dataflow import Access, live_operators
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.graph.origins import OperatorError, blame
from blobgraph.graph.spec import FLOAT16, FLOAT32, Int8Tensor, Shaped, Spec
from blobgraph.io.onnx import rules  # noqa: F401  (fills the table)
from blobgraph.io.onnx.expressions import from_expressions
from blobgraph.io.onnx.registry import RULES, Rule
from blobgraph.io.onnx.terms import MOST_FOLLOWED, Operand, Source, Term, spec_of
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.dtypes import is_float, is_half
from blobgraph.runtime.eager import WorkspaceOperator

SCALES = (1, 2, 7)
"""For each of the first trials, how many times the given batch it has. More trials may follow."""

_STAND_INS = (24, 36, 96)  # for a size that depends on data; they match no batch
_READ_SHAPES_ONLY = {"ConstantFill", "HasElements", "IsEmpty", "Size"}

Blobs = dict[str, Operand | None]
"""None stands for a blob whose operator could not be converted."""

CONTROL_RULES: dict[str, Callable[["Converter", Any, Blobs], None]] = {}


class Converter:
    """Converts a net. It goes on past an operator that it cannot convert, to list them all."""

    def __init__(self, trials: int, at_given_batch: Sequence[int] = ()) -> None:
        self._trials = trials
        self._at_given_batch = at_given_batch
        """If a Reshape keeps its input's first size in these trials, it means any batch."""
        self._has_guessed = False
        self.refusals: list[tuple[OperatorDef, str]] = []

    def constant(self, array: Any, name: str) -> Operand:
        quantization = None
        if isinstance(array, Int8Tensor):
            array, quantization = array.data, array.spec.quantization
        return Operand(Source(array=array, name=name), [array] * self._trials, quantization)

    def real_values(self, name: str, blobs: Blobs) -> None:
        """If the blob holds an Int8 tensor, which ONNX lacks, let it hold its floats."""
        if (x := blobs.get(name)) and x.quantization:
            self._convert(make("Int8Dequantize", [name], [name]), "", blobs)

    def follow(self, net: NetDef, blobs: Blobs, positions: Iterable[int]) -> None:
        """Update `blobs` by the operators at these positions."""
        for index in positions:
            definition = net.op[index]
            try:
                require(definition.type in OPERATORS, "blobgraph has no such operator")
                op = instantiate(net, index)
                if definition.type in CONTROL_RULES:
                    CONTROL_RULES[definition.type](self, op, blobs)
                else:
                    self._convert(op, net.name, blobs)
            except OperatorError as error:
                if self._has_guessed:
                    note = f"Here {_STAND_INS[0]} stands for any size that depends on data."
                    raise OperatorError(f"{error}\n  {note}") from None
                raise
            except Error as refusal:
                self.refusals.append((definition, str(refusal)))
                blobs.update(dict.fromkeys(_reads_and_writes(net, index)[1]))

    def _convert(self, op: Operator, net_name: str, blobs: Blobs) -> None:
        inputs = [x for name in op.input_names if (x := blobs.get(name))]
        is_whole = len(inputs) == len(op.input_names)
        if is_whole and self._convert_parts(op, net_name, inputs, blobs):
            return
        can_run = op.is_pure and not isinstance(op, WorkspaceOperator)
        can_fold = can_run and op.definition.type != "DequantizeLinear"  # weights stay small
        if is_whole and can_fold and all(x.array is not None for x in inputs):
            arrays = _blaming(op, net_name, _run, [x.trials[0] for x in inputs])
            blobs.update((n, self.constant(a, n)) for n, a in zip(op.output_names, arrays))
            return
        rule = RULES.get(op.definition.type)
        if rule is None:
            require(can_run and not op.updates, "it has state or effects")
            rule = Rule(from_expressions, guess=None)
        if not is_whole:
            blobs.update(dict.fromkeys(op.output_names))
            return
        if self._is_freed(op, inputs):
            op = _with_free_batch(op)
        results = [self._trial(op, net_name, rule, inputs, at) for at in range(self._trials)]
        built = rule.build(op, *_in_one_type(op, inputs))
        terms = [built] if isinstance(built, Term) else list(built)
        for index, (name, trials) in enumerate(zip(op.output_names, zip(*results))):
            source = Source(lacking_from=op.definition)
            if index < len(terms):
                source = terms[index].cast(trials[0].dtype).source
            source.name = source.name or name
            blobs[name] = Operand(source, trials)

    def _convert_parts(
        self, op: Operator, net_name: str, inputs: list[Operand], blobs: Blobs
    ) -> bool:
        """Convert a composite operator's parts, if it offers some. They see no Int8 tensors."""
        if not isinstance(op, Composite) and not any(x.quantization for x in inputs):
            return False
        specs = [x.fixed_spec()._replace(quantization=x.quantization) for x in inputs]
        results = _blaming(op, net_name, type(op).output_specs, specs)
        require(results is not None, "its shape depends on data")
        if not isinstance(op, Composite) or not (expansion := op.expand_for_export(*specs)):
            return False
        own: Blobs = {n: Operand(x.source, x.trials) for n, x in zip(expansion.inputs, inputs)}
        for part in expansion.ops:
            self._convert(part, net_name, own)
        for name, inner, spec in zip(op.output_names, expansion.outputs, results):
            y = own[inner]
            assert y is not None
            if y.source.name == inner:
                y.source.name = name
            blobs[name] = Operand(y.source, y.trials, spec.quantization)
        return True

    def _is_freed(self, op: Any, inputs: list[Operand]) -> bool:
        if not (self._at_given_batch and op.definition.type == "Reshape" and len(inputs) == 1):
            return False
        (x,) = inputs
        same_batch = (x.trials[at] for at in self._at_given_batch)
        return bool(op.shape and x.ndim) and all(t.shape[0] == op.shape[0] for t in same_batch)

    def _trial(
        self, op: Operator, net_name: str, rule: Rule, inputs: list[Operand], at: int
    ) -> Sequence[Shaped]:
        """The outputs in one trial: arrays where they are short and follow from shapes."""
        given = [x.trials[at] for x in inputs]
        specs = _blaming(op, net_name, _infer, given)
        if op.definition.type in _READ_SHAPES_ONLY and not op.arguments.get("input_as_shape"):
            given[:1] = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in given[:1]]
        is_short = specs is None or all(spec.size <= MOST_FOLLOWED for spec in specs)
        if is_short and op.is_pure and all(isinstance(x, np.ndarray) for x in given):
            return list(_blaming(op, net_name, _run, given))
        if specs is None or rule.is_capped:
            if rule.guess is None:
                raise Error("its shape depends on data")
            self._has_guessed = True
            return rule.guess(op, _STAND_INS[at if at < len(SCALES) else 0], *given)
        return [s if s.known is None else listed(s.known, s.dtype, s.shape) for s in specs]


def _in_one_type(op: Operator, inputs: list[Operand]) -> list[Operand]:
    """ONNX mixes no floats, and has few operators for bfloat16. So those compute in float32."""
    floats = {x.dtype for x in inputs if is_float(x.dtype)}
    if floats == {FLOAT16} or not computes_with_halves(op, [x.spec for x in inputs]):
        return inputs
    return [_widened(x) if is_half(x.dtype) else x for x in inputs]


def _widened(x: Operand) -> Operand:
    source = x.cast(FLOAT32).source
    source.name = x.source.name and f"{x.source.name}:float"
    trials = (Spec(t.shape) if isinstance(t, Spec) else t.astype(FLOAT32) for t in x.trials)
    return Operand(source, list(trials))


def _with_free_batch(reshape: Any) -> Any:
    freed = copy.copy(reshape)
    freed.shape = (0, *reshape.shape[1:])
    return freed


def _infer(op: Operator, inputs: Sequence[Shaped]) -> tuple[Spec, ...] | None:
    return op.output_specs([spec_of(x, "if") for x in inputs])


def _run(op: Operator, inputs: Sequence[Any]) -> list[Any]:
    own = [x.copy() if at in op.updates.values() else x for at, x in enumerate(inputs)]
    results = call_plain(op, protect(op, own), _infer(op, inputs))
    require(all(isinstance(x, np.ndarray) for x in results), "It gives no tensor.")
    return results


def _blaming(
    op: Operator, net_name: str, work: Callable[..., Any], inputs: Sequence[Shaped]
) -> Any:
    try:
        return work(op, inputs)
    except Exception as error:
        raise blame(error, op.definition, net_name, list(map(Spec.of, inputs))) from None


def _reads_and_writes(net: NetDef, index: int) -> Access[str]:
    op = net.op[index]
    if op.type in CONTROL_RULES:
        return effects_of(instantiate(net, index))
    return op.input, op.output, op.output


def needed_operators(net: NetDef, wanted: Iterable[str]) -> tuple[list[int], set[str]]:
    """The positions of the operators that the wanted blobs depend on, and the inputs of those."""
    return live_operators([_reads_and_writes(net, index) for index in range(len(net.op))], wanted)
