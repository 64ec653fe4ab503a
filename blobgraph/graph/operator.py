"""The one place where an operator is defined, and the registry of all of them."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from blobgraph.errors import Error, did_you_mean
from blobgraph.graph.known import with_contents
from blobgraph.graph.schema import REQUIRED, Schema, describe_type
from blobgraph.graph.spec import Array, PinningSpec, Spec
from blobgraph.graph.strays import customary_strays, is_harmless, meant_by, unknown_argument
from blobgraph.proto.arguments import arguments_of
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.sizes import is_variable

Specs: TypeAlias = Spec | Sequence[Spec] | None
Arrays: TypeAlias = Sequence[Array]

OPERATORS: dict[str, type["Operator"]] = {}
_INTERNAL: dict[str, type["Operator"]] = {}

STREAMS: ContextVar[Callable[..., np.random.Generator] | None] = ContextVar("streams", default=None)
"""While this is set, it gives each operator its random stream, by the names of its outputs."""

IF_CAFFE2S = " If Caffe2 has it, blobgraph lacks it; docs/from-caffe2.md lists what is missing."


class SumsOfProducts(NamedTuple):
    """An operator as sums of products, which a lower precision may take to tensor cores."""

    bare: "Operator"
    """It computes the sums from the first inputs. A further input is a bias."""
    factors: Mapping[int, tuple[int, int]]
    """For each output, the two inputs that it multiplies. Any other output is a bias's gradient."""
    bias_axis: int = -1
    sample_axes: tuple[int, ...] = ()
    """For the first factors: the axis up to which their axes are the result's, and not summed."""


