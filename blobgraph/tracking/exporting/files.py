"""Writing a whole tracker."""

from pathlib import Path

import numpy as np

from blobgraph import io
from blobgraph.files import PathLike, naming
from blobgraph.io.onnx import export_onnx
from blobgraph.ops import Array
from blobgraph.predictor.mobile_exporter import add_tensor
from blobgraph.proto import caffe2_pb2
from blobgraph.tracking.exporting.whole import FRAME_SHAPE, WholeTracker
from blobgraph.tracking.model.trained import Model


def exported_files(path: PathLike) -> list[Path]:
    """Those that `export` writes."""
    target = Path(path)
    is_onnx = target.suffix.lower() == ".onnx"
    return [target] if is_onnx else [target / "init_net.pb", target / "predict_net.pb"]


def export(model: Model, path: PathLike) -> list[Path]:
    """Write a tracker that goes from frames to boxes without blobgraph, and return its files.

    A path that ends in .onnx gets an ONNX model. Any other is a folder, which gets Caffe2's
    init_net.pb and predict_net.pb.
    """
    whole, files = WholeTracker(model.settings), exported_files(path)
    weights = model.parameters() | whole.constants
    inputs: dict[str, Array] = {
        "frame": np.zeros(FRAME_SHAPE, np.uint8),
        "first_box": np.zeros(4, np.float32),
        "memory": np.zeros(whole.memory_shape, np.float32),
    }
    with naming("make the folder", files[0].parent):
        files[0].parent.mkdir(parents=True, exist_ok=True)
    if len(files) == 1:
        axes = {"frame": {0: "height", 1: "width"}}
        export_onnx(
            weights,
            whole.net,
            inputs,
            path,
            constants=list(weights),
            free_batch=False,
            free_axes=axes,
        )
        return files
    init_net, net = caffe2_pb2.NetDef(name="init"), whole.net.Proto()
    inputs["frame"] = inputs["frame"][:1, :1]  # the init net gives each input its type
    for name, array in (inputs | weights).items():
        add_tensor(init_net, name, array)
    net.external_input[:] = [*inputs, *weights]
    io.write_nets(dict(zip(files, (init_net, net))))
    return files
