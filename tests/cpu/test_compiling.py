"""The kernel cache, the thread pool and the vector widths, each in processes of their own."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from blobgraph.backends.cpu import target
from tests.support import ROOT, run_python, slow

SCALE = """
import numpy as np
from blobgraph import core, workspace
workspace.FeedBlob("x", np.float32([3]))
workspace.RunOperatorOnce(core.CreateOperator("Scale", "x", "y", scale=2.0))
print(workspace.FetchBlob("y"))
"""
TRAINING = """
import hashlib, os
from tests.runtime.test_running import small_lenet, train
model = small_lenet()
def digest():
    trained = train(model, [300]).FetchBlobs(model.params)
    return hashlib.md5(b"".join(p.tobytes() for p in trained)).digest()
ours = digest()
if os.fork() == 0:
    os._exit(digest() != ours)
print(ours.hex(), os.wait()[1])
"""


def scale(cache, **options):
    done = run_python(
        "-c", SCALE, env={"BLOBGRAPH_CACHE_DIR": str(cache), "BLOBGRAPH_DEVICE": "cpu"}, **options
    )
    return done.stdout.strip(), "compiling" in done.stderr, done.stderr


def test_the_cache_survives_races_and_damage_and_notices_new_source(tmp_path):
    cache = tmp_path / "cache"
    with ThreadPoolExecutor(2) as pool:
        assert [result[0] for result in pool.map(scale, [cache] * 2)] == ["[6.]"] * 2
    assert scale(cache)[:2] == ("[6.]", False)

    whole = {path: path.read_bytes() for path in cache.glob("*/*")}
    assert any(path.name.startswith("generated.") for path in whole)
    for path, content in whole.items():
        path.write_bytes(content[:-9])
    assert scale(cache)[:2] == ("[6.]", True)
    assert all(path.stat().st_size > len(content) - 9 for path, content in whole.items())

    shutil.copytree(ROOT / "blobgraph", tmp_path / "blobgraph")
    table = tmp_path / "blobgraph/backends/cpu/codegen/primitives.py"
    table.write_text(table.read_text().replace("operator.mul", "operator.add"))
    assert scale(cache, cwd=tmp_path)[:2] == ("[5.]", False)
    with (tmp_path / "blobgraph/backends/cpu/vectors.py").open("a") as source:
        source.write("# This shapes all code that Numba compiles.\n")
    assert scale(cache, cwd=tmp_path)[:2] == ("[5.]", True)


def test_numbas_own_switches_do_not_reach_the_kernels(tmp_path, monkeypatch):
    for switch in "DISABLE_JIT", "DEBUGINFO", "BOUNDSCHECK", "JIT_COVERAGE":
        monkeypatch.setenv(f"NUMBA_{switch}", "1")
    assert scale(tmp_path)[:2] == ("[6.]", True)


def test_a_cache_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    result, _, complaints = scale(tmp_path / "file/cache")
    assert result == "[6.]" and complaints.count("Set BLOBGRAPH_CACHE_DIR") == 1


def test_any_number_of_threads_gives_the_same_bits_in_forked_children_too():
    outputs = {
        run_python(
            "-c", TRAINING, env={"BLOBGRAPH_NUM_THREADS": count, "BLOBGRAPH_DEVICE": "cpu"}
        ).stdout
        for count in ("1", "2", "5")
    }
    assert len(outputs) == 1 and outputs.pop().endswith(" 0\n")


@pytest.mark.parametrize(
    "variable", ["BLOBGRAPH_NUM_THREADS", "BLOBGRAPH_DEVICE", "BLOBGRAPH_VECTORS"]
)
def test_a_wrong_setting_is_named(variable):
    done = run_python("-m", "blobgraph", "info", env={variable: "many"}, check=False)
    assert done.returncode == 1 and f"{variable} is 'many'" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "vectors", ["avx2", "avx512", *(pytest.param(name, marks=slow) for name in ("sse", "neon"))]
)
def test_the_other_vector_widths(vectors):
    """Their tiles are compiled for this host, which splits vectors that are too wide for it."""
    if vectors == target.INSTRUCTION_SET:
        pytest.skip("all other tests use these")
    files = ["tests/cpu/test_products.py", "tests/cpu/test_layers.py"]
    options = ["-q", "-x", "-p", "no:cacheprovider", "--hypothesis-profile=quick"]
    run_python("-m", "pytest", *options, *files, env={"BLOBGRAPH_VECTORS": vectors}, cwd=ROOT)
