"""The options that name a net's files and its inputs, and loading that net."""

import argparse

import numpy as np

from blobgraph.cli.shapes import add_shape_option, as_shapes
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.spec import Spec
from blobgraph.io.nets import read_net
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.workspace import Workspace


def add_net_options(parser: argparse.ArgumentParser, is_optional: bool = False) -> None:
    count = "?" if is_optional else None
    parser.add_argument("net", nargs=count, metavar="NET", help="a binary or text NetDef")
    parser.add_argument("--init", metavar="INIT", help="the net that fills its parameters")
    add_shape_option(parser, "an input to make up")
    parser.add_argument(
        "--keep-all",
        action="store_true",
        help="keep every blob, as RunNet does, and not only the external outputs",
    )


def load_net(options: argparse.Namespace, workspace: Workspace) -> CompiledNet:
    """The net, with its parameters and made-up inputs in the workspace."""
    net, rng = read_net(options.net), np.random.default_rng(0)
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
    return compiled
