"""Completion, help and cells that run twice, in a real IPython shell."""

import inspect
import pydoc

import jedi
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from blobgraph import core
from blobgraph.errors import Error
from tests.support import ROOT, run_python


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    run(shell, "from blobgraph import brew, core, model_helper, workspace")
    run(shell, "net, model = core.Net('net'), model_helper.ModelHelper('model')")
    yield shell
    shell.cleanup()
    InteractiveShell.clear_instance()


def run(shell, cell):
    shell.run_cell(cell, store_history=True).raise_error()


def test_blobs_and_operators_complete(shell):
    run(shell, "ws = workspace.Workspace(); ws.blobs['mine'] = workspace.blobs['fc/weights'] = 1")
    run(shell, "x = net.Relu('x', 'y')")
    for typed, wanted in {
        "workspace.blobs['fc": "fc/weights",
        "net.ConvT": "ConvTranspose",
        "model.Softp": "Softplus",
        "x.Sigm": "Sigmoid",
    }.items():
        with provisionalcompleter():
            found = [each.text for each in shell.Completer.completions(typed, len(typed))]
        assert any(wanted in text for text in found), (typed, found)


def test_help_gives_the_arguments():
    net = core.Net("net")
    assert "group: int = 1" in pydoc.render_doc(net.Conv)
    assert inspect.signature(net.Relu("x").LeakyRelu).parameters["alpha"].default == 0.01


def test_an_editor_reads_them_from_the_stub():
    source = "from blobgraph import core\ncore.Net('n').Conv('x', 'y', dilat"
    found = jedi.Script(
        source, project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment()
    )
    assert "dilations=" in [each.name for each in found.complete()]


def test_the_stub_is_current():
    program = "from docs.make_stubs import STUB, stub; print(STUB.read_text('utf-8') == stub())"
    assert run_python("-c", program).stdout == "True\n", "run `make docs`"


@pytest.mark.parametrize(
    "again", ["x = brew.fc(model, x, 'fc', 4, 4)", "brew.fc(model, 'x', 'fc', 4, 4)"]
)
def test_a_cell_that_adds_its_layer_again_is_refused(shell, again):
    run(shell, "x = 'x'")
    run(shell, "x = brew.fc(model, x, 'fc', 4, 4)")
    with pytest.raises(Error, match='already has a FC that writes "fc"'):
        run(shell, again)
    assert len(shell.user_ns["model"].Proto().op) == 1


def test_loops_new_nets_and_shared_functions_are_no_repeats(shell):
    loop = "net = core.Net('net')\nfor _ in range(3): net.Scale('x', 'x', scale=2.0)"
    scale = "def scale(by): net.Scale('x', 'x', scale=by)"
    for cell in loop, loop, scale, "scale(2)", "scale(3)":
        run(shell, cell)
    assert len(shell.user_ns["net"].Proto().op) == 5


def test_an_operator_that_was_removed_may_be_added_again(shell):
    for _ in range(2):
        run(shell, "del net.Proto().op[:]\nnet.Relu('x', 'y')")
    assert len(shell.user_ns["net"].Proto().op) == 1


def test_each_step_of_training_may_have_a_cell_but_only_one_run(shell):
    run(shell, "from blobgraph import optimizer; y = brew.fc(model, 'x', 'fc', 4, 4)")
    for cell in (
        "model.AddGradientOperators([y])",
        "optimizer.add_weight_decay(model, 0.1)",
        "optimizer.build_sgd(model, 0.1)",
    ):
        run(shell, cell)
        count = len(shell.user_ns["model"].Proto().op)
        with pytest.raises(Error, match="already"):
            run(shell, cell)
        assert len(shell.user_ns["model"].Proto().op) == count
