"""How much faster several single-thread ranks train ResNet-50 than one: python -m benchmarks.ranks

Every rank takes the same number of images, and the rounds alternate between one rank and several.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from blobgraph import data_parallel_model, models, optimizer, workspace
from blobgraph.model_helper import ModelHelper


def time_steps(options: argparse.Namespace) -> None:
    """What each rank does. The first prints the median seconds of a step."""
    ranks, model = data_parallel_model.world(), ModelHelper("resnet")

    def forward(model: ModelHelper, scale: float) -> list[object]:
        scores = models.resnet(model, "data", options.depth)
        return [model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"], scale=scale)[1]]

    data_parallel_model.Parallelize_CPU(
        model,
        lambda model: None,
        forward,
        optimizer_builder_fun=lambda model: optimizer.build_sgd(model, 1e-3, momentum=0.9),
        devices=[0],
    )
    rng, shape = np.random.default_rng(ranks.rank), (options.batch, 3, options.side, options.side)
    workspace.FeedBlob("cpu_0/data", rng.standard_normal(shape, np.float32))
    workspace.FeedBlob("cpu_0/label", rng.integers(0, 1000, options.batch, np.int32))
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, keep=["cpu_0/loss"])
    workspace.RunNet(model.net, 2)
    seconds = []
    for _ in range(options.steps):
        start = time.perf_counter()
        workspace.RunNet(model.net)
        (loss,) = ranks.mean([workspace.FetchBlob("cpu_0/loss")])
        seconds.append(time.perf_counter() - start)
    assert np.isfinite(loss)
    if ranks.is_first:
        print(statistics.median(seconds))


def seconds_with(ranks: int) -> float:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    program = [sys.executable, "-m", "benchmarks.ranks", "--as-rank", *sys.argv[1:]]
    alone = {"BLOBGRAPH_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "BLOBGRAPH_DEVICE": "cpu"}
    output = subprocess.check_output([mpiexec, "-n", str(ranks), *program], env=os.environ | alone)
    return float(output.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"ranks": 2, "depth": 50, "batch": 8, "side": 224, "steps": 5, "rounds": 3}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        time_steps(options)
        return
    rounds = [(seconds_with(1), seconds_with(options.ranks)) for _ in range(options.rounds)]
    for alone, together in rounds:
        print(f"a step takes {alone:.3f} s with 1 rank, and {together:.3f} s with {options.ranks}")
    alone, together = map(statistics.median, zip(*rounds))
    print(f"{options.ranks * alone / together:.2f} times as many images a second")


if __name__ == "__main__":
    main()
