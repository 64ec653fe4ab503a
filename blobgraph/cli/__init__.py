"""The `blobgraph` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import sys
from collections.abc import Sequence

import blobgraph
from blobgraph.cli import check, detect, export, info, profile, run, show, track
from blobgraph.errors import Error

_COMMANDS = {
    "run": run,
    "check": check,
    "detect": detect,
    "track": track,
    "show": show,
    "profile": profile,
    "export": export,
    "info": info,
}


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="blobgraph", description="A graph engine with Caffe2's API."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {blobgraph.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    options, rest = parser.parse_known_args(argv)
    if rest and "overrides" in options and not any(word.startswith("--") for word in rest):
        options.overrides += rest  # argparse takes only those that stand beside other positionals
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse(argv)
    try:
        return int(_COMMANDS[options.command].main(options))
    except Error as error:
        print(f"blobgraph {options.command}: {error}", file=sys.stderr)
        return 1
