"""load_detector: one way to open a detector, in whatever form it is stored."""

from collections.abc import Sequence
from pathlib import Path

from blobgraph.detection.config import Config, load_config
from blobgraph.detection.detector import Detector
from blobgraph.detection.exported.detector import ExportedDetector
from blobgraph.detection.exported.pairs import NET_SUFFIXES, download_pair, pair_of
from blobgraph.detection.loading.implied import implied_settings
from blobgraph.detection.loading.overriding import as_settings, completed
from blobgraph.detection.loading.recorded import REMEDY, settings_in
from blobgraph.detection.model.layers import unscoped
from blobgraph.errors import Error, require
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
    given, files = as_settings(overrides), weight_files(weights)
    is_exported = files[0].suffix.lower() in (*NET_SUFFIXES, ".onnx")
    if config and not is_exported:
        return Detector(load_config(config, overrides), files[0])
    with naming("load the detector", weights):
        if is_exported:
            require(not config, "It is an exported model, and complete. Leave out --config.")
            return ExportedDetector(files, given)
        return Detector(_config_of(read_checkpoint(files[0]), given), files[0])


def weight_files(weights: PathLike) -> Sequence[Path]:
    """The file that `load_detector` reads; or an init net and a predict net."""
    with naming("load the detector", weights):
        if is_address(weights):
            is_net = str(weights).partition("?")[0].lower().endswith(NET_SUFFIXES)
            return download_pair(str(weights)) if is_net else [download_weights(str(weights))]
        path = Path(weights).expanduser()
        require(path.exists(), "There is no such file or folder.")
        if not path.is_dir():
            return pair_of(path) if path.suffix.lower() in NET_SUFFIXES else [path]
        for file in newest_snapshot(path), path / "model_final.pkl", path / "model.safetensors":
            if file and file.exists():
                return [file]
        return pair_of(path)


def _config_of(checkpoint: Checkpoint, given: dict[str, object]) -> Config:
    if not (recorded := settings_in(checkpoint.metadata)):
        weights = {unscoped(name): array for name, array in checkpoint.weights.items()}
        return completed(*implied_settings(weights), given, ", or its YAML file with --config")
    try:
        return completed(recorded, {}, given)
    except Error as error:
        raise Error(f"In the config that it records, {error} {REMEDY}") from None
