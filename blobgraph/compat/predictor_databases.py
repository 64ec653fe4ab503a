"""A model as one database: its parameters, and a `MetaNetDef` with the nets that use them."""

import copy
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence

from blobgraph.compat.metanets import AddBlobs, AddNet, GetNet, get_comp_name
from blobgraph.compat.metanets import predictor_constants as keys
from blobgraph.errors import Error, did_you_mean, require, warn
from blobgraph.files import PathLike, naming
from blobgraph.graph.dataflow import all_operators
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, blob_name, distinct_names
from blobgraph.graph.roles import input_roles
from blobgraph.graph.scope import CurrentDeviceScope
from blobgraph.io.blobs import from_records, name_of, to_records
from blobgraph.io.databases import write_records
from blobgraph.io.exports import Blobs, blobs_to_store, value_of
from blobgraph.io.reader import DBReader
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import DeviceOption, NetDef
from blobgraph.proto.metanet_pb2 import MetaNetDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.current import current


class PredictorExportMeta:
    """What to export. The inputs and outputs start as zeros, of `shapes` or their present shape.

    `extra_init_net` runs whenever the predict net is prepared, and `global_init_net` once, after
    the parameters are loaded. `name` tells several models in one file apart.
    """

    def __init__(
        self,
        predict_net: Net | NetDef,
        parameters: Iterable[BlobName],
        inputs: Iterable[BlobName],
        outputs: Iterable[BlobName],
        shapes: Mapping[BlobName, Sequence[int]] | None = None,
        name: str = "",
        extra_init_net: Net | NetDef | None = None,
        global_init_net: Net | NetDef | None = None,
        net_type: str | None = None,
        num_workers: int | None = None,
        trainer_prefix: str | None = None,
    ) -> None:
        self.predict_net = as_message(NetDef, predict_net)
        self.parameters, self.inputs, self.outputs = map(
            distinct_names, (parameters, inputs, outputs)
        )
        for both in set(self.parameters) & set(self.inputs):
            raise Error(f'"{both}" is listed as a parameter and as an input. Keep it in one list.')
        self.shapes = {blob_name(blob): shape for blob, shape in (shapes or {}).items()}
        self.name, self.trainer_prefix = name, trainer_prefix
        self.extra_init_net, self.global_init_net = extra_init_net, global_init_net
        self.net_type, self.num_workers = net_type, num_workers

    def inputs_name(self) -> str:
        return get_comp_name(keys.INPUTS_BLOB_TYPE, self.name)

    def outputs_name(self) -> str:
        return get_comp_name(keys.OUTPUTS_BLOB_TYPE, self.name)

    def parameters_name(self) -> str:
        return get_comp_name(keys.PARAMETERS_BLOB_TYPE, self.name)

    def global_init_name(self) -> str:
        return get_comp_name(keys.GLOBAL_INIT_NET_TYPE, self.name)

    def predict_init_name(self) -> str:
        return get_comp_name(keys.PREDICT_INIT_NET_TYPE, self.name)

    def predict_net_name(self) -> str:
        return get_comp_name(keys.PREDICT_NET_TYPE, self.name)


def _optional(net: Net | NetDef | None) -> NetDef:
    return NetDef() if net is None else as_message(NetDef, net)


def _made_at_loading(meta: PredictorExportMeta) -> set[str]:
    init_ops = [*_optional(meta.extra_init_net).op, *_optional(meta.global_init_net).op]
    return {name for op in init_ops for name in op.output}


def _stored_blobs(meta: PredictorExportMeta, ws: Blobs) -> list[str]:
    given = _made_at_loading(meta).difference(meta.parameters).union(meta.inputs)
    return blobs_to_store(ws, meta.predict_net, meta.parameters, given)


def _with_known_outputs(meta: PredictorExportMeta) -> PredictorExportMeta:
    """A misspelt output would be made all the same, and hold zeros after every run.

    A training net's export is a checkpoint, and is worth having without that output.
    """
    ops = all_operators(meta.predict_net)
    blobs = {name for op in ops for name in (*op.input, *op.output)}
    blobs.update(meta.inputs, meta.parameters, _made_at_loading(meta))
    for name in sorted({*meta.outputs, *meta.shapes} - blobs):
        complaint = f'The predict net has no blob "{name}".{did_you_mean(name, blobs)}'
        require(any(op.is_gradient_op for op in meta.predict_net.op), complaint)
        warn(f"{complaint} It is left out of the export.")
    known = copy.copy(meta)
    known.outputs = [name for name in meta.outputs if name in blobs]
    return known


