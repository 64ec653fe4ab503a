"""The manual's examples."""

import shutil

from blobgraph import tracking
from blobgraph.tracking.model.nets import training_model
from tests.support import code_blocks
from tests.tracking.support import tiny, training_on


def test_the_examples_run(tmp_path, monkeypatch, videos, crops, experiment):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(videos, "videos")
    shutil.copy(experiment[1], "config.yaml")
    shutil.copy(tracking.train(tiny(training_on(crops, "small"))), "nanotrackv3.pth")  # a stand-in
    exec("\n".join(code_blocks("docs/tracking.md", "python")), {})
    assert (tmp_path / "results/success.png").exists()


def test_the_experiment_is_valid(tmp_path):
    (tmp_path / "experiment.yaml").write_text(*code_blocks("docs/tracking.md", "yaml"))
    settings = tracking.Settings.load(tmp_path / "experiment.yaml")
    assert settings.dataset.sets["CLIPS"].num_use == 5000 and training_model(settings, ()).params
