"""The options that name a net's files and its inputs, and loading that net."""

import argparse

import numpy as np

from blobgraph.cli.shapes import NamedShape, add_shape_option, as_shapes
from blobgraph.compiler.rounding import PRECISIONS
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.spec import Spec
from blobgraph.io.nets import read_net
from blobgraph.io.onnx.loading import init_net_for, is_onnx, read_onnx
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.workspace import Workspace


def add_net_options(parser: argparse.ArgumentParser, is_optional: bool = False) -> None:
    count = "?" if is_optional else None
    parser.add_argument(
        "net", nargs=count, metavar="NET", help="a binary or text NetDef, or an .onnx file"
    )
    parser.add_argument("--init", metavar="INIT", help="the net that fills its parameters")
    add_shape_option(parser, "an input to make up")
    parser.add_argument(
        "--keep-all",
        action="store_true",
        help="keep every blob, as RunNet does, and not only the external outputs",
    )
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="float32", help="of products and convolutions"
    )


def read_nets(options: argparse.Namespace) -> tuple[NetDef, NetDef, list[NamedShape]]:
    """The init net, the net and the inputs. An ONNX model tells their dtypes and fixed shapes."""
    as_shapes(options.shape)  # refuses two shapes for one blob
    if not is_onnx(options.net):
        init = read_net(options.init) if options.init else NetDef()
        return init, read_net(options.net), options.shape
    require(not options.init, "An ONNX model holds its own parameters. Leave out --init.")
    net, weights, inputs, _ = read_onnx(options.net)
    shapes = {each.blob: each for each in options.shape}
    for x in inputs:
        if given := shapes.get(x.name):
            shapes[x.name] = given._replace(dtype=given.dtype or x.declared.name)
        elif x.shape is not None and None not in x.shape:
            shapes[x.name] = NamedShape(x.name, tuple(filter(None, x.shape)), x.declared.name)
    return init_net_for(weights, "init"), net, list(shapes.values())


def load_net(options: argparse.Namespace, workspace: Workspace) -> CompiledNet:
    """The net, with its parameters and made-up inputs in the workspace."""
    (init, net, shapes), rng = read_nets(options), np.random.default_rng(0)
    if init.op:
        workspace.RunNetOnce(init)
    keep = None if options.keep_all else list(net.external_output) or None
    compiled = CompiledNet(net, workspace, keep, options.precision)
    inputs = {*net.external_input, *compiled.readers}
    for name, shape, dtype in shapes:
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
