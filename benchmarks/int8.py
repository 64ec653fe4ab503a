"""A quantized classifier against its float model, and against ONNX Runtime's Int8 model of it.

    python -m benchmarks.int8 PICTURES [--model timm/resnet50.a1_in1k] [--threads 1]

It needs the extras onnx, images and weights, and onnxruntime. Both calibrate on the same pictures.
ONNX Runtime's is run in each of its forms, and the fastest of them counts.
"""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np

MEAN, STD, SHAPE = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), (3, 224, 224)


def onnx_runtimes_models(source, samples, folder):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.left = iter(samples)

        def get_next(self):
            return next(({"data": x} for x in self.left), None)

    logging.disable(logging.WARNING)
    prepared = folder / "prepared.onnx"
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)  # folds batch norms
    for form in quantization.QuantFormat:
        path = folder / f"{form}.onnx"
        types = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
        quantization.quantize_static(prepared, path, Reader(), form, **types)
        yield f"ONNX Runtime's {form} model on ONNX Runtime", path


def on_onnx_runtime(path, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {"data": x})[0]


def on_blobgraph(model):
    return lambda x: model.run([x])[0]


def best_seconds(runs, x, clock, rounds=5, calls=10):
    """They take turns, so that a busy moment hits them alike."""
    best = dict.fromkeys(runs, np.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.2)  # until the other's threads have stopped spinning
            for _ in range(calls):
                start = clock()
                run(x)
                best[name] = min(best[name], clock() - start)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", help="a folder")
    parser.add_argument("--model", default="timm/resnet50.a1_in1k")
    parser.add_argument("--calibration", type=int, default=16, help="pictures to calibrate on")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    os.environ.update(BLOBGRAPH_NUM_THREADS=str(options.threads), BLOBGRAPH_DEVICE="cpu")
    from blobgraph.io.onnx import export_onnx
    from blobgraph.models import load_classifier
    from blobgraph.quantization import quantize
    from blobgraph.quantization.pictures import picture_sample, pictures_in
    from blobgraph.quantization.sources import read_source
    from blobgraph.workspace import Predictor

    pictures = [picture_sample(path, SHAPE, MEAN, STD) for path in pictures_in(options.pictures)]
    used, floats = options.calibration, load_classifier(options.model)
    if not 0 < used < len(pictures):
        parser.error(f"It needs more than the {used} pictures that it calibrates on.")
    with tempfile.TemporaryDirectory() as name:
        source, ours = Path(name, "float.onnx"), Path(name, "int8.onnx")
        net, weights, *_ = read_source(floats)
        export_onnx(weights, net, {"data": (1, *SHAPE)}, source)
        quantize(floats, pictures[:used]).to_onnx(ours)
        theirs = dict(onnx_runtimes_models(source, pictures[:used], Path(name)))
        files = {"Our model on blobgraph": ours, "Our model on ONNX Runtime": ours, **theirs}
        runs = {
            title: on_blobgraph(Predictor(path))
            if title.endswith("blobgraph")
            else on_onnx_runtime(path, options.threads)
            for title, path in files.items()
        }
        sizes = {
            title: path.stat().st_size / source.stat().st_size for title, path in files.items()
        }
    wanted = np.array([floats.run([x])[0].argmax() for x in pictures])
    clock = time.process_time if options.threads == 1 else time.perf_counter
    seconds = best_seconds(runs, pictures[0], clock)
    for title, run in runs.items():
        agrees = np.array([run(x).argmax() for x in pictures]) == wanted
        print(
            f"{title}: {seconds[title] * 1e3:.2f} ms, {sizes[title]:.1%} of the size in floats, "
            f"its top class on {agrees.mean():.0%} of {len(pictures)} pictures "
            f"({agrees[used:].mean():.0%} of those not calibrated on)"
        )
    ratio = min(seconds[title] for title in theirs) / seconds["Our model on blobgraph"]
    print(f"ONNX Runtime's best time over ours: {ratio:.2f}")


if __name__ == "__main__":
    main()
