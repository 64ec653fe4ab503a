"""Training copies of one model, each on its own part of the batch."""

from blobgraph.train.replicas.building import Parallelize, Parallelize_CPU, Parallelize_GPU
from blobgraph.train.replicas.group import stripBlobName
from blobgraph.train.replicas.ranks import Ranks, world
from blobgraph.train.replicas.running import (
    AddBlobSync,
    CreateNet,
    ExtractPredictorNet,
    FinalizeAfterCheckpoint,
    GetCheckpointParams,
    GetLearningRateBlobNames,
    OptimizeGradientMemory,
    RunInitNet,
    RunNet,
)

__all__ = [
    "AddBlobSync",
    "CreateNet",
    "ExtractPredictorNet",
    "FinalizeAfterCheckpoint",
    "GetCheckpointParams",
    "GetLearningRateBlobNames",
    "OptimizeGradientMemory",
    "Parallelize",
    "Parallelize_CPU",
    "Parallelize_GPU",
    "Ranks",
    "RunInitNet",
    "RunNet",
    "stripBlobName",
    "world",
]
