import pytest

from blobgraph import cli, core
from blobgraph.errors import Error
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.workspace import Workspace
from tests.support import run_python

IMPORTS = """
import blobgraph
blobgraph.compat.install()
from caffe2.python import _import_c_extension, brew, core, workspace
import caffe2.python.models.resnet
assert _import_c_extension is core.C is workspace.C
assert workspace.has_gpu_support == (workspace.NumCudaDevices() > 0)
for code, kind in {
    "import caffe2.python.task": ImportError,
    "import caffe2.contrib.nnpack": ImportError,
    "from caffe2.python import runtime": ImportError,
    "import caffe2.python.graph.net": ImportError,
    "from caffe2.proto import dtypes": ImportError,
    "from caffe2.python.models import squeezenet": ImportError,
    "from caffe2.python.core import IR": ImportError,
    "workspace.StartMint": AttributeError,
    "brew.video_input": AttributeError,
    "core.C.onnxifi": AttributeError,
    "caffe2.python.task": AttributeError,
}.items():
    try:
        exec(code)
    except kind as error:
        assert "docs/from-caffe2.md" in str(error), (code, error)
    else:
        raise SystemExit(code)
"""

PROGRAM = """\
import caffe2.python.core as c2
from caffe2.python import brew, task, workspace
from caffe2.python.net_builder import ops
raise SystemExit("never run")
def Helper(model): model.Helper()
graph = c2.Net("graph")
graph.Relu("x", "y"), graph.Proto().CopyFrom(1), task.Task(), c2.DataType.FLOAT
graph.Int8LSTMUnit([]), ops.Int8Gather([]), ops.IfNet(1)
workspace.StartMint(), brew.fc(1, weight_init=("OddFill", {})), c2.CreateOperator("Lars8", [], [])
self.model.net.Int8Tanh([]), unrelated.Thing()
"""


def test_lacking_modules_and_attributes_point_to_the_docs():
    run_python("-c", IMPORTS)


def test_lacking_operators_point_to_the_docs():
    with pytest.raises(AttributeError, match=r"from-caffe2\.md"):
        core.Net("net").Int8LSTMUnit([])
    with pytest.raises(Error, match=r"from-caffe2\.md"):
        Workspace().RunOperatorOnce(core.CreateOperator("Int8LSTMUnit", [], []))


def check(capsys, path, contents):
    path.write_bytes(contents)
    return cli.main(["check", str(path)]), capsys.readouterr().out.replace(str(path), "")


@pytest.mark.parametrize(
    "contents", [PROGRAM.encode(), PROGRAM.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_check_lists_what_a_program_lacks(capsys, tmp_path, contents):
    status, output = check(capsys, tmp_path / "train.py", contents)
    found = [(line.split()[0], line.split()[5].rstrip(".")) for line in output.splitlines()[:-1]]
    assert status == 1
    assert found == [
        (":2:", "caffe2.python.task"),
        (":8:", "Int8Gather"),
        (":8:", "Int8LSTMUnit"),
        (":9:", "Lars8"),
        (":9:", "OddFill"),
        (":9:", "caffe2.python.workspace.StartMint"),
        (":10:", "Int8Tanh"),
    ]


def test_check_looks_into_nested_nets(capsys, tmp_path):
    net = core.Net("net")
    net.Relu("x", "y")
    assert check(capsys, tmp_path / "net.pbtxt", str(net.Proto()).encode())[0] == 0
    net.If("c", [], then_net=NetDef(op=[core.CreateOperator("Int8LSTMUnit", [], [])] * 2))
    status, output = check(capsys, tmp_path / "net.pb", net.Proto().SerializeToString())
    assert status == 1
    assert "Int8LSTMUnit (2 uses)" in output


def test_check_says_that_python_2_cannot_run(capsys, tmp_path):
    status, output = check(capsys, tmp_path / "old.py", b"print 'hello'\n")
    assert status == 1
    assert "not valid Python 3" in output


def test_check_takes_a_folder_whose_files_define_methods_for_each_other(tmp_path):
    (tmp_path / "__init__.py").touch()
    (tmp_path / "helper.py").write_text("class Helper:\n    def ConvAffine(self): pass\n")
    (tmp_path / "build.py").write_text("import caffe2.python.core\nmodel.ConvAffine()\n")
    assert cli.main(["check", str(tmp_path / "build.py")]) == 1
    assert cli.main(["check", str(tmp_path)]) == 0
