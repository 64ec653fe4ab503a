"""An operator's signature, read from its class: inputs, outputs and typed arguments."""

import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from blobgraph.errors import Error
from blobgraph.graph.spec import OPAQUE, Array, Spec
from blobgraph.proto.dtypes import is_bfloat16, kind_of, widened

REQUIRED: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class Elements:
    """What an input may hold. Inputs that share an `alike` rule must also share one dtype."""

    kinds: str
    description: str
    conversion: str
    alike: bool = False
    mixes_halves: bool = False
    """Whether float16, bfloat16 and float32 count as alike, since all are computed in float32."""
    is_quantized: bool = False


Floats = Annotated[Array, Elements("f", "floats", "float32", alike=True, mixes_halves=True)]
Numbers = Annotated[Array, Elements("fiu", "numbers", "float32", alike=True)]
Summands = Annotated[Array, Elements("fiu", "numbers", "float32", alike=True, mixes_halves=True)]
Alike = Annotated[Array, Elements("fiubO", "a tensor", "float32", alike=True)]
Reals = Annotated[Array, Elements("f", "floats", "float32")]
Indices = Annotated[Array, Elements("i", "integers", "int32")]
Flags = Annotated[Array, Elements("b", "booleans", "bool")]
_ANY_TENSOR = Elements("fiubO", "a tensor", "float32")


@dataclass(frozen=True)
class Port:
    """An input or output: one blob, an optional one, or as many as are left."""

    name: str
    optional: bool = False
    variadic: bool = False
    elements: Elements | None = None

    def __str__(self) -> str:
        return self.name + "*" * self.variadic + "?" * self.optional


@dataclass(frozen=True)
class Parameter:
    """A typed argument."""

    name: str
    annotation: Any
    default: Any

    def convert(self, value: Any) -> Any:
        try:
            return _convert(value, self.annotation)
        except (TypeError, ValueError):
            raise Error(
                f'Argument "{self.name}" must be {describe_type(self.annotation)}, '
                f"but is {value!r:.80}."
            ) from None


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    parameters: Mapping[str, Parameter]

    @classmethod
    def read(cls, operator: type, implementation: Callable[..., Any], outputs: str) -> "Schema":
        return cls(_read_inputs(implementation), _read_outputs(outputs), _read_parameters(operator))

    def input_at(self, index: int) -> Port:
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output_at(self, index: int) -> Port:
        return self.outputs[min(index, len(self.outputs) - 1)]

    def check_counts(self, inputs: int, outputs: int) -> None:
        _check_count("inputs", self.inputs, inputs)
        _check_count("outputs", self.outputs, outputs)

    def check_dtypes(self, names: Sequence[str], specs: Sequence[Spec]) -> None:
        first_of: dict[Elements, int] = {}
        for index, spec in enumerate(specs):
            rule = self.input_at(index).elements
            if rule is None:
                continue
            if rule.is_quantized or spec.quantization:
                _check_int8(names[index], spec, rule)
            if kind_of(spec.dtype) not in rule.kinds:
                fix = f" Feed it with .astype(np.{rule.conversion}), or Cast it."
                raise Error(
                    f'"{names[index]}" must hold {rule.description}, but is {spec}.'
                    + fix * (spec != OPAQUE)
                )
            first = first_of.setdefault(rule, index) if rule.alike else index
            dtypes = spec.dtype, specs[first].dtype
            if len(set(map(widened, dtypes) if rule.mixes_halves else dtypes)) > 1:
                odd, usual = (first, index) if spec.dtype == np.float32 else (index, first)
                module = "ml_dtypes" if is_bfloat16(specs[usual].dtype) else "np"
                raise Error(
                    f'"{names[odd]}" is {specs[odd].dtype}, but "{names[usual]}" is '
                    f"{specs[usual].dtype}. Feed it with .astype({module}.{specs[usual].dtype}), "
                    "or Cast it."
                )


def _check_int8(name: str, spec: Spec, rule: Elements) -> None:
    if not rule.is_quantized:
        raise Error(
            f'"{name}" is an Int8 tensor, {spec}. Use an Int8 operator, or turn it into floats '
            "with Int8Dequantize."
        )
    if not spec.quantization or spec.dtype.kind not in rule.kinds:
        raise Error(
            f'"{name}" must hold {rule.description}, but is {spec}. Use Int8Quantize or one of '
            "the Int8 fills, or feed a workspace.Int8Tensor."
        )


def _check_count(what: str, ports: tuple[Port, ...], count: int) -> None:
    least = sum(not port.optional and not port.variadic for port in ports)
    if count < least or (count > len(ports) and not any(port.variadic for port in ports)):
        wanted = f"the {what} {', '.join(map(str, ports))}" if ports else f"no {what}"
        raise Error(f"It takes {wanted}, but was given {count}.")


def _alternatives(annotation: Any) -> list[Any]:
    is_union = get_origin(annotation) in (Union, types.UnionType)
    options = get_args(annotation) if is_union else [annotation]
    return [option for option in options if option is not type(None)]


def _read_inputs(implementation: Callable[..., Any]) -> tuple[Port, ...]:
    hints = get_type_hints(implementation, include_extras=True)
    ports = []
    for name, parameter in list(inspect.signature(implementation).parameters.items())[1:]:
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            continue
        hint = _alternatives(hints.get(name, Array))[0]
        elements = _ANY_TENSOR if np.ndarray in (hint, get_origin(hint)) else None
        if get_origin(hint) is Annotated:
            elements = get_args(hint)[1]
        variadic = parameter.kind is parameter.VAR_POSITIONAL
        ports.append(Port(name, parameter.default is not REQUIRED, variadic, elements))
    return tuple(ports)


def _read_outputs(text: str) -> tuple[Port, ...]:
    return tuple(Port(word.rstrip("?*"), "?" in word, "*" in word) for word in text.split())


def _read_parameters(operator: type) -> dict[str, Parameter]:
    return {
        name: Parameter(name, hint, getattr(operator, name, REQUIRED))
        for name, hint in get_type_hints(operator).items()
        if ClassVar not in (hint, get_origin(hint)) and not name.startswith("_")
    }


def _convert(value: Any, annotation: Any) -> Any:
    """`value` as the first of the annotation's alternatives that it can be without loss."""
    *earlier, last = _alternatives(annotation)
    for option in earlier:
        try:
            return _convert(value, option)
        except (TypeError, ValueError):
            continue
    origin = get_origin(last)
    if last is Any:
        return value
    if origin is tuple:
        items = [value] if isinstance(value, int | float | bytes) else value
        return tuple(_convert(item, get_args(last)[0]) for item in items)
    if origin is Literal and (text := _convert(value, str)) in get_args(last):
        return text
    if last is str and isinstance(value, bytes):
        return value.decode()
    if last is float and isinstance(value, int):
        return float(value)
    if last in (int, bool) and isinstance(value, int | float) and value % 1 == 0:
        return last(value)
    if origin is None and isinstance(value, last):
        return value
    raise TypeError


def describe_type(annotation: Any) -> str:
    """An annotation in words, such as "list of int"."""
    words = []
    for option in _alternatives(annotation):
        if get_origin(option) is tuple:
            words.append(f"list of {describe_type(get_args(option)[0])}")
        elif get_origin(option) is Literal:
            words.extend(f'"{choice}"' for choice in get_args(option))
        else:
            words.append("any" if option is Any else option.__name__)
    return " or ".join(words)
