"""What Caffe2's Int8 operators share: each expands to operators on plain integers and floats."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np

from blobgraph.compiler.expansion import Composite, Expansion, make
from blobgraph.errors import require
from blobgraph.graph.known import knowing
from blobgraph.graph.operator import Operator, Specs
from blobgraph.graph.schema import Elements, Schema
from blobgraph.graph.spec import FLOAT32, UINT8, Array, DType, Int8Tensor, Quantization, Spec
from blobgraph.graph.strays import HINTS
from blobgraph.proto.caffe2_pb2 import TensorProto

Int8 = Annotated[Any, Elements("u", "an Int8 tensor of bytes", "uint8", is_quantized=True)]
Int8Bias = Annotated[Any, Elements("i", "an Int8 tensor of int32", "int32", is_quantized=True)]

DNNLOWP = "DNNLOWP"
"""The engine of Caffe2's Int8 operators for servers, which differ from the default ones."""


class Int8Expansion(Expansion):
    """It knows the scales and zero points of its inputs."""

    def __init__(self, inputs: Sequence[str], specs: Sequence[Spec]) -> None:
        super().__init__(inputs, specs)
        self.quantizations = {n: s.quantization for n, s in zip(inputs, specs) if s.quantization}

    def extend(self, ops: Sequence[Operator]) -> None:
        """An error is left for the Int8 operator to take the blame, since users know only that."""
        for op in ops:
            specs = op.output_specs([self.specs[name] for name in op.input_names])
            self.specs.update(zip(op.output_names, specs or ()))
        self.ops += ops

    def number(self, value: float) -> str:
        return self.add("Constant", values=[value])

    def zero_point(self, zero_point: int) -> str:
        return self.add("Constant", values=[zero_point], dtype=TensorProto.UINT8)

    def dequantize(self, name: str) -> str:
        """An input as floats, unless it is no Int8 tensor."""
        if name not in self.quantizations:
            return name
        scale, zero_point = self.quantizations[name]
        return self.add("DequantizeLinear", name, self.number(scale), self.zero_point(zero_point))

    def quantize(self, name: str, to: Quantization) -> str:
        return self.add(
            "QuantizeLinear", name, self.number(to.scale), self.zero_point(to.zero_point)
        )


