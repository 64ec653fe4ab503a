"""Fill the cache of CPU kernels in advance, for an image or a read-only deployment."""

import argparse

from blobgraph.cli.nets import add_net_options, load_net
from blobgraph.errors import require
from blobgraph.interrupts import import_whole
from blobgraph.runtime.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_net_options(parser, is_optional=True)


def main(options: argparse.Namespace) -> int:
    from blobgraph.backends.cpu import cache, jit, loader  # other commands can do without LLVM

    has_details = options.init or options.shape or options.keep_all
    require(options.net or not has_details, "Name the NET that these options describe.")
    cache.prepare()
    if options.net:
        workspace = Workspace()  # a net does not keep its own alive
        load_net(options, workspace).run()
    import_whole("blobgraph.ops.cpu")
    import_whole("blobgraph.backends.cpu.table")  # with the kernels that run the others
    loader.load(jit.DEFINED.values())
    print(f"{cache.folder()} holds {cache.count()} compiled kernels.")
    return 0
