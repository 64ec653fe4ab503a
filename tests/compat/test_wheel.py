"""Tests and an example from the wheel of real Caffe2 run on blobgraph, unchanged."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from blobgraph.io.databases import Mode, create_db
from blobgraph.proto.datum_pb2 import Datum
from tests.io.support import needs_caffe2, run_in_caffe2
from tests.support import run_python

pytestmark = needs_caffe2

# The files whose imports blobgraph has, each with the tests that docs/from-caffe2.md excuses.
FILES = {
    "brew_test.py": "test_param_consistence test_validate",
    "control_test.py": "",
    "gradient_check_test.py": "",
    "model_helper_test.py": "",
    "modeling/compute_histogram_for_blobs_test.py": "",
    "modeling/compute_norm_for_blobs_test.py": "",
    "modeling/compute_statistics_for_blobs_test.py": "",
    "modeling/get_entry_from_blobs_test.py": "",
    "modeling/gradient_clipping_test.py": "",
    "modeling/initializers_test.py": "",
    "modeling/parameter_sharing_test.py": "test_parameter_sharing_brew",
    "operator_test/recurrent_network_test.py": "test_extract test_stateful_convolution",
    "python_op_test.py": "test_caught_exception_doesnt_terminate",
    "schema_test.py": "TestField",
    "scope_test.py": "",
    "sparse_to_dense_test.py": "",
    "test/do_op_test.py": "",
    "toy_regression_test.py": "",
}

# They were written for a NumPy and a unittest that had these names.
CONFTEST = """
import unittest, numpy
vars(numpy).update(int=int, float=float, object=object, str=str)
unittest.TestCase.assertEquals = unittest.TestCase.assertEqual
unittest.TestCase.assertNotEquals = unittest.TestCase.assertNotEqual
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run_in_caffe2("import caffe2; open('path', 'w').write(caffe2.__path__[0])", folder)
    return Path((folder / "path").read_text()) / "python"


@pytest.mark.parametrize("name", FILES)
def test_caffe2s_own_tests_pass(wheel, tmp_path, name):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    chosen = " and ".join(f"not {test}" for test in FILES[name].split())
    file = shutil.copy(wheel / name, tmp_path)
    run_python("-m", "blobgraph", "run", "-m", "pytest", "-k", chosen, file, cwd=tmp_path)


@pytest.mark.parametrize("model", ["resnext", "shufflenet"])
def test_the_imagenet_trainer_learns_from_an_lmdb(wheel, tmp_path, model):
    with closing(create_db("lmdb", tmp_path / "images", Mode.new)) as db:
        transaction = db.new_transaction()
        for label in range(2):
            pixels = np.random.default_rng(label).integers(100, size=3 * 256 * 256) + 150 * label
            datum = Datum(channels=3, height=256, width=256, label=label)
            datum.data = pixels.astype(np.uint8).tobytes()
            transaction.put(str(label), datum.SerializeToString())
        transaction.commit()
    options = (
        f"--train_data images --model {model} --num_layers 18 --num_labels 2 --use_cpu "
        "--batch_size 2 --epoch_size 24 --num_epochs 1 --base_learning_rate 0.001 "
        "--file_store_path . --first_iter_timeout 600 --timeout 600"
    )
    trainer = wheel / "examples/imagenet_trainer.py"
    done = run_python("-m", "blobgraph", "run", trainer, *options.split(), cwd=tmp_path)
    losses = [*map(float, re.findall(r"Training loss: ([^,]+)", done.stderr))]
    assert len(losses) == 12
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
    assert (tmp_path / "resnext_model_1.mdl").exists()
