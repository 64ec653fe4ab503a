"""Convert an inference net and its parameters to an ONNX model."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

from blobgraph.cli.outputs import check_outputs
from blobgraph.cli.shapes import add_shape_option, as_shapes
from blobgraph.errors import require
from blobgraph.io.onnx import export_onnx
from blobgraph.io.weights import read_weights
from blobgraph.view.tables import printable

_PARAMETER_FILES = (".safetensors", ".npz", ".pth", ".pt", ".tar", ".pkl")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files = ", ".join(_PARAMETER_FILES)
    parser.add_argument("init", metavar="INIT", help=f"the init net, or the parameters ({files})")
    parser.add_argument("net", metavar="PREDICT", help="a binary or text NetDef")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the model to write")
    add_shape_option(parser, "an input's shape")
    parser.add_argument(
        "--result",
        metavar="BLOB",
        action="append",
        help="an output of the model (default: the net's external outputs); may be repeated",
    )
    parser.add_argument(
        "--constant",
        metavar="BLOB",
        action="append",
        default=[],
        help="a part of the model that the net uses like data; may be repeated",
    )
    parser.add_argument(
        "--fixed-batch", action="store_true", help="keep the inputs' first sizes as given"
    )
    parser.add_argument(
        "--free-axis",
        metavar="BLOB:AXIS=NAME",
        type=_named_axis,
        action="append",
        default=[],
        help="an input's axis whose size may vary, such as data:2=height; may be repeated",
    )


def _named_axis(text: str) -> tuple[str, int, str]:
    parts = re.fullmatch(r"(.+):(-?[0-9]+)=(.+)", text)
    if parts is None:
        raise argparse.ArgumentTypeError(f"'{text}' is not like data:2=height")
    return parts[1], int(parts[2]), parts[3]


def _by_input(named: Iterable[tuple[str, int, str]]) -> dict[str, dict[int, str]]:
    axes: dict[str, dict[int, str]] = {}
    for blob, axis, name in named:
        is_sole = axes.setdefault(blob, {}).setdefault(axis, name) == name
        require(is_sole, f'--free-axis gives axis {axis} of "{blob}" two names. Keep one.')
    return axes


def main(options: argparse.Namespace) -> int:
    check_outputs([options.output], [options.init, options.net])
    has_arrays = Path(options.init).suffix.lower() in _PARAMETER_FILES
    model = export_onnx(
        read_weights(options.init) if has_arrays else options.init,
        options.net,
        as_shapes(options.shape),
        options.output,
        outputs=options.result,
        constants=options.constant,
        free_batch=not options.fixed_batch,
        free_axes=_by_input(options.free_axis),
    )
    print(f"Wrote {options.output}.")
    for role, infos in ("input", model.graph.input), ("output", model.graph.output):
        for info in infos:
            sizes = (
                str(size.dim_value) if size.HasField("dim_value") else size.dim_param or "?"
                for size in info.type.tensor_type.shape.dim
            )
            print(f"  {role} {printable(info.name)} [{printable(', '.join(sizes))}]")
    return 0
