"""Time each operator of a net, and show its speed and the kernel that ran it."""

import argparse

import numpy as np

from blobgraph.cli.shapes import add_shape_option, as_shapes
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.spec import Spec
from blobgraph.io.nets import read_net
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.profile import benchmark, profile_net
from blobgraph.runtime.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("net", metavar="NET", help="a binary or text NetDef")
    parser.add_argument("--init", metavar="INIT", help="the net that fills its parameters")
    add_shape_option(parser, "an input to make up")
    parser.add_argument("--runs", type=int, default=10, help="how many runs to time (default: 10)")
    parser.add_argument("--trace", metavar="FILE", help="a .json file to write as a Chrome trace")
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
    as_shapes(options.shape)  # refuses two shapes for one blob
    for name, shape, dtype in options.shape:
        if name not in inputs:
            raise Error(f'{options.net} has no input "{name}".{did_you_mean(name, inputs)}')
        Spec(tuple(shape)).check_limits()
        workspace.FeedBlob(name, rng.random(shape).astype(dtype or "float32"))
    missing = [name for name in compiled.required_blobs() if not workspace.HasBlob(name)]
    require(
        not missing,
        f"{options.net} reads {len(missing)} blobs that do not exist, such as {missing[:3]}. "
        "Give the parameters with --init, and each input with --shape BLOB=SIZES.",
    )
    table = profile_net(compiled, options.runs)
    print(table, end="\n\n")
    benchmark(compiled, warmup_runs=1, main_runs=options.runs, run_individual=False)
    if options.trace:
        table.save(options.trace)
    return 0
