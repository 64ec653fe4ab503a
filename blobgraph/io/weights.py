"""Trained weights in the files of PyTorch and Detectron, in safetensors and in .npz."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.graph.spec import Array
from blobgraph.io import pytorch
from blobgraph.io.arrays import (
    ZIP_SIGNATURES,
    as_arrays,
    in_numpys_dtype,
    open_archive,
    read_npz,
    read_safetensors,
    write_npz,
    write_safetensors,
)
from blobgraph.io.onnx.loading import is_onnx, read_initializers
from blobgraph.io.pickles import Name, parse
from blobgraph.io.plain_pickles import SIGNATURES, dump
from blobgraph.io.unpickling import Allowance, Rebuilder

_WEIGHTS_KEYS = ("state_dict", "blobs", "model_state_dict", "model")


class Checkpoint(NamedTuple):
    """All that a file of weights holds."""

    weights: dict[str, Array]
    metadata: dict[str, Any]
    """The other entries, such as `epoch`, `optimizer` and `cfg`; or safetensors' metadata."""


def read_weights(path: PathLike, *, keep_bfloat16: bool = False) -> dict[str, Array]:
    """The arrays in a .pth, .pkl, safetensors, .npz or .onnx file; see `read_checkpoint`."""
    return read_checkpoint(path, keep_bfloat16=keep_bfloat16).weights


def read_checkpoint(path: PathLike, *, keep_bfloat16: bool = False) -> Checkpoint:
    """The weights and the other entries of a .pth, .pkl, safetensors or .npz file.

    The content tells the format, but a file named .onnx gives its initializers. No code from the
    file is run. Arrays are contiguous and writable, and keep their names and dtypes; bfloat16 comes
    as float32, unless you `keep_bfloat16`.
    """
    with naming("read the weights", path), Path(path).open("rb") as file:
        head = file.read(1024)
        require(head, "The file is empty.")
        if is_onnx(path):
            return Checkpoint(read_initializers(path), {})
        file.seek(0)
        allowance = Allowance(os.fstat(file.fileno()).st_size)
        if head.startswith(ZIP_SIGNATURES):
            with open_archive(file) as archive:
                if name := pytorch.pickle_in(archive):
                    return _split(pytorch.read_archive(archive, name, allowance, keep_bfloat16))
                return Checkpoint(read_npz(archive), {})
        if head[257:265] in (b"ustar\x0000", b"ustar  \0"):
            return _split(pytorch.read_tar(io.BytesIO(file.read()), allowance))
        if head[4:9] == b"\0\0\0\0{" and head[:3] not in (b"\x80\x04\x95", b"\x80\x05\x95"):
            return Checkpoint(*read_safetensors(file.read(), keep_bfloat16))
        require(
            head.startswith(SIGNATURES),
            f"It is none of .pth, .pkl, safetensors and .npz.{guess_kind(head)}",
        )
        stream = io.BytesIO(file.read())
        root, _ = parse(stream)
        if root == pytorch.LEGACY_MAGIC:
            return _split(pytorch.read_legacy(stream, allowance, keep_bfloat16))
        return _split(Rebuilder(allowance).value(root))


def write_weights(
    weights: Mapping[Any, Any], path: PathLike, metadata: Mapping[str, str] | None = None
) -> None:
    """Write named arrays of numbers and named texts, going by the file's name.

    A .safetensors file keeps the texts as its metadata. A .pkl file is Detectron's: a pickle of
    `{"blobs": weights, **metadata}`, which any Python and NumPy can load. An .npz file takes none.
    Those two hold bfloat16 as float32.
    """
    with naming("write the weights", path):
        suffix, texts = Path(path).suffix.lower(), dict(metadata or {})
        writers = {".safetensors": write_safetensors, ".pkl": _write_pickle, ".npz": write_npz}
        require(suffix in writers, "Its name must end in .safetensors, .pkl or .npz.")
        for key, text in texts.items():
            require(
                isinstance(key, str) and isinstance(text, str),
                f"Metadata is text under names, which {key!r} is not. Use str() or json.dumps().",
            )
        arrays = as_arrays(weights)
        with atomic_write(path) as file:
            writers[suffix](arrays, file, texts)


def _split(content: Any) -> Checkpoint:
    if not isinstance(content, dict):
        kind = content.path if isinstance(content, Name) else type(content).__name__
        raise Error(
            f"It holds an object of {kind:.80}, not named weights. "
            "Of a PyTorch model, save the state_dict()."
        )
    key = _weights_key(content)
    entries = content.pop(key) if key else content
    weights = {name: x for name, x in entries.items() if isinstance(x, np.ndarray)}
    for name, value in entries.items():
        if isinstance(value, Name) and value.path.startswith("torch._utils."):
            raise Error(f'"{name}" is no dense tensor, but is made by {value.path:.80}.')
    require(all(isinstance(name, str) for name in weights), "Its arrays' names are not text.")
    require(
        weights or not entries,
        f"It holds no weights, only {list(entries)[:8]!s:.200}. "
        "Of a PyTorch model, save the state_dict().",
    )
    others = {name: value for name, value in entries.items() if name not in weights}
    return Checkpoint(weights, others | content if key else others)


def _weights_key(content: dict[Any, Any]) -> Any:
    """The entry that holds the weights, or None if they lie in the dict itself."""
    dicts = {key: value for key, value in content.items() if isinstance(value, dict)}
    if known := [key for key in _WEIGHTS_KEYS if key in dicts]:
        return known[0]
    if any(isinstance(value, np.ndarray) and value.ndim for value in content.values()):
        return None
    found = [k for k, d in dicts.items() if any(isinstance(x, np.ndarray) for x in d.values())]
    require(len(found) < 2, f"It holds several sets of weights: {found!s:.200}.")
    return found[0] if found else None


def _write_pickle(arrays: dict[str, Array], file: BinaryIO, metadata: dict[str, str]) -> None:
    require("blobs" not in metadata, 'A .pkl file reserves the name "blobs".')
    arrays = {name: in_numpys_dtype(array) for name, array in arrays.items()}
    for name, array in arrays.items():
        require(array.nbytes < 1 << 31, f'"{name}" is past the limit of 2 GiB. Use safetensors.')
    dump({"blobs": arrays, **metadata}, file)
