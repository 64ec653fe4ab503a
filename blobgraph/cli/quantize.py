"""Make an Int8 model from a float model and some sample inputs."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from blobgraph.cli.outputs import check_outputs
from blobgraph.cli.shapes import add_shape_option
from blobgraph.errors import Error, require
from blobgraph.files import naming
from blobgraph.io import read_net, read_weights, write_nets
from blobgraph.io.onnx.loading import is_onnx, read_onnx
from blobgraph.quantization import quantize
from blobgraph.quantization.pictures import is_picture, picture_sample, pictures_in
from blobgraph.quantization.quantizer import TOLERANCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("net", metavar="NET", help="a binary or text NetDef, or an .onnx file")
    add(
        "samples",
        metavar="SAMPLE",
        nargs="+",
        help="a batch as .npy, the inputs by name as .npz or .safetensors, a picture, or a folder "
        "of pictures",
    )
    add("--init", metavar="INIT", help="the net that fills its parameters")
    add("-o", "--output", metavar="FILE", required=True, help="the .onnx file or the net to write")
    add("--init-output", metavar="FILE", help="the init net to write with a net")
    add(
        "--exclude",
        metavar="LAYER",
        action="append",
        default=[],
        help="a layer to leave in floats, or a pattern such as 'head.*'; may be repeated",
    )
    add(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        help="the outputs' error to aim for, over their standard deviation (default: %(default)s)",
    )
    add_shape_option(parser, "for pictures, the input's shape")
    add("--mean", type=_numbers, metavar="M[,M,M]", help="what to subtract from pixels of 0 to 255")
    add("--std", type=_numbers, metavar="S[,S,S]", help="what to divide them by after that")
    add("--bgr", action="store_true", help="the model takes blue first, and not red")
    parser.set_defaults(loose="samples")


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not like 255 or 58.4,57.1,57.4") from None


def main(options: argparse.Namespace) -> int:
    from_onnx, to_onnx = is_onnx(options.net), is_onnx(options.output)
    if from_onnx:
        require(not options.init, "An ONNX model holds its own parameters. Leave out --init.")
    else:
        require(options.init, "A net needs its parameters. Give its init net with --init.")
    if to_onnx:
        require(not options.init_output, "An ONNX model is one file. Leave out --init-output.")
    else:
        require(options.init_output, "Name an .onnx file with -o, or give --init-output too.")
    given = map(Path, options.samples)
    paths = [file for path in given for file in (pictures_in(path) if path.is_dir() else [path])]
    for path in paths:
        require(path.exists(), f'There is no file or folder of samples named "{path}".')
    check_outputs([options.output, options.init_output], [options.net, options.init, *paths])
    model = quantize(
        options.net if from_onnx else (read_net(options.init), read_net(options.net)),
        _samples(options, paths),
        exclude=options.exclude,
        tolerance=options.tolerance,
    )
    print(model)
    if to_onnx:
        model.to_onnx(options.output)
    else:
        write_nets({options.init_output: model.init_net, options.output: model.predict_net})
    print(f"Wrote {' and '.join(filter(None, [options.output, options.init_output]))}.")
    if not to_onnx:
        print("These nets run on blobgraph, but not on Caffe2. Other runtimes need -o FILE.onnx.")
    return 0


def _samples(options: argparse.Namespace, paths: list[Path]) -> list[Any]:
    if not any(map(is_picture, paths)):
        is_bare = not (options.shape or options.mean or options.std or options.bgr)
        require(is_bare, "--shape, --mean, --std and --bgr are for pictures. Arrays are fed as is.")
        return list(map(_arrays, paths))
    require(
        options.mean and options.std,
        "Say how the model wants its pixels, with --mean and --std. For pixels from 0 to 1, that "
        "is --mean 0 --std 255.",
    )
    name, (batch, *shape), dtype = _picture_input(options)
    pictures = [picture_sample(x, shape, options.mean, options.std, options.bgr) for x in paths]
    starts = range(0, len(pictures), batch)
    batches = ([pictures[at % len(pictures)] for at in range(n, n + batch)] for n in starts)
    return [{name: np.concatenate(each).astype(dtype)} for each in batches]


def _arrays(path: Path) -> Any:
    if path.suffix.lower() != ".npy":
        return read_weights(path)
    with naming("read the sample", path):
        try:
            return np.array(np.lib.format.open_memmap(path, "r"))
        except ValueError as error:
            raise Error(f"It is no whole array of numbers ({error}).") from None


def _picture_input(options: argparse.Namespace) -> tuple[str, tuple[Any, ...], Any]:
    """Its name, its shape and its dtype."""
    inputs = {x.name: x for x in read_onnx(options.net).inputs} if is_onnx(options.net) else {}
    choices = [(name, shape, dtype or None) for name, shape, dtype in options.shape] or [
        (x.name, (x.shape[0] or 1, *x.shape[1:]), None) for x in inputs.values() if x.shape
    ]
    require(
        len(choices) == 1 and len(choices[0][1]) == 4 and all(choices[0][1]),
        "Give the shape of the one input that takes the pictures, as in --shape data=1,3,224,224.",
    )
    ((name, shape, dtype),) = choices
    return name, shape, dtype or (inputs[name].declared if name in inputs else np.float32)
