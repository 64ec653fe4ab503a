import os
from pathlib import Path

import numpy as np
import pytest

from blobgraph import core, utils, workspace
from blobgraph.errors import Error
from blobgraph.io.databases import Mode, create_db, read_records, write_records
from blobgraph.io.reader import DBReader
from blobgraph.proto.caffe2_pb2 import TensorProto, TensorProtos
from tests.io.support import assert_same, minidb_bytes, run
from tests.support import run_python

lmdb = pytest.importorskip("lmdb")
every_format = pytest.mark.parametrize("db_type", ["minidb", "lmdb"])


def contents(db_type):
    cursor, found = create_db(db_type, "db", Mode.read).new_cursor(), []
    while cursor.valid():
        found.append((cursor.key(), cursor.value()))
        cursor.next()
    return found


def write_samples(db_type, *columns):
    rows = (TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, row)) for row in zip(*columns))
    write_records(db_type, "db", ((b"%05d" % i, r.SerializeToString()) for i, r in enumerate(rows)))


@every_format
def test_write_adds_and_new_replaces(db_type):
    create_db(db_type, "db", Mode.write).new_transaction().put("a", b"1")
    create_db(db_type, "db", Mode.write).new_transaction().put(b"b", "")
    assert contents(db_type) == [(b"a", b"1"), (b"b", b"")]
    database = create_db(db_type.upper(), "db", Mode.new)
    transaction = database.new_transaction()
    assert contents(db_type) == []
    transaction.put("c", "3")
    database.close()
    assert contents(db_type) == [(b"c", b"3")]
    with pytest.raises(Error, match="closed"):
        transaction.put("d", "4")


@every_format
def test_open_transaction_is_written_at_exit(db_type):
    run_python(
        "-c",
        "from blobgraph.io.databases import *\n"
        f"t = create_db('{db_type}', 'db', Mode.new).new_transaction(); t.put('a', 'b')",
    )
    assert contents(db_type) == [(b"a", b"b")]


def test_minidb_bytes():
    write_records("minidb", "db", [(b"key", b"value")])
    assert Path("db").read_bytes() == b"\3\0\0\0\5\0\0\0keyvalue"


def test_minidb_cut_within_a_record_is_refused():
    whole = minidb_bytes([(b"a", b"1"), (b"b", b"2")])
    for size in {*range(len(whole))} - {0, 10}:
        Path("db").write_bytes(whole[:size])
        with pytest.raises(Error, match=r'db".*cut short'):
            contents("minidb")


def test_large_lmdb_is_read_whole_by_us_and_by_the_package():
    records = [(b"%06d" % i, bytes([i % 256]) * (i % 7 * 1500)) for i in range(2049)]
    write_records("lmdb", "db", records)
    assert list(read_records("lmdb", "db")) == records
    with lmdb.open("db") as environment, environment.begin() as view:
        assert list(view.cursor()) == records


def test_cut_lmdb_is_refused():
    write_records("lmdb", "db", [(b"%06d" % i, b"x" * 999) for i in range(99)])
    for size in (50_000, 5000, 100, 0):
        os.truncate("db/data.mdb", size)
        with pytest.raises(Error, match='db"'):
            contents("lmdb")


def test_wrong_or_unknown_format():
    write_records("lmdb", "folder", [])
    write_records("minidb", "file", [(b"a", b"b")])
    for db_type, path, complaint in [
        ("minidb", "folder", 'db_type="lmdb"'),
        ("lmdb", "file", "no LMDB"),
        ("lmdb", "absent", "No such file"),
        ("leveldb", "folder", '"minidb" or "lmdb"'),
    ]:
        with pytest.raises(Error, match=f"{path}.*{complaint}"):
            create_db(db_type, path, Mode.read)


def test_lmdb_as_the_tutorials_write_it_and_leave_it_open():
    pixels = np.arange(3 * 4, dtype=np.uint8).reshape(3, 1, 2, 2) + 240
    with lmdb.open("db", map_size=1 << 30) as environment:
        with environment.begin(write=True) as transaction:
            for label, image in enumerate(pixels):
                data = TensorProto(dims=image.shape, data_type=3, byte_data=image.tobytes())
                record = TensorProtos(protos=[data, TensorProto(data_type=2, int32_data=[label])])
                transaction.put(b"%d" % label, record.SerializeToString())
        for reader in ("train", "test"):
            run("CreateDB", [], reader, db="db", db_type="lmdb")
            run("TensorProtosDBInput", reader, ["data", "label"], batch_size=4)
            assert_same(workspace.FetchBlob("data"), pixels[[0, 1, 2, 0]])
            assert_same(workspace.FetchBlob("label"), np.int32([0, 1, 2, 0]))


@every_format
def test_shards_go_round_without_overlap(db_type):
    write_records(db_type, "db", [(b"%d" % i, b"%d" % i) for i in range(5)])
    for shard, want in enumerate([b"0303030", b"1414141", b"2222222"]):
        reader = DBReader(db_type, "db", 3, shard)
        assert b"".join(key for count in (1, 4, 2) for key, _ in reader.read(count)) == want
    with pytest.raises(Error, match="no records for shard 5"):
        DBReader(db_type, "db", 6, 5).read(1)


@every_format
def test_saved_reader_goes_on_where_it_was(db_type):
    write_samples(db_type, np.arange(9))
    run("CreateDB", [], "reader", db="db", db_type=db_type, num_shards=2, shard_id=1)
    run("TensorProtosDBInput", "reader", "x", batch_size=3)
    run("Save", "reader", [], db="saved", db_type="minidb")
    workspace.ResetWorkspace()
    run("Load", [], "reader", db="saved", db_type="minidb")
    run("TensorProtosDBInput", "reader", "x", batch_size=3)
    assert workspace.FetchBlob("x").tolist() == [7, 1, 3]


def test_input_without_reader_or_batch_size():
    write_samples("minidb", np.float32([[1, 2], [3, 4]]))
    net = core.Net("data")
    net.TensorProtosDBInput([], "x", db="db", db_type="minidb")
    workspace.CreateNet(net)
    workspace.RunNet(net, 2)
    assert_same(workspace.FetchBlob("x"), np.float32([3, 4]))


def test_bad_samples():
    write_samples("minidb", [np.zeros(2), np.zeros(3)])
    where = {"db": "db", "db_type": "minidb", "batch_size": 2}
    with pytest.raises(Error, match=r'"x" differ: float64\[2\] and float64\[3\]'):
        run("TensorProtosDBInput", [], "x", **where)
    with pytest.raises(Error, match=r'"00000".*1 tensors, but there are 2'):
        run("TensorProtosDBInput", [], ["x", "y"], **where)
    workspace.FeedBlob("x", [1])
    with pytest.raises(Error, match="CreateDB"):
        run("TensorProtosDBInput", "x", "y")
