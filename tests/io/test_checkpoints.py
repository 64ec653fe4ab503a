from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import core, workspace
from blobgraph.errors import Error
from blobgraph.io.databases import read_records, write_records
from blobgraph.proto.caffe2_pb2 import BlobSerializationOptions, SerializationOptions
from blobgraph.runtime.current import current
from tests.io.support import NUMBER_TYPES, assert_same, extremes, needs_caffe2, run, run_in_caffe2

DB = {"db": "db", "db_type": "minidb"}
TENSORS = {dtype: extremes(dtype) for dtype in NUMBER_TYPES} | {
    "strings": np.array([[b"a\0", b""], [b"\xff", b"c"]], object),
    "scalar": np.array(2, np.float32),
    "empty": np.zeros((0, 3), np.int32),
    "long": np.arange(1_000_003, dtype=np.float32),
}


def feed(**blobs):
    for name, value in blobs.items():
        workspace.FeedBlob(name.replace("__", "/"), value)


def fetched():
    return {name: workspace.FetchBlob(name).tolist() for name in workspace.Blobs()}


def save_all_kinds(**arguments):
    feed(text=b"\0text", **TENSORS)
    run("CreateMutex", [], "mutex")
    run("CreateCounter", [], "counter", init_count=7)
    write_records("minidb", "samples", [(b"a", b"b")])
    run("CreateDB", [], "reader", db="samples", db_type="minidb")
    run("Save", workspace.Blobs(), [], **arguments)
    workspace.ResetWorkspace()


def check_all_kinds():
    for name, array in TENSORS.items():
        assert_same(workspace.FetchBlob(name), array)
    assert workspace.FetchBlob("text") == b"\0text"
    run("RetrieveCount", "counter", "count")
    run("AtomicIter", ["mutex", "count"], "count")
    assert workspace.FetchBlob("count") == 8
    assert current().blob("reader").read().read(1) == [(b"a", b"b")]


@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
def test_every_kind_of_blob_comes_back(db_type):
    pytest.importorskip("lmdb")
    for _ in range(2):
        save_all_kinds(db="db", db_type=db_type, chunk_size=80_000)
    run("Load", [], [], db="db", db_type=db_type, load_all=1)
    check_all_kinds()


@needs_caffe2
def test_real_caffe2_reads_ours_and_we_read_its(tmp_path):
    save_all_kinds(**DB)
    program = """
from caffe2.python import core, workspace as ws
ws.RunOperatorOnce(core.CreateOperator("Load", [], [], db="db", db_type="minidb", load_all=1))
ws.RunOperatorOnce(core.CreateOperator("Save", ws.Blobs(), [], db="theirs", db_type="minidb"))
"""
    run_in_caffe2(program, tmp_path)
    run("Load", [], [], db="theirs", db_type="minidb", load_all=1)
    check_all_kinds()


def test_counter_is_stored_with_the_bytes_that_caffe2_writes():
    run("CreateCounter", [], "k_c", init_count=5)
    run("Save", "k_c", [], **DB)
    recorded = (
        b"\n\x03k_c\x12!std::unique_ptr<Counter<int64_t>>\x1a\x0c\x08\x01\x10\n:\x03k_cR\x01\x05"
    )
    assert list(read_records("minidb", "db")) == [(b"k_c", recorded)]


def test_renaming():
    feed(net__gpu_0__w=[1], net__gpu_0__b=[2])
    run("Save", workspace.Blobs(), [], strip_prefix="gpu_0/", **DB)
    run("Save", "net/gpu_0/w", [], blob_name_overrides=["old/v"], db="more", db_type="minidb")
    workspace.ResetWorkspace()
    both = {"dbs": ["db", "more"], "db_type": "minidb"}
    run("Load", [], [], load_all=1, strip_prefix="old/", add_prefix="new/", **both)
    run("Load", [], ["x", "y"], source_blob_names=["b", "absent"], allow_incomplete=1, **DB)
    assert fetched() == {"new/b": [2], "new/v": [1], "new/w": [1], "x": [2]}


