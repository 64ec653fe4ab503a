"""Making records, comparing them, and moving them into and out of a workspace."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from blobgraph.compat.legacy.schema.fields import (
    FIELD_SEPARATOR,
    Field,
    List,
    ListWithEvicted,
    Metadata,
    Scalar,
    SomeField,
    Struct,
    Tuple,
)
from blobgraph.errors import require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobReference
from blobgraph.graph.scope import ScopedName
from blobgraph.graph.spec import DType
from blobgraph.proto.dtypes import DATA_TYPES, TENSOR_TYPES, DataType, to_dtype
from blobgraph.runtime.current import current
from blobgraph.runtime.workspace import Workspace


def from_blob_list(
    schema: SomeField, values: Iterable[Any], throw_on_type_mismatch: bool = False
) -> SomeField:
    """A record of this schema, with a blob or an array for each column."""
    return schema.with_blobs(values, throw_on_type_mismatch)


def from_column_list(
    col_names: Sequence[str],
    col_types: Sequence[Any] | None = None,
    col_blobs: Sequence[Any] | None = None,
    col_metadata: Sequence[Metadata | None] | None = None,
) -> Field:
    """The record whose `field_names` are these, in any order."""
    lists = [
        [None] * len(col_names) if x is None else x for x in (col_types, col_blobs, col_metadata)
    ]
    require(all(len(x) == len(col_names) for x in lists), "Each list needs an entry for each name.")
    return _tree([(name, Scalar(*rest)) for name, *rest in zip(col_names, *lists)])


def _tree(columns: Sequence[tuple[str, Scalar]]) -> Field:
    if len(columns) == 1 and not columns[0][0]:
        return columns[0][1]
    branches = defaultdict(list)
    for path, scalar in columns:
        require(path, "A column's name is repeated, or is also the start of another's.")
        name, _, rest = path.partition(FIELD_SEPARATOR)
        branches[name].append((rest, scalar))
    children = {name: _tree(branch) for name, branch in branches.items()}
    if children.keys() == {"lengths", "values"}:
        return List(children["values"], children["lengths"])
    if children.keys() == {"lengths", "values", "_evicted_values"}:
        return ListWithEvicted(children["values"], children["lengths"], children["_evicted_values"])
    return Struct(*children.items())


def as_record(value: Any) -> Any:
    """A record from blobs or arrays, which may be nested in dicts, lists and lists of pairs."""
    if isinstance(value, Field):
        return value
    if isinstance(value, Mapping):
        return Struct(*((name, as_record(part)) for name, part in value.items()))
    if isinstance(value, list | tuple):
        if all(isinstance(p, tuple) and len(p) == 2 and isinstance(p[0], str) for p in value):
            return Struct(*((name, as_record(part)) for name, part in value))
        return Tuple(*map(as_record, value))
    return Scalar(blob=value)


def _references(record: Field) -> list[BlobReference]:
    blobs = record.field_blobs()
    for name, blob in zip(record.field_names(), blobs):
        require(isinstance(blob, BlobReference), f'Field "{name}" holds values, and not a blob.')
    return blobs


def NewRecord(net: Net, schema: SomeField) -> SomeField:
    """A record of this schema with unused blobs, which are named for its fields."""
    names = (ScopedName(name or "unnamed_scalar") for name in schema.field_names())
    return schema.with_blobs(map(net.NextBlob, names))


def FetchRecord(
    blob_record: SomeField, ws: Workspace | None = None, throw_on_type_mismatch: bool = False
) -> SomeField:
    """The record with arrays in place of its blobs."""
    arrays = (ws or current()).FetchBlobs(_references(blob_record))
    return blob_record.with_blobs(arrays, throw_on_type_mismatch)


def FeedRecord(
    blob_record: Field, arrays: Field | Iterable[Any], ws: Workspace | None = None
) -> None:
    """Feed the record's blobs from a list of arrays, or from a record of them."""
    given = arrays.field_blobs() if isinstance(arrays, Field) else list(arrays)
    blobs = _references(blob_record)
    require(len(given) == len(blobs), f"The record has {len(blobs)} blobs, not {len(given)}.")
    for blob, array in zip(blobs, given):
        (ws or current()).FeedBlob(blob, array)


def ConstRecord(net: Net, array_record: SomeField) -> SomeField:
    """A record of new blobs, which the net fills with this record's arrays."""
    record = NewRecord(net, array_record)
    for blob, array in zip(record.field_blobs(), array_record.field_blobs()):
        net.Const(array, blob)
    return record


def InitEmptyRecord(
    net: Net, schema_or_record: SomeField, enforce_types: bool = False
) -> SomeField:
    """Let the net fill a record's blobs with no rows. Unknown types are float, unless enforced."""
    given = schema_or_record
    record = given if given.has_blobs() else NewRecord(net, given)
    for blob, dtype in zip(_references(record), record.field_types()):
        is_guess = dtype.base.kind == "V" and not enforce_types
        data_type = None if is_guess else data_type_for_dtype(dtype)
        net.ConstantFill([], blob, shape=[0, *dtype.shape], dtype=data_type)
    return record


def attach_metadata_to_scalars(field: Field, metadata: Metadata) -> None:
    for scalar in field.all_scalars():
        scalar.set_metadata(metadata)


def is_schema_subset(schema: Field, original_schema: Field) -> bool:
    """Whether the original has columns of all the first one's names."""
    return set(schema.field_names()) <= set(original_schema.field_names())


def equal_schemas(
    schema: Field,
    original_schema: Field,
    check_field_names: bool = True,
    check_field_types: bool = True,
    check_field_metas: bool = False,
) -> bool:
    return (
        (not check_field_names or schema.field_names() == original_schema.field_names())
        and (not check_field_types or schema.field_types() == original_schema.field_types())
        and (not check_field_metas or schema.field_metadata() == original_schema.field_metadata())
    )


def schema_check(schema: Any, previous: Field | None = None) -> Any:
    """`as_record`, which refuses one that has other names or types than `previous`."""
    record = as_record(schema)
    require(
        previous is None or equal_schemas(record, previous), f"{record} is not like {previous}."
    )
    return record


def data_type_for_dtype(dtype: DType) -> int:
    """The `core.DataType` of a column's elements."""
    element = np.dtype(object) if dtype.base.kind in "SU" else dtype.base
    if element not in DATA_TYPES:
        raise TypeError(f"No tensor holds {dtype}.")
    return DATA_TYPES[element]


def dtype_for_core_type(core_type: int) -> type:
    """The reverse of `data_type_for_dtype`."""
    if core_type not in TENSOR_TYPES:
        raise TypeError(f"{core_type!r} is no core.DataType.")
    return str if core_type == DataType.STRING else to_dtype(core_type).type
