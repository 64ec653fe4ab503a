import numpy as np
import onnxruntime

from blobgraph import workspace
from blobgraph.io.onnx import export_onnx
from tests.support import assert_close

onnxruntime.set_default_logger_severity(4)


def open_model(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def run_model(model, feed):
    names = [each.name for each in model.graph.input]
    return open_model(model).run(None, {name: feed[name] for name in names})


def declared_shapes(infos):
    return [
        [
            size.dim_param or (size.dim_value if size.HasField("dim_value") else None)
            for size in dims
        ]
        for dims in (info.type.tensor_type.shape.dim for info in infos)
    ]


def run_net(net, blobs, outputs):
    ws = workspace.Workspace()
    for name, array in blobs.items():
        ws.FeedBlob(name, array)
    ws.RunNetOnce(net)
    return ws.FetchBlobs(outputs)


def check_export(net, weights, feeds, outputs, tolerance=1e-4, **options):
    """Export for the first feed, and compare the runtimes on each."""
    model = export_onnx(weights, net, feeds[0], outputs=outputs, **options)
    for feed in feeds:
        for got, want in zip(
            run_model(model, feed), run_net(net, weights | feed, outputs), strict=True
        ):
            assert got.dtype == want.dtype
            assert_close(got.astype(np.float64), want.astype(np.float64), tolerance)
    return model