def test_options_choose_chunks_and_bfloat16():
    feed(rough=np.float32([1, 1.004, -3.14159, np.nan]), exact=np.float32([1, 1.004, 3]))
    options = [
        BlobSerializationOptions(
            blob_name_regex="r.*", float_format="FLOAT_BFLOAT16", chunk_size=-1
        )
    ]
    serialized = SerializationOptions(options=options).SerializeToString()
    run("Save", ["rough", "exact"], [], chunk_size=2, options=serialized, **DB)
    keys = [key for key, _ in read_records("minidb", "db")]
    assert keys == [b"rough#%0", b"exact#%0", b"exact#%1"]
    run("Load", [], ["rough", "exact"], **DB)
    assert_same(workspace.FetchBlob("rough"), np.float32([1, 1.0078125, -3.140625, np.nan]))
    assert_same(workspace.FetchBlob("exact"), np.float32([1, 1.004, 3]))


@pytest.mark.parametrize("op_type", ["Checkpoint", "Snapshot"])
def test_checkpoints_go_to_the_root_folder(op_type):
    workspace.ResetWorkspace("root")
    feed(iteration=np.int64([0]))
    net = core.Net("train")
    checkpoint = getattr(net, op_type)
    checkpoint(net.Iter("iteration", "iteration"), [], db="%03ld%%", db_type="minidb", every=2)
    workspace.CreateNet(net)
    workspace.RunNet(net, 5)
    assert sorted(path.name for path in Path("root").iterdir()) == ["002%", "004%"]
    run("Load", [], "iteration", db="root/002%", db_type="minidb", absolute_path=1)
    run("DBExists", [], "yes", db_name="004%", db_type="minidb")
    run("DBExists", [], "no", db_name="003%", db_type="minidb")
    assert fetched() == {"iteration": [2], "yes": True, "no": False}


@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
def test_failed_save_keeps_the_old_database(db_type):
    pytest.importorskip("lmdb")
    feed(w=[1], a__w=[2])
    run("CreateBlobsQueue", [], "queue")
    run("Save", "w", [], db="db", db_type=db_type)
    before = list(read_records(db_type, "db"))
    for blobs, complaint in [(["a/w", "queue"], "cannot be saved"), (["w", "a/w"], "both")]:
        with pytest.raises(Error, match=complaint):
            run("Save", blobs, [], db="db", db_type=db_type, strip_prefix="a/")
    assert list(read_records(db_type, "db")) == before
    assert [path.name for path in Path().iterdir()] == ["db"]


@pytest.mark.parametrize(
    ("kept", "complaint"),
    [
        ([0, 1, 3], 'part of "weights" is missing'),
        ([0, 1, 2], '"weights" is cut short'),
        ([0, 1, 2, 2, 3], "more than once"),
        ([0], 'not in "db": "weights"'),
        ([], "empty"),
    ],
)
def test_failed_load_changes_nothing(kept, complaint):
    feed(bias=[1], weights=[1, 2, 3])
    run("Save", ["bias", "weights"], [], chunk_size=1, **DB)
    records = list(read_records("minidb", "db"))
    write_records("minidb", "db", [records[index] for index in kept])
    feed(bias=[5], weights=[6])
    with pytest.raises(Error, match=complaint):
        run("Load", [], ["bias", "weights"], **DB)
    assert fetched() == {"bias": [5], "weights": [6]}


@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 255)), min_size=1, max_size=3))
def test_damage_gives_blobs_or_an_error_that_names_the_file(changes):
    workspace.ResetWorkspace()
    feed(a=extremes("f4"), b=extremes("i8"), c=b"text")
    run("Save", ["a", "b", "c"], [], chunk_size=4, **DB)
    data = bytearray(Path("db").read_bytes())
    for at, byte in changes:
        data[at % len(data)] = byte
    Path("db").write_bytes(data)
    workspace.ResetWorkspace()
    try:
        run("Load", [], [], load_all=1, **DB)
    except Error as error:
        assert str(error).startswith("Load: Cannot") and '"db"' in str(error)
        assert workspace.Blobs() == []


def test_load_drops_none_of_its_arguments():
    workspace.FeedBlob("w", np.float32([1]))
    run("Save", "w", [], db="db", db_type="minidb")
    run("CreateDB", [], "reader", db="db", db_type="minidb")
    with pytest.raises(Error, match=r'not in .*: "absent"'):
        run("Load", [], ["w", "absent"], db="db", db_type="minidb", load_all=1)
    for readers, others in ([], {"dbs": ["db"]}), (["reader"], {}):
        with pytest.raises(Error, match="only one of db, dbs and readers"):
            run("Load", readers, "w", db="another", db_type="minidb", **others)