class Int8Operator(Composite, abstract=True):
    """The result is an Int8 tensor with the scale `Y_scale` and the zero point `Y_zero_point`."""

    Y_scale: float | None = None
    Y_zero_point: int | None = None

    counterpart: ClassVar[type[Operator] | None] = None
    """The operator that it stands for, whose arguments and outputs it has too."""
    stored_as: ClassVar[DType] = UINT8
    rectifies: ClassVar[bool] = False
    """True if a Relu follows that."""
    keeps_scale: ClassVar[bool] = False
    """True if the result's scale and zero point are by default those of the first input."""
    takes_dnnlowp: ClassVar[bool] = False
    """True if it computes what Caffe2 does with that engine too."""

    @classmethod
    @cache
    def schema(cls) -> Schema:
        own = Schema.read(cls, cls.run, cls.outputs)
        if cls.counterpart is None:
            return own
        return replace(own, parameters={**cls.counterpart.schema().parameters, **own.parameters})

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        complaints = super().unheeded(arguments, inputs)
        if cls.counterpart is None:
            return complaints
        theirs = cls.counterpart.schema().parameters
        passed_on = {n: value for n, value in arguments.items() if n in theirs or n in complaints}
        refused = cls.counterpart.unheeded(passed_on, inputs)
        return {name: complaints.get(name, why) for name, why in refused.items()}

    def infer(self, *inputs: Spec) -> Specs:
        self._check_engine()
        if any(_is_setting(spec) and spec.known is None for spec in inputs):
            return None
        expansion = self.expand(*inputs)
        y, *others = (expansion.specs[name] for name in expansion.outputs)
        to = None if y.dtype == FLOAT32 else self.quantization(expansion)
        return [Spec(y.shape, y.dtype, None, to), *others]

    def _check_engine(self) -> None:
        engine = self.definition.engine
        if not engine.startswith(DNNLOWP):
            return
        advice = "Quantize the float model for the default engine, or with `blobgraph quantize`."
        is_offered = engine == DNNLOWP and self.takes_dnnlowp
        require(is_offered, f"blobgraph lacks this operator's engine {engine}. {advice}")
        settings = self.arguments.keys() - self.schema().parameters.keys() - HINTS
        given = sorted(name for name in settings if self.arguments[name])
        require(not given, f"blobgraph lacks the arguments {given} of {DNNLOWP}. {advice}")
        is_static = self._only_passes_scale_on() or None not in (self.Y_scale, self.Y_zero_point)
        require(is_static, f"With {DNNLOWP} it needs Y_scale and Y_zero_point. {advice}")

    def _only_passes_scale_on(self) -> bool:
        return self.keeps_scale and len(self.input_names) == 1

    def quantization(self, e: Int8Expansion) -> Quantization:
        """That of the result."""
        usual = e.quantizations[e.inputs[0]] if self.keeps_scale else Quantization(1.0, 0)
        scale = usual.scale if self.Y_scale is None else self.Y_scale
        zero_point = usual.zero_point if self.Y_zero_point is None else self.Y_zero_point
        if self.definition.engine == DNNLOWP:
            if self._only_passes_scale_on():
                return usual
            if self.rectifies:  # all steps go to the part of the range that a Relu leaves
                return Quantization(float(np.float32(scale * (255 - zero_point)) / 255), 0)
        return Quantization(scale, zero_point)

    def expand(self, *inputs: Spec) -> Int8Expansion:
        e = Int8Expansion(self.input_names, inputs)
        to = self.quantization(e)
        Spec((), self.stored_as, None, to).check_limits()
        e.outputs = self.build(e, to)
        return e

    def expand_for_export(self, *inputs: Spec) -> Int8Expansion:
        return self.expand(*inputs)

    def build(self, e: Int8Expansion, to: Quantization) -> list[str]:
        """Add the operators, and name their results. By default, it computes in floats."""
        return self.in_floats(e, to, *map(e.dequantize, e.inputs))

    def in_floats(self, e: Int8Expansion, to: Quantization, *inputs: str) -> list[str]:
        y, *others = self.apply(e, *inputs)
        return [e.quantize(e.add("Relu", y) if self.rectifies else y, to), *others]

    def apply(self, e: Int8Expansion, *inputs: str) -> list[str]:
        """Add the counterpart."""
        assert self.counterpart is not None
        outputs = [f"<{port.name}>" for port in self.counterpart.schema().outputs]
        e.extend([make(self.counterpart, inputs, outputs, **self.settings(e))])
        return outputs

    def settings(self, e: Int8Expansion) -> dict[str, Any]:
        """The counterpart's arguments."""
        names = self.counterpart.schema().parameters if self.counterpart else ()
        return {name: value for name in names if (value := getattr(self, name, None)) is not None}

    def run_expanded(self, *inputs: Any) -> list[Any]:
        given = [x for x in inputs if x is not None]
        expansion = self.expand(*map(_spec_of, given))
        y, *others = expansion.run([x.data if isinstance(x, Int8Tensor) else x for x in given])
        return [y if y.dtype == FLOAT32 else Int8Tensor(y, *self.quantization(expansion)), *others]


class Int8Unary(Int8Operator, abstract=True):
    def run(self, x: Int8) -> Any:
        return self.run_expanded(x)


def _is_setting(spec: Spec) -> bool:
    """Whether an input lists sizes or bounds, on which the result's shape depends."""
    return spec.dtype.kind == "i" and not spec.quantization


def _spec_of(x: Array | Int8Tensor) -> Spec:
    if isinstance(x, Int8Tensor):
        return x.spec
    return knowing(Spec.of(x), tuple(x.ravel().tolist())) if _is_setting(Spec.of(x)) else Spec.of(x)
