"""The option --shape, which several subcommands have."""

import argparse
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.displays import Shapes
from blobgraph.graph.spec import DType, Shape, Spec
from blobgraph.proto.dtypes import bfloat16, kind_of


class NamedShape(NamedTuple):
    blob: str
    shape: Shape
    dtype: str
    """Empty where none was stated."""


def add_shape_option(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--shape",
        metavar="BLOB=SIZES[:DTYPE]",
        type=_named_shape,
        action="append",
        default=[],
        help=f"{meaning}, such as data=1,3,224,224; may be repeated",
    )


def _dtype(name: str) -> DType:
    return bfloat16() if name == "bfloat16" else np.dtype(name)


def _named_shape(text: str) -> NamedShape:
    name, _, rest = text.rpartition("=")
    sizes, _, dtype = rest.partition(":")
    try:
        shape = tuple(int(size) for size in sizes.split(",") if size)
        kind = kind_of(_dtype(dtype or "float32"))
    except (TypeError, ValueError, SyntaxError):
        name = ""
    if not name or min(shape, default=0) < 0 or kind not in "biuf":
        raise argparse.ArgumentTypeError(f"'{text}' is not like data=1,3,224,224 or label=8:int32")
    return NamedShape(name, shape, dtype)


def as_shapes(given: Iterable[NamedShape]) -> Shapes:
    first: dict[str, NamedShape] = {}
    for each in given:
        require(
            first.setdefault(each.blob, each) == each,
            f'--shape gives "{each.blob}" two shapes. Keep one.',
        )
    return {
        name: Spec(shape, _dtype(dtype)) if dtype else shape
        for name, shape, dtype in first.values()
    }
