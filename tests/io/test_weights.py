import argparse
import collections
import io
import os
import pickle
import struct
import zipfile
import zlib

import numpy as np
import pytest

from blobgraph.errors import Error
from blobgraph.io import read_checkpoint, read_weights, write_weights
from tests.io.support import needs_caffe2, run_in_caffe2
from tests.robustness.samples import STORAGES, TORCH_PICKLE, torch_archive, torch_tar
from tests.support import ROOT, SHARED, needs_shared, random

ARRAYS = {
    "conv1_w": random(4, 3, 2, 2),
    "_[mask]_fcn1_b": random(3, dtype=np.float64),
    "half": random(2, 2, dtype=np.float16),
    "count": np.array(2**40),
    "nothing": np.zeros((0, 3), np.int32),
    "flags": np.array([True, False]),
}


def assert_same(got, want):
    assert sorted(got) == sorted(want)
    for name, array in got.items():
        np.testing.assert_array_equal(array, want[name], strict=True)
        assert array.flags.c_contiguous and array.flags.writeable


def checkpoint_of(data, tmp_path):
    (tmp_path / "weights").write_bytes(data)
    return read_checkpoint(tmp_path / "weights")


@needs_shared
@pytest.mark.parametrize("name", ["tiny_zip.pth", "tiny_legacy.pth"])
def test_recorded_pytorch_files(name):
    folder = SHARED / "reference" / "tracking"
    weights, metadata = read_checkpoint(folder / name)
    want = {
        k.removeprefix("state_dict/"): x
        for k, x in np.load(folder / "tiny_pth_contents.npz").items()
    }
    assert metadata == {"epoch": want.pop("epoch")}
    assert_same(weights, want)


@needs_shared
def test_recorded_detectron_file():
    folder = SHARED / "reference" / "detection"
    weights, metadata = read_checkpoint(folder / "tiny_weights.pkl")
    want = dict(np.load(folder / "tiny_weights_contents.npz"))
    assert metadata == {"cfg": str(want.pop("cfg"))}
    assert_same(weights, {name.removeprefix("blobs/"): x for name, x in want.items()})


@needs_caffe2
def test_the_tar_layout_reads_as_in_pytorch(tmp_path):
    weights, _ = checkpoint_of(torch_tar() + bytes(2048), tmp_path)
    program = """
import numpy, torch
tensors = torch.load("weights")["model"]
numpy.savez("want.npz", **{name: x.detach().numpy() for name, x in tensors.items()})
"""
    run_in_caffe2(program, tmp_path)
    assert_same(weights, dict(np.load(tmp_path / "want.npz")))


def test_checksums_count_unless_pytorch_left_them_all_out(tmp_path):
    def without_checksums(*contents):
        data = torch_archive(TORCH_PICKLE)
        for content in contents:
            data = data.replace(struct.pack("<I", zlib.crc32(content)), bytes(4))
        return data

    weights, _ = checkpoint_of(without_checksums(TORCH_PICKLE, *STORAGES.values()), tmp_path)
    assert weights["w"].tolist() == [[1, 4], [2, 5]]
    with pytest.raises(Error, match="CRC"):
        checkpoint_of(without_checksums(STORAGES["0"]), tmp_path)


def test_a_tar_archive_of_other_files_is_told_apart(tmp_path):
    with pytest.raises(Error, match="unpack it"):
        checkpoint_of(torch_tar()[:1024] + bytes(1024), tmp_path)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("is_zip", [True, False])
def test_what_pytorch_saves(is_zip, protocol, tmp_path):
    torch = pytest.importorskip("torch")
    base = torch.arange(24.0).reshape(2, 3, 4)
    layer = torch.nn.Linear(3, 2)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.5, momentum=0.9)
    layer(torch.ones(3)).sum().backward()
    optimizer.step()
    tensors = layer.state_dict()
    tensors.update({name: torch.from_numpy(x) for name, x in ARRAYS.items()})
    tensors.update(
        view=base[1, :, 1::2], turned=base.permute(2, 0, 1), wide=base[0, 0].expand(5, 4)
    )
    tensors.update(parameter=layer.weight, brain=base.bfloat16()[1], unsigned=base.to(torch.uint16))
    want = {name: x.detach().numpy() for name, x in tensors.items() if name != "brain"}
    want["brain"] = base[1].numpy()
    others = {"epoch": 3, "optimizer": optimizer.state_dict(), "args": argparse.Namespace(a=1)}
    options = {"_use_new_zipfile_serialization": is_zip, "pickle_protocol": protocol}
    path = tmp_path / "model.pth"

    for content in (tensors, {"net": tensors, "epoch": 1}, {"state_dict": tensors, **others}):
        torch.save(content, path, **options)
        assert_same(read_weights(path), want)
    metadata = read_checkpoint(path).metadata
    assert (metadata["epoch"], repr(metadata["args"])) == (3, "<argparse.Namespace>")
    assert metadata["optimizer"]["param_groups"][0]["lr"] == 0.5
    assert metadata["optimizer"]["state"][1]["momentum_buffer"].tolist() == [1, 1]

    for content, complaint in [
        (layer, r"torch\.nn\.modules\.linear\.Linear.*state_dict"),
        ({"model": layer}, "no weights.*state_dict"),
        ({"w": base, "s": base.to_sparse()}, '"s" is no dense tensor'),
        ({"a": tensors, "b": tensors}, "several sets"),
    ]:
        torch.save(content, path, **options)
        with pytest.raises(Error, match=complaint):
            read_weights(path)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_pickled_arrays(protocol, tmp_path):
    odd = {"fortran": np.asfortranarray(random(2, 3)), "big": random(3).astype(">f4")}
    want = ARRAYS | odd | {"big": random(3)}
    others = {"cfg": "A: é", "rate": np.float32(0.5), "list": [1, (None, b"x")]}
    content = {"blobs": collections.OrderedDict(ARRAYS | odd), **others}
    weights, metadata = checkpoint_of(pickle.dumps(content, protocol), tmp_path)
    assert_same(weights, want)
    assert metadata == others
    assert_same(checkpoint_of(pickle.dumps(ARRAYS, protocol), tmp_path).weights, ARRAYS)