def create_predict_net(predictor_export_meta: PredictorExportMeta) -> NetDef:
    meta, net = predictor_export_meta, NetDef()
    net.CopyFrom(meta.predict_net)
    net.name = net.name or "predict"
    net.external_input[:] = distinct_names([*meta.inputs, *meta.parameters, *input_roles(net)])
    net.external_output[:] = meta.outputs
    net.MergeFrom(NetDef(type=meta.net_type, num_workers=meta.num_workers))
    return net


def create_predict_init_net(ws: Blobs, predictor_export_meta: PredictorExportMeta) -> NetDef:
    meta = predictor_export_meta
    blobs = [
        name for name in distinct_names(meta.inputs + meta.outputs) if name not in meta.parameters
    ]
    net = NetDef(name="predict-init", external_input=blobs)
    for name in blobs:
        shape = meta.shapes.get(name, getattr(value_of(ws, name), "shape", (0,)))
        arguments = {"shape": shape, "value": 0.0}
        fill = net.op.add(type="ConstantFill", name="", output=[name])
        fill.arg.extend(make_argument(*item) for item in arguments.items())
    net.op.extend(_optional(meta.extra_init_net).op)
    return net


def get_meta_net_def(
    predictor_export_meta: PredictorExportMeta, ws: Blobs | None = None, db_type: str | None = None
) -> MetaNetDef:
    """The nets and lists that `save_to_db` stores. They are the same for every `db_type`."""
    meta, ws = _with_known_outputs(predictor_export_meta), ws or current()
    stored, reader = _stored_blobs(meta, ws), [keys.PREDICTOR_DBREADER]
    loading = NetDef(name="global-init", external_input=reader, external_output=stored)
    if stored:
        loading.op.add(type="Load", name="", input=reader, output=stored)
    loading.op.extend(_optional(meta.global_init_net).op)
    result = MetaNetDef()
    AddNet(result, meta.predict_init_name(), create_predict_init_net(ws, meta))
    AddNet(result, meta.global_init_name(), loading)
    AddNet(result, meta.predict_net_name(), create_predict_net(meta))
    AddBlobs(result, meta.parameters_name(), stored)
    AddBlobs(result, meta.inputs_name(), meta.inputs)
    AddBlobs(result, meta.outputs_name(), meta.outputs)
    return result


def save_to_db(
    db_type: str,
    db_destination: PathLike,
    predictor_export_meta: PredictorExportMeta,
    use_ideep: bool = False,
) -> None:
    """Export a model from the current workspace. `use_ideep` makes no difference to the file."""
    ws, meta = current(), predictor_export_meta
    nets = get_meta_net_def(meta, ws).SerializeToString()
    tensors = {name: ws.blob(name).contents() for name in _stored_blobs(meta, ws)}
    records = (record for name, t in tensors.items() for record in to_records(name, t.read()))
    write_records(
        db_type, db_destination, itertools.chain(to_records(keys.META_NET_DEF, nets), records)
    )


def load_from_db(
    filename: PathLike, db_type: str, device_option: DeviceOption | None = None
) -> MetaNetDef:
    """An exported model's nets, on `device_option` or else on the present device scope's device.

    The workspace gets the reader that the global init net needs.
    """
    with naming("load a predictor from", filename):
        reader = DBReader(db_type, filename)
        named = ((name_of(key), data) for key, data in reader.all_records())
        wanted = itertools.islice((item for item in named if item[0] == keys.META_NET_DEF), 1)
        content = from_records(wanted).get(keys.META_NET_DEF)
        require(content, "It holds no nets. A checkpoint is read with the operator Load.")
        nets = as_message(MetaNetDef, content)
    current().blob(keys.PREDICTOR_DBREADER, create=True).store(reader, None)
    current().blob(keys.META_NET_DEF, create=True).store(content, None)
    if (device_option := device_option or CurrentDeviceScope()) is not None:
        for op in (op for entry in nets.nets for op in entry.value.op):
            op.device_option.CopyFrom(device_option)
    return nets


def prepare_prediction_net(
    filename: PathLike, db_type: str, device_option: DeviceOption | None = None
) -> Net:
    """Load an exported model into the current workspace, and return its net, already created."""
    nets = load_from_db(filename, db_type, device_option)
    found = [entry.key for entry in nets.nets if entry.key.startswith(keys.PREDICT_NET_TYPE)]
    require(
        keys.PREDICT_NET_TYPE in found or len(found) == 1,
        f'"{os.fspath(filename)}" holds the predict nets {found}. Choose one with load_from_db.',
    )
    suffix = min(found).removeprefix(keys.PREDICT_NET_TYPE)
    for key in (keys.GLOBAL_INIT_NET_TYPE, keys.PREDICT_INIT_NET_TYPE):
        current().RunNetOnce(_optional(GetNet(nets, key + suffix)))
    net = Net(_optional(GetNet(nets, keys.PREDICT_NET_TYPE + suffix)))
    current().CreateNet(net, input_blobs=list(input_roles(net.Proto())))
    return net
