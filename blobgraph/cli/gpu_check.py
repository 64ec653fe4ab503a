"""`blobgraph info --check`: a small training net on each of the GPU's routes, against the CPU.

Each route has a process of its own, since a fault on a GPU ruins the process that caused it.
"""

import json
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

import blobgraph
from blobgraph import core, settings
from blobgraph.backends.cuda.autotune import TOLERANCES
from blobgraph.backends.cuda.cublas import Cublas
from blobgraph.backends.cuda.cudnn import Cudnn
from blobgraph.backends.cuda.device import open_gpu
from blobgraph.backends.cuda.libraries import NotInstalled
from blobgraph.backends.distributed.nccl import load_nccl
from blobgraph.compiler.rounding import Precision
from blobgraph.errors import BlobgraphWarning, Error, require
from blobgraph.graph.spec import Array, Shape
from blobgraph.proto import caffe2_pb2
from blobgraph.runtime.profile import profile
from blobgraph.workspace import Workspace

_SECONDS = 120
_RUNS = 3  # launched one by one, captured, and replayed
_BATCH, _CLASSES = 4, 10
_BOTH = "cublas", "cudnn"
_LIBRARIES: dict[str, type[Cublas] | type[Cudnn]] = {"cuBLAS": Cublas, "cuDNN": Cudnn}


class Route(NamedTuple):
    title: str
    helpers: tuple[str, ...] = ()
    """The other switches that are on."""
    library: type[Cublas] | type[Cudnn] | None = None
    precision: Precision = "float32"
    tolerance: float = TOLERANCES[False]


ROUTES = {
    "kernels": Route("own kernels"),
    "cublas": Route("cuBLAS", library=Cublas),
    "cudnn": Route("cuDNN", library=Cudnn),
    "graphs": Route("capture", _BOTH),
    "tuning": Route("tuning", _BOTH),
    # A sum that ends in another last digit may round the other way, in each of several layers.
    "tf32": Route("TF32", _BOTH, precision="tf32", tolerance=4e-3),
    "bfloat16": Route("bfloat16", _BOTH, precision="bfloat16", tolerance=3e-2),
    "float16": Route("float16", _BOTH, precision="float16", tolerance=4e-3),
}


class Outcome(NamedTuple):
    verdict: str
    detail: str


