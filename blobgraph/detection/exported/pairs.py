"""Finding the init net and the predict net of a Caffe2 model."""

import re
from pathlib import Path

from blobgraph.errors import require
from blobgraph.io import download_weights, read_net

NET_SUFFIXES = ".pb", ".pbtxt", ".prototxt"


def _init_stem(stem: str) -> str:
    """The init net's name for a predict net's: `init_net` or `model_init`."""
    before, word, after = stem.rpartition("predict")
    return f"{before}init{after}" if word else f"{stem}_init"


def pair_of(path: Path) -> tuple[Path, Path]:
    """The two nets in a folder, or those of which this file is one."""
    is_folder = path.is_dir()
    beside = sorted((path if is_folder else path.parent).iterdir())
    # Of nets with the same name, the given one comes first, and then the binary one.
    nets = [file for kind in NET_SUFFIXES for file in beside if file.suffix.lower() == kind]
    files = {file.stem.lower(): file for file in reversed(nets if is_folder else [path, *nets])}
    pairs = [(files[_init_stem(x)], files[x]) for x in sorted(files) if _init_stem(x) in files]
    pairs = [pair for pair in pairs if is_folder or path in pair]
    require(
        pairs,
        "It holds neither a training run's weights nor a Caffe2 model. "
        * is_folder
        + "A Caffe2 model is two files in one folder, named as init_net.pb and predict_net.pb are, "
        "or model_init.pb and model.pb.",
    )
    names = [predict_net.name for _, predict_net in pairs]
    require(len(pairs) == 1, f"There are several models: {names}. Give the path of one.")
    return pairs[0]


def download_pair(address: str) -> tuple[Path, Path]:
    """The init net that lies beside the predict net at this address, and that one."""
    place, mark, query = address.partition("?")
    folder, _, name = place.rpartition("/")
    stem, _, suffix = name.rpartition(".")
    require(
        not re.search(r"(^|_)init(_net)?$", stem),
        "That is an init net. Give the address of the predict net, and both are downloaded.",
    )
    net = download_weights(address, read_net)
    return download_weights(f"{folder}/{_init_stem(stem)}.{suffix}{mark}{query}", read_net), net
