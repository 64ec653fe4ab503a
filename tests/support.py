"""Helpers for all tests."""

import linecache
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from blobgraph import core
from blobgraph.compiler.expressions.expression import Untraceable
from blobgraph.compiler.passes import fusion
from blobgraph.workspace import Workspace

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]

HAS_TIME = bool(os.environ.get("BLOBGRAPH_SLOW_TESTS"))

slow = pytest.mark.skipif(not HAS_TIME, reason="slow; set BLOBGRAPH_SLOW_TESTS=1")
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs the recorded Caffe2 results and data in ../shared"
)


def random(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def single_operator(op_type, inputs, outputs=1, **arguments):
    """A workspace fed with x0, x1, ..., and a net of one operator from those to y0, y1, ..."""
    ws, net = Workspace(), core.Net(op_type)
    for index, array in enumerate(inputs):
        ws.FeedBlob(f"x{index}", array)
    names = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(outputs)]
    getattr(net, op_type)(*names, **arguments)
    return ws, net


def run_operator(op_type, inputs, outputs=1, **arguments):
    """The operator's output, or a list if it has several."""
    ws, net = single_operator(op_type, inputs, outputs, **arguments)
    ws.RunNetOnce(net)
    results = ws.FetchBlobs([f"y{i}" for i in range(outputs)])
    return results[0] if outputs == 1 else results


@contextmanager
def without_tracing():
    """Nets that are compiled meanwhile get no generated kernels. So float64 runs in NumPy."""

    def refuse(node):
        raise Untraceable("it is a test's reference")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fusion, "trace_operator", refuse)
        yield


def assert_close(got, want, tolerance=2e-5):
    """Equal shapes, and errors that are small beside the largest expected value."""
    want = np.asarray(want)
    assert got.shape == want.shape
    scale = np.abs(want[np.isfinite(want)]).max(initial=1e-30)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def dense_gradient(ws, gradient, like):
    if not isinstance(gradient, core.GradientSlice):
        return ws.FetchBlob(gradient)
    dense = np.zeros_like(like)
    np.add.at(dense, ws.FetchBlob(gradient.indices), ws.FetchBlob(gradient.values))
    return dense


@without_tracing()
def check_gradients(op_type, inputs, wrt=(0,), outputs=1, of=0, **arguments):
    """Compare the generated gradients of output `of` with central differences, in float64."""
    inputs = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]

    def output(arrays):
        results = run_operator(op_type, arrays, outputs, **arguments)
        return results if outputs == 1 else results[of]

    dy = random(*output(inputs).shape, seed=1, dtype=np.float64)
    ws, net = single_operator(op_type, inputs, outputs, **arguments)
    gradients = net.AddGradientOperators({f"y{of}": "dy"})
    ws.FeedBlob("dy", dy)
    ws.RunNetOnce(net)
    for index in wrt:
        gradient = dense_gradient(ws, gradients[f"x{index}"], inputs[index])
        assert gradient.shape == inputs[index].shape
        for seed in (2, 3):
            step = 1e-6 * random(*gradient.shape, seed=seed, dtype=np.float64)
            above, below = (
                output([x + sign * step if i == index else x for i, x in enumerate(inputs)])
                for sign in (1, -1)
            )
            measured = np.sum((above - below) * dy) / 2
            assert np.sum(gradient * step) == pytest.approx(measured, rel=1e-5, abs=1e-12)


def run_python(*arguments, env=None, cwd=None, check=True):
    """Run Python on this checkout in a process of its own."""
    env = {**os.environ, **(env or {})}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), env.get("PYTHONPATH")]))
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_cell(source, names=None):
    """Run code as a notebook does, which keeps its text for those who ask. Gives its globals."""
    names, file = {"__name__": "__main__"} if names is None else names, f"<cell {hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names


def code_blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"))


def calls_of(monkeypatch, module, name):
    """A list that from now on gets the arguments of each call of the module's function."""
    calls, function = [], getattr(module, name)

    def noting(*arguments):
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(module, name, noting)
    return calls
