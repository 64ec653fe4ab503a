"""The nodes of a record. Their errors are the built-in ones that Caffe2's programs catch."""

import copy
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.reference import BlobReference
from blobgraph.graph.spec import DType

FIELD_SEPARATOR = ":"

SomeField = TypeVar("SomeField", bound="Field")


class FeatureSpec(typing.NamedTuple):
    """Notes on the features in a column, for the program's own use."""

    feature_type: Any = None
    feature_names: Any = None
    feature_ids: Any = None
    feature_is_request_only: Any = None
    desired_hash_size: Any = None
    feature_to_index: Any = None


class Metadata(typing.NamedTuple):
    """Notes on a column. Its integers, if it holds categories, are below `categorical_limit`."""

    categorical_limit: int | None = None
    expected_value: float | None = None
    feature_specs: FeatureSpec | None = None


class Field:
    """A tree whose leaves are Scalars. Two are equal if their names, types and metadata are."""

    def __init__(self, children: Mapping[str, "Field"]) -> None:
        self._children = dict(children)

    def _columns(self) -> Iterator[tuple[tuple[str, ...], "Scalar"]]:
        for name, child in self._children.items():
            yield from (((name, *path), scalar) for path, scalar in child._columns())

    def all_scalars(self) -> list["Scalar"]:
        """The leaves, in order."""
        return [scalar for _, scalar in self._columns()]

    def field_names(self) -> list[str]:
        """Each leaf's path, such as "ids:lengths"."""
        return [FIELD_SEPARATOR.join(path) for path, _ in self._columns()]

    def field_types(self) -> list[DType]:
        return [scalar.dtype for scalar in self.all_scalars()]

    def field_metadata(self) -> list[Metadata | None]:
        return [scalar.metadata for scalar in self.all_scalars()]

    def field_blobs(self) -> list[Any]:
        return [scalar.get() for scalar in self.all_scalars()]

    def has_blobs(self) -> bool:
        return all(scalar._blob is not None for scalar in self.all_scalars())

    def clone(self: SomeField, keep_blobs: bool = True) -> SomeField:
        """A copy of the tree, which shares the blobs or has none."""
        twin = copy.copy(self)
        twin._children = {name: child.clone(keep_blobs) for name, child in self._children.items()}
        return twin

    def clone_schema(self: SomeField) -> SomeField:
        return self.clone(keep_blobs=False)

    def with_blobs(self: SomeField, blobs: Iterable[Any], must_fit: bool = False) -> SomeField:
        """A copy with these blobs or arrays in its leaves; see `Scalar.set_value`."""
        record, values = self.clone_schema(), list(blobs)
        scalars = record.all_scalars()
        require(
            len(values) == len(scalars),
            f"The record has the fields {self.field_names()}, but got {len(values)} values.",
        )
        for scalar, value in zip(scalars, values):
            scalar.set_value(value, must_fit)
        return record

    def _find(self, path: str) -> "Field | None":
        name, _, rest = path.partition(FIELD_SEPARATOR)
        child = self._children.get(name)
        return child._find(rest) if child is not None and rest else child

    def __getitem__(self, path: Any) -> Any:
        if (field := self._find(path)) is None:
            raise KeyError(f'There is no field "{path}" among {self.field_names()}.')
        return field

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Field) and (
            (self.field_names(), self.field_types(), self.field_metadata())
            == (other.field_names(), other.field_types(), other.field_metadata())
        )

    def __repr__(self) -> str:
        parts = (f"{name}={child!r}" for name, child in self._children.items())
        return f"{type(self).__name__}({', '.join(parts)})"


