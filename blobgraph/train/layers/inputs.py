"""Layers that read batches from a database."""

from collections.abc import Sequence
from typing import Any

from blobgraph.graph.reference import BlobName, BlobNames, BlobReference
from blobgraph.train.arg_scopes import layer, layer_of
from blobgraph.train.layers.common import Name
from blobgraph.train.model import ModelHelper


@layer
def db_input(
    model: ModelHelper, blobs_out: BlobNames, batch_size: int, db: str, db_type: str
) -> Any:
    """Batches from a database of TensorProtos, with one blob for each tensor of a record."""
    return model.TensorProtosDBInput([], blobs_out, batch_size, db, db_type)


@layer_of("ImageInput")
def image_input(
    model: ModelHelper,
    blob_in: BlobNames,
    blob_out: Sequence[Name],
    order: str = "NCHW",
    use_gpu_transform: bool = False,
    **kwargs: Any,
) -> tuple[BlobReference, ...]:
    """Batches of images in the given order, and their labels, from the reader `blob_in`."""
    if order == "NCHW" and use_gpu_transform:
        kwargs["use_gpu_transform"] = 1  # The operator then gives NCHW itself.
    elif order == "NCHW":
        outputs: list[BlobName] = [blob_out[0] + "_nhwc", *blob_out[1:]]
        images, *others = model.net.ImageInput(blob_in, outputs, **kwargs)
        return model.net.NHWC2NCHW(images, blob_out[0]), *others
    return tuple(model.net.ImageInput(blob_in, blob_out, **kwargs))
