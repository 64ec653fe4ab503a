"""Show what the compiler makes of a net: its segments, fusions, kernels and memory."""

import argparse

from blobgraph.cli.nets import add_net_options, load_net
from blobgraph.graph.displays import views
from blobgraph.runtime.explaining import explain
from blobgraph.runtime.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_net_options(parser)
    parser.add_argument(
        "--run", action="store_true", help="run the net once first, for shapes that depend on data"
    )
    parser.add_argument("--out", metavar="FILE", help="a .html or .txt file to write as well")


def main(options: argparse.Namespace) -> int:
    workspace = Workspace()
    net = load_net(options, workspace)
    if options.run:
        net.run()
    explanation = views().explanation(net.name, list(explain(net)))
    print(explanation)
    if options.out:
        explanation.save(options.out)
    return 0
