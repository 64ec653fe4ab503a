"""Time each operator of a net, and show its speed and the kernel that ran it."""

import argparse

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.spec import Spec
from blobgraph.io.nets import read_net
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.profile import benchmark
from blobgraph.runtime.workspace import Workspace


def _named_shape(text: str) -> tuple[str, list[int], str]:
    name, _, rest = text.rpartition("=")
    sizes, _, dtype = rest.partition(":")
    try:
        shape, kind = [int(size) for size in sizes.split(",") if size], np.dtype(dtype or "float32")
    except (TypeError, ValueError):
        name = ""
    if not name or min(shape, default=0) < 0 or kind.kind not in "biuf":
        raise argparse.ArgumentTypeError(f"'{text}' is not like data=1,3,224,224 or label=8:int32")
    return name, shape, kind.name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("net", metavar="NET", help="a binary or text NetDef")
    parser.add_argument("--init", metavar="INIT", help="the net that fills its parameters")
    parser.add_argument(
        "--shape",
        metavar="BLOB=SIZES[:DTYPE]",
        type=_named_shape,
        action="append",
        default=[],
        help="an input to make up, such as data=1,3,224,224; may be repeated",
    )
    parser.add_argument("--runs", type=int, default=10, help="how many runs to time (default: 10)")
    parser.add_argument(
        "--keep-all",
        action="store_true",
        help="keep every blob, as RunNet does, and not only the external outputs",
    )


def main(options: argparse.Namespace) -> int:
    net, workspace, rng = read_net(options.net), Workspace(), np.random.default_rng(0)
    if options.init:
        workspace.RunNetOnce(read_net(options.init))
    keep = None if options.keep_all else list(net.external_output) or None
    compiled = CompiledNet(net, workspace, keep)
    inputs = {*net.external_input, *compiled.readers}
    for name, shape, dtype in options.shape:
        if name not in inputs:
            raise Error(f'{options.net} has no input "{name}".{did_you_mean(name, inputs)}')
        Spec(tuple(shape)).check_limits()
        workspace.FeedBlob(name, rng.random(shape).astype(dtype))
    missing = [name for name in compiled.required_blobs() if not workspace.HasBlob(name)]
    require(
        not missing,
        f"{options.net} reads {len(missing)} blobs that do not exist, such as {missing[:3]}. "
        "Give the parameters with --init, and each input with --shape BLOB=SIZES.",
    )
    benchmark(compiled, warmup_runs=2, main_runs=options.runs, run_individual=True)
    return 0
