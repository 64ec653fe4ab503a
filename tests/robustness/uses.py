"""An operator with its inputs and arguments, which can be run in two ways."""

from dataclasses import dataclass, field, replace

import numpy as np

from blobgraph import core, utils
from blobgraph.compiler.plain import call_plain, protect
from blobgraph.graph.operator import OPERATORS
from blobgraph.graph.spec import Int8Tensor, Spec
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.workspace import Workspace


@dataclass(frozen=True)
class Use:
    """The inputs are called x0, x1, ... A function stands for the object that it puts in a blob."""

    op_type: str
    inputs: tuple
    arguments: dict = field(default_factory=dict)
    outputs: tuple = ("y0",)

    def definition(self):
        names = [f"x{i}" for i in range(len(self.inputs))]
        # As in a stored net, so that arguments which overrule each other reach the operator.
        given = [utils.MakeArgument(*pair) for pair in self.arguments.items()]
        return core.CreateOperator(self.op_type, names, list(self.outputs), arg=given)

    def net(self):
        return NetDef(name="use", op=[self.definition()])

    def workspace(self):
        ws = Workspace()
        for index, value in enumerate(self.inputs):
            if callable(value):
                value(ws, f"x{index}")
            else:
                ws.FeedBlob(f"x{index}", self.as_fed(index, value))
        return ws

    def as_fed(self, index, x):
        """Integers become an Int8 tensor where the operator takes one."""
        schema = OPERATORS[self.op_type].schema()
        rule = schema.inputs and schema.input_at(index).elements
        is_int8 = rule and rule.is_quantized and x.dtype.str[1:] in ("u1", "i4")
        return Int8Tensor(x.astype(x.dtype.name), 0.03125, 100) if is_int8 else x

    @property
    def needs_workspace(self):
        return hasattr(OPERATORS[self.op_type], "execute") or any(map(callable, self.inputs))

    @property
    def is_moderate(self):
        """Whether its floats are such that the order of a sum hardly changes the result."""
        values = [x for x in (*self.inputs, *self.arguments.values()) if not isinstance(x, NetDef)]
        return all(np.all(np.abs(x) < 1e4) for x in values if np.asarray(x).dtype.kind == "f")

    def run_plain(self):
        """The results of the definition's own `infer` and `run`, with no engine around them."""
        op = OPERATORS[self.op_type](self.definition())
        inputs = [np.array(x, x.dtype.newbyteorder("="), order="C") for x in self.inputs]
        inputs = [self.as_fed(index, x) for index, x in enumerate(inputs)]
        specs = op.output_specs([getattr(x, "spec", None) or Spec.of(x) for x in inputs])
        return call_plain(op, protect(op, inputs), specs)

    def with_input(self, index, value):
        return replace(self, inputs=(*self.inputs[:index], value, *self.inputs[index + 1 :]))

    def __str__(self):
        def brief(x):
            if callable(x):
                return x.__name__
            return f"{x.dtype}{list(x.shape)}" + (str(x.ravel().tolist()) if x.size <= 20 else "")

        inputs = ", ".join(map(brief, self.inputs))
        return f"{self.op_type}({inputs}) -> {self.outputs} {self.arguments!s:.300}"


def use(op_type, *inputs, outputs=1, **arguments):
    return Use(op_type, inputs, arguments, tuple(f"y{i}" for i in range(outputs)))


def stored(value):
    """An Int8 tensor's integers, or else the value itself."""
    return value.data if isinstance(value, Int8Tensor) else value


def floats(*shape):
    return np.array(np.random.default_rng([0, *shape]).uniform(0.1, 0.9, shape), np.float32)


def ints(*values):
    return np.array(values, np.int32)


def made_by(op_type):
    def make(ws, name):
        ws.RunOperatorOnce(core.CreateOperator(op_type, [], [name]))

    make.__name__ = op_type
    return make