def test_pickle_of_python_2(tmp_path):
    data = (
        b"\x80\x02}U\x01wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xff"
        b"J\xff\xff\xff\xffK\x00tb\x89U\x08" + struct.pack("<2f", 1.5, -0.1) + b"tbs."
    )
    assert_same(checkpoint_of(data, tmp_path).weights, pickle.loads(data, encoding="latin1"))


def test_no_code_is_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    data = pickle.dumps({"blobs": ARRAYS, "extra": MakesFolder()}, 2)
    assert_same(checkpoint_of(data, tmp_path).weights, ARRAYS)
    with pytest.raises(Error, match="mkdir"):
        checkpoint_of(pickle.dumps(MakesFolder(), 2), tmp_path)
    assert not (tmp_path / "made").exists()


def archive_with_view(offset, shape, strides):
    def literal(value):
        return pickle.dumps(value, 2)[2:-1]

    storage = b"(U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x04tQ"
    arguments = storage + b"".join(map(literal, (offset, shape, strides)))
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        call = b"ctorch._utils\n_rebuild_tensor_v2\n(" + arguments + b"tR"
        archive.writestr("a/data.pkl", b"\x80\x02}U\x01w" + call + b"s.")
        archive.writestr("a/data/0", np.arange(4, dtype="<f4").tobytes())
    return stream.getvalue()


def test_view_within_its_storage(tmp_path):
    assert checkpoint_of(archive_with_view(1, (2,), (2,)), tmp_path).weights["w"].tolist() == [1, 3]


REFUSED = {
    "reaches past": archive_with_view(2, (2,), (2,)),
    "sizes are damaged": archive_with_view(1, (2,), (-2,)),
    "unfolds into more": archive_with_view(0, (2**30,), (0,)),
    "limit of 1024 GiB": archive_with_view(0, (2**40, 2**40), (0, 0)),
    "nested past": b"\x80\x02})" + b"\x85" * 5000 + b"Ns.",
    "100 levels": b"\x80\x02]q\x00h\x00a.",
    "16 times": pickle.dumps({("x" * 100_000,) * 1000: 1}, 2),
    "cut short": b"\x80\x04\x8e" + struct.pack("<Q", 2**50),
    "NoneType": b"\x80\x02Nr\xff\xff\xff\xff.",
    "is empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_refused_files(complaint, tmp_path):
    with pytest.raises(Error, match=f"weights.*{complaint}"):
        checkpoint_of(REFUSED[complaint], tmp_path)


@pytest.mark.parametrize("name", ["w.safetensors", "w.PKL"])
def test_round_trip(name, tmp_path):
    write_weights(ARRAYS, tmp_path / name, {"cfg": "A: é"})
    for bad in ({"epoch": 3}, {"cfg": "\ud800"} if name != "w.PKL" else {"blobs": ""}):
        with pytest.raises(Error, match=name):
            write_weights({}, tmp_path / name, bad)
    weights, metadata = checkpoint_of((tmp_path / name).read_bytes(), tmp_path)
    assert_same(weights, ARRAYS)
    assert metadata == {"cfg": "A: é"}


def test_written_pickle_loads_with_any_numpy(tmp_path):
    write_weights(ARRAYS, tmp_path / "w.pkl", {"cfg": "A: 1"})
    data = (tmp_path / "w.pkl").read_bytes()
    assert data.startswith(b"\x80\x02") and b"core" not in data
    assert_same(pickle.loads(data, encoding="latin1")["blobs"], ARRAYS)


def test_npz(tmp_path):
    write_weights(ARRAYS, tmp_path / "w.npz")
    assert_same(read_weights(tmp_path / "w.npz"), ARRAYS)


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "files.md").read_text("utf-8")
    exec(page.split("```python\n")[1].split("```")[0])
