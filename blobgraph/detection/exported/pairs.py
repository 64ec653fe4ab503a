"""Finding the init net and the predict net of a Caffe2 model."""

import re
from pathlib import Path

from blobgraph.errors import require

NET_SUFFIXES = ".pb", ".pbtxt"


def _pairs_in(folder: Path) -> list[tuple[Path, Path]]:
    """The pairs named as `init_net.pb` and `predict_net.pb` are, or `x_init.pb` and `x.pb`.

    Text files count only where there are no binary ones, of which they are usually copies.
    """
    files = {path.name.lower(): path for path in sorted(folder.iterdir())}
    for suffix in NET_SUFFIXES:
        pairs = [
            (path, files[partner])
            for name, path in files.items()
            if name.endswith(suffix) and "init" in name
            for partner in (
                name.replace("init", "predict"),
                re.sub(r"[_.-]init|init[_.-]", "", name),
            )
            if partner != name and partner in files
        ]
        if pairs:
            return pairs
    return []


def pair_of(path: Path) -> tuple[Path, Path]:
    """The two nets in a folder, or those of which this file is one."""
    pairs = _pairs_in(path if path.is_dir() else path.parent)
    if not path.is_dir():
        pairs = [pair for pair in pairs if path.stem in (each.stem for each in pair)]
    require(
        pairs,
        "It holds neither a training run's weights nor a Caffe2 model. "
        * path.is_dir()
        + "A Caffe2 model is two files in one folder, named as init_net.pb and predict_net.pb are, "
        "or model_init.pb and model.pb.",
    )
    names = [predict_net.name for _, predict_net in pairs]
    require(len(pairs) == 1, f"There are several models: {names}. Give the path of one.")
    return pairs[0]
