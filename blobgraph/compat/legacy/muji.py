"""Sums across the GPUs of one process."""

from collections.abc import Sequence

from blobgraph.core import BlobReference, DeviceOption, Net
from blobgraph.errors import require
from blobgraph.proto import caffe2_pb2
from blobgraph.train.replicas.group import allreduce

__all__ = ["Allreduce", "OnCPU", "OnGPU"]


def OnGPU(gpu_id: int) -> caffe2_pb2.DeviceOption:
    return DeviceOption(caffe2_pb2.CUDA, gpu_id)


def OnCPU() -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)


def Allreduce(
    net: Net,
    blobs: Sequence[str | BlobReference],
    reduced_affix: str = "_reduced",
    gpu_indices: Sequence[int] | None = None,
) -> tuple[BlobReference, ...]:
    """The sum of the blobs, once on each blob's GPU, under that blob's name and the affix."""
    gpus = range(len(blobs)) if gpu_indices is None else gpu_indices
    require(
        len(gpus) == len(blobs) > 0,
        f"Allreduce needs a GPU for each blob, but got {len(gpus)} for {len(blobs)}.",
    )
    totals = [blob + reduced_affix for blob in blobs]
    return allreduce(net, blobs, totals, [OnGPU(gpu) for gpu in gpus])
