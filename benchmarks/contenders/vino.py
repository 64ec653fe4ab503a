"""OpenVINO, tuned for latency and held to float32."""

import sys

from benchmarks.contenders.common import repeating
from benchmarks.contenders.onnx_model import model_and_feeds


def load(work, variant):
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO may send a report of its use
    import openvino

    (model, feeds), core = model_and_feeds(work), openvino.Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": work.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_HYPER_THREADING": True,  # or it may take fewer threads than the others
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return repeating(lambda: request.infer(feeds, share_inputs=True).to_tuple())
