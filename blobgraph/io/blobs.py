"""Blobs as the records of a checkpoint: `BlobProto` messages, a large tensor in several."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from blobgraph.errors import Error, require
from blobgraph.graph.spec import INT32, UINT8, Array, Int8Tensor
from blobgraph.io.minidb import Record
from blobgraph.io.reader import DBReader
from blobgraph.proto.caffe2_pb2 import CPU, BlobProto, DBReaderProto, QTensorProto, TensorProto
from blobgraph.proto.reading import as_message
from blobgraph.proto.tensors import (
    NumpyArrayToCaffe2Tensor,
    flat_values,
    set_values,
    shaped,
    to_array,
)
from blobgraph.proto.wire import append_numbers, read_numbers

CHUNK_SIZE = 1_000_000

_CHUNK_MARK = "#%"
_TENSOR = "Tensor"
_INT8_DTYPES = {TensorProto.UINT8: UINT8, TensorProto.INT32: INT32}


class Storable(NamedTuple):
    """How a kind of blob that is no tensor is saved and loaded."""

    kind: type
    save: Callable[[Any], BlobProto]
    load: Callable[[BlobProto], Any]


def _save_reader(reader: DBReader) -> BlobProto:
    place = DBReaderProto(source=str(reader.source), db_type=reader.db_type)
    # Caffe2 has no field for these, and ignores a reader's tensor.
    progress = np.array([reader.num_shards, reader.shard_id, reader.position], np.int64)
    return BlobProto(content=place.SerializeToString(), tensor=NumpyArrayToCaffe2Tensor(progress))


def _load_reader(proto: BlobProto) -> DBReader:
    place = as_message(DBReaderProto, proto.content)
    progress = to_array(proto.tensor).tolist() if proto.HasField("tensor") else (1, 0, 0)
    num_shards, shard_id, position = progress
    reader = DBReader(place.db_type, place.source, num_shards, shard_id)
    reader.move_to(position)
    if key := place.key:
        reader.move_to_key(key.encode() if isinstance(key, str) else key)
    return reader


def _save_int8(tensor: Int8Tensor) -> BlobProto:
    data, scale, zero_point = tensor
    data_type = TensorProto.UINT8 if data.dtype == UINT8 else TensorProto.INT32
    proto = QTensorProto(dims=data.shape, data_type=data_type, scale=scale, bias=zero_point)
    proto.precision, proto.is_signed = 8, False  # Caffe2 writes these for int32 too
    append_numbers(proto, "data", data)
    return BlobProto(qtensor=proto)


def _load_int8(proto: BlobProto) -> Int8Tensor:
    stored = proto.qtensor
    require(stored.data_type in _INT8_DTYPES, "An Int8 tensor must hold uint8 or int32.")
    numbers, dtype = read_numbers(stored, "data"), _INT8_DTYPES[stored.data_type]
    data = shaped(numbers.astype(dtype), tuple(stored.dims))
    is_whole = np.array_equal(data.ravel(), numbers) and stored.bias.is_integer()
    require(is_whole, f"An Int8 tensor has values or a zero point that are no {dtype}.")
    with np.errstate(over="ignore"):
        tensor = Int8Tensor(data, float(np.float32(stored.scale)), int(stored.bias))
    tensor.spec.check_limits()
    return tensor


# By the name of the type in Caffe2. Operators add the kinds that they make.
STORABLE = {
    "std::string": Storable(bytes, lambda text: BlobProto(content=text), lambda p: p.content),
    "DBReader": Storable(DBReader, _save_reader, _load_reader),
    "Int8TensorCPU": Storable(Int8Tensor, _save_int8, _load_int8),
}


def to_records(
    name: str, value: object, chunk_size: int = CHUNK_SIZE, as_bfloat16: bool = False
) -> Iterator[Record]:
    """A blob's records. With a `chunk_size` of zero, a tensor stays in one piece."""
    require(name and _CHUNK_MARK not in name, f'A blob cannot be saved as "{name}". Rename it.')
    if not isinstance(value, np.ndarray):
        yield name.encode(), _object_to_proto(name, value).SerializeToString()
        return
    flat, end = value.reshape(-1), max(value.size, 1)
    for index, begin in enumerate(range(0, end, chunk_size or end)):
        chunk = flat[begin : begin + (chunk_size or end)]
        proto = BlobProto(name=name, type=_TENSOR, tensor=TensorProto(name=name, dims=value.shape))
        proto.tensor.device_detail.device_type = CPU
        proto.tensor.segment.begin, proto.tensor.segment.end = begin, begin + chunk.size
        set_values(proto.tensor, chunk, as_bfloat16)
        yield f"{name}{_CHUNK_MARK}{index}".encode(), proto.SerializeToString()


