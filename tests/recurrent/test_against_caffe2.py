"""Names, outputs and gradients that were recorded from real Caffe2; see models.py."""

import json

import pytest
from google.protobuf import text_format

from blobgraph.proto.caffe2_pb2 import NetDef
from tests.recurrent import models

RECORDED = json.loads(models.RECORDED.read_text())


def assert_as_recorded(results, name):
    assert results.keys() == RECORDED[name].keys()
    for blob, (shape, digest) in RECORDED[name].items():
        assert results[blob] == [shape, pytest.approx(digest, rel=1e-4, abs=1e-4)], blob


@pytest.mark.parametrize("name", models.MODELS)
def test_a_model_has_caffe2s_names_and_values(name):
    model, compared = models.prepare(name)
    assert_as_recorded(models.results_of(model.net, compared), name)


def test_a_training_net_that_caffe2_stored_runs():
    _, compared = models.prepare(models.STORED_MODEL)
    net = text_format.Parse(models.STORED_NET.read_text(), NetDef())
    assert "RecurrentNetworkGradient" in {op.type for op in net.op}
    assert_as_recorded(models.results_of(net, compared), models.STORED_MODEL)
