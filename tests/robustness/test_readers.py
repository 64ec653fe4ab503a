"""Whatever is in a file, its reader gives a result or an error that names it, in bounded memory.

BLOBGRAPH_FUZZ=all tries far more damage.
"""

import codecs
import gzip
import os
import random
from pathlib import Path

import pytest

from blobgraph.errors import Error
from blobgraph.io import read_checkpoint
from tests.robustness.limits import capped_memory, capped_time, needs_linux
from tests.robustness.samples import FORMATS, IDX_NAME

pytestmark = [needs_linux, pytest.mark.filterwarnings("ignore::blobgraph.errors.BlobgraphWarning")]

ROUNDS = 5000 if os.environ.get("BLOBGRAPH_FUZZ") == "all" else 100
PATH = Path("folder", IDX_NAME)
EXTREMES = [b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0" * 4, b"9" * 30, b"-1", b"NaN", b"[" * 20]
TEXTS = ["text net", "ground truth", "COCO", "YAML"]
# Any beginning of these may be a whole file.
UNDELIMITED = ["minidb", "binary net", "text net", "ground truth", "YAML"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PATH.parent.mkdir()


def outcome(kind, data):
    """What the reader returns, or its error."""
    PATH.write_bytes(data)
    try:
        with capped_memory(1 << 29), capped_time(60):
            return FORMATS[kind][1](PATH)
    except Error as error:
        assert IDX_NAME in str(error) and "memory" not in str(error), data
        assert error.__cause__ is None or kind == "idx", data
        return error
    except BaseException:
        print(data)
        raise


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        copied = data[source : source + rng.choice([1, 2, 3, 12, 40])]
        piece = rng.choice([b"", rng.randbytes(1), flipped, flipped, copied, rng.choice(EXTREMES)])
        removed = rng.choice([len(piece), len(piece), len(piece), 0, 1, 2, 8])
        data = data[:at] + piece + data[at + removed :]
    return data


@pytest.mark.parametrize("kind", FORMATS)
def test_damage(kind):
    whole, rng = FORMATS[kind][0](), random.Random(kind)
    assert not isinstance(result := outcome(kind, whole), Error), result
    outcomes = [outcome(kind, damaged(whole, rng)) for _ in range(ROUNDS)]
    assert any(isinstance(result, Error) for result in outcomes)


@pytest.mark.parametrize("kind", FORMATS)
def test_cut_files(kind):
    whole = FORMATS[kind][0]()
    for size in range(0, len(whole), 1 + len(whole) // ROUNDS):
        is_refused = isinstance(outcome(kind, whole[:size]), Error)
        assert is_refused or (size and kind in UNDELIMITED), size


def test_files_of_the_wrong_kind():
    files = {kind: make() for kind, (make, _) in FORMATS.items()}
    files |= {"page": b"<!DOCTYPE html><title>404</title>", "gzip": gzip.compress(b"x")}
    files |= {"zeros": bytes(4096), "blank": b" \r\n", "deep": b"[" * 5000}
    for kind in FORMATS.keys() - {"pickle in a pth"}:
        read = FORMATS[kind][1]
        for other, data in files.items():
            is_readable = read is FORMATS.get(other, (None, None))[1]
            if not is_readable and (kind, other) != ("YAML", "COCO"):  # JSON is YAML
                assert isinstance(outcome(kind, data), Error), f"{other} passed as {kind}"


@pytest.mark.parametrize("kind", TEXTS)
def test_text_reads_alike_however_it_was_saved(kind):
    clean = FORMATS[kind][0]()
    want, windows = outcome(kind, clean), clean.replace(b"\n", b"\r\n")
    for data in (windows, codecs.BOM_UTF8 + windows, windows.decode().encode("utf-16")):
        assert outcome(kind, data + b"\r\n" * data.startswith(clean[:1])) == want


@pytest.mark.parametrize("kind", ["zip pth", "legacy pth", "tar pth"])
def test_the_samples_of_pytorchs_files_hold_what_they_should(kind):
    PATH.write_bytes(FORMATS[kind][0]())
    weights, metadata = read_checkpoint(PATH)
    assert {n: x.tolist() for n, x in weights.items()} == {"w": [[1, 4], [2, 5]], "b": [1, 2]}
    assert metadata == {"epoch": 3}
