"""What `torch.save` writes: a pickle, and the flat storages that its tensors are views of."""

import copy
import io
import itertools
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.spec import Array
from blobgraph.io.pickles import Call, Name, Reference, parse
from blobgraph.io.unpickling import Allowance, Rebuilder
from blobgraph.proto.tensors import from_bfloat16

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C

_TAR_PARTS = ("storages", "tensors", "pickle")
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


def read_archive(
    archive: zipfile.ZipFile, pickle_name: str, allowance: Allowance, keep_bfloat16: bool
) -> Any:
    """The object in a file of PyTorch 1.6 or later."""
    folder, names = pickle_name.removesuffix("data.pkl"), set(archive.namelist())
    require(
        folder + "constants.pkl" not in names,
        "It is a TorchScript program. Save the model's state_dict() instead.",
    )

    # With `set_crc32_options(False)`, PyTorch writes zeros in place of all checksums.
    has_checksums = archive.getinfo(pickle_name).CRC != 0

    def read(name: str) -> bytes:
        require(folder + name in names, f'It lacks the part "{name:.80}".')
        member = archive.getinfo(folder + name)
        allowance.spend(member.file_size)
        if not has_checksums:
            member = copy.copy(member)
            del member.CRC  # zipfile checks it only where there is one
        with archive.open(member) as stream:
            return stream.read(member.file_size)

    is_big_endian = folder + "byteorder" in names and read("byteorder") == b"big"
    root, _ = parse(io.BytesIO(read("data.pkl")))
    byte_order = ">" if is_big_endian else "<"
    return _rebuild(root, lambda key: read(f"data/{key}"), byte_order, allowance, keep_bfloat16)


def read_legacy(stream: io.BytesIO, allowance: Allowance, keep_bfloat16: bool) -> Any:
    """The object in an older file, whose magic number has been read."""
    parse(stream), parse(stream)  # the version, and a description of the machine
    root, references = parse(stream)
    keys, _ = parse(stream)
    kinds = {key: kind for kind, key, *_ in filter(None, map(_storage_key, references))}
    require(isinstance(keys, list), "Its list of tensors is damaged.")
    parts = {}
    for key in keys:
        require(isinstance(key, str) and key in kinds, "Its list of tensors is damaged.")
        parts[key] = _take_storage(stream, kinds[key])
    require(len(parts) == len(kinds), "Its list of tensors is damaged.")
    return _rebuild(root, parts.__getitem__, "<", allowance, keep_bfloat16)


def read_tar(stream: io.BytesIO, allowance: Allowance) -> Any:
    """The object in a file of PyTorch's first layout, which torchvision's classic models have."""
    storages, tensors, pickled = _tar_parts(stream)
    parts: dict[str, memoryview] = {}
    references: dict[int, Reference] = {}
    for record in _counted(storages):
        match record:
            case (int(key), _, Name(kind) as name):
                parts[str(key)] = _take_storage(storages, kind)
                references[key] = Reference(("storage", name, str(key), None, None))
            case _:
                raise Error("Its list of storages is damaged.")
    views, _ = parse(storages)
    for view in views if isinstance(views, list) else [views]:
        match view:
            case (int(key), int(whole), int(offset), size) if whole in references:
                references[key] = Reference((*references[whole].key[:5], (key, offset, size)))
            case _:
                raise Error("Its list of storages is damaged.")
    known: dict[str, Any] = {str(key): reference for key, reference in references.items()}
    for record in _counted(tensors):
        match record:
            case (int(key), int(storage), _) if storage in references:
                known[str(key)] = _take_tensor(tensors, references[storage])
            case _:
                raise Error("Its list of tensors is damaged.")
    root, unknown = parse(pickled, known)
    require(not any(isinstance(r.key, str) for r in unknown), "It lacks a tensor that it names.")
    return _rebuild(root, parts.__getitem__, "<", allowance)


def _tar_parts(stream: io.BytesIO) -> list[io.BytesIO]:
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            members = {member.name: member for member in itertools.islice(archive, 8)}
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise Error(f"It is cut short or damaged ({error!s:.100}).") from None
    require(
        members.keys() >= set(_TAR_PARTS),
        "It is cut short, or a tar archive that PyTorch did not write; then unpack it first.",
    )
    parts = []
    for name in _TAR_PARTS:
        stream.seek(members[name].offset_data)
        parts.append(io.BytesIO(_take(stream, members[name].size)))
    return parts


def _counted(stream: io.BytesIO) -> Iterator[Any]:
    """The pickles that follow their number. The caller takes the raw data after each."""
    count, _ = parse(stream)
    require(isinstance(count, int), "Its list of tensors is damaged.")
    return (parse(stream)[0] for _ in range(count))


def _take(stream: io.BytesIO, size: int) -> memoryview:
    start = stream.tell()
    data = memoryview(stream.getvalue())[start : start + size]
    require(len(data) == size, "It is cut short or damaged.")
    stream.seek(start + size)
    return data


def _take_storage(stream: io.BytesIO, kind: str) -> memoryview:
    count = int.from_bytes(_take(stream, 8), "little")
    return _take(stream, count * np.dtype(_dtype(kind)).itemsize)


def _take_tensor(stream: io.BytesIO, storage: Reference) -> Call:
    ndim = int.from_bytes(_take(stream, 8)[:4], "little")  # the other four bytes are arbitrary
    *numbers, offset = np.frombuffer(_take(stream, 8 * (2 * ndim + 1)), "<i8").tolist()
    shape, steps = tuple(numbers[:ndim]), tuple(numbers[ndim:])
    return Call("torch._utils._rebuild_tensor", (storage, offset, shape, steps))


def _rebuild(
    root: Any,
    read: Callable[[str], Any],
    byte_order: str,
    allowance: Allowance,
    keep_bfloat16: bool = False,
) -> Any:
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
                from_bfloat16(flat.astype("<u2").tobytes(), keep_bfloat16) if is_bfloat16 else flat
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
