"""load_detector: one way to open a detector, in whatever form it is stored."""

from collections.abc import Sequence
from pathlib import Path

from blobgraph.detection.config import Config, load_config
from blobgraph.detection.detector import Detector
from blobgraph.detection.exported.detector import ExportedDetector
from blobgraph.detection.exported.pairs import NET_SUFFIXES, pair_of
from blobgraph.detection.loading.implied import implied_settings
from blobgraph.detection.loading.overriding import as_settings, completed
from blobgraph.detection.loading.recorded import settings_in
from blobgraph.detection.model.layers import unscoped
from blobgraph.errors import require
from blobgraph.experiments import Overrides, newest_snapshot
from blobgraph.files import PathLike, naming
from blobgraph.io import Checkpoint, download_weights, is_address, read_checkpoint


def load_detector(
    weights: PathLike, config: PathLike | None = None, overrides: Overrides = ()
) -> Detector | ExportedDetector:
    """The detector in a file, in a folder, or at an https address.

    That may be a snapshot, a .pkl file as Detectron's, a training run's folder, or an exported
    model. Without a YAML file in `config`, the settings are those that the weights tell.
    `overrides` changes some, as in `{"TEST.SCALE": 600}`.
    """
    path = weight_files(weights)[-1]
    if path.suffix.lower() in (*NET_SUFFIXES, ".onnx"):
        require(not config, f'"{weights}" is an exported model, and complete. Leave out --config.')
        return ExportedDetector(path, overrides)
    if config:
        return Detector(load_config(config, overrides), path)
    given, checkpoint = as_settings(overrides), read_checkpoint(path)
    with naming("load the detector", weights):
        return Detector(_config_of(checkpoint, given), checkpoint.weights)


def weight_files(weights: PathLike) -> Sequence[Path]:
    """The file that `load_detector` reads; or an init net and a predict net."""
    with naming("load the detector", weights):
        is_net = str(weights).lower().endswith(NET_SUFFIXES)
        if is_address(weights):
            require(
                not is_net, "A Caffe2 model is two files. Download both, and give their folder."
            )
            return [download_weights(str(weights))]
        path = Path(weights).expanduser()
        require(path.exists(), "There is no such file or folder.")
        if not path.is_dir():
            return pair_of(path) if is_net else [path]
        for file in newest_snapshot(path), path / "model_final.pkl", path / "model.safetensors":
            if file and file.exists():
                return [file]
        return pair_of(path)


def _config_of(checkpoint: Checkpoint, given: dict[str, object]) -> Config:
    if recorded := settings_in(checkpoint.metadata):
        return completed(recorded, {}, given)
    weights = {unscoped(name): array for name, array in checkpoint.weights.items()}
    return completed(*implied_settings(weights), given, ", or its YAML file with --config")
