"""Writing a detector as an ONNX model, or as Caffe2's two nets."""

from pathlib import Path

import numpy as np

from blobgraph import utils
from blobgraph.detection.config import Config
from blobgraph.detection.detections import AnyDetector
from blobgraph.detection.detector import Detector
from blobgraph.detection.exported.convention import DATA, INFO, NOTE, Note
from blobgraph.detection.exported.whole_net import whole_net
from blobgraph.errors import Error, require
from blobgraph.files import PathLike, atomic_write, naming
from blobgraph.io import write_nets
from blobgraph.io.onnx import export_onnx
from blobgraph.ops import Array
from blobgraph.predictor.mobile_exporter import add_tensor
from blobgraph.proto import caffe2_pb2

_SHAPES = {DATA: (1, 3, 128, 192), INFO: (1, 3)}
_FREE_AXES = {DATA: {2: "height", 3: "width"}}


def files_of_export(path: PathLike) -> list[Path]:
    """What `export` writes for this path."""
    target = Path(path).expanduser()
    if target.suffix.lower() == ".onnx":
        return [target]
    require(
        target.is_dir() or target.suffix.lower() not in (".pb", ".pbtxt", ".pkl", ".safetensors"),
        f'Cannot export to "{path}". Name a file that ends in .onnx, or a folder for the two nets '
        "of a Caffe2 model.",
    )
    return [target / "init_net.pb", target / "predict_net.pb"]


def export(detector: AnyDetector, path: PathLike) -> None:
    """Write the whole detector as one model, which takes pictures of any size.

    A path that ends in .onnx gets an ONNX model. Any other is a folder, which gets Caffe2's
    `init_net.pb` and `predict_net.pb`. A setting that the format cannot follow is refused.
    """
    files = files_of_export(path)
    is_onnx = len(files) == 1
    if not isinstance(detector, Detector):
        raise Error("This model is exported already. Give the weights that it was made from.")
    _refuse_settings(detector.config, is_onnx)
    note = Note.of(detector.config, detector.categories if detector.knows_categories else None)
    with naming("make the folder", files[0].parent):
        files[0].parent.mkdir(parents=True, exist_ok=True)
    (_write_onnx if is_onnx else _write_nets)(*whole_net(detector), note.text(), files)


def _refuse_settings(config: Config, is_onnx: bool) -> None:
    require(
        not config.takes_proposals,
        "A model with MODEL.FASTER_RCNN False cannot be exported, since it needs proposals.",
    )
    test, usual_clip = config.test, Config().bbox_xform_clip
    lacking = test.bbox_vote, test.bbox_aug, test.mask_aug, test.kps_aug, *[test.soft_nms] * is_onnx
    changes = {part.key("enabled"): "False" for part in lacking if part.enabled}
    if not np.isclose(config.bbox_xform_clip, usual_clip):
        changes["BBOX_XFORM_CLIP"] = f"{usual_clip:.6f}"
    if config.fpn.roi_canonical_scale % 1:
        changes["FPN.ROI_CANONICAL_SCALE"] = f"{config.fpn.roi_canonical_scale:.0f}"
    if changes:
        remedy = " ".join(f"--set {key} {value}" for key, value in changes.items())
        raise Error(
            f"{'An ONNX model' if is_onnx else 'A Caffe2 net'} cannot follow {', '.join(changes)}. "
            f"To export the detector with other results, add {remedy}"
        )


def _write_onnx(
    net: caffe2_pb2.NetDef, parameters: dict[str, Array], note: str, files: list[Path]
) -> None:
    model = export_onnx(
        parameters, net, _SHAPES, constants=list(parameters), free_batch=False, free_axes=_FREE_AXES
    )
    model.metadata_props.add(key=NOTE, value=note)
    with naming("write the model", files[0]), atomic_write(files[0]) as file:
        file.write(model.SerializeToString())


def _write_nets(
    net: caffe2_pb2.NetDef, parameters: dict[str, Array], note: str, files: list[Path]
) -> None:
    init_net = caffe2_pb2.NetDef(name=f"{net.name}_init")
    placeholders = dict.fromkeys(_SHAPES, np.zeros((1, 1), np.float32))  # for Caffe2's Predictor
    for name, array in (parameters | placeholders).items():
        add_tensor(init_net, name, array)
    net.arg.append(utils.MakeArgument(NOTE, note))
    write_nets(dict(zip(files, (init_net, net))))
