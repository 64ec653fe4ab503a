"""Products with narrow weights on the CPU: python -m benchmarks.narrow_products [--threads 1]

Each figure is how many times as fast as our float32 MatMul it is. ONNX Runtime's MatMulInteger is
the peer of ours; without VNNI, its sums can saturate. It needs onnx, onnxruntime and ml_dtypes.
"""

import argparse
import os
import time
from functools import partial

import ml_dtypes
import numpy as np

SHAPES = (1, 4096, 4096), (8, 384, 1536), (100, 1536, 384), (128, 768, 3072), (3136, 64, 256)


def on_blobgraph(op_type, a, b):
    from blobgraph import core
    from blobgraph.workspace import Predictor

    net = core.Net(op_type)
    net.AddExternalInputs("a", "b")
    net.AddExternalOutputs(getattr(net, op_type)(["a", "b"], "y"))
    return partial(Predictor({"b": b}, net).run, {"a": a})


def on_onnx_runtime(a, b, threads):
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["y"])],
        "product",
        [helper.make_tensor_value_info("a", TensorProto.UINT8, a.shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, None)],
        [numpy_helper.from_array(b, "b")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return partial(session.run, None, {"a": a})


def median_seconds(run, clock, calls=15):
    time.sleep(0.1)  # until the others' threads have stopped spinning
    stamps = [run() and clock() for _ in range(calls)]
    return np.median(np.diff(stamps))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    threads, rng = parser.parse_args().threads, np.random.default_rng(0)
    os.environ.update(BLOBGRAPH_NUM_THREADS=str(threads), BLOBGRAPH_DEVICE="cpu")
    clock = time.process_time if threads == 1 else time.perf_counter
    print(f"{'':18}{'float32':>12}{'float16':>10}{'bfloat16':>10}{'int8':>10}{'ORT int8':>10}")
    for rows, depth, columns in SHAPES:
        a = rng.integers(256, size=(rows, depth), dtype=np.uint8)
        w = rng.standard_normal((depth, columns), np.float32)
        b, x = np.rint(w / abs(w).max(0) * 127).astype(np.int8), a.astype(np.float32)
        floats = np.float32, np.float16, ml_dtypes.bfloat16
        runs = [on_blobgraph("MatMul", x, w.astype(dtype)) for dtype in floats]
        runs += on_blobgraph("MatMulInteger", a, b), on_onnx_runtime(a, b, threads)
        single, *others = (median_seconds(run, clock) for run in runs)
        ratios = "".join(f"{single / seconds:9.2f}x" for seconds in others)
        print(f"{f'{rows} x {depth} x {columns}':18}{single * 1e3:9.3f} ms{ratios}", flush=True)


if __name__ == "__main__":
    main()