def check_routes() -> bool:
    """Print a table, and say whether no route has failed."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(_in_own_process, ROUTES))
    print(f"\n{'route':13}{'result':9}{'switch':26}detail")
    for (name, route), (verdict, detail) in zip(ROUTES.items(), outcomes):
        switch = f'precision="{name}"'
        if route.precision == "float32":
            switch = f"{settings.SWITCHES[name]}={settings.uses(name):d}"
        print(f"{route.title:13}{verdict:9}{switch:26}{detail}")
    nccl = _load_nccl()
    print(f"{'NCCL':13}{nccl.verdict:9}{'':26}{nccl.detail}")
    return all(outcome.verdict != "FAILED" for outcome in (*outcomes, nccl))


def _load_nccl() -> Outcome:
    """It takes several ranks to try more than this."""
    try:
        return Outcome("ok", f"version {load_nccl().get_version()} loads")
    except Error as error:
        return Outcome("absent" if isinstance(error, NotInstalled) else "FAILED", str(error))


def _in_own_process(name: str) -> Outcome:
    on = {"kernels", name, *ROUTES[name].helpers}
    switches = {variable: f"{key in on:d}" for key, variable in settings.SWITCHES.items()}
    paths = [str(Path(blobgraph.__file__).parent.parent), os.environ.get("PYTHONPATH")]
    place = {"BLOBGRAPH_DEVICE": "cuda", "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command, environment = [sys.executable, "-m", __name__, name], os.environ | switches | place
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Outcome("FAILED", f"It did not end within {_SECONDS} seconds.")
    try:
        return Outcome(*json.loads(done.stdout.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        last_words = done.stderr.strip().rpartition("\n")[2]
        return Outcome("FAILED", f"Its process ended with status {done.returncode}. {last_words}")


def _sample_net(has_other_layers: bool) -> tuple[core.Net, dict[str, Shape]]:
    """A net with its gradients, and the shapes of its float inputs."""
    net = core.Net("sample")
    shapes: dict[str, Shape] = {"data": (_BATCH, 8, 16, 16)}

    def given(*shape: int) -> str:
        shapes[name := f"given{len(shapes)}"] = shape
        return name

    x = net.Conv(["data", given(32, 8, 3, 3), given(32)], "padded", kernel=3, pad=1)
    if has_other_layers:
        x = net.Sum([x, net.Tanh(x, "squashed")], "sum")
        x = net.AveragePool(x, "pooled", kernel=3, pad=1)
    x = net.Conv([x, given(16, 16, 3, 3)], "grouped", kernel=3, stride=2, dilation=2, group=2)
    x = net.Conv([x, given(16, 1, 3, 3)], "depthwise", kernel=3, pad=1, group=16)
    x = net.Conv([x, given(24, 16, 1, 1)], "pointwise", kernel=1)
    x = net.ConvTranspose([x, given(24, 4, 2, 2), given(4)], "enlarged", kernel=2, stride=2)
    if has_other_layers:
        x = net.XCorrDepthwise([net.Sigmoid(x, "gate"), given(_BATCH, 4, 5, 5)], "correlated")
    features = 4 * (8 if has_other_layers else 12) ** 2
    y = net.FC([x, given(_CLASSES, features), given(_CLASSES)], "scores")
    if has_other_layers:
        _, y = net.SoftmaxWithLoss([y, "label"], ["softmax", "loss"])
    net.AddGradientOperators({y: given(*(() if has_other_layers else (_BATCH, _CLASSES)))})
    return net, shapes


def _inputs(shapes: dict[str, Shape], seed: int) -> dict[str, Array]:
    rng, inputs = np.random.default_rng(seed), {}
    for name, shape in shapes.items():
        spread = 1 if name == "data" else np.prod(shape[1:]) ** -0.5
        inputs[name] = np.array(rng.normal(0, spread, shape), np.float32)
    return inputs


def _try_route(name: str) -> Outcome:
    route, gpu = ROUTES[name], open_gpu(0)
    is_rounded = route.precision != "float32"
    if route.library and isinstance(found := gpu.library(route.library), NotInstalled):
        return Outcome("absent", str(found))
    if route.precision == "bfloat16" and not find_spec("ml_dtypes"):
        return Outcome("absent", "It needs the extra 'bfloat16'.")
    net, shapes = _sample_net(has_other_layers=name in ("kernels", "graphs"))
    written = [blob for op in net.Proto().op for blob in op.output]
    on_gpu, on_cpu, errors = Workspace(), Workspace(), dict[str, float]()
    for run in range(_RUNS):
        for ws, device in ((on_gpu, caffe2_pb2.CUDA), (on_cpu, caffe2_pb2.CPU)):
            net.Proto().device_option.device_type = device
            option = core.DeviceOption(device)
            dtype = np.float32 if ws is on_gpu or is_rounded else np.float64
            for blob, array in _inputs(shapes, run).items():
                ws.FeedBlob(blob, array.astype(dtype), option)
            ws.FeedBlob("label", np.arange(_BATCH, dtype=np.int32), option)
            if not run:
                ws.CreateNet(net.Proto().SerializeToString(), precision=route.precision)
            ws.RunNet(net.Name())
        for blob, got, want in zip(written, on_gpu.FetchBlobs(written), on_cpu.FetchBlobs(written)):
            error = np.nan_to_num(np.abs(got - want).max() / np.abs(want).max(), nan=np.inf)
            errors[blob] = max(errors.get(blob, 0), float(error))
    for blob, error in errors.items():
        require(error <= route.tolerance, f'Blob "{blob}" is off by {error:.1e}.')
    kernels = " ".join(timing.kernel for timing in profile(on_gpu.created_net(net.Name()), 1))
    used = [title for title in _LIBRARIES if title in kernels]
    for title, library in _LIBRARIES.items():
        is_due = (is_rounded or library is route.library) and type(gpu.library(library)) is library
        require(title in used or not is_due, f"{title} takes none of the layers.")
    through = f", through {' and '.join(used)}" if used else ""
    return Outcome("ok", f"off by {max(errors.values()):.0e} at most{through}")


def _main(name: str) -> None:
    warnings.simplefilter("error", BlobgraphWarning)
    try:
        outcome = _try_route(name)
    except Exception as error:
        outcome = Outcome("FAILED", " ".join(str(error).split()))
    print(json.dumps(outcome))


if __name__ == "__main__":
    _main(sys.argv[1])
