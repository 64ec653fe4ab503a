"""The ways into the importer. It needs the package onnx, and so loads only when it is used."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from blobgraph.files import PathLike
from blobgraph.graph.spec import Array
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.dtypes import DATA_TYPES

if TYPE_CHECKING:
    from blobgraph.io.onnx.importer.files import ModelSource
    from blobgraph.io.onnx.importer.translator import Imported


def import_onnx(model: "ModelSource") -> tuple[NetDef, NetDef]:
    """An init net and a predict net, for an ONNX file, its contents or an `onnx.ModelProto`.

    The predict net's blobs have the model's names. One error names all nodes that are not
    supported. External data is read only from inside the file's folder.
    """
    imported = read_onnx(model)
    return init_net_for(imported.weights, f"{imported.net.name}_init"), imported.net


def is_onnx(path: object) -> bool:
    """Whether this names an ONNX file. Those have no signature, so its suffix has to tell."""
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == ".onnx"


def read_initializers(path: PathLike) -> dict[str, Array]:
    """Even of a model whose nodes cannot be imported."""
    from blobgraph.io.onnx.importer.files import read_model, read_tensor

    model, storage = read_model(path)
    arrays = ((each.name, read_tensor(each, storage)) for each in model.graph.initializer)
    return {name: x.astype(x.dtype if x.dtype.isbuiltin == 1 else np.float32) for name, x in arrays}


def read_onnx(model: "ModelSource") -> "Imported":
    """The predict net and its weights, without the copy that an init net would be."""
    from blobgraph.io.onnx.importer.translator import translate

    return translate(model)


def init_net_for(weights: Mapping[str, Array], name: str) -> NetDef:
    net = NetDef(name=name, external_output=weights)
    for blob, array in weights.items():
        kind = "GivenTensorStringFill" if array.dtype.hasobject else "RawTensorFill"
        op = net.op.add(type=kind, output=[blob], arg=[make_argument("shape", array.shape)])
        if array.dtype.hasobject:
            op.arg.append(make_argument("values", array))
        else:
            op.arg.append(make_argument("dtype", DATA_TYPES[array.dtype]))
            op.arg.add(
                name="data", s=array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
            )
    return net
