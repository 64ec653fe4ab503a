"""Time each operator of a net, and show its speed and the kernel that ran it."""

import argparse

from blobgraph.cli.nets import add_net_options, load_net
from blobgraph.runtime.profile import benchmark, profile_net
from blobgraph.runtime.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_net_options(parser)
    parser.add_argument("--runs", type=int, default=10, help="how many runs to time (default: 10)")
    parser.add_argument("--trace", metavar="FILE", help="a .json file to write as a Chrome trace")


def main(options: argparse.Namespace) -> int:
    workspace = Workspace()
    compiled = load_net(options, workspace)
    table = profile_net(compiled, options.runs)
    print(table, end="\n\n")
    benchmark(compiled, warmup_runs=1, main_runs=options.runs, run_individual=False)
    if options.trace:
        table.save(options.trace)
    return 0
