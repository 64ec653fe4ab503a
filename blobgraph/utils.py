"""Converting between messages, files and arrays, and other small helpers."""

from blobgraph.compat.utilities import (
    NCHW2NHWC,
    NHWC2NCHW,
    ArgsToDict,
    CaffeBlobToNumpyArray,
    GetGPUMemoryUsageStats,
    MakeArgument,
    debug,
)
from blobgraph.io.messages import (
    ConvertProtoToBinary,
    GetContentFromProto,
    GetContentFromProtoString,
    TryReadProtoWithClass,
)
from blobgraph.proto.tensors import Caffe2TensorToNumpyArray, NumpyArrayToCaffe2Tensor
from blobgraph.train.finetuning import load_trainable_model
from blobgraph.train.optimizers.iteration import (
    ITERATION_MUTEX_NAME,
    OPTIMIZER_ITERATION_NAME,
    BuildUniqueMutexIter,
)

__all__ = [
    "ITERATION_MUTEX_NAME",
    "NCHW2NHWC",
    "NHWC2NCHW",
    "OPTIMIZER_ITERATION_NAME",
    "ArgsToDict",
    "BuildUniqueMutexIter",
    "Caffe2TensorToNumpyArray",
    "CaffeBlobToNumpyArray",
    "ConvertProtoToBinary",
    "GetContentFromProto",
    "GetContentFromProtoString",
    "GetGPUMemoryUsageStats",
    "MakeArgument",
    "NumpyArrayToCaffe2Tensor",
    "TryReadProtoWithClass",
    "debug",
    "load_trainable_model",
]
