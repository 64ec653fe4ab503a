"""What a Net carries beside its NetDef: records of its inputs and outputs, and attributes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from blobgraph.errors import Error, require
from blobgraph.graph.reference import BlobName, BlobReference, blob_name


class Record(Protocol):
    """A field of `caffe2.python.schema`."""

    def field_names(self) -> list[str]: ...

    def field_blobs(self) -> list[Any]: ...

    def has_blobs(self) -> bool: ...

    def with_blobs(self, blobs: Iterable[Any]) -> "Record": ...


class Records:
    if TYPE_CHECKING:  # Net has these

        def Name(self) -> str: ...

        def NextBlob(self, prefix: str = "") -> BlobReference: ...

        def BlobIsDefined(self, blob: BlobName) -> bool: ...

        def AddExternalInput(self, *inputs: BlobName) -> Any: ...

        def AddExternalOutput(self, *outputs: BlobName) -> None: ...

    def __init__(self) -> None:
        self._records: dict[str, Any] = {}
        self._attributes: dict[str, list[Any]] = defaultdict(list)

    def input_record(self) -> Any:
        """The record from `set_input_record`, or None."""
        return self._records.get("input")

    def output_record(self) -> Any:
        """The record from `set_output_record`, or None."""
        return self._records.get("output")

    def set_input_record(self, input_record: Record) -> Any:
        """Declare a record's blobs as external inputs. If it has none, they are named for it."""
        record = input_record
        if not record.has_blobs():
            names = (f"{self.Name()}/{name or 'unnamed_scalar'}" for name in record.field_names())
            record = record.with_blobs(map(self.NextBlob, names))
        self._set_record("input", record)
        self.AddExternalInput(*record.field_blobs())
        return record

    def set_output_record(self, record: Record) -> None:
        """Declare a record's blobs as external outputs."""
        self._set_record("output", record)
        self._declare_outputs(record)

    def AppendOutputRecordField(self, field_name: str, record: Record) -> None:
        """Add a field to the output record, which must be a Struct."""
        if "output" not in self._records:
            raise Error(f'Net "{self.Name()}" has no output record; call set_output_record first.')
        self._records["output"] = self._records["output"].with_field(field_name, record)
        self._declare_outputs(record)

    def _set_record(self, side: str, record: Record) -> None:
        known = self._records.get(side, record)
        require(
            [*map(blob_name, known.field_blobs())] == [*map(blob_name, record.field_blobs())],
            f'Net "{self.Name()}" already has another {side} record.',
        )
        self._records[side] = record

    def _declare_outputs(self, record: Record) -> None:
        blobs = record.field_blobs()
        self.AddExternalInput(*(blob for blob in blobs if not self.BlobIsDefined(blob)))
        self.AddExternalOutput(*blobs)

    def add_attribute(self, name: str, obj: Any) -> None:
        """Keep an object with the net and its clones. It is no part of the NetDef."""
        self._attributes[name].append(obj)

    def get_attributes(self, name: str) -> list[Any]:
        """The objects that were added under this name."""
        return list(self._attributes.get(name, ()))

    def _inherit(self, source: "Records", blob_remap: Mapping[Any, BlobName] | None) -> None:
        """Copy the attributes; and, unless `blob_remap` is None, the records."""
        self._attributes.update({name: list(objs) for name, objs in source._attributes.items()})
        if blob_remap is not None:
            for side, record in source._records.items():
                blobs = (BlobReference(blob_remap.get(b, b)) for b in record.field_blobs())
                self._records[side] = record.with_blobs(blobs)
