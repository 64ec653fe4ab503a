"""Kernels mean what their Python means: the interpreter runs each one too."""

import itertools
import math
import random
import re
import textwrap

import numpy as np
import pytest

from blobgraph.backends.cpu.table import launch_now
from blobgraph.backends.cpu.translator.source import KernelError
from tests.support import run_cell, run_python

KERNEL = """\
import enum, math, typing
import numpy as np
from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.vectors import splat, total
from blobgraph.backends.cpu.pointers import F64
{helpers}
@kernel
def tried(task: Task, out: F64, a: int, b: int, x: float, y: float) -> None:
{body}
"""


INTS = -9, -4, -1, 0, 1, 2, 3, 7
FLOATS = -7.5, -2.0, -0.25, 0.0, 0.1, 0.5, 1.0, 3.0
GRID = [
    (*ints, *floats) for ints, floats in zip(*(itertools.product(n, n) for n in (INTS, FLOATS)))
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CACHE_DIR", str(tmp_path))


def define(body, helpers=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return run_cell(KERNEL.format(body=body, helpers=textwrap.dedent(helpers)))["tried"]


def compiled(kernel, *arguments):
    out = np.zeros(64)
    launch_now(kernel, 1, out, *arguments)
    return out


def check(body, helpers="", cases=GRID, rtol=0):
    """Compare wherever Python raises no error."""
    kernel, compared = define(body, helpers), 0
    for arguments in cases:
        expected = [0.0] * 64
        try:
            with np.errstate(all="ignore"):
                kernel.function(None, expected, *arguments)
            expected = np.array(expected, float)
        except (ArithmeticError, ValueError, TypeError, UnboundLocalError):
            continue
        found = compiled(kernel, *arguments)
        np.testing.assert_allclose(found, expected, rtol, err_msg=f"{body}\n{arguments}")
        compared += 1
    assert compared


def storing(expressions):
    return "\n".join(f"out[{at}] = {text}" for at, text in enumerate(expressions))


@pytest.mark.parametrize(
    "operator", ["+", "-", "*", "/", "//", "%", "<", "<=", ">", ">=", "==", "!=", "and", "or"]
)
def test_operators_on_all_pairs_of_kinds(operator):
    pairs = itertools.product(
        ["a", "x", "(a > 0)", "-5", "1.5"], ["b", "y", "4", "3", "(-3)", "0.1"]
    )
    check(storing(f"({left}) {operator} {right}" for left, right in pairs))


def test_powers():
    texts = "a ** abs(b); a ** 3; a ** 0; a ** -2; 2 ** abs(b); x ** b; x ** 2; abs(x) ** y; 2 ** y"
    check(storing(texts.split("; ")), rtol=1e-14)


def test_bits():
    operands = itertools.product(["a", "(a > 0)", "-77"], "&|^", ["b", "(b > 0)", "5"])
    shifts = "a << abs(b)", "a >> abs(b)", "a >> 30 * abs(b)", "~a", "-(a > 0)", "not a", "not x"
    check(storing([*map(" ".join, operands), *shifts]))


def test_what_python_would_refuse_or_widen_has_a_defined_result():
    texts = "a // b", "a % b", "x / b", "int(x / b)", "int(y / b)", "a << 64 + b", "a ** (b - 1)"
    kernel = define(storing([*texts, "(a << 62) // (b - 1)"]))
    expected = [0, 0, math.inf, 2.0**63, 0, 0, 0, -(2.0**63)]
    assert compiled(kernel, 2, 0, 1.0, 0.0)[:8].tolist() == expected


ANYWHERE = "exp expm1 sin cos tan atan sinh cosh tanh asinh erf erfc fabs floor ceil trunc degrees"


@pytest.mark.parametrize(
    "expressions",
    [
        [f"math.{name}({value})" for name in ANYWHERE.split() for value in "ax"],
        [
            f"math.{name}(y)"
            for name in ["sqrt", "log", "log2", "log10", "log1p", "gamma", "lgamma", "radians"]
        ],
        ["math.asin(x)", "math.acos(x)", "math.atanh(x)", "math.acosh(y)"],
        [f"math.{name}(x, b)" for name in ["atan2", "copysign", "fmod", "hypot", "pow"]],
        [
            f"np.{name}(x)"
            for name in ["sqrt", "exp", "log", "tanh", "arctan", "cbrt", "abs", "floor", "rint"]
        ],
        [
            f"{name}(a, y)"
            for name in ["min", "max", "np.minimum", "np.maximum", "np.arctan2", "np.fmax"]
        ],
        ["min(a, b, 2)", "max((x, y, a))", "abs(a)", "abs(x)", "round(x)", "round(a)", "int(x)"],
        [f"divmod({pair})[{at}]" for pair in ("a, b", "x, y") for at in (0, 1)],
        ["pow(a, 3)", "bool(x)", "float(a) / 2", "np.float32(y)", "np.int32(np.int64(a) << 30)"],
    ],
)
def test_functions(expressions):
    check(storing(expressions), rtol=1e-13)


def test_nans_and_infinities():
    special = itertools.product([math.nan, math.inf, -math.inf, 1.0], repeat=2)
    texts = [f"x {relation} y" for relation in ("<", "<=", ">", ">=", "==", "!=", "and", "%")]
    texts += [f"{name}(x, y)" for name in ("min", "max", "np.minimum", "np.maximum", "np.fmin")]
    texts += [f"{name}(x)" for name in ("math.isnan", "math.isinf", "np.isfinite", "bool")]
    check(storing(texts), cases=[(0, 0, *pair) for pair in special])


HELPERS = """
class Pair(typing.NamedTuple):
    first: int
    second: float = 0.5

class Mode(enum.IntEnum):
    ODD = 1

WEIGHTS, STEPS = (2, 3, 5), range(1, 9, 3)

@inline
def noted(out, value):
    out[9] = 3 * out[9] + value + 1
    return value

@inline
def scaled(pair, by=None, plus=1):
    if by is None:
        return pair
    return Pair(pair.first * by + plus, second=pair[-1])

@routine
def triangle(n: int) -> int:
    return n * (n + 1) // 2
"""


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = noted(out, a) < noted(out, b) <= noted(out, x) != noted(out, y)",
        "out[0] = noted(out, a) and noted(out, x) or noted(out, b)",
        "out[0] = noted(out, a) if noted(out, b) else noted(out, y)",
        "out[noted(out, a % 3)] += noted(out, b)",
        "a, b = b, a + b\nout[0], (out[1], c) = a, (b, 3)\nout[2] = out[3] = c",
        "out[0], out[1] = scaled(scaled(Pair(a)), b, plus=Mode.ODD.value)",
        "out[0] = triangle(a) + WEIGHTS[b % 3] + WEIGHTS[a % 3 - 3] + len(WEIGHTS + (a,))",
        "out[0], out[1] = a in (1, b, 7), x not in WEIGHTS",
        "for w in (*WEIGHTS, a):\n    for s in STEPS:\n        out[s] = out[s] * 2 + w",
        "for i in range(a, b, int(x) or 5):\n    out[0] = out[0] * 2 + i\n    i = b = 0",
        "for i in range(a):\n    if i == b:\n        break\nout[0] = i",
        "if a > 0:\n    both = x, b\nif a > 1:\n    out[0] = both[0] + both[1]",
        "for i in range(a):\n    if i:\n        out[i] = last\n    last = x * i",
        "t = u = 0\nwhile t < 5:\n    out[0] += u\n    u = t\n    t += 0.75",
        "while True:\n    a += 1\n    if a > 4:\n        return\n    out[0] += a",
    ],
)
def test_order_tuples_calls_and_loops(body):
    check(body, HELPERS)


