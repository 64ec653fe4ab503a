"""Reading LMDBs, with the lmdb package as the writer and as the judge."""

import os
import random
import tracemalloc
from pathlib import Path

import pytest

from blobgraph.errors import Error
from blobgraph.io.databases import Mode, create_db, read_records, write_records
from blobgraph.io.reader import DBReader

lmdb = pytest.importorskip("lmdb")
every_version = pytest.mark.parametrize("version", [0, 1])

DATA = Path("db", "data.mdb")


def edit_at_random(environment, rng, transactions, edits):
    """Puts, overwrites and deletes, of values both within a page and beyond one."""
    keys = []
    for _ in range(transactions):
        with environment.begin(write=True) as transaction:
            for _ in range(edits):
                if keys and rng.random() < 0.3:
                    transaction.delete(keys.pop(rng.choice([-1, rng.randrange(len(keys))])))
                    continue
                is_new = not keys or rng.random() < 0.8
                keys.append(rng.randbytes(rng.randint(1, 300)) if is_new else rng.choice(keys))
                transaction.put(keys[-1], b"\xab" * rng.randrange(rng.choice([2, 900, 9000])))
    with environment.begin() as view:
        return list(view.cursor())


def write_at_random(version, transactions=3, edits=30):
    with lmdb.open("db", map_size=1 << 26, lib_version=version, sync=False) as environment:
        return edit_at_random(environment, random.Random(0), transactions, edits)


@every_version
@pytest.mark.parametrize("seed", range(8))
def test_any_sound_database_reads_as_in_the_package(version, seed):
    rng = random.Random(seed)
    options = {"subdir": seed % 2 == 0, "writemap": seed % 3 == 0, "lib_version": version}
    with lmdb.open("db", map_size=1 << 26, sync=False, **options) as environment:
        want = edit_at_random(environment, rng, seed, 120)
        if options["subdir"]:
            Path("compact").mkdir()
        environment.copy("compact", compact=True)
        assert list(read_records("lmdb", "db")) == want
    assert list(read_records("lmdb", "compact")) == want
    create_db("lmdb", "db", Mode.write)
    for start in [rng.randbytes(2), *(key for key, _ in want[::17])]:
        skip, step = rng.randrange(5), rng.randint(1, 5)
        later = [record for record in want if record[0] >= start]
        assert list(read_records("lmdb", "db", start, skip, step)) == later[skip::step]


def test_a_file_may_end_before_pages_that_were_freed_unwritten():
    with lmdb.open("db", map_size=1 << 26) as environment:
        for turn in range(4):
            with environment.begin(write=True) as transaction:
                for index in range(40):
                    transaction.put(bytes([turn, index]), bytes(6000))
                for index in range(30, 40) if turn == 3 else ():
                    transaction.delete(bytes([turn, index]))
        claimed = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    assert DATA.stat().st_size < claimed
    create_db("lmdb", "db", Mode.write).new_transaction().put("z", "last")
    assert len(list(read_records("lmdb", "db"))) == 151


@every_version
def test_a_lost_end_is_refused_on_opening(version):
    write_at_random(version)
    whole = DATA.read_bytes()
    for size in range(0, len(whole) - 8192, 3000):
        for data in whole[:size], whole[:size].ljust(len(whole), b"\0"):
            DATA.write_bytes(data)
            with pytest.raises(Error, match='db"'):
                DBReader("lmdb", "db")


@every_version
def test_damage_loses_no_record_in_silence(version):
    want, rng = write_at_random(version), random.Random(1)
    whole, refused = DATA.read_bytes(), 0
    pages = range(0, len(whole), 4096)
    for _ in range(400):
        data, page = bytearray(whole), rng.choice([0, 4096, *pages])
        if rng.random() < 0.8:  # in the header, the nodes' offsets or a meta page's fields
            data[page + rng.randrange(160)] ^= 1 << rng.randrange(8)
        else:
            data[page : page + 4096] = rng.choice([bytes(4096), rng.randbytes(4096)])
        DATA.write_bytes(data)
        try:
            got = list(read_records("lmdb", "db"))
        except Error as error:
            assert 'db"' in str(error)
            refused += 1
        else:  # nothing vouches for the bytes within a key or a value
            assert [tuple(map(len, record)) for record in got] == [
                tuple(map(len, record)) for record in want
            ]
    assert refused > 30


def test_a_branch_that_leads_to_itself_is_refused():
    write_records("lmdb", "db", [(b"%04d" % index, bytes(500)) for index in range(50)])
    data = bytearray(DATA.read_bytes())
    page = next(at for at in range(0, len(data), 4096) if data[at + 10] == 1)
    node = page + int.from_bytes(data[page + 18 : page + 20], "little")
    data[node : node + 4] = (page // 4096).to_bytes(4, "little")
    DATA.write_bytes(data)
    with pytest.raises(Error, match=f"damaged at page {page // 4096}"):
        list(read_records("lmdb", "db"))


def test_nothing_is_added_to_a_damaged_database():
    write_records("lmdb", "db", [(b"%04d" % index, bytes(500)) for index in range(50)])
    data = bytearray(DATA.read_bytes())
    page = data.index(b"0025" + bytes(500)) // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    DATA.write_bytes(data)
    with pytest.raises(Error, match="Nothing can be added"):
        create_db("lmdb", "db", Mode.write)
    assert DATA.read_bytes() == data


def test_no_record_is_overwritten_because_its_page_counts_as_free():
    for key in b"a", b"b":  # the second commit frees page 2, and puts the records on page 3
        create_db("lmdb", "db", Mode.write).new_transaction().put(key, b"value")
    one_page = (1).to_bytes(8, "little")
    whole = DATA.read_bytes()
    freed = whole.rindex(one_page + (2).to_bytes(8, "little")) + 8
    DATA.write_bytes(whole[:freed] + b"\3" + whole[freed + 1 :])
    with pytest.raises(Error, match=r"Nothing can be added.*page 3"):
        create_db("lmdb", "db", Mode.write)


def test_a_file_that_shrinks_under_a_reader_is_refused():
    write_records("lmdb", "db", [(b"%04d" % index, bytes(500)) for index in range(900)])
    reader = DBReader("lmdb", "db")
    reader.read(1)
    os.truncate(DATA, 8192)
    with pytest.raises(Error, match="cut short"):
        reader.read(899)


def test_a_reader_keeps_its_place_while_a_writer_reuses_pages():
    keys = [b"%04d" % index for index in range(1500)]
    write_records("lmdb", "db", [(key, key * 20) for key in keys])
    reader, got = DBReader("lmdb", "db", 2, 1), []
    with lmdb.open("db", map_size=1 << 26, sync=False) as environment:
        for turn in range(15):
            got += reader.read(50)
            with environment.begin(write=True) as transaction:
                for key in keys:
                    transaction.put(key, key * (turn + 1))
    assert [key for key, _ in got] == keys[1::2]
    assert all(value.startswith(key) for key, value in got)


@pytest.mark.parametrize("db_type", ["minidb", "lmdb"])
def test_a_shard_does_not_copy_the_records_of_others(db_type):
    sizes = [1, 2 << 20] * 3
    write_records(db_type, "db", [(b"%d" % index, bytes(n)) for index, n in enumerate(sizes)])
    tracemalloc.start()
    try:
        records = DBReader(db_type, "db", 2, 0).read(4)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [key for key, _ in records] == [b"0", b"2", b"4", b"0"]
    assert peak < 1 << 20
