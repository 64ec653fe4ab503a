"""Operators that belong to no Net: Python functions as such, and their gradients."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from blobgraph.autograd.accumulate import Contribution
from blobgraph.autograd.reverse import STAND_INS
from blobgraph.autograd.rule import Backward
from blobgraph.autograd.tape import Symbol
from blobgraph.errors import require
from blobgraph.graph import functions
from blobgraph.graph.definitions import CreateOperator
from blobgraph.graph.net import GradientMap, Net
from blobgraph.graph.operator import Operator
from blobgraph.graph.reference import BlobName, BlobNames, BlobReference, GradientSlice, blob_name
from blobgraph.graph.scope import EmptyNameScope
from blobgraph.graph.spec import Array
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef

Rule = Callable[[OperatorDef, list[str | None]], tuple[Any, Sequence[Any]]]

_for_ever: list[functions.PythonFunctions] = []


def CreatePythonOperator(
    f: functions.Given,
    inputs: BlobNames | None,
    outputs: BlobNames | None,
    grad_f: functions.Given | None = None,
    pass_workspace: bool = False,
    python_func_type: functions.Wrapper | None = None,
    *args: Any,
    **kwargs: Any,
) -> OperatorDef:
    """An operator as from `Net.Python`. No net holds its functions, so they are never freed."""
    given = functions.python_functions(f, grad_f, python_func_type, pass_workspace)
    token = functions.register_functions(given)
    _for_ever.append(given)
    return CreateOperator("Python", inputs, outputs, *args, token=token, **kwargs)


class _Ruled(Operator):
    """Turns the blob names that a registered rule speaks of into the symbols of a backward pass."""

    outputs = "outputs*"
    function: ClassVar[Any]

    def run(self, *inputs: Array) -> None:
        raise NotImplementedError("A stand-in is only differentiated.")

    def gradient(self, g: Backward) -> None:
        known: dict[str, Symbol] = {}
        given: list[str | None] = []
        for index in range(len(self.output_names)):
            name = None
            if g.has_output_gradient(index):
                symbol = g.output_gradient(index)
                name = symbol.name + f"_{index}" * (known.get(symbol.name, symbol) is not symbol)
                known[name] = symbol
            given.append(name)

        def look_up(blob: BlobName) -> Symbol:
            name = blob_name(blob)
            if name in known:
                return known[name]
            if name in self.output_names:
                return g.output(self.output_names.index(name))
            return (
                g.input(self.input_names.index(name)) if name in self.input_names else Symbol(name)
            )

        with EmptyNameScope():
            ops, results = self.function(self.definition, given)
        require(
            len(results) == len(self.input_names),
            "Its registered gradient must give a name, or None, for each input.",
        )
        written = set()
        for original in [ops] if isinstance(ops, OperatorDef) else ops or ():
            inputs, outputs = [*map(look_up, original.input)], [*map(Symbol, original.output)]
            known.update(zip(original.output, outputs))
            written.update(outputs)
            op = copy.deepcopy(original)
            del op.input[:], op.output[:]
            g.append(op, inputs, outputs)
        for index, result in enumerate(results):
            if isinstance(result, GradientSlice):
                g.pass_on_sparse(index, *map(look_up, result))
            elif result is not None:
                symbol = look_up(result)
                is_own = symbol in written and list(results).count(result) == 1
                g.results[index] = Contribution(symbol, is_own)


class GradientRegistry:
    """Gradient operators for operators, which stay as they are."""

    @staticmethod
    def RegisterGradient(op_type: str) -> Callable[[Rule], Rule]:
        """Decorate `rule(op, g_output)` to make it the gradient of all operators of this type.

        It gets a name or None for each output's gradient. It returns the operators to add, and
        for each input the name of its gradient, a `GradientSlice` or None.
        """

        def register(rule: Rule) -> Rule:
            class _StandIn(_Ruled):
                function = staticmethod(rule)

            STAND_INS[op_type] = _StandIn
            return rule

        return register

    @staticmethod
    def GetBackwardPass(
        operators: Iterable[OperatorDef],
        ys: BlobNames | Mapping[BlobName, BlobName | GradientSlice | None],
    ) -> tuple[list[OperatorDef], GradientMap]:
        """What `Net.AddGradientOperators` would append, and what it would return."""
        forward = list(operators)
        net = Net(NetDef(name="backward_pass", op=forward))
        gradients = net.AddGradientOperators(ys)
        ops = list(net.Proto().op)
        require(
            ops[: len(forward)] == forward,
            "An operator overwrites a blob that the gradient needs. Give its output another name, "
            "or use Net.AddGradientOperators, which saves the blob first.",
        )
        return ops[len(forward) :], gradients

    @classmethod
    def GetGradientForOp(
        cls, op: OperatorDef, g_output: Sequence[BlobName | GradientSlice | None]
    ) -> tuple[list[OperatorDef], list[BlobReference | GradientSlice | None]]:
        """The gradient operators, and each input's gradient, given those of the outputs."""
        seeds: dict[BlobName, Any] = {y: dy for y, dy in zip(op.output, g_output) if dy is not None}
        ops, gradients = cls.GetBackwardPass([op], seeds)
        return ops, [gradients.get(BlobReference(name)) for name in op.input]
