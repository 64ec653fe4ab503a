"""Rows of operator tests: an operator, its inputs and arguments, and what it should give."""

import numpy as np
import pytest

from blobgraph.errors import Error
from tests.support import assert_close, check_gradients, run_operator, single_operator


class Case:
    """`formula` takes the inputs in float64. `wrt` lists the inputs that have gradients."""

    def __init__(self, op_type, inputs, formula, wrt=(0,), outputs=1, of=0, **arguments):
        self.op_type, self.inputs, self.formula = op_type, list(map(np.asarray, inputs)), formula
        self.wrt, self.outputs, self.of, self.arguments = wrt, outputs, of, arguments

    def __str__(self):
        return " ".join([self.op_type, *(f"{k}={v}" for k, v in self.arguments.items())])

    def check(self):
        got = run_operator(self.op_type, self.inputs, self.outputs, **self.arguments)
        want = self.formula(*(x.astype(float) if x.dtype.kind == "f" else x for x in self.inputs))
        for result, expected in zip(*(([got], [want]) if self.outputs == 1 else (got, want))):
            expected = np.asarray(expected)
            assert result.dtype == (np.float32 if expected.dtype == float else expected.dtype)
            assert_close(result.astype(float), expected.astype(float))
        if self.wrt:
            check_gradients(
                self.op_type, self.inputs, self.wrt, self.outputs, self.of, **self.arguments
            )


class Refusal(Case):
    def __init__(self, op_type, inputs, complaint, outputs=1, **arguments):
        super().__init__(op_type, inputs, None, outputs=outputs, **arguments)
        self.complaint = complaint

    def check(self):
        with pytest.raises(Error, match=self.complaint):
            run_operator(self.op_type, self.inputs, self.outputs, **self.arguments)


def each(*cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def floats(values):
    return np.array(values, np.float32)


def ints(values):
    return np.array(values, np.int32)


def gradients_of(op_type, inputs, outputs=1, **arguments):
    """The gradients of the sum of the first output, for the inputs that get one."""
    ws, net = single_operator(op_type, inputs, outputs, **arguments)
    gradients = net.AddGradientOperators(["y0"])
    ws.RunNetOnce(net)
    return [ws.FetchBlob(gradients[f"x{i}"]) for i in range(len(inputs)) if f"x{i}" in gradients]
