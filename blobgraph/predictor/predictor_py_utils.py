"""The parts of an exported model's MetaNetDef."""

from blobgraph.compat.metanets import (
    AddBlobs,
    AddNet,
    AddPlan,
    GetApplicationSpecificInfo,
    GetArgumentByName,
    GetBlobs,
    GetBlobsByTypePrefix,
    GetNet,
    GetPlan,
    ReplaceBlobs,
    get_comp_name,
)
from blobgraph.compat.predictor_databases import create_predict_init_net, create_predict_net

__all__ = [
    "AddBlobs",
    "AddNet",
    "AddPlan",
    "GetApplicationSpecificInfo",
    "GetArgumentByName",
    "GetBlobs",
    "GetBlobsByTypePrefix",
    "GetNet",
    "GetPlan",
    "ReplaceBlobs",
    "create_predict_init_net",
    "create_predict_net",
    "get_comp_name",
]
