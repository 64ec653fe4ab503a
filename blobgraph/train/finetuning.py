"""From an exported pair of nets back to a model that can be trained."""

from collections.abc import Collection

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobNames, BlobReference, as_list, blob_name
from blobgraph.graph.roles import Role, input_roles
from blobgraph.io.nets import NetSource, as_net
from blobgraph.io.onnx.loading import init_net_for, read_onnx
from blobgraph.proto.arguments import set_argument
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.dtypes import is_float
from blobgraph.runtime.placeholders import placeholders
from blobgraph.runtime.workspace import Workspace
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import ExternalInitializer, ParameterTags

_TAGS = {
    Role.WEIGHT: ParameterTags.WEIGHT,
    Role.TABLE: ParameterTags.WEIGHT,
    Role.BIAS: ParameterTags.BIAS,
}


def load_trainable_model(
    init_net: NetSource,
    predict_net: NetSource | None = None,
    *,
    name: str | None = None,
    inputs: BlobNames | None = None,
    frozen: BlobNames = (),
    freeze_batch_norm: bool = False,
    dropout: bool = True,
) -> ModelHelper:
    """A model for fine-tuning, from two files, their contents, or messages; or from one ONNX model.

    Add a loss, gradients and an optimizer to it. Its `param_init_net` gives the trained values.
    Every float that the init net fills and the net reads is trained, but for running statistics
    and those in `frozen`, which are computed parameters. The init net's placeholders for the data
    are left out; name the data in `inputs` if they are not recognized.

    SpatialBN and Dropout are switched to training. With `freeze_batch_norm` the former keeps to
    its stored statistics, which suits small batches, and without `dropout` the latter stays off.
    """
    if predict_net is None:
        net, weights, declared, parameters = read_onnx(init_net)
        init = init_net_for(weights, "init")
        inputs = [x.name for x in declared if x.name in input_roles(net)]
        frozen = [*as_list(frozen), *(weights.keys() - parameters) & input_roles(net).keys()]
    else:
        init, net = as_net(init_net), as_net(predict_net)
    roles = input_roles(net)
    require(roles, "The predict net reads no blobs. Are the two nets swapped?")
    filled = Workspace()
    filled.RunNetOnce(init)
    standing_in = placeholders(init, net)
    data = _data_of(roles, filled, standing_in) if inputs is None else _among(roles, inputs)
    fixed = _among(roles, frozen) | {blob for op in net.op for blob in op.output}

    model = ModelHelper(name or net.name or None)
    for blob, role in roles.items():
        if blob in data:
            continue
        if not filled.HasBlob(blob) or blob in standing_in:
            raise Error(f'The init net does not fill "{blob}". If it is data, list it in `inputs`.')
        spec = filled.blob(blob).contents().form.spec
        is_trained = is_float(spec.dtype) and role is not Role.STATISTIC and blob not in fixed
        tag = _TAGS.get(role) if is_trained else ParameterTags.COMPUTED_PARAM
        model.create_param(BlobReference(blob), spec.shape, ExternalInitializer(), tag)
    require(model.GetAllParams(""), "The init net fills none of the blobs that the net reads.")

    _adopt(model.param_init_net, init)
    _drop_fills(model.param_init_net.Proto(), data)
    _adopt(model.net, net)
    _switch_modes(model.net, {"SpatialBN": not freeze_batch_norm, "Dropout": dropout})
    return model


def _among(roles: dict[str, Role], blobs: BlobNames) -> set[str]:
    names = {blob_name(blob) for blob in as_list(blobs)}
    for name in names - roles.keys():
        raise Error(f'The predict net has no input "{name}".{did_you_mean(name, roles)}')
    return names


def _data_of(roles: dict[str, Role], filled: Workspace, standing_in: set[str]) -> set[str]:
    """The inputs that the init net leaves out, or fills with a placeholder."""
    candidates = [name for name, role in roles.items() if role not in (Role.BIAS, Role.STATISTIC)]
    data = {name for name in candidates if name in standing_in or not filled.HasBlob(name)}
    if data:
        return data
    # Other converters fill the data with zeros of its full shape, or with a sample.
    for index, (name, role) in enumerate(roles.items()):
        is_first, is_data = index == 0, role in (Role.DATA, Role.LABEL)
        if (is_first and is_data) or ((is_first or is_data) and not np.any(filled.FetchBlob(name))):
            data.add(name)
    require(data, "The init net fills every blob that the net reads. Name the data in `inputs`.")
    return data


def _adopt(net: Net, source: NetDef) -> None:
    name = net.Name()
    net.Proto().CopyFrom(source)
    net.Proto().name = name


def _drop_fills(init: NetDef, data: Collection[str]) -> None:
    read = {name for op in init.op for name in op.input}
    for index, op in reversed(list(enumerate(init.op))):
        if op.output and all(name in data and name not in read for name in op.output):
            del init.op[index]
    init.external_output[:] = [name for name in init.external_output if name not in data]


def _switch_modes(net: Net, trains: dict[str, bool]) -> None:
    proto = net.Proto()
    proto.external_input.extend([n for n in input_roles(proto) if n not in proto.external_input])
    taken = net.UsedBlobNames()

    def fresh(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    for op in proto.op:
        if op.type not in trains or not op.output:
            continue
        set_argument(op, "is_test", not trains[op.type])
        y = op.output[0]
        if op.type == "Dropout":
            if trains[op.type] and not op.output[1:]:
                op.output.append(fresh(f"_{y}_mask"))
        elif not trains[op.type]:
            del op.output[1:]
        elif not op.output[1:]:
            _check_statistics(op, proto)
            op.output[1:] = [*op.input[3:5], fresh(f"{y}_sm"), fresh(f"{y}_siv")]


def _check_statistics(norm: OperatorDef, net: NetDef) -> None:
    """Training overwrites them, so nothing may take them for anything else."""
    for place, blob in enumerate(norm.input[3:5], 3):
        uses = {(op.type, at) for op in net.op for at, name in enumerate(op.input) if name == blob}
        require(
            uses == {(norm.type, place)},
            f'"{blob}" holds running statistics, but the net also uses it for something else. '
            "Pass freeze_batch_norm=True.",
        )
