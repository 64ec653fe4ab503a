"""A small valid file of every format that we read, each with its reader."""

import io
import json
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np

from blobgraph import core, workspace
from blobgraph.experiments.coco import read_coco
from blobgraph.experiments.yaml_files import read_yaml
from blobgraph.files import naming
from blobgraph.io import read_checkpoint, read_net, write_net, write_weights
from blobgraph.io.pytorch import LEGACY_MAGIC
from blobgraph.tracking.data.regions import read_regions
from examples.mnist import read_idx
from tests.io.support import run
from tests.support import random

WEIGHTS = {"w": random(2, 3), "count": np.array(7), "flags": np.array([True])}
IDX_NAME = "train-labels-idx1-ubyte"

# {"epoch": 3, "state_dict": OrderedDict(w=Parameter(<a strided view>), b=<bfloat16>)}
TORCH_PICKLE = (
    b"\x80\x02}q\x00(U\x05epochK\x03U\x0astate_dictccollections\nOrderedDict\n)Rq\x01("
    b"U\x01wctorch._utils\n_rebuild_parameter\nctorch._utils\n_rebuild_tensor_v2\nq\x02("
    b"(U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x06NtQK\x01K\x02K\x02\x86K\x01K\x03\x86"
    b"\x89}tR\x88}\x87RU\x01bh\x02((U\x07storagectorch\nBFloat16Storage\nU\x011U\x03cpuK\x02NtQ"
    b"K\x00K\x02\x85K\x01\x85\x89}tRuu."
)
STORAGES = {"0": np.arange(6, dtype="<f4"), "1": np.array([0x3F80, 0x4000], "<u2")}


def torch_archive(pickled):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a/data.pkl"), pickled, zipfile.ZIP_DEFLATED)
        for key, values in STORAGES.items():
            archive.writestr(zipfile.ZipInfo(f"a/data/{key}"), values.tobytes())
    return stream.getvalue()


def torch_legacy():
    head = b"".join(pickle.dumps(value, 2) for value in (LEGACY_MAGIC, 1001, {}))
    data = b"".join(struct.pack("<q", x.size) + x.tobytes() for x in STORAGES.values())
    return head + TORCH_PICKLE + pickle.dumps(list(STORAGES), 2) + data


def torch_tar():
    """`w` is a Parameter as PyTorch 0.1 pickled it, and `b` lies in a view of the same storage."""

    def triple(key, second, kind):
        return b"\x80\x02K%c%sctorch\nFloat%s\n\x87." % (key, second, kind)

    def tensor(key, storage, shape, strides, offset):
        sizes = np.array([*shape, *strides, offset], "<i8").tobytes()
        return (
            triple(key, b"K%c" % storage, b"Tensor")
            + bytes([len(shape), 0, 0, 0])
            + b"junk"
            + sizes
        )

    storage = triple(1, b"U\x03cpu", b"Storage") + struct.pack("<q", 6) + STORAGES["0"].tobytes()
    parts = {
        "sys_info": pickle.dumps({"little_endian": True}, 2),
        "pickle": b"\x80\x02}(U\x05epochK\x03U\x05model}(U\x01wctorch.nn.parameter\nParameter\n"
        b")\x81(U\x013QNN\x88\x89tbU\x01bU\x014Quu.",
        "tensors": pickle.dumps(2, 2) + tensor(3, 1, [2, 2], [1, 3], 1) + tensor(4, 2, [2], [1], 0),
        "storages": pickle.dumps(1, 2) + storage + pickle.dumps([(2, 1, 1, 3)], 2),
    }
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, data in parts.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()[: 1024 * len(parts)]  # without the padding at the end


def written(write, content, name):
    write(content, name)
    return Path(name).read_bytes()


def saved_blobs():
    for name, value in {**WEIGHTS, "text": "abc", "texts": ["a", "b"]}.items():
        workspace.FeedBlob(name, value)
    run("CreateCounter", [], "counter")
    run("Save", workspace.Blobs(), [], db="blobs", db_type="minidb", chunk_size=4)
    return Path("blobs").read_bytes()


def a_net():
    return core.Net("small").FC(["x", "w", "b"], "y", axis=1, order="NCHW").Net()


def coco():
    Path("a.png").touch()
    box = {"image_id": 1, "category_id": 2, "bbox": [0, 1, 2.5, 3]}
    masks = [[[0, 0, 2, 0, 1, 3]], {"size": [4, 3], "counts": "264"}]
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": 3, "height": 4}],
        "categories": [{"id": 2, "name": "cat", "keypoints": ["nose"]}],
        "annotations": [{**box, "segmentation": mask, "keypoints": [1, 1, 2]} for mask in masks],
    }
    return json.dumps(content, indent=0).encode()


def load_blobs(path):
    run("Load", [], [], db=str(path), db_type="minidb", load_all=1)


def read_settings(path):
    with naming("read", path):
        return read_yaml(path)


def read_zipped_pickle(path):
    """Damage to a whole archive is mostly caught by its checksums, and never reaches the pickle."""
    Path(f"{path}.zip").write_bytes(torch_archive(path.read_bytes()))
    return read_checkpoint(f"{path}.zip")


FORMATS = {
    "minidb": (saved_blobs, load_blobs),
    "zip pth": (lambda: torch_archive(TORCH_PICKLE), read_checkpoint),
    "pickle in a pth": (lambda: TORCH_PICKLE, read_zipped_pickle),
    "legacy pth": (torch_legacy, read_checkpoint),
    "tar pth": (torch_tar, read_checkpoint),
    "pkl": (lambda: written(write_weights, WEIGHTS, "w.pkl"), read_checkpoint),
    "recent pkl": (lambda: pickle.dumps({**WEIGHTS, "rate": np.float32(1)}, 5), read_checkpoint),
    "safetensors": (lambda: written(write_weights, WEIGHTS, "w.safetensors"), read_checkpoint),
    "npz": (lambda: written(write_weights, WEIGHTS, "w.npz"), read_checkpoint),
    "binary net": (lambda: written(write_net, a_net(), "n.pb"), read_net),
    "text net": (lambda: written(write_net, a_net(), "n.pbtxt"), read_net),
    "idx": (
        lambda: struct.pack(">II", 0x801, 5) + bytes(range(5)),
        lambda path: read_idx(path.parent, "train-labels", ()),
    ),
    "ground truth": (lambda: b"1,2,30,40\n1.5\t2\t3e1\t40\n0,0,1,0,1,1,0,1\n", read_regions),
    "COCO": (coco, read_coco),
    "YAML": (lambda: b"A: &a\n  B: [1, 2.5]  # note\n  C: !!str x\nD:\n  <<: *a\n", read_settings),
}
