"""Which operators get a generated kernel, found by tracing a valid use of each."""

import io
import os
import tempfile
from contextlib import redirect_stderr, suppress
from functools import cache
from pathlib import Path

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Form
from blobgraph.compiler.expansion import Composite
from blobgraph.compiler.expressions.expression import Untraceable
from blobgraph.compiler.expressions.tracing import trace_operator
from blobgraph.compiler.trace import Placed, trace_segment
from blobgraph.graph.operator import OPERATORS
from blobgraph.graph.spec import Spec
from tests.robustness.examples import examples, write_databases


def _as_a_shape(x):
    """A list of integers as the Shape operator gives it, whose contents the compiler knows."""
    is_list = x.ndim == 1 and x.dtype.kind == "i"
    return Spec.holding(tuple(x.tolist()), x.dtype) if is_list else Spec.of(x)


def formula_of(use):
    """What tracing it gives, or None. An input that decides a shape is taken as known."""
    if use.needs_workspace or issubclass(OPERATORS[use.op_type], Composite):
        return None
    placed = Placed(OPERATORS[use.op_type](use.definition()), HOST)
    for spec_of in (Spec.of, _as_a_shape):
        forms = {f"x{i}": Form(spec_of(np.asarray(x)), HOST) for i, x in enumerate(use.inputs)}
        if nodes := trace_segment([placed], forms.__getitem__, "use").nodes:
            with suppress(Untraceable):
                return trace_operator(nodes[0])
            break
    return None


@cache
def formulas():
    """For each built-in operator, those of its examples that can be traced."""
    before = Path.cwd()
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):  # for Print
        os.chdir(folder)
        try:
            write_databases()
            uses = examples()
        finally:
            os.chdir(before)
    return {name: [*filter(None, map(formula_of, own))] for name, own in uses.items()}