class Operator:
    """Subclass this to define an operator, which is registered under the class's name.

        class Scale(Operator):
            '''Multiplies by a constant.'''

            scale: float = 1.0                    # arguments are annotated attributes

            def infer(self, x: Spec) -> Spec:     # the shape rule, which also validates
                return x

            def run(self, x: Floats) -> Array:    # the inputs are this method's parameters
                return x * self.scale

            gradient = via("Scale", "dy -> dx")

    An instance is one operator of a created net, with its arguments read and checked. Classes
    declared with `abstract=True`, or whose names start with an underscore, are not registered.
    """

    outputs: ClassVar[str] = "y"
    """The outputs' names; `name?` is optional, and `name*` stands for any number."""

    updates: ClassVar[Mapping[int, int]] = {}
    """Output index to input index, where `run` changes that input in place and returns it."""

    tables: ClassVar[tuple[int, ...]] = ()
    """The inputs that reach `run` unwidened: it reads only some rows, or needs their own type."""

    counting_outputs: ClassVar[tuple[int, ...]] = ()
    """If no shape rule tells: the floats that hold counts, which a half type would round."""

    given_by_inputs: ClassVar[Mapping[str, int]] = {}
    """Argument name to input index, where that optional input takes the argument's place."""

    is_pure: ClassVar[bool] = True
    """False if running it matters beyond its outputs, or if equal inputs give unequal outputs."""

    keeps_shape: ClassVar[bool] = False
    """True if a blob that it overwrites in place keeps its shape."""

    is_identity: ClassVar[bool] = False
    """True if a blob that it overwrites in place keeps its values too."""

    follows_sizes: ClassVar[bool] = False
    """True if `run` also works on arrays of objects, so that variable sizes pass through it."""

    gradient: ClassVar[Any] = None
    """The gradient rule: `via(...)`, `no_gradient`, or a method that takes a `Backward`."""

    def __init_subclass__(cls, *, abstract: bool = False, internal: bool = False) -> None:
        """An `internal` operator is only for the nets that the engine builds for itself."""
        if not abstract and not cls.__name__.startswith("_"):
            (_INTERNAL if internal else OPERATORS)[cls.__name__] = cls

    def __init__(self, definition: OperatorDef, seed: Sequence[int] | None = None) -> None:
        self.definition = definition
        self.input_names = tuple(definition.input)
        self.output_names = tuple(definition.output)
        # Where a name repeats, as when a gradient rule overrides an argument, the first counts.
        self.arguments = arguments_of(definition)
        self._seed = seed
        self._stream: tuple[int | None, np.random.Generator] | None = None
        schema = self.schema()
        schema.check_counts(len(self.input_names), len(self.output_names))
        for name, parameter in schema.parameters.items():
            if name in self.arguments:
                setattr(self, name, parameter.convert(self.arguments[name]))
            elif parameter.default is REQUIRED:
                wanted = describe_type(parameter.annotation)
                raise Error(f'It needs the argument "{name}" ({wanted}).')

    def infer(self, *inputs: Any, **_: Any) -> Specs:
        """Check the inputs' specs, and give the outputs'; or None if they depend on the data."""
        return None

    def run(self, *inputs: Any, **_: Any) -> Any:
        """The plain implementation, on read-only NumPy arrays that `infer` has accepted."""
        raise NotImplementedError(f"{type(self).__name__} defines no `run`.")

    def flops(self, *inputs: Any, **_: Any) -> int:
        """The multiplications and additions for inputs of these specs, where they are many."""
        return 0

    def products(self) -> SumsOfProducts | None:
        """If it is a matrix product, a convolution or a gradient of one: what it multiplies."""
        return None

    def picked_slice(self, *inputs: Any, **_: Any) -> tuple[int, int] | None:
        """If its result is one slice of its first input: the axis, from the end, and the index."""
        return None

    def filled_slice(self, *inputs: Any, **_: Any) -> tuple[int, int] | None:
        """The same if its result is zeros, with its last input as one slice."""
        return None

    def sliced_with_result(self, axis: int, *inputs: Any, **_: Any) -> list[int]:
        """The positions of the inputs to slice along this axis, which counts from the end, to get
        that slice of the outputs. It is empty if there is no such way. A gradient operator may
        also have outputs that are sums over the slices.
        """
        return []

    def table_positions(self) -> set[int]:
        """The inputs of which it reads or updates only some rows."""
        return {*self.tables, *self.updates.values()}

    def renamed(self, inputs: Sequence[str], outputs: Sequence[str]) -> OperatorDef:
        """A definition that does the same with other blobs."""
        definition = OperatorDef()
        definition.CopyFrom(self.definition)
        definition.input[:], definition.output[:] = inputs, outputs
        return definition

    @property
    def rng(self) -> np.random.Generator:
        """This operator's own stream, which follows the device option's `random_seed`."""
        streams = STREAMS.get()
        if streams:
            return streams(*self.output_names)
        # Without a seed, a forked process must not draw what its siblings draw.
        process = os.getpid() if self._seed is None else None
        if self._stream is None or self._stream[0] != process:
            self._stream = process, np.random.default_rng(self._seed)
        return self._stream[1]

    def output_specs(self, inputs: Sequence[Spec]) -> tuple[Spec, ...] | None:
        """`infer`, with the checks that follow from the schema."""
        self.schema().check_dtypes(self.input_names, inputs)
        is_users = not is_built_in(type(self))
        pins = is_users and is_variable(tuple(inputs))
        inferred = self.infer(*(map(PinningSpec._make, inputs) if pins else inputs))
        if inferred is None:
            return None
        specs = (inferred,) if isinstance(inferred, Spec) else tuple(inferred)
        specs = tuple(Spec(*spec[:]) for spec in specs) if pins else specs
        for spec in specs:
            spec.check_limits()
        # A rule that returns an input's spec means its shape and dtype, not its contents.
        borrowed = [id(spec.known) for spec in inputs if spec.known]
        specs = specs[: len(self.output_names)]
        specs = tuple(Spec.of(spec) if id(spec.known) in borrowed else spec for spec in specs)
        # A user's `run` may depend on anything, so it is not called in advance.
        return specs if is_users else with_contents(self, inputs, specs)

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        """A complaint about each of these arguments that would be ignored to the user's harm.

        An operator extends this where one of its arguments or inputs overrules another.
        """
        known, complaints = cls.schema().parameters, {}
        for name, value in arguments.items():
            if name in known or is_harmless(cls.__name__, name, value, inputs):
                continue
            if name in customary_strays(cls.__name__):
                complaints[name] = f"It cannot heed {name}={value!r:.80}."
            else:
                complaints[name] = unknown_argument(name, known)
        for name in cls.given_by_inputs.keys() & arguments.keys():
            if inputs > cls.given_by_inputs[name]:
                complaints[name] = f'An input overrules "{name}". Give only one of the two.'
        return complaints

    def misspelt_arguments(self) -> dict[str, str]:
        """Unknown arguments that resemble known ones. Stored nets have many others."""
        known = self.schema().parameters
        unknown = (
            self.arguments.keys() - known.keys() - customary_strays(type(self).__name__).keys()
        )
        if self.definition.is_gradient_op:  # it inherits those of another operator
            return {}
        return {name: meant[0] for name in sorted(unknown) if (meant := meant_by(name, known))}

    @classmethod
    @cache
    def schema(cls) -> Schema:
        return Schema.read(cls, cls.run, cls.outputs)

    @classmethod
    def description(cls) -> str:
        """The docstring. An operator named after another's gradient needs none."""
        if cls.__doc__ is None and cls.__name__.endswith("Gradient"):
            return f"The gradient of {cls.__name__.removesuffix('Gradient')}."
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    @cache
    def help_text(cls) -> str:
        schema = cls.schema()
        inputs, outputs = (", ".join(map(str, ports)) for ports in (schema.inputs, schema.outputs))
        lines = [f"{cls.__name__}([{inputs}], [{outputs}])", "", cls.description()]
        if schema.parameters:
            lines += ["", "Arguments:"]
        for name, parameter in schema.parameters.items():
            default = "" if parameter.default is REQUIRED else f" = {parameter.default!r}"
            lines.append(f"    {name}: {describe_type(parameter.annotation)}{default}")
        return "\n".join(lines)


def is_built_in(kind: type) -> bool:
    return kind is object or kind.__module__.startswith("blobgraph.")


def find_operator(name: str) -> type[Operator]:
    if name in _INTERNAL:
        return _INTERNAL[name]
    if name not in OPERATORS:
        raise Error(f'There is no operator "{name}".{did_you_mean(name, OPERATORS)}{IF_CAFFE2S}')
    return OPERATORS[name]


def IsOperator(op_type: str) -> bool:
    """Whether there is an operator of this type."""
    return op_type in OPERATORS
