"""Threads that share one ResNet, here and in ONNX Runtime: python -m benchmarks.serving

Each call has one image and uses one core. Each engine has a process of its own, so that its memory
can be told, and the rounds alternate between the engines.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from blobgraph import models, workspace
from blobgraph.io import read_weights, write_net, write_weights
from blobgraph.io.onnx import export_onnx
from blobgraph.model_helper import ModelHelper

SHAPE = 1, 3, 224, 224
Run = Callable[[np.ndarray], np.ndarray]


def write_model(folder: Path, depth: int) -> None:
    model = ModelHelper("resnet")
    models.resnet(model, "data", depth, is_test=True)
    workspace.RunNetOnce(model.param_init_net)
    weights = {str(name): workspace.FetchBlob(name) for name in model.GetAllParams()}
    write_weights(weights, folder / "weights.npz")
    write_net(model.net, folder / "net.pb")
    export_onnx(weights, model.net, {"data": SHAPE}, folder / "model.onnx", free_batch=False)


def ours(folder: Path) -> Run:
    weights, net = read_weights(folder / "weights.npz"), (folder / "net.pb").read_bytes()
    predictor = workspace.Predictor(weights, net)
    return lambda image: predictor.run([image])[0]


def onnx_runtime(folder: Path) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return lambda image: session.run(None, {"data": image})[0]


ENGINES = {"blobgraph": ours, "ONNX Runtime": onnx_runtime}


def resident_mebibytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def images_per_second(run: Run, threads: int, calls: int) -> float:
    """With threads that start for this alone. Each checks that it gets the bits of a lone call."""
    images = np.random.default_rng(0).standard_normal((threads, *SHAPE), np.float32)
    expected, start_line = list(map(run, images)), threading.Barrier(threads)

    def client(number: int) -> bool:
        start_line.wait()
        return all(np.array_equal(run(images[number]), expected[number]) for _ in range(calls))

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        if not all(pool.map(client, range(threads))):
            sys.exit("A thread got another result than a lone call.")
    return threads * calls / (time.perf_counter() - start)


def measure(options: argparse.Namespace) -> None:
    """What each engine's process does: it prints a speed and a size for each number of threads."""
    run = ENGINES[options.engine](options.folder)
    rows = [
        (images_per_second(run, n, options.calls), resident_mebibytes()) for n in options.threads
    ]
    print(json.dumps(rows))


def race(options: argparse.Namespace, folder: str) -> None:
    write_model(Path(folder), options.depth)
    command = [sys.executable, "-m", "benchmarks.serving", *sys.argv[1:], "--folder", folder]
    environment = os.environ | {"BLOBGRAPH_NUM_THREADS": "1", "BLOBGRAPH_DEVICE": "cpu"}
    rounds: dict[str, list[list[list[float]]]] = {engine: [] for engine in ENGINES}
    for engine in [*ENGINES] * options.rounds:
        output = subprocess.check_output([*command, "--engine", engine], env=environment)
        rounds[engine].append(json.loads(output))
    print("| Threads | Images a second | Times ONNX Runtime's | MiB | ONNX Runtime's MiB |")
    print("|---|---|---|---|---|")
    for row, threads in enumerate(options.threads):
        (speed, size), (their_speed, their_size) = (
            map(statistics.median, zip(*(each[row] for each in own))) for own in rounds.values()
        )
        ratio = speed / their_speed
        print(f"| {threads} | {speed:.1f} | {ratio:.2f} | {size:.0f} | {their_size:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=18, choices=models.RESNET_BLOCKS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--calls", type=int, default=20, help="for each thread")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", choices=ENGINES, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.engine:
        measure(options)
    else:
        with tempfile.TemporaryDirectory() as folder:
            race(options, folder)


if __name__ == "__main__":
    main()
