"""Reading and filling the maps of a `MetaNetDef`. A key that is not there gives None."""

from collections.abc import Iterable
from typing import Any

from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.proto.caffe2_pb2 import Argument, NetDef, PlanDef
from blobgraph.proto.metanet_pb2 import MetaNetDef
from blobgraph.proto.predictor_consts_pb2 import PredictorConsts
from blobgraph.proto.reading import as_message

predictor_constants = PredictorConsts()


def get_comp_name(string: str, name: str | None) -> str:
    """The key for one of several models in a file."""
    return f"{string}_{name}" if name else string


def _lookup(entries: Iterable[Any], key: str) -> Any:
    return next((entry.value for entry in entries if entry.key == key), None)


def GetNet(meta_net_def: MetaNetDef, key: str) -> NetDef | None:
    net: NetDef | None = _lookup(meta_net_def.nets, key)
    return net


def GetPlan(meta_net_def: MetaNetDef, key: str) -> PlanDef | None:
    plan: PlanDef | None = _lookup(meta_net_def.plans, key)
    return plan


def GetBlobs(meta_net_def: MetaNetDef, key: str) -> list[str]:
    return list(_lookup(meta_net_def.blobs, key) or ())


def GetBlobsByTypePrefix(meta_net_def: MetaNetDef, blob_type_prefix: str) -> list[str]:
    fitting = (entry for entry in meta_net_def.blobs if entry.key.startswith(blob_type_prefix))
    return list(dict.fromkeys(name for entry in fitting for name in entry.value))


def GetApplicationSpecificInfo(meta_net_def: MetaNetDef, key: str) -> str | None:
    info: str | None = _lookup(meta_net_def.applicationSpecificInfo, key)
    return info


def GetArgumentByName(net_def: NetDef, arg_name: str) -> Argument | None:
    return next((argument for argument in net_def.arg if argument.name == arg_name), None)


def AddBlobs(meta_net_def: MetaNetDef, blob_name: str, blob_def: Iterable[BlobName]) -> None:
    """Add blobs to the list whose key is `blob_name`."""
    _blob_list(meta_net_def, blob_name).extend(_names(blob_def))


def ReplaceBlobs(meta_net_def: MetaNetDef, blob_name: str, blob_def: Iterable[BlobName]) -> None:
    _blob_list(meta_net_def, blob_name)[:] = _names(blob_def)


def _names(blobs: Iterable[BlobName]) -> list[str]:
    return [blob_name(blob) for blob in blobs]


def _blob_list(meta_net_def: MetaNetDef, key: str) -> Any:
    names = _lookup(meta_net_def.blobs, key)
    return meta_net_def.blobs.add(key=key).value if names is None else names


def AddNet(meta_net_def: MetaNetDef, net_name: str, net_def: Net | NetDef) -> None:
    meta_net_def.nets.add(key=net_name).value.CopyFrom(as_message(NetDef, net_def))


def AddPlan(meta_net_def: MetaNetDef, plan_name: str, plan_def: PlanDef) -> None:
    meta_net_def.plans.add(key=plan_name).value.CopyFrom(as_message(PlanDef, plan_def))


def set_model_info(
    meta_net_def: MetaNetDef, project_str: str, model_class_str: str, version: str | int
) -> None:
    info = meta_net_def.modelInfo
    info.project, info.modelClass, info.version = project_str, model_class_str, str(version)
