"""ONNX Runtime, with all its graph optimisations."""

import onnxruntime

from benchmarks.contenders.common import repeating
from benchmarks.contenders.onnx_model import model_and_feeds


def load(work, variant):
    model, feeds = model_and_feeds(work)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = work.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return repeating(lambda: session.run(None, feeds))
