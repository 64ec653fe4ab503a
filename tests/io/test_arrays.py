import io
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from blobgraph.errors import Error
from blobgraph.io import read_weights, write_weights
from tests.io.support import NUMBER_TYPES, assert_same, extremes

safetensors = pytest.importorskip("safetensors.numpy")

ARRAYS = {f"gpu_0/é {dtype}": extremes(dtype).T for dtype in NUMBER_TYPES} | {
    "file": np.array(3, np.float32),
    "empty": np.zeros((0, 2), np.float32),
}


@pytest.mark.parametrize(
    ("name", "load"), [("a.npz", np.load), ("a.safetensors", safetensors.load_file)]
)
def test_both_we_and_the_library_read_what_we_write(name, load):
    write_weights(ARRAYS, name)
    for arrays in (dict(load(name)), read_weights(name)):
        assert arrays.keys() == ARRAYS.keys()
        for key, array in ARRAYS.items():
            assert_same(arrays[key], array)
    assert all(array.flags.writeable for array in arrays.values())


def test_compressed_npz():
    np.savez_compressed("a.npz", w=np.asfortranarray(extremes("f4")))
    assert_same(read_weights("a.npz")["w"], extremes("f4"))


def test_bfloat16_comes_as_float32():
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    Path("a").write_bytes(struct.pack("<Q", len(header)) + header + b"\x80\x3f\x40\xc0")
    assert_same(read_weights("a")["w"], np.float32([1, -3]))


@pytest.mark.parametrize("name", ["a.npz", "a.safetensors"])
def test_every_cut_is_refused(name):
    write_weights({"w": extremes("f4")}, name)
    whole = Path(name).read_bytes()
    for size in range(len(whole)):
        Path(name).write_bytes(whole[:size])
        with pytest.raises(Error, match=name):
            read_weights(name)


def test_pickles_and_false_sizes_are_refused():
    np.savez("a.npz", w=np.array([{}]))
    with pytest.raises(Error, match="pickle"):
        read_weights("a.npz")
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("w.npy", header.getvalue())
    with pytest.raises(Error, match="cut short"):
        read_weights("a.npz")


def test_failed_write_keeps_the_old_file():
    write_weights({"w": np.float32([1])}, "a.npz")
    with pytest.raises(Error, match="names"):
        write_weights({"w": np.float32([2]), "names": ["a"]}, "a.npz")
    with pytest.raises(Error, match="no place for metadata"):
        write_weights({"w": np.float32([2])}, "a.npz", {"cfg": ""})
    assert read_weights("a.npz")["w"] == 1
