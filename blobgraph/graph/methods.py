"""The operators as methods, which Tab completes and `help` describes."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from blobgraph.errors import did_you_mean
from blobgraph.graph.operator import IF_CAFFE2S, OPERATORS, Operator

_signatures: dict[type[Operator], Signature] = {}


class OperatorMethods:
    def _add_operator(self, op_type: str, inputs: Any, outputs: Any, /, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type not in OPERATORS:
            raise _no_such_method(self, op_type)

        def add(inputs: Any = None, outputs: Any = None, **kwargs: Any) -> Any:
            return self._add_operator(op_type, inputs, outputs, **kwargs)

        add.__name__ = add.__qualname__ = op_type
        add.__doc__ = OPERATORS[op_type].help_text()
        if (operator := OPERATORS[op_type]) not in _signatures:
            _signatures[operator] = _signature(operator)
        vars(add)["__signature__"] = _signatures[operator]
        return add

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *OPERATORS]


def _signature(operator: type[Operator]) -> Signature:
    blobs = ("inputs", "outputs")
    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in blobs]
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=argument.default)
        for name, argument in operator.schema().parameters.items()
        if name not in blobs
    ]
    return Signature([*parameters, Parameter("kwargs", Parameter.VAR_KEYWORD)])


def _no_such_method(owner: object, name: str) -> AttributeError:
    kind = type(owner)
    hint = "" if name.startswith("_") else did_you_mean(name, [*OPERATORS, *dir(kind)]) + IF_CAFFE2S
    return AttributeError(f'"{name}" is neither an operator nor part of {kind.__name__}.{hint}')