class Scalar(Field):
    """One column. `dtype` may be a pair of a type and the shape of a row, or None if unknown."""

    def __init__(
        self, dtype: Any = None, blob: Any = None, metadata: Metadata | None = None
    ) -> None:
        super().__init__({})
        self.metadata: Metadata | None = None
        self.set(dtype, blob, metadata)

    def _columns(self) -> Iterator[tuple[tuple[str, ...], "Scalar"]]:
        yield (), self

    def set(
        self,
        dtype: Any = None,
        blob: Any = None,
        metadata: Metadata | None = None,
        unsafe: bool = False,
    ) -> None:
        """Replace the type and the blob, and the metadata if there is any."""
        self.set_type(dtype)
        self.set_value(blob)
        self.set_metadata(metadata or self.metadata)

    def set_type(self, dtype: Any) -> None:
        if isinstance(dtype, tuple):
            element, shape = dtype
            if element is np.void:
                raise TypeError("A column of an unknown type has no shape. Give it a type.")
            dtype = element, tuple(np.atleast_1d(shape).tolist())
        self.dtype: DType = np.dtype(np.void if dtype is None else dtype)

    def set_value(
        self, blob: Any, throw_on_type_mismatch: bool = False, unsafe: bool = False
    ) -> None:
        """Take a BlobReference, or values, which are converted to the column's type."""
        if isinstance(blob, str):
            raise ValueError(f'Is "{blob}" a blob or a value? Use core.BlobReference or np.array.')
        if blob is None or isinstance(blob, BlobReference):
            self._blob: Any = blob
            return
        values, element = np.asarray(blob), self.dtype.base
        if element.kind != "V":
            require(
                not (throw_on_type_mismatch and isinstance(blob, np.ndarray))
                or values.dtype == element,
                f"The column holds {element}, but got {values.dtype}.",
            )
            values = values.astype(element, copy=False)
            if not isinstance(blob, np.ndarray):
                values = (
                    np.atleast_1d(values) if values.size else values.reshape(0, *self.dtype.shape)
                )
        self._blob = values

    def set_metadata(self, value: Metadata | None) -> None:
        require(
            value is None or value.categorical_limit is None or self.dtype.base.kind in "iuV",
            f"Only a column of integers has a categorical_limit, and this one holds {self.dtype}.",
        )
        self.metadata = value

    def field_type(self) -> DType:
        return self.dtype

    def get(self) -> Any:
        """The blob or array. Calling the Scalar does the same."""
        require(self._blob is not None, "This field has no blob yet. Use schema.NewRecord.")
        return self._blob

    __call__ = get

    def clone(self, keep_blobs: bool = True) -> "Scalar":
        twin = copy.copy(self)
        twin._blob = self._blob if keep_blobs else None
        return twin

    def __repr__(self) -> str:
        return f"Scalar({self.dtype!r}, {self._blob!r}, {self.metadata!r})"


def as_field(given: Any) -> Field:
    """A copy of a field; or a Scalar of a type, a BlobReference or an array."""
    if isinstance(given, Field):
        return given.clone()
    return Scalar(blob=given) if isinstance(given, BlobReference | np.ndarray) else Scalar(given)


