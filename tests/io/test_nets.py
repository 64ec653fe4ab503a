import contextlib
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from blobgraph import core, utils
from blobgraph.errors import Error
from blobgraph.io import read_net, write_net
from blobgraph.proto.caffe2_pb2 import (
    Argument,
    DeviceOption,
    NetDef,
    OperatorDef,
    PlanDef,
    TensorProto,
    TensorProtos,
)
from blobgraph.proto.wire import read_numbers
from tests.io.support import NUMBER_TYPES, assert_same, extremes, minidb_bytes
from tests.support import SHARED, needs_shared, random, run_operator

TEXT = """# it's "doubled"
name: "réseau #1 cuda_gpu_id: 2"
op {
  input: "x" output: "y" type: "Scale" uuid: 12
  arg { name: "scale" f: 2 }
  device_option { device_type: CUDA cuda_gpu_id: 3 }
}
"""
NET = NetDef(
    name="réseau #1 cuda_gpu_id: 2",
    op=[
        OperatorDef(
            input=["x"],
            output=["y"],
            type="Scale",
            arg=[Argument(name="scale", f=2)],
            device_option=core.DeviceOption(1, 3),
        )
    ],
)


def read(data):
    Path("net.pb").write_bytes(data)
    return read_net("net.pb")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_old_text_reads_however_it_was_saved(encoding, newline):
    assert read(TEXT.replace("\n", newline).encode(encoding)) == NET


@pytest.mark.parametrize("name", ["a.pb", "a.pbtxt", "a.PROTOTXT"])
def test_round_trip(name):
    write_net(NET, name)
    assert read_net(name) == NET
    assert Path(name).read_bytes().startswith(b"name:") == (name != "a.pb")


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "empty"),
        (b" \n# nothing\n", "no net"),
        (NET.SerializeToString()[:-3], "cut short"),
        (TEXT.encode()[:-4], "Expected"),
        (TEXT.encode("latin-1"), "UTF-8"),
        (TEXT.replace("input", "inptu").encode(), "4:3.*inptu"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'name: "LeNet"\nlayer {\n}\n', "for Caffe,"),
        (b"\x08\x03\x12\x07pytorch", "ONNX"),
        (minidb_bytes([(b"w#%0", b"\n\x01w")]), "minidb"),
        (PlanDef(name="p", network=[NET]).SerializeToString(), "no type"),
        (TensorProtos(protos=[TensorProto(dims=[1])]).SerializeToString(), "no net"),
        (b"op { arg { n { " * 2000 + b"} } } " * 2000, "deep"),
        (b"op { arg { n { " * 40 + b"} } } " * 40, "deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(data, complaint):
    with pytest.raises(Error, match=rf"net\.pb.*{complaint}"):
        read(data)


def test_missing_file_and_folder():
    for path in ("absent.pb", "."):
        with pytest.raises(Error, match=f'"{path}"'):
            read_net(path)


@given(st.data())
def test_damage_gives_a_net_or_our_error(data):
    whole = data.draw(st.sampled_from([NET.SerializeToString(), TEXT.encode()]))
    at = data.draw(st.integers(0, len(whole)))
    with contextlib.suppress(Error):
        assert isinstance(read(whole[:at] + data.draw(st.binary()) + whole[at + 1 :]), NetDef)


@needs_shared
def test_published_nets_read_and_keep_their_operators():
    paths = sorted((SHARED / "conformance" / "models").glob("[lfsp]*/*.pb*"))
    assert paths
    for path in paths:
        net = read_net(path)
        if path.suffix == ".pbtxt":
            assert len(net.op) == path.read_text().count("op {")
        assert read(net.SerializeToString()) == net


def test_content_goes_to_the_first_class_that_fits():
    functions = {PlanDef: lambda plan: "plan", NetDef: lambda net: net.op[0].type}
    assert utils.GetContentFromProtoString(TEXT, functions) == "Scale"
    assert utils.GetContentFromProto(PlanDef(), functions) == "plan"
    with pytest.raises(DecodeError):
        utils.GetContentFromProtoString("dims: 3", functions)


def test_text_converts_to_binary():
    Path("in.pbtxt").write_bytes(TEXT.encode())
    utils.ConvertProtoToBinary(NetDef, "in.pbtxt", "out.pb")
    assert Path("out.pb").read_bytes() == NET.SerializeToString()


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_tensor_messages_keep_every_type(dtype):
    array = np.tile(extremes(dtype), 20)
    for given_array in (array, array.T, array.astype(array.dtype.newbyteorder(">")), array[:0]):
        tensor = utils.NumpyArrayToCaffe2Tensor(given_array)
        assert_same(utils.Caffe2TensorToNumpyArray(tensor), given_array.astype(dtype))


@given(arrays.arrays("f4", st.integers(0, 200)), st.text(max_size=200))
def test_bulk_floats_agree_with_protobuf(values, name):
    one_by_one = Argument(name=name, f=1, floats=values.tolist(), ints=[5])
    np.testing.assert_array_equal(read_numbers(one_by_one, "floats"), values)
    np.testing.assert_array_equal(list(utils.MakeArgument(name, values).floats), values)


def test_given_tensor_fill_takes_many_floats():
    values = random(30, 70)
    assert_same(run_operator("GivenTensorFill", [], shape=[70, 30], values=values.T), values.T)


def test_mutex_iter_is_built_once():
    init, net = core.Net("init"), core.Net("net")
    assert utils.BuildUniqueMutexIter(init, net) == utils.BuildUniqueMutexIter(init, net)
    assert [op.type for op in net.Proto().op] == ["AtomicIter"]


def test_cuda_gpu_id_is_also_a_field():
    op = OperatorDef(device_option=DeviceOption(device_type=1, cuda_gpu_id=2))
    assert op.device_option.device_id == 2
    op.device_option.cuda_gpu_id += 1
    assert op.device_option == DeviceOption(device_type=1, device_id=3)


def test_a_second_value_does_not_replace_the_first(tmp_path):
    (tmp_path / "net.pbtxt").write_text('op {\n  type: "Relu"\n  type: "Tanh"\n}\n')
    with pytest.raises(Error, match=r"3:.*multiple \"type\""):
        read_net(tmp_path / "net.pbtxt")