class RandomProgram:
    """Its numbers stay small multiples of a power of two, so nothing overflows or rounds."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def fill(self, depth, *templates):
        makers = {"I": self.integer, "N": self.number, "C": self.condition}
        template = self.random.choice(templates)
        return re.sub(r"\b[INC]\b", lambda match: f"({makers[match[0]](depth - 1)})", template)

    def integer(self, depth):
        if depth <= 0:
            return self.random.choice(["a", "b", "i", str(self.random.randint(-6, 9))])
        texts = "I + I; I - I; I * I; I // (I or 3); I % (I or -4); I & I; I ^ I; I >> 1; -I"
        return self.fill(depth, *texts.split("; "), "I if C else I", "int(N)", "round(N)", "C")

    def number(self, depth):
        if depth <= 0:
            return self.random.choice(["x", "y", "a", "0.75"])
        texts = "N + N; N - I; N * N; I / 4; N // (N or 2); N % (N or -2); min(N, N); max(I, N)"
        return self.fill(depth, *texts.split("; "), "abs(N)", "N if C else I", "I and N or N")

    def condition(self, depth):
        texts = "N < N; I == N; I <= I < N; N > I != I; not N; C and C; C or C"
        return self.fill(depth, *texts.split("; ")[: 4 if depth <= 0 else None])

    def block(self, depth, is_in_loop):
        count = self.random.randint(1, 3)
        return "\n".join(self.statement(depth, is_in_loop) for _ in range(count))

    def statement(self, depth, is_in_loop):
        def suite(head, is_in_loop=is_in_loop):
            return f"{head}:\n" + textwrap.indent(self.block(depth - 1, is_in_loop), "    ")

        def maybe(head):
            return "\n" + suite(head) if self.random.random() < 0.4 else ""

        def head(*templates):
            return self.fill(2, *templates)

        choice = self.random.randrange(5) if depth else 4
        if choice == 0:
            return suite(head("if C", "if N")) + maybe(head("elif C")) + maybe("else")
        if choice == 1:
            steps = head("I % 5", "I % 4, 5", "I % 7, -1, -2", "I % 6, I % 6, I % 5 - 2 or 1")
            return suite(f"for i in range({steps})", True) + maybe("else")
        if choice == 2:
            counted = suite(head("while C and fuel"), True).replace(":\n", ":\n    fuel -= 1\n", 1)
            return counted + maybe("else")
        if choice == 3:
            jump = self.random.choice(["break", "continue"]) if is_in_loop else "return"
            return f"{head('if C')}:\n    out[8] += 1\n    {jump}"
        ints = [f"{name} = I % 23 - 11" for name in "abx"] + ["a, b = b, a", "b //= 2"]
        floats = [f"{name} = N // 0.25 % 64 / 4 - 8" for name in "xy"]
        return self.fill(3, *ints, *floats, *["out[I % 8] += N"] * 3)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    program, rng = RandomProgram(seed), random.Random(seed)
    steps = [program.statement(2, False) for _ in range(4)]
    body = ["i, fuel, y = 0, 12, b", *steps, "out[10], out[11], out[12], out[13] = a, b, x, y"]
    cases = [(*rng.choices(INTS, k=2), rng.randint(-20, 20) / 4, 0.0) for _ in range(12)]
    check("\n".join(body), cases=cases)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("raise ValueError", "Python's Raise"),
        ("c = [a, b]", "Python's List"),
        ("c = np.zeros(3)", "cannot call zeros"),
        ("print(a)", "cannot call print"),
        ("plain(a)", "@inline"),
        ("again(a)", "calls itself"),
        ("c = missing", "`missing` is not defined"),
        ("c = c + 1", "`c` cannot be read"),
        ("c = TABLE[a]", "cannot use a list"),
        ("c = out[x]", "Expected int, but got float"),
        ("c = x << 1", "no lshift of float and int"),
        ("c = out if a else b", "do not go together"),
        ("c = 1 if splat(x) > 0 else 2", "neither true nor false"),
        ("c = total(x)", "Expected Vector"),
        ("c = (a, b)[2]", "outside a tuple"),
        ("c, d, e = range(3)", "Expected a tuple"),
        ("c, d = a, b, x", "is not 2 values"),
        ("c = math.sqrt(a, b)", "call of sqrt is wrong"),
        ("c = max(a, b, key=abs)", "takes no keywords"),
        ("c = task.size", "has no field `size`"),
        ("for c in out: pass", "needs a range"),
    ],
)
def test_what_is_not_supported_is_refused_with_its_line(line, reason):
    helpers = "TABLE = [1]\ndef plain(n): return n\n@inline\ndef again(n): return again(n)"
    kernel = define(f"out[0] = 1\n{line}", helpers)
    with pytest.raises(KernelError, match=re.escape(reason)) as caught:
        compiled(kernel, 0, 0, 0.0, 0.0)
    code = kernel.function.__code__
    assert f'File "{code.co_filename}", line {code.co_firstlineno + 3}\n    {line}' in str(
        caught.value
    )


def test_a_kernel_needs_its_source():
    program = KERNEL.format(helpers="", body="    out[0] = a * x")
    names = {"__name__": "__main__"}
    exec(program, names)
    with pytest.raises(KernelError, match="does not hold its source"):
        compiled(names["tried"], 0, 0, 0.0, 0.0)
    program += "from tests.cpu.test_translator import *\nprint(compiled(tried, 3, 0, 0.5, 0.0)[0])"
    assert run_python("-c", program).stdout == "1.5\n"