class Struct(Field):
    """Fields by name, from pairs of both. A name such as "a:b" makes a nested Struct.

    A field is an attribute, and an item by its path or position. Several keys give a Struct.
    """

    def __init__(self, *fields: tuple[str, Any]) -> None:
        children: dict[str, Field] = {}
        for path, given in fields:
            name, _, rest = path.partition(FIELD_SEPARATOR)
            if not name or name == "lengths":
                raise ValueError(f'A field of a Struct cannot be called "{name}".')
            field, known = Struct((rest, given)) if rest else as_field(given), children.get(name)
            if known is None:
                children[name] = field
            elif isinstance(known, Struct) and isinstance(field, Struct):
                children[name] = known + field
            else:
                raise ValueError(f'The Struct has two fields called "{name}".')
        super().__init__(children)

    @property
    def fields(self) -> dict[str, Field]:
        return self._children

    def get_children(self) -> list[tuple[str, Field]]:
        return list(self._children.items())

    def get(self, item: str, default_value: Any = None) -> Any:
        return self._children.get(item, default_value)

    def with_field(self, name: str, field: Field) -> "Struct":
        """A copy with one more field."""
        return self + Struct((name, field))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list | tuple):
            return Struct(*((self._path_of(one), self[one]) for one in key))
        return super().__getitem__(self._path_of(key))

    def _path_of(self, key: int | str) -> str:
        return key if isinstance(key, str) else list(self._children)[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in vars(self).get("_children", ()):
            raise AttributeError(f'The Struct has no field "{name}".')
        return self._children[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if "_children" in vars(self) and not name.startswith("_"):
            raise TypeError(f'A Struct cannot be changed, so "{name}" cannot be set. Add two.')
        super().__setattr__(name, value)

    def __contains__(self, path: str) -> bool:
        return self._find(path) is not None

    def __len__(self) -> int:
        return len(self._children)

    def __add__(self, other: "Struct") -> "Struct":
        """The fields of both. Structs of the same name are joined in turn."""
        if not isinstance(other, Struct):
            return NotImplemented
        try:
            return Struct(*self.get_children(), *other.get_children())
        except ValueError as error:
            raise TypeError(str(error)) from None

    def __sub__(self, other: "Struct") -> "Struct":
        """The fields that the other lacks, at any depth."""
        if not isinstance(other, Struct):
            return NotImplemented
        kept = []
        for name, field in self.get_children():
            if (unwanted := other.get(name)) is None:
                kept.append((name, field))
            elif type(field) is not type(unwanted):
                raise TypeError(f'The fields "{name}" of the two Structs are of different kinds.')
            elif isinstance(field, Struct) and (rest := field - other[name]):
                kept.append((name, rest))
        return Struct(*kept)


class List(Field):
    """Any number of `items` for each row, with the column `lengths` to count them.

    If the items are a Struct, its fields are also attributes of the List.
    """

    def __init__(self, values: Any, lengths_blob: Any = None) -> None:
        is_field = isinstance(lengths_blob, Field)
        lengths = lengths_blob.clone() if is_field else Scalar(np.int32, lengths_blob)
        super().__init__({"lengths": lengths, "values": as_field(values)})

    def __getattr__(self, name: str) -> Any:
        children = vars(self).get("_children", {})
        items = children.get("values")
        if isinstance(items, Struct) and name in items.fields:
            return items[name]
        name = "values" if name in ("value", "items", "_items") else name
        if name not in children:
            raise AttributeError(f'The List has no field "{name}".')
        return children[name]


class ListWithEvicted(List):
    """A List with a further column of int64, `_evicted_values`."""

    def __init__(self, values: Any, lengths_blob: Any = None, evicted_values: Any = None) -> None:
        super().__init__(values, lengths_blob)
        is_field = isinstance(evicted_values, Field)
        evicted = evicted_values.clone() if is_field else Scalar(np.int64, evicted_values)
        self._children["_evicted_values"] = evicted


def Map(
    keys: Any,
    values: Any,
    keys_name: str = "keys",
    values_name: str = "values",
    lengths_blob: Any = None,
) -> List:
    """A List of pairs."""
    return List(Struct((keys_name, keys), (values_name, values)), lengths_blob)


def MapWithEvicted(
    keys: Any,
    values: Any,
    keys_name: str = "keys",
    values_name: str = "values",
    lengths_blob: Any = None,
    evicted_values: Any = None,
) -> ListWithEvicted:
    """A ListWithEvicted of pairs."""
    pairs = Struct((keys_name, keys), (values_name, values))
    return ListWithEvicted(pairs, lengths_blob, evicted_values)


def NamedTuple(name_prefix: str, *fields: Any) -> Struct:
    """A Struct whose fields are called `<name_prefix>_0` and so on."""
    return Struct(*((f"{name_prefix}_{index}", field) for index, field in enumerate(fields)))


def Tuple(*fields: Any) -> Struct:
    """A Struct whose fields are called `field_0` and so on."""
    return NamedTuple("field", *fields)


def RawTuple(num_fields: int, name_prefix: str = "field") -> Struct:
    """A NamedTuple of columns whose types are unknown."""
    return NamedTuple(name_prefix, *[None] * num_fields)
