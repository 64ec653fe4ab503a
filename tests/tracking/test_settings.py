import numpy as np
import pytest

from blobgraph.experiments.settings import settings_text
from blobgraph.tracking import Settings
from blobgraph.tracking.model.nets import TrackingNets, training_model
from tests.support import SHARED, needs_shared
from tests.tracking.support import tiny


@needs_shared
def test_pysots_files_load_and_print_as_they_were(tmp_path):
    files = list((SHARED / "reference/tracking").glob("*.yaml"))
    for path in files:
        (tmp_path / "again.yaml").write_text(settings_text(Settings.load(path)))
        assert Settings.load(tmp_path / "again.yaml") == Settings.load(path)
    assert len(files) == 5


def test_the_stale_keys_of_the_long_term_experiment_pass():
    stale = {"BACKBONE.CHANNELS": [512], "ADJUST.ADJUST_CHANNEL": [128], "RPN.WEIGHTED": True}
    current = {"ADJUST.KWARGS.out_channels": [128], "RPN.KWARGS.weighted": True}
    with pytest.warns(UserWarning, match="BACKBONE.CHANNELS"):
        assert Settings.load(None, stale | current).rpn.build().weighted


def rates(epochs, schedule, **arguments):
    changes = {"EPOCH": epochs, "BASE_LR": 1, "LR_WARMUP": {"WARMUP": False}}
    changes["LR"] = {"TYPE": schedule, "KWARGS": {"start_lr": 1, **arguments}}
    return Settings.load(None, {"TRAIN": changes}).train.rates()


def test_the_five_schedules():
    assert rates(3, "log", end_lr=0.01) == pytest.approx([1, 0.1, 0.01])
    assert rates(1, "log") == rates(1, "linear") == [1]
    assert rates(5, "step", step=2, mult=0.5) == [1, 1, 0.5, 0.5, 0.25]
    assert rates(4, "step", step=2, end_lr=0.01) == pytest.approx([1, 1, 0.1, 0.1])
    assert rates(4, "multi-step", steps=[1, 3]) == [1, 0.5, 0.5, 0.25]
    assert rates(3, "multi-step", steps=[1, 2], end_lr=0.04) == pytest.approx([1, 0.2, 0.04])
    assert rates(3, "linear", end_lr=0.5) == [1, 0.75, 0.5]
    assert rates(3, "cos", end_lr=0) == pytest.approx([1, 0.75, 0.25])


def test_pysots_table_with_its_warm_up():
    warmup = {"KWARGS": {"start_lr": 0.001, "end_lr": 0.005, "step": 1}}
    changes = {"LR_WARMUP": warmup, "LR": {"KWARGS": {"start_lr": 0.005, "end_lr": 0.0005}}}
    table = np.array(Settings.load(None, {"TRAIN": changes}).train.rates())
    want = [0.001, 0.00138, 0.003624, 0.005, 0.004242, 0.002197, 0.0005]
    assert len(table) == 20 and table[[0, 1, 4, 5, 6, 10, 19]] == pytest.approx(want, abs=5e-7)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"TRACK.WINDOW_INFLUENSE": 1}, 'TRACK.WINDOW_INFLUENSE. Did you mean "WINDOW_INFLUENCE"'),
        ({"BACKBONE.KWARGS.width": 1}, r'(?i)BACKBONE.KWARGS.width. Did you mean "width_mult"'),
        ({"TRAIN.LR.KWARGS.start": 1}, r"(?i)TRAIN.LR.KWARGS.start\b"),
        ({"BACKBONE.TYPE": "res50"}, "BACKBONE.TYPE must be .*resnet50"),
        ({"TRAIN.BATCH_SIZE": 0}, "TRAIN.BATCH_SIZE must be from 1"),
        ({"RPN.WEIGHTED": True}, "RPN.KWARGS.weighted that counts"),
        ({"ADJUST.ADJUST_CHANNEL": [8]}, "ADJUST.KWARGS.out_channels that counts"),
        ({"TRAIN.LR": {"TYPE": "step", "KWARGS": {"mult": 0.5, "end_lr": 0.1}}}, "mult and end_lr"),
        ({"ANCHOR.SCALES": [4, 8]}, "make 10 anchors"),
        ({"RPN.KWARGS.anchor_num": 3}, "anchor_num is 3"),
        ({"TRACK.TYPE": "SiamMaskTracker"}, "needs MASK.MASK"),
        ({"RPN.KWARGS.in_channels": 256}, r"in_channels is \[256\], but .* give \[16\]"),
        ({"TRACK.BASE_SIZE": 8}, "score map of side 5, but TRACK.* make it 13"),
        ({"TRAIN.OUTPUT_SIZE": 25}, "TRAIN.OUTPUT_SIZE is 25"),
        ({"TRACK.EXEMPLAR_SIZE": 20}, "template of 20 pixels is too small"),
        ({"ADJUST.ADJUST": True}, "center_size is 7, but the map has a side of 6"),
        ({"MASK.MASK": True}, "no mask loss"),
        ({"MASK.MASK": True, "REFINE.REFINE": True}, "REFINE needs three levels"),
    ],
)
def test_a_wrong_setting_is_named(changes, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        TrackingNets(tiny(changes))
        training_model(tiny(changes), ())
