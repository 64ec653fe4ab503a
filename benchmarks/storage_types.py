"""float16 and bfloat16 beside float32, on the CPU: python -m benchmarks.storage_types

Weights and activations are all of the one type. The types take turns, and the best time counts. It
fails if a step runs in NumPy, or if ResNet-18's inference misses the target.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from blobgraph import brew, core, models, optimizer
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling import initializers
from blobgraph.workspace import Predictor, Workspace

DTYPES = np.dtype(np.float32), np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)
TARGET = 1.2
CPU = core.DeviceOption(0)

Arrays = dict[str, np.ndarray]


class Work(NamedTuple):
    model: ModelHelper
    inputs: Arrays
    output: str


def resnet(batch: int, trains: bool) -> Work:
    model = ModelHelper("resnet")
    logits = models.resnet(model, "data", 18, is_test=not trains)
    data = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
    return _finished(Work(model, {"data": data}, str(logits)), batch, trains)


def transformer(batch: int, trains: bool, length: int = 128, width: int = 256) -> Work:
    model, words = ModelHelper("transformer"), 4 * width
    net, x = model.net, brew.embedding(model, "tokens", "embedded", words, width)
    for at in range(2):
        y = brew.layer_norm(model, x, f"norm{at}", width, axis=2)[0]
        x = net.Add([x, brew.attention(model, y, f"attention{at}", width, 4, mask="present")])
        y = brew.gelu(model, brew.fc(model, x, f"up{at}", width, 4 * width, axis=2), f"gelu{at}")
        x = net.Add([x, brew.fc(model, y, f"down{at}", 4 * width, width, axis=2)])
    logits = brew.fc(model, net.ReduceMean(x, axes=[1], keepdims=0), "logits", width, 10)
    tokens = np.random.default_rng(0).integers(words, size=(batch, length))
    inputs = {"tokens": tokens, "present": tokens % 8 > 0}
    return _finished(Work(model, inputs, str(logits)), batch, trains)


def bags(batch: int, trains: bool, rows: int = 400_000, length: int = 40) -> Work:
    model = ModelHelper("bags")
    fill = initializers.Initializer("UniformFill", min=-1.0, max=1.0)
    table = model.create_param("table", [rows, 64], fill)
    pooled = model.net.SparseLengthsSum([table, "ids", "lengths"], "pooled")
    ids = np.random.default_rng(0).integers(rows, size=batch * length)
    inputs = {"ids": ids, "lengths": np.full(batch, length, np.int32)}
    return _finished(Work(model, inputs, str(pooled)), batch, trains)


def _finished(work: Work, batch: int, trains: bool) -> Work:
    if not trains:
        return work
    _, loss = work.model.net.SoftmaxWithLoss([work.output, "labels"], ["softmax", "loss"])
    work.model.AddGradientOperators([loss])
    optimizer.build_sgd(work.model, 0.01, momentum=0.9)
    return Work(work.model, work.inputs | {"labels": np.arange(batch, dtype=np.int32) % 10}, "loss")


def fed(work: Work, dtype: np.dtype[Any], device: Any = CPU) -> Workspace:
    """The parameters and the inputs in this type. An optimizer's state stays float32."""
    ws = Workspace()
    work.model.param_init_net.Proto().device_option.random_seed = 1
    ws.RunNetOnce(work.model.param_init_net)
    parameters = {str(name): ws.FetchBlob(name) for name in work.model.GetAllParams()}
    for name, x in (parameters | work.inputs).items():
        ws.FeedBlob(name, x.astype(dtype) if x.dtype == np.float32 else x, device)
    return ws


def runner(work: Work, dtype: np.dtype[Any], way: str) -> Callable[[], object]:
    ws, net = fed(work, dtype), work.model.net
    ws.CreateNet(net, keep=None if way == "RunNet" else [work.output])
    if "in NumPy" in (explanation := str(ws.ExplainNet(net))):
        raise SystemExit(f"{explanation}\nIn {dtype}, a step of {net} runs in NumPy.")
    if way != "Predictor":
        return lambda: ws.RunNet(net)
    weights = {str(name): ws.FetchBlob(name) for name in work.model.GetAllParams()}
    inputs = {name: ws.FetchBlob(name) for name in work.inputs}
    predictor = Predictor(weights, net)
    return lambda: predictor.run(inputs)


def best_times(runs: list[Callable[[], object]], rounds: int, clock: Any) -> list[float]:
    def seconds(run: Callable[[], object]) -> float:
        run()  # brings its weights back into the caches
        start = clock()
        run()
        return float(clock() - start)

    return [min(own) for own in zip(*([*map(seconds, runs)] for _ in range(rounds + 1)))]


def rows() -> Iterator[tuple[Callable[[int, bool], Work], int, str]]:
    for build in (resnet, transformer):
        yield from ((build, batch, way) for batch in (1, 8) for way in ("RunNet", "Predictor"))
        yield build, 8, "training"
    yield from ((bags, 2048, way) for way in ("RunNet", "training"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows whose names have all of these")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine")
    options, missed = parser.parse_args(), []
    clock = time.process_time if options.processor_time else time.perf_counter
    print(f"{'':34}{'float32':>10}{'float16':>10}{'bfloat16':>10}")
    for build, batch, way in rows():
        name = f"{build.__name__}, batch {batch}, {way}"
        if not all(word in name for word in options.words):
            continue
        with core.DeviceScope(CPU):
            work = build(batch, way == "training")
        runs = [runner(work, dtype, way) for dtype in DTYPES]
        single, *halves = best_times(runs, options.rounds, clock)
        ratios = "".join(f"{seconds / single:9.2f}x" for seconds in halves)
        print(f"{name:34}{single * 1e3:7.1f} ms{ratios}", flush=True)
        if build is resnet and way != "training" and max(halves) > TARGET * single:
            missed.append(name)
    if missed:
        raise SystemExit(f"More than {TARGET} times float32's time: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
