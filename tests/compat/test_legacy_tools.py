import csv
from argparse import Namespace
from pathlib import Path

import pytest

from blobgraph import workspace
from blobgraph.compat.legacy import dyndep, experiment_util, test_util
from blobgraph.compat.legacy.models import resnet
from blobgraph.errors import Error
from blobgraph.model_helper import ModelHelper
from tests.support import random, run_python

GUARDED = """
import time
from blobgraph.compat.legacy.timeout_guard import CompleteInTimeOrDie
with CompleteInTimeOrDie(300):
    print("in time", flush=True)
with CompleteInTimeOrDie(0.01):
    time.sleep(300)
print("too late")
"""


def test_the_timeout_guard_ends_only_what_hangs():
    done = run_python("-c", GUARDED, check=False)
    assert done.returncode != 0
    assert done.stdout == "in time\n"
    assert "Not done after 0.01 s" in done.stderr


def test_an_operator_library_is_noted_but_not_opened():
    dyndep.InitOpsLibrary("@/caffe2/caffe2/distributed:file_store_handler_ops")
    assert any("file_store" in name for name in dyndep.GetImportedOpsLibraries())


def test_the_trainer_log_is_a_table(tmp_path, monkeypatch):
    class Collector(experiment_util.ExternalLogger):
        def set_runtime_args(self, runtime_args):
            self.seen = [runtime_args["rate"]]

        def log(self, log_dict):
            self.seen.append(log_dict["loss"])

    monkeypatch.chdir(tmp_path)
    log = experiment_util.ModelTrainerLog("run", Namespace(rate=0.1), [collector := Collector()])
    log.log(10, 1, {"loss": 2.0, "note": "a, b"})
    log.log(30, 2, {"loss": 1.0, "note": ""})
    comment, *table = Path(log.filename).read_text().splitlines()
    assert comment == "# Namespace(rate=0.1)"
    rows = [(row["input_count"], row["loss"], row["note"]) for row in csv.DictReader(table)]
    assert rows == [("10", "2.0", "a, b"), ("20", "1.0", "")]
    assert collector.seen == [0.1, 2.0, 1.0]


class TestInCaffe2sManner(test_util.TestCase):
    def test_has_its_own_workspace_and_folder(self):
        self.ws.FeedBlob("x", test_util.rand_array(20, 3))
        assert abs(self.ws.FetchBlob("x")).max() <= 0.5
        assert not workspace.HasBlob("x")
        assert self.make_tempdir().is_dir()


def count_parameters(model):
    return sum(model.get_param_info(param).size for param in model.params)


def test_resnets_have_the_published_number_of_parameters():
    plain, grouped = ModelHelper(), ModelHelper()
    assert resnet.create_resnet50(plain, "data", 3, 1000, "label", no_bias=1) == ("softmax", "loss")
    assert resnet.create_resnext(grouped, "data", 3, 1000, 50, 32, 4, no_loss=1) == "last_out_L1000"
    assert count_parameters(plain) == 25_557_032
    assert count_parameters(grouped) == 25_028_904
    assert {"conv1_spatbn_relu_s", "shortcut_projection_13_w", "comp_15_conv_3_w"} < {*plain.params}


def test_the_cifar_resnet_runs():
    model = ModelHelper()
    softmax = resnet.create_resnet_32x32(model, "data", 3, 1, 10)
    workspace.FeedBlob("data", random(2, 3, 32, 32))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob(softmax).sum(axis=1) == pytest.approx([1, 1])


def test_an_unknown_depth_is_refused():
    with pytest.raises(Error, match="not 20"):
        resnet.create_resnext(ModelHelper(), "data", 3, 10, 20, 1, 64)