def _object_to_proto(name: str, value: object) -> BlobProto:
    for type_name, storable in STORABLE.items():
        if isinstance(value, storable.kind):
            proto = storable.save(value)
            proto.name, proto.type = name, type_name
            if proto.HasField("tensor"):
                proto.tensor.name = name
            if proto.HasField("qtensor"):
                proto.qtensor.name = name
            return proto
    raise Error(f'Blob "{name}" holds a {type(value).__name__}, which cannot be saved.')


class _Chunk(NamedTuple):
    begin: int
    dims: tuple[int, ...]
    values: Array


def name_of(key: bytes) -> str:
    """The name of the blob that a record belongs to."""
    return key.decode(errors="replace").partition(_CHUNK_MARK)[0]


def from_records(records: Iterable[tuple[str, bytes]]) -> dict[str, Any]:
    """The blobs in these records, each of which comes with its blob's name."""
    parts: dict[str, list[Any]] = defaultdict(list)
    name = ""
    try:
        for name, data in records:
            parts[name].append(_parse(name, data))
    except (DecodeError, TypeError, ValueError):
        raise Error(f'The record "{name}" is damaged, or is no saved blob.') from None
    return {name: _joined(name, parts.pop(name)) for name in list(parts)}


def _parse(name: str, data: bytes) -> Any:
    proto = BlobProto.FromString(data)
    if proto.type in STORABLE:
        try:
            return STORABLE[proto.type].load(proto)
        except Error as error:
            raise Error(f'"{name}" cannot be loaded. {error}') from None
    if not proto.type or not proto.HasField("tensor"):
        require(
            not proto.HasField("content"), f'"{name}" is a {proto.type}, which is not supported.'
        )
        raise Error(f'"{name}" is no saved blob. For samples, use TensorProtosDBInput.')
    require(proto.type == _TENSOR, f'"{name}" is a {proto.type}, which is not supported.')
    tensor = proto.tensor
    is_unwritten = tensor.data_type == TensorProto.UNDEFINED and not tensor.dims
    dims = (0,) if is_unwritten else tuple(tensor.dims)
    return _Chunk(tensor.segment.begin, dims, flat_values(tensor))


def _joined(name: str, parts: list[Any]) -> Any:
    if not all(isinstance(part, _Chunk) for part in parts):
        require(len(parts) == 1, f'It holds "{name}" more than once.')
        return parts[0]
    chunks: list[_Chunk] = sorted(parts, key=lambda chunk: chunk.begin)
    first, end = chunks[0], 0
    for chunk in chunks:
        is_alike = (chunk.dims, chunk.values.dtype) == (first.dims, first.values.dtype)
        require(is_alike and chunk.begin >= end, f'It holds "{name}" more than once.')
        require(chunk.begin == end, f'A part of "{name}" is missing.')
        end += chunk.values.size
    try:
        return shaped(np.concatenate([chunk.values for chunk in chunks]), first.dims)
    except Error as error:
        raise Error(f'"{name}" is cut short or damaged. {error}') from None
