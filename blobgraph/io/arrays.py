"""Named arrays in safetensors and .npz files."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any, BinaryIO

import numpy as np

from blobgraph.errors import Error, import_extra, require
from blobgraph.graph.reference import blob_name
from blobgraph.graph.spec import Array, Int8Tensor, Spec
from blobgraph.proto.dtypes import is_bfloat16, kind_of
from blobgraph.proto.tensors import from_bfloat16
from blobgraph.runtime.feeding import as_host_value

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")

_SAFETENSORS_TYPES = {"BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}"
    for kind, sizes in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
}
_BROKEN_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, SyntaxError, TokenError)


def as_arrays(parameters: Mapping[Any, Any]) -> dict[str, Array]:
    require(
        isinstance(parameters, Mapping),
        f"Expected a dict of arrays by name, but got a {type(parameters).__name__}.",
    )
    return {blob_name(name): _numbers(str(name), x) for name, x in parameters.items()}


def _numbers(name: str, value: Any) -> Array:
    if isinstance(value, Int8Tensor):
        raise Error(f'"{name}" is an Int8 tensor, whose scale only the operator Save can store.')
    array = np.asarray(as_host_value(name, value), order="C")
    require(
        kind_of(array.dtype) in "fiub", f'"{name}" holds strings. Use the operator Save for it.'
    )
    return array


def in_numpys_dtype(array: Array) -> Array:
    """For a format that has no name for bfloat16, which float32 holds exactly."""
    return array.astype(np.float32) if is_bfloat16(array.dtype) else array


def read_safetensors(
    data: bytes, keep_bfloat16: bool = False
) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays and the metadata."""
    safetensors = import_extra("safetensors", "weights", "Reading safetensors")
    try:
        entries = dict(safetensors.deserialize(data))
    except safetensors.SafetensorError as error:
        raise Error(f"It is cut short or damaged ({error}).") from None
    arrays = {}
    for name, entry in sorted(entries.items()):
        kind, raw = entry["dtype"], entry["data"]
        require(kind in (*_SAFETENSORS_TYPES, "BF16"), f'"{name}" is {kind}, which NumPy lacks.')
        Spec(tuple(entry["shape"])).check_limits()
        flat = (
            from_bfloat16(raw, keep_bfloat16)
            if kind == "BF16"
            else np.frombuffer(raw, _SAFETENSORS_TYPES[kind])
        )
        arrays[name] = np.require(flat.reshape(entry["shape"]), requirements="W")
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return arrays, header.get("__metadata__") or {}


def write_safetensors(arrays: dict[str, Array], file: BinaryIO, metadata: dict[str, str]) -> None:
    require("__metadata__" not in arrays, 'safetensors reserves the name "__metadata__".')
    safetensors = import_extra("safetensors.numpy", "weights", "Writing safetensors")
    file.write(safetensors.save(arrays, metadata or None))


@contextmanager
def open_archive(file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    """A zip archive. Damage that shows while the block reads it becomes an `Error`."""
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                require(not member.flag_bits & 1, "It is encrypted.")
                require(
                    member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED),
                    "It is damaged, or compressed by another method than zip's usual one.",
                )
            yield archive
    except (*_BROKEN_ARCHIVE, NotImplementedError, OverflowError) as error:
        raise Error(f"It is cut short or damaged ({error!s:.200}).") from None


def read_npz(archive: zipfile.ZipFile) -> dict[str, Array]:
    arrays = {}
    for member in archive.infolist():
        name = member.filename
        require(name.endswith(".npy"), f'It is an archive, but "{name}" in it is no array.')
        with archive.open(member) as stream:
            arrays[name.removesuffix(".npy")] = _read_npy(stream, member)
    return arrays


def _read_npy(stream: IO[bytes], member: zipfile.ZipInfo) -> Array:
    """The header is checked first, since NumPy allocates whatever it claims."""
    npy = np.lib.format
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    require(not dtype.hasobject, f'"{member.filename}" is a pickle, which could run code.')
    Spec(shape, dtype).check_limits()
    size = math.prod(shape) * dtype.itemsize
    require(size <= member.file_size, f'"{member.filename}" is cut short.')
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def write_npz(arrays: dict[str, Array], file: BinaryIO, metadata: dict[str, str]) -> None:
    require(not metadata, "An .npz file has no place for metadata. Use safetensors.")
    # Not np.savez, which takes the names "file" and "allow_pickle" for its own arguments.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, in_numpys_dtype(array), allow_pickle=False)
