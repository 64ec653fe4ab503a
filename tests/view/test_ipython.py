"""Completion, help and cells that run twice, in a real IPython shell."""

import inspect
import pydoc
import warnings

import jedi
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from blobgraph import core, optimizer
from blobgraph.errors import BlobgraphWarning
from tests.support import ROOT, run_python
from tests.view.test_displays import small_model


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
    """The cell's warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BlobgraphWarning)
        shell.run_cell(cell, store_history=True).raise_error()
    return [str(each.message) for each in caught if each.category is BlobgraphWarning]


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
def test_a_cell_that_adds_its_layer_again_says_so_once(shell, again):
    assert not run(shell, "x = 'x'")
    assert not run(shell, "x = brew.fc(model, x, 'fc', 4, 4)")
    (message,) = run(shell, again)
    assert 'already has a FC that writes "fc"' in message


def test_loops_and_new_nets_are_no_repeats(shell):
    cell = "net = core.Net('net')\nfor _ in range(3): net.Scale('x', 'x', scale=2.0)"
    assert not run(shell, cell) + run(shell, cell) + run(shell, "net.Relu('x', 'x')")


def test_a_second_optimizer_warns():
    with pytest.warns(BlobgraphWarning, match='already has an optimizer for "conv_w"'):
        optimizer.build_adam(small_model(), 0.1)
