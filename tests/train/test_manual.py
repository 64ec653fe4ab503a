import numpy as np

from blobgraph import io, model_helper, models, workspace
from tests.support import code_blocks


def test_the_examples_run(tmp_path, monkeypatch):
    """A folder that is named like the hub's repository takes its place."""
    monkeypatch.chdir(tmp_path)
    pretrained, ws = model_helper.ModelHelper("pretrained"), workspace.Workspace()
    models.resnet(pretrained, "data", 18)
    ws.RunNetOnce(pretrained.param_init_net)
    weights = {str(name): ws.FetchBlob(name) for name in pretrained.GetAllParams()}
    (folder := tmp_path / "timm/resnet18.a1_in1k").mkdir(parents=True)
    io.write_weights(weights, folder / "model.safetensors")

    exec("\n".join(code_blocks("docs/training.md", "python")), {})

    changed = {n for n, w in weights.items() if not np.array_equal(workspace.FetchBlob(n), w)}
    learned = {str(name) for name in pretrained.params}
    assert changed == {name for name in learned if name.startswith(("fc.", "layer4.1."))}
