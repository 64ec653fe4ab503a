"""Exporting a model as one database, and loading it."""

from blobgraph.compat.metanets import predictor_constants, set_model_info
from blobgraph.compat.predictor_databases import (
    PredictorExportMeta,
    get_meta_net_def,
    load_from_db,
    prepare_prediction_net,
    save_to_db,
)

__all__ = [
    "PredictorExportMeta",
    "get_meta_net_def",
    "load_from_db",
    "predictor_constants",
    "prepare_prediction_net",
    "save_to_db",
    "set_model_info",
]
