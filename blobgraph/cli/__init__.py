"""The `blobgraph` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

import blobgraph
from blobgraph.cli import (
    check,
    compile,
    detect,
    explain,
    export,
    info,
    profile,
    quantize,
    run,
    show,
    track,
)
from blobgraph.cli.parser import Parser
from blobgraph.errors import Error

_COMMANDS = {
    "run": run,
    "check": check,
    "detect": detect,
    "track": track,
    "show": show,
    "explain": explain,
    "profile": profile,
    "export": export,
    "quantize": quantize,
    "compile": compile,
    "info": info,
}


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = Parser(prog="blobgraph", description="A graph engine with Caffe2's API.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {blobgraph.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    options, rest = parser.parse_known_args(argv)
    if rest and "loose" in options and not any(word.startswith("--") for word in rest):
        # argparse takes only the positionals that stand together. `loose` names the list for more.
        getattr(options, options.loose).extend(rest)
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse(argv)
    prefix = f"blobgraph {options.command}:"

    def show_warning(message: Warning | str, *where: object) -> None:
        print(prefix, "warning:", message, file=sys.stderr)

    try:
        with warnings.catch_warnings():
            if options.command != "run":  # only a program has lines that a warning could blame
                warnings.showwarning = show_warning  # type: ignore[assignment]
                if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may be in any encoding
                    sys.stdout.reconfigure(errors="backslashreplace")
            status = int(_COMMANDS[options.command].main(options))
            if options.command != "run":
                sys.stdout.flush()
            return status
    except BrokenPipeError:  # a reader such as `head` has seen enough
        if options.command == "run":
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 1
    except Error as error:
        print(prefix, error, file=sys.stderr)
        return 1
