"""What may be fed, and how it is stored."""

from typing import Any

import numpy as np

from blobgraph.errors import Error
from blobgraph.graph.spec import Array
from blobgraph.proto.dtypes import DATA_TYPES


def as_blob_value(name: str, value: Any) -> Array | bytes:
    """An array of a supported dtype in native byte order, or the bytes of a lone string."""
    if isinstance(value, str | bytes):
        return _encoded(value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f'Blob "{name}" cannot hold {value!r:.80}: {error}') from None
    if array.dtype.kind in "OSU":
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise Error(f'Blob "{name}" takes numbers or strings, not {value!r:.80}.')
        return np.array([_encoded(item) for item in array.flat], object).reshape(array.shape)
    if array.dtype in DATA_TYPES:
        return array
    native = array.dtype.newbyteorder("=")
    if native not in DATA_TYPES:
        fix = "int64" if native.kind == "u" else "float32"
        raise Error(f'Blob "{name}" cannot hold {native}. Feed it with .astype(np.{fix}).')
    return array.astype(native)


def _encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else bytes(text)
