"""An imported model on the GPU."""

from blobgraph.io.onnx import backend
from tests.onnx_import.support import assert_same, make_model, run_theirs
from tests.onnx_import.test_models import NODES, WEIGHTS, tokens


def test_a_transformer_at_changing_lengths(cupy):
    model = make_model(NODES, tokens(9), weights=WEIGHTS)
    prepared = backend.prepare(model, "CUDA:0")
    for length in 9, 20, 21:
        assert_same(prepared.run(tokens(length)), run_theirs(model, tokens(length)), 1e-4)
