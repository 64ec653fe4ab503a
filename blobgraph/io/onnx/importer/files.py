"""Reading a model and its tensors."""

import mmap
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.checker import ValidationError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from blobgraph.errors import Error, require
from blobgraph.files import PathLike, guess_kind
from blobgraph.graph.spec import Array, DType, Spec
from blobgraph.proto.dtypes import DataType, to_dtype
from blobgraph.proto.wire import MAX_MESSAGE_BYTES, parse_around

ModelSource: TypeAlias = ModelProto | bytes | PathLike

_LEAST_LEFT_IN_PLACE = 1024  # bytes
_READING_ERRORS = KeyError, OSError, RuntimeError, TypeError, ValueError, ValidationError
_DATA_TYPES = {  # Caffe2 has the same names for them
    number: name
    for name, number in TensorProto.DataType.items()
    if number and hasattr(DataType, name)
}


class Storage(NamedTuple):
    """Where a model's tensors lie, if not in its message."""

    folder: Path | None = None
    raw_data: Mapping[str, memoryview] = {}
    """Of the large initializers, within the model's own file."""


def read_model(source: ModelSource) -> tuple[ModelProto, Storage]:
    """The model. Its weights stay in its files until they are asked for."""
    folder, raw_data = None, dict[str, memoryview]()
    if isinstance(source, ModelProto):
        model = source
    elif isinstance(source, bytes):
        model, raw_data = _parse(memoryview(source))
    elif isinstance(source, str | os.PathLike):
        path = Path(source).absolute()
        require(not path.exists() or (path.is_file() and path.stat().st_size), "It is empty.")
        with path.open("rb") as file:
            contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        (model, raw_data), folder = _parse(contents), path.parent
    else:
        raise Error(f"Expected a path, bytes or an onnx.ModelProto, not {source!r:.80}.")
    require(model.graph.output, "It holds no ONNX graph with outputs.")
    return model, Storage(folder, raw_data)


def _parse(data: memoryview) -> tuple[ModelProto, dict[str, memoryview]]:
    """Parsing it all would copy the weights."""
    require(len(data) <= MAX_MESSAGE_BYTES, "It is past the limit of 2 GiB for a message.")
    model, raw_data = ModelProto(), {}
    try:
        for graph in parse_around(model, data, "graph"):
            for initializer in parse_around(model.graph, graph, "initializer"):
                tensor = model.graph.initializer.add()
                for contents in parse_around(tensor, initializer, "raw_data"):
                    if len(contents) < _LEAST_LEFT_IN_PLACE:
                        tensor.raw_data = bytes(contents)
                    else:
                        require(tensor.name not in raw_data, f'It has "{tensor.name}" twice.')
                        raw_data[tensor.name] = contents
    except DecodeError:
        hint = guess_kind(bytes(data[:1024]))
        raise Error(f"It is no ONNX model, or is cut short.{hint}") from None
    return model, raw_data


def dtype_of(data_type: int) -> DType:
    if data_type not in _DATA_TYPES:
        names = {number: name for name, number in TensorProto.DataType.items()}
        raise Error(f"blobs cannot hold the data type {names.get(data_type, data_type)}")
    return to_dtype(_DATA_TYPES[data_type])


def read_tensor(tensor: TensorProto, storage: Storage) -> Array:
    folder, raw_data = storage
    try:
        Spec(tuple(tensor.dims)).check_limits()
        if uses_external_data(tensor):
            _check_location(ExternalDataInfo(tensor).location, folder)
            tensor = TensorProto.FromString(tensor.SerializeToString())  # loading fills it
        elif tensor.name in raw_data and not _holds_data(tensor):
            if tensor.data_type in _DATA_TYPES:
                dtype = dtype_of(tensor.data_type)
                flat = np.frombuffer(raw_data[tensor.name], dtype.newbyteorder("<"))
                return flat.astype(dtype, copy=False).reshape(tensor.dims)
            data, kind = bytes(raw_data[tensor.name]), tensor.data_type
            tensor = TensorProto(name=tensor.name, dims=tensor.dims, data_type=kind, raw_data=data)
        if tensor.data_type == TensorProto.STRING:
            return np.array(tensor.string_data[:], object).reshape(tensor.dims)
        return np.asarray(numpy_helper.to_array(tensor, str(folder)))
    except _READING_ERRORS as error:
        raise Error(f'The tensor "{tensor.name}" cannot be read: {error}') from None


def _holds_data(tensor: TensorProto) -> bool:
    return any(field.name.endswith("_data") for field, _ in tensor.ListFields())


def _check_location(location: str, folder: Path | None) -> None:
    if folder is None:
        raise Error(f'its data is in the file "{location}". Give the path of the model.')
    require(
        (folder / location).resolve().is_relative_to(folder.resolve()),
        f'its data is in "{location}", which lies outside the model\'s folder. Copy it in there.',
    )


class Weights(Mapping[str, Array]):
    """Arrays that are read when they are asked for, so that only one at a time is a copy."""

    def __init__(self) -> None:
        self.readers: dict[str, Callable[[], Array]] = {}

    def __getitem__(self, name: str) -> Array:
        return self.readers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)
