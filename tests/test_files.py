import pytest

from blobgraph.files import remove_drafts
from blobgraph.io import read_net
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.tracking import read_regions

MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize(
    ("mark", "encoding"), [*(("\ufeff", x) for x in MARKED), *(("", x) for x in MARKED[:3])]
)
def test_text_reads_alike_in_every_encoding(tmp_path, mark, encoding):
    data = f"{mark}1,2,3,4\n".encode(encoding)
    (tmp_path / "net.pbtxt").write_bytes(f'{mark}name: "网络" # ✓\n'.encode(encoding))
    assert read_net(tmp_path / "net.pbtxt").name == "网络"
    (tmp_path / "truth.txt").write_bytes(data)
    assert read_regions(tmp_path / "truth.txt") == [(1, 2, 3, 4)]


def test_a_binary_net_with_an_early_zero_is_not_taken_for_utf_16(tmp_path):
    net = NetDef(name="", op=[{"type": "Relu", "input": ["x"], "output": ["y"]}])
    (tmp_path / "net.pb").write_bytes(net.SerializeToString() + b"\xf8\x07\1")  # a later field
    assert read_net(tmp_path / "net.pb").op == net.op


def test_only_drafts_of_the_given_names_are_removed(tmp_path):
    kept = {"a.npz", "a.npz.part", ".a.txt.0123abcd.part"}
    for name in {*kept, ".a.npz.0123abcd.part"}:
        (tmp_path / name).touch()
    remove_drafts(tmp_path, "*.npz")
    assert {path.name for path in tmp_path.iterdir()} == kept
