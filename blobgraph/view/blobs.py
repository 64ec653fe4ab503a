"""A workspace as a table."""

import numpy as np

from blobgraph.graph.displays import Display
from blobgraph.graph.spec import OPAQUE, Array
from blobgraph.proto.dtypes import is_float
from blobgraph.runtime.tensor import Blob
from blobgraph.runtime.workspace import Workspace
from blobgraph.view.tables import Table, counted, display_of, scaled

_COLUMNS = ("blob", "shape", "dtype", "device", ">min", ">max", ">NaNs", ">infinities")


def blob_table(workspace: Workspace) -> Display:
    """The range is that of the finite values."""
    table, nbytes = Table(_COLUMNS), 0
    for name in workspace.Blobs():
        blob = workspace.blob(name)
        cells = [name, *_facts(blob)]
        cells += [""] * (len(_COLUMNS) - len(cells))
        table.add(*cells, is_alarming=any(cells[-2:]))
        nbytes += blob.tensor.form.spec.nbytes if blob.tensor else 0
    total = f"{counted(len(table.rows), 'blob')}, {scaled(nbytes, 'B', 1024)}"
    if flawed := sum(row.is_alarming for row in table.rows):
        total += f"; {flawed} with NaNs or infinities"
    return display_of(table, total) if table.rows else display_of("The workspace has no blobs.")


def _facts(blob: Blob) -> list[str]:
    if blob.tensor is None:
        return [f'(not kept by "{blob.dropped_by}")' if blob.dropped_by else "(empty)"]
    spec, device, _ = blob.tensor.form
    if spec == OPAQUE:
        return ["", type(blob.read()).__name__]
    if spec.dtype.hasobject:
        return [str(list(spec.shape)), "string", device.kind]
    dtype, values = spec.dtype.name, blob.read()
    if spec.quantization:
        dtype, values = f"{dtype} ({spec.quantization})", values.real_values()
    return [str(list(spec.shape)), dtype, device.kind, *_range_and_flaws(values)]


def _range_and_flaws(values: Array) -> list[str]:
    if not is_float(values.dtype):
        return [str(values.min()), str(values.max())] if values.size else []
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    extremes = [f"{finite.min():.4g}", f"{finite.max():.4g}"] if finite.size else ["", ""]
    nans = int(np.isnan(values).sum())
    return [*extremes, *(f"{n:,}" if n else "" for n in (nans, values.size - finite.size - nans))]
