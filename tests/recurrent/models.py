"""Small recurrent models that run on blobgraph and on real Caffe2 alike.

Run as a program by a Python that has real Caffe2, it writes recorded.json; and
stored_net.pbtxt, in which Caffe2 has differentiated one of these models.
"""

import importlib
import json
import zlib
from pathlib import Path

import numpy as np
from google.protobuf import text_format

PACKAGE = "caffe2.python" if __name__ == "__main__" else "blobgraph"
core, gru_cell, model_helper, rnn_cell, workspace = (
    importlib.import_module(f"{PACKAGE}.{name}")
    for name in ("core", "gru_cell", "model_helper", "rnn_cell", "workspace")
)

RECORDED = Path(__file__).with_name("recorded.json")
STORED_NET, STORED_MODEL = Path(__file__).with_name("stored_net.pbtxt"), "lstm"
SHAPES = {
    "x": (5, 3, 2),
    "encoded": (4, 3, 6),
    "context": (1, 3, 6),
    "h": (1, 3, 4),
    "c": (3, 4),
    "h2": (4,),
    "c2": (1, 3, 4),
}
LENGTHS = {"lengths": [5, 0, 3], "encoded_lengths": [2, 4, 1]}


def layer(add, states=("h", "c"), lengths="lengths", width=4, used=(0,), **options):
    def build(model):
        ends = lengths and core.BlobReference(lengths)
        initial = states and [core.BlobReference(state) for state in states]
        outputs = add(model, "x", ends, initial, 2, width, "rnn", used, **options)
        return outputs, used

    return build


def attention(kind, **options):
    def build(model):
        inputs = "x", "lengths", "h", "c", "context", 6, "encoded", "encoded_lengths", 2, 4
        return rnn_cell.LSTMWithAttention(model, *inputs, "rnn", kind, **options), (0, 4)

    return build


def residual_decoder(model):
    cells = [
        rnn_cell.DropoutCell(rnn_cell.MILSTMCell(2, 4, 0.0, False, name="a"), 0.5, is_test=True),
        rnn_cell.LSTMCell(4, 4, 1.0, True, name="b"),
    ]
    stack = rnn_cell.MultiRNNCell(cells, residual_output_layers=[1], name="stack")
    cell = rnn_cell.AttentionCell(6, "encoded", None, stack, 4, 0, None, True, name="decoder")
    initial = "h", "c", "h2", "c2", "context"
    output, states = cell.apply_over_sequence(model, "x", "lengths", initial, (0, 4, 8))
    return (output, *states), (0,)


STACK = "h", "c", "h2", "c2"
MODELS = {
    "lstm": layer(rnn_cell.LSTM, forget_bias=1.0, used=(0, 1, 2, 3)),
    "lstm that drops states": layer(rnn_cell.LSTM, drop_states=True, used=(0, 2)),
    "lstm with learned states": layer(rnn_cell.LSTM, None, None, used=(1,)),
    "stacked lstm": layer(rnn_cell.LSTM, None, width=[4, 3, 5]),
    "recomputed lstm": layer(rnn_cell.LSTM, STACK, width=[4, 4], memory_optimization=True),
    "unrolled lstm": layer(rnn_cell.LSTM, ("h", "c2"), static_rnn_unroll_size=5),
    "milstm": layer(rnn_cell.MILSTM),
    "normalized lstm": layer(rnn_cell.LayerNormLSTM),
    "normalized milstm": layer(rnn_cell.LayerNormMILSTM),
    "gru": layer(gru_cell.GRU, ["h"], used=(0, 1)),
    "linear gru": layer(gru_cell.GRU, ["c"], linear_before_reset=True, drop_states=True),
    "basic": layer(rnn_cell.BasicRNN, ["h"], None, activation="relu"),
    "basic forward": layer(rnn_cell.BasicRNN, ["h"], used=(), activation="tanh", forward_only=True),
    **{f"attention {kind}": attention(kind) for kind in range(4)},
    "residual decoder": residual_decoder,
}


def pattern(name, shape):
    """Values that follow from the name alone, with any version of NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("float32")


def digest(array):
    return [list(array.shape), round(float(np.vdot(pattern("digest", array.shape), array)), 5)]


def prepare(name):
    """The model with its gradients, its inputs fed, and the blobs to compare."""
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper(name="model")
    outputs, used = MODELS[name](model)
    workspace.RunNetOnce(model.param_init_net)
    shapes = {str(param): workspace.FetchBlob(param).shape for param in model.params}
    for blob, shape in {**SHAPES, **shapes}.items():
        workspace.FeedBlob(blob, pattern(blob, shape))
    for blob, lengths in LENGTHS.items():
        workspace.FeedBlob(blob, np.int32(lengths))
    compared = {str(output): str(output) for output in outputs}
    if used:
        terms = [model.net.SumElements(model.net.Sin(outputs[at])) for at in used]
        gradients = model.AddGradientOperators([model.net.Sum(terms, "loss")])
        leaves = [blob for blob in [*SHAPES, *shapes] if blob in gradients]
        compared.update({f"gradient of {blob}": str(gradients[blob]) for blob in leaves})
    return model, compared


def results_of(net, compared):
    workspace.RunNetOnce(net)
    return {name: digest(workspace.FetchBlob(blob)) for name, blob in compared.items()}


def record():
    lines = []
    for name in MODELS:
        model, compared = prepare(name)
        lines.append(f" {json.dumps(name)}: {json.dumps(results_of(model.net, compared))}")
        if name == STORED_MODEL:
            ops = (text_format.MessageToString(op, as_one_line=True) for op in model.net.Proto().op)
            STORED_NET.write_text("".join(f"op {{ {op} }}\n" for op in ops))
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
