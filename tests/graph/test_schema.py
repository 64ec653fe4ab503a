import copy
import pickle

import numpy as np
import pytest
from google.protobuf import text_format

from blobgraph import core
from blobgraph.proto import caffe2_pb2


def test_floats_print_in_their_shortest_form_with_a_point():
    op = core.CreateOperator("Scale", "x", "y", a=1.0, b=0.1, c=[1e-5, 2.5e20, -0.0])
    lines = [line.strip() for line in str(op).splitlines()]
    assert [line for line in lines if line.startswith("f")] == [
        "f: 1.0",
        "f: 0.1",
        "floats: 1e-05",
        "floats: 2.5e+20",
        "floats: -0.0",
    ]
    assert str(op.arg[0]) == 'name: "a"\nf: 1.0\n'


def test_the_wire_format_has_caffe2s_field_numbers():
    net = caffe2_pb2.NetDef(name="n", external_input=["x"])
    net.op.add(input=["x"], output=["y"], type="T").arg.add(name="a", ints=[1, 2])
    operator = b"\x0a\x01x\x12\x01y\x22\x01T\x2a\x07\x0a\x01a\x30\x01\x30\x02"
    assert net.SerializeToString() == b"\x0a\x01n\x12\x12" + operator + b"\x3a\x01x"


def test_messages_survive_text_pickling_and_copying():
    op = core.CreateOperator(
        "Custom", "entrée", 'a "b"\n', rate=0.3, text=b"\xff", net=caffe2_pb2.NetDef()
    )
    assert text_format.Parse(str(op), caffe2_pb2.OperatorDef()) == op
    assert pickle.loads(pickle.dumps(op)) == copy.deepcopy(op) == op


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "i: 1"),
        (np.int8(3), "i: 3"),
        (np.float32(0.5), "f: 0.5"),
        ((1, 2.5), "floats: 1.0 floats: 2.5"),
        (np.arange(2).reshape(2, 1), "ints: 0 ints: 1"),
        (np.array([True]), "ints: 1"),
        (range(1), "ints: 0"),
        (["a", b"b"], 'strings: "a" strings: "b"'),
        (core.BlobReference("x"), 's: "x"'),
        ([], ""),
    ],
)
def test_python_values_become_arguments(value, text):
    (argument,) = core.CreateOperator("Relu", "x", "y", a=value, left_out=None).arg
    assert text_format.MessageToString(argument, as_one_line=True) == f'name: "a" {text}'.strip()


@pytest.mark.parametrize("value", [object(), [1, "a"], [[1]], 2**70])
def test_other_values_are_refused_by_name(value):
    with pytest.raises(RuntimeError, match='Scale: Argument "scale"'):
        core.CreateOperator("Scale", "x", "y", scale=value)
