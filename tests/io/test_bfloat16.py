"""bfloat16 in blobs and in files."""

import numpy as np
import pytest

from blobgraph import core, io
from blobgraph.errors import Error
from blobgraph.experiments.order import Position
from blobgraph.experiments.snapshots import Snapshot, read_snapshot, write_snapshot
from blobgraph.workspace import Workspace
from tests.support import run_operator, run_python

BFLOAT16 = pytest.importorskip("ml_dtypes").bfloat16
EVERY = np.arange(1 << 16).astype(np.uint16).view(BFLOAT16).reshape(256, 256)
SOME = np.array([[1.5, -3e38], [1e-40, 0.1]], BFLOAT16)


def assert_same(got, want):
    assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


def test_feeding_saving_and_loading_keep_every_bit(tmp_path):
    ws, place = Workspace(), {"db": str(tmp_path / "db"), "db_type": "minidb", "absolute_path": 1}
    ws.FeedBlob("x", EVERY)
    ws.RunOperatorOnce(core.CreateOperator("Save", ["x"], [], **place))
    other = Workspace()
    other.RunOperatorOnce(core.CreateOperator("Load", [], ["x"], **place))
    assert_same(other.FetchBlob("x"), EVERY)


def test_casts_and_fills():
    to = core.DataType.BFLOAT16
    assert_same(run_operator("Cast", [SOME.astype(np.float32)], to=to), SOME)
    assert_same(run_operator("Cast", [SOME], to="float"), SOME.astype(np.float32))
    assert_same(run_operator("ConstantFill", [], shape=[], value=0.1, dtype=to), SOME[1, 1, ...])
    ws, net = Workspace(), core.Net("constant")
    net.Const(SOME, "y")
    ws.RunNetOnce(net)
    assert_same(ws.FetchBlob("y"), SOME)


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "pkl"])
def test_weights(tmp_path, suffix):
    pytest.importorskip("safetensors")
    io.write_weights({"w": SOME}, path := tmp_path / f"w.{suffix}")
    assert_same(io.read_weights(path)["w"], wide := SOME.astype(np.float32))
    kept = io.read_weights(path, keep_bfloat16=True)["w"]
    assert_same(kept, SOME if suffix == "safetensors" else wide)


def test_snapshots(tmp_path):
    pytest.importorskip("safetensors")
    write_snapshot(Snapshot({"w": SOME}, Position(1, 2), 3), path := tmp_path / "s.safetensors")
    assert_same(read_snapshot(path).state["w"], SOME)


def test_mixing_it_with_float32_says_how_to_convert():
    with pytest.raises(Error, match=r'"x0" is bfloat16.*astype\(np.float32\)'):
        run_operator("Add", [SOME, SOME.astype(np.float32)])


def test_only_bfloat16_needs_the_extra():
    program = """if True:
        import sys
        sys.modules["ml_dtypes"] = None
        from blobgraph import core, workspace
        for dtype in "float16", "bfloat16":
            workspace.RunOperatorOnce(core.CreateOperator("ConstantFill", [], "x", dtype=dtype))
            print(workspace.FetchBlob("x").dtype)
    """
    done = run_python("-c", program, check=False)
    assert done.stdout.split() == ["float16"]
    assert "extra 'bfloat16'" in done.stderr
