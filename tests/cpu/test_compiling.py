"""The kernel cache, the thread pool and the vector widths, each in processes of their own."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blobgraph import core
from blobgraph.backends.cpu import cache as disk
from blobgraph.backends.cpu import progress, target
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
INTERRUPTED = """
import itertools, os, signal, threading
from blobgraph.backends.cpu import machine_code
from tests.runtime.test_running import small_lenet, train
compile_ir, calls, interrupts = machine_code.compile_ir, itertools.count(), 0
def interrupting(text):
    if next(calls) in (1, 7, 14):
        os.kill(os.getpid(), signal.SIGINT)
    return compile_ir(text)
machine_code.compile_ir = interrupting
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
while True:
    try:
        train(small_lenet(), [1])
        break
    except KeyboardInterrupt:
        interrupts += 1
assert interrupts > 1 and "blobgraph-compiler" not in [t.name for t in threading.enumerate()]
"""
FORKED_MEANWHILE = """
import os, threading
from blobgraph.backends.cpu import machine_code
compile_ir, has_begun = machine_code.compile_ir, threading.Event()
machine_code.compile_ir = lambda text: has_begun.set() or compile_ir(text)
from tests.runtime.test_running import small_lenet, train
thread = threading.Thread(target=train, args=(small_lenet(), [1]))
thread.start()
has_begun.wait()
if os.fork():
    thread.join()
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def run_with(cache, *arguments, **options):
    env = {"BLOBGRAPH_CACHE_DIR": str(cache), "BLOBGRAPH_DEVICE": "cpu"}
    return run_python(*arguments, env=env, **options)


def entries(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("*/*")}


def scale(cache, **options):
    """What the program prints, whether it added to the cache, and its complaints."""
    before, done = entries(cache), run_with(cache, "-c", SCALE, **options)
    return done.stdout.strip(), entries(cache) != before, done.stderr


def test_the_cache_survives_races_and_damage_and_notices_new_source(tmp_path):
    cache = tmp_path / "cache"
    with ThreadPoolExecutor(2) as pool:
        assert [result[0] for result in pool.map(scale, [cache] * 2)] == ["[6.]"] * 2
    assert scale(cache)[:2] == ("[6.]", False)

    whole = {path: path.read_bytes() for path in cache.glob("*/*")}
    assert any(path.name.startswith("generated.") for path in whole)
    cut, exchanged = [code[:-9] for code in whole.values()], list(whole.values())[::-1]
    for damaged in cut, exchanged:
        for path, content in zip(whole, damaged):
            path.write_bytes(content)
        assert scale(cache)[:2] == ("[6.]", True)
        assert {path: path.read_bytes() for path in whole} == whole

    shutil.copytree(ROOT / "blobgraph", tmp_path / "blobgraph")
    table = tmp_path / "blobgraph/backends/cpu/codegen/primitives.py"
    table.write_text(table.read_text().replace("operator.mul", "operator.add"))
    assert scale(cache, cwd=tmp_path)[:2] == ("[5.]", True)
    assert scale(cache, cwd=tmp_path)[:2] == ("[5.]", False)
    with (tmp_path / "blobgraph/backends/cpu/vectors.py").open("a") as source:
        source.write("# This shapes all hand-written kernels.\n")
    assert scale(cache, cwd=tmp_path)[:2] == ("[5.]", True)


def test_an_empty_cache_a_full_one_and_ctrl_c_while_it_fills_give_the_same_bits(tmp_path):
    runs = ("a", TRAINING), ("a", TRAINING), ("b", INTERRUPTED + TRAINING)
    assert len({run_with(tmp_path / name, "-c", program).stdout for name, program in runs}) == 1


def test_a_child_that_is_forked_while_kernels_compile_can_compile_too(tmp_path):
    assert run_with(tmp_path, "-c", FORKED_MEANWHILE + SCALE).stdout == "[6.]\n"


def test_only_a_long_wait_shows_progress(monkeypatch, capsys):
    now, shown = [0.0], progress.Progress()
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])

    def compile_some(count, pause):
        now[0] += pause
        shown.expect(count)
        for _ in range(count):
            now[0] += 0.25
            shown.advance()
        return capsys.readouterr().err.splitlines()

    assert not compile_some(7, pause=0) and not compile_some(6, pause=60)
    first, second = compile_some(12, pause=0)
    assert "8 of 18 done. They are kept in" in first and second.endswith("16 of 18 done.")


def test_the_command_compiles_all_that_a_net_needs(tmp_path):
    net, cache = core.Net("served"), tmp_path / "cache"
    net.AddExternalOutput(net.Softmax(net.Tanh(net.MatMul(["x", "x"], "p"), "t"), "y"))
    (tmp_path / "net.pb").write_bytes(net.Proto().SerializeToString())
    command = "-m", "blobgraph", "compile", tmp_path / "net.pb", "--shape", "x=8,8"
    said, filled = run_with(cache, *command).stdout, entries(cache)
    assert f"holds {len(filled)} compiled kernels" in said
    served = f"""
import numpy as np
from blobgraph import core, workspace
net = open({str(tmp_path / "net.pb")!r}, "rb").read()
workspace.Predictor(core.Net("init"), net).run({{"x": np.ones((50, 50), np.float32)}})
"""
    assert not run_with(cache, "-c", served).stderr and entries(cache) == filled
    assert any("winograd" in path.name for path in filled)

    refused = run_with(tmp_path / "net.pb", "-m", "blobgraph", "compile", check=False)
    assert refused.returncode == 1 and "Cannot keep kernels in" in refused.stderr


@pytest.mark.parametrize("reason", [errno.EROFS, errno.EACCES])
def test_a_filled_cache_may_be_read_only(tmp_path, monkeypatch, reason):
    def refuse(*_):
        raise OSError(reason, os.strerror(reason))

    monkeypatch.setenv("BLOBGRAPH_CACHE_DIR", str(tmp_path))
    disk.write("old", b"old code")
    monkeypatch.setattr(disk, "atomic_write", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    disk.write("new", b"new code")  # a warning would fail the test
    assert (disk.read("old"), disk.read("new")) == (b"old code", None)


def test_only_our_entries_that_are_long_unused_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CACHE_DIR", str(tmp_path / "first"))
    disk.write("kernel", b"kernel code")
    ages = {"a" * 20: 31, "b" * 20: 29, "c" * 20: 31, "photos": 31}
    for name, days in ages.items():
        folder = shutil.copytree(disk.folder(), tmp_path / "second" / name)
        (folder / (".kernel.00.part" if name != "c" * 20 else "notes")).write_text("other")
        os.utime(folder, (time.time() - days * 86400,) * 2)
    monkeypatch.setenv("BLOBGRAPH_CACHE_DIR", str(tmp_path / "second"))
    disk.write("kernel", b"kernel code")
    left = {path.name: len([*path.iterdir()]) for path in (tmp_path / "second").iterdir()}
    assert left == {disk.folder().name: 1, "b" * 20: 2, "c" * 20: 1, "photos": 2}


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
