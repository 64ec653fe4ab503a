"""Ctrl-C leaves neither stale data nor half-imported modules."""

import signal
import sys

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.backends.cpu.device import HOST
from blobgraph.errors import import_extra
from blobgraph.ops import Floats, Operator


class HalveThenInterrupt(Operator, abstract=True):
    updates = {0: 0}  # noqa: RUF012

    def run(self, w: Floats):
        w /= 2
        raise KeyboardInterrupt


def interrupted_feed(patch):
    def upload(target, source):
        target[...] = source
        raise KeyboardInterrupt

    patch.setattr(HOST, "upload", upload)
    workspace.FeedBlob("w", workspace.FetchBlob("w") / 2)


def interrupted_update(patch):
    patch.setitem(sys.modules[Operator.__module__].OPERATORS, "Halve", HalveThenInterrupt)
    workspace.RunOperatorOnce(core.CreateOperator("Halve", "w", "w"))


@pytest.mark.parametrize("halve", [interrupted_feed, interrupted_update])
def test_prepacked_weights_follow_an_interrupted_write(halve):
    with core.DeviceScope(core.DeviceOption(0)):
        net = core.Net("fc")
        net.FC(["x", "w", "b"], "y")
        for name, shape in {"x": (1, 4), "w": (1, 4), "b": (1,)}.items():
            workspace.FeedBlob(name, np.ones(shape, np.float32))
        workspace.CreateNet(net)
        workspace.RunNet(net)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            halve(patch)
    workspace.RunNet(net)
    assert workspace.FetchBlob("y") == 3


def test_an_import_ends_before_ctrl_c_acts(tmp_path, monkeypatch):
    source = "import signal\nsignal.raise_signal(signal.SIGINT)\nis_whole = True\n"
    (tmp_path / "slow_to_import.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        import_extra("slow_to_import", "all", "This test")
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
    assert sys.modules.pop("slow_to_import").is_whole
