"""What `torch.save` writes: a pickle, and the flat storages that its tensors are views of."""

import io
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.spec import Array
from blobgraph.io.pickles import Name, Reference, parse
from blobgraph.io.unpickling import Allowance, Rebuilder
from blobgraph.proto.tensors import from_bfloat16

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C

_BFLOAT16 = ("torch.BFloat16Storage", "torch.bfloat16")
_DTYPES = dict.fromkeys(_BFLOAT16, "u2") | {
    "torch.DoubleStorage": "f8",
    "torch.FloatStorage": "f4",
    "torch.HalfStorage": "f2",
    "torch.LongStorage": "i8",
    "torch.IntStorage": "i4",
    "torch.ShortStorage": "i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "b1",
    "torch.ComplexFloatStorage": "c8",
    "torch.ComplexDoubleStorage": "c16",
    "torch.storage.UntypedStorage": "u1",
    "torch.uint16": "u2",
    "torch.uint32": "u4",
    "torch.uint64": "u8",
}


def pickle_in(archive: zipfile.ZipFile) -> str | None:
    """The name of the pickle, if this is an archive of PyTorch's."""
    names = (name for name in archive.namelist() if name.count("/") == 1)
    return next((name for name in names if name.endswith("/data.pkl")), None)


def read_archive(archive: zipfile.ZipFile, pickle_name: str, allowance: Allowance) -> Any:
    """The object in a file of PyTorch 1.6 or later."""
    folder, names = pickle_name.removesuffix("data.pkl"), set(archive.namelist())
    require(
        folder + "constants.pkl" not in names,
        "It is a TorchScript program. Save the model's state_dict() instead.",
    )

    def read(name: str) -> bytes:
        require(folder + name in names, f'It lacks the part "{name:.80}".')
        member = archive.getinfo(folder + name)
        allowance.spend(member.file_size)
        with archive.open(member) as stream:
            return stream.read(member.file_size)

    is_big_endian = folder + "byteorder" in names and read("byteorder") == b"big"
    root, _ = parse(io.BytesIO(read("data.pkl")))
    return _rebuild(root, lambda key: read(f"data/{key}"), ">" if is_big_endian else "<", allowance)


def read_legacy(stream: io.BytesIO, allowance: Allowance) -> Any:
    """The object in an older file, whose magic number has been read."""
    parse(stream), parse(stream)  # the version, and a description of the machine
    root, references = parse(stream)
    keys, _ = parse(stream)
    kinds = {key: kind for kind, key, *_ in filter(None, map(_storage_key, references))}
    require(isinstance(keys, list), "Its list of tensors is damaged.")
    data, at, parts = memoryview(stream.getvalue()), stream.tell(), {}
    for key in keys:
        require(isinstance(key, str) and key in kinds, "Its list of tensors is damaged.")
        count = int.from_bytes(data[at : at + 8], "little")
        start, at = at + 8, at + 8 + count * np.dtype(_dtype(kinds[key])).itemsize
        require(at <= len(data), "It is cut short or damaged.")
        parts[key] = data[start:at]
    require(len(parts) == len(kinds), "Its list of tensors is damaged.")
    return _rebuild(root, parts.__getitem__, "<", allowance)


def _rebuild(root: Any, read: Callable[[str], Any], byte_order: str, allowance: Allowance) -> Any:
    storages: dict[tuple[str, str], Array] = {}

    def storage(reference: Reference, dtype_name: str) -> Array:
        found = _storage_key(reference)
        if found is None:
            raise Error("A tensor's reference to its data is damaged.")
        kind, key, offset = dtype_name or found[0], found[1], found[2]
        if (kind, key) not in storages:
            raw, dtype = read(key), np.dtype(byte_order + _dtype(kind))
            allowance.spend(2 * len(raw))
            flat = np.frombuffer(raw, dtype, len(raw) // dtype.itemsize)
            is_bfloat16 = kind in _BFLOAT16
            storages[kind, key] = (
                from_bfloat16(flat.astype("<u2").tobytes()) if is_bfloat16 else flat
            )
        return storages[kind, key][offset:]

    return Rebuilder(allowance, storage).value(root)


def _storage_key(reference: Reference) -> tuple[str, str, int] | None:
    """The storage's class and key, and where in it this view of it starts."""
    match reference.key:
        case ("storage", Name(kind), str(key), _, _, (_, int(offset), _)) if offset >= 0:
            return kind, key, offset
        case ("storage", Name(kind), str(key), _, _) | (
            "storage",
            Name(kind),
            str(key),
            _,
            _,
            None,
        ):
            return kind, key, 0
    return None


def _dtype(kind: str) -> str:
    code = _DTYPES.get(kind.replace("torch.cuda.", "torch."))
    if code is None:
        raise Error(f"It holds tensors of {kind:.80}, which NumPy lacks.")
    return code
