"""Run a Caffe2 program, with `import caffe2` giving blobgraph."""

import argparse
import runpy
import sys
from pathlib import Path

from blobgraph import compat
from blobgraph.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", metavar="PROGRAM", help="a Python file")
    parser.add_argument("args", metavar="ARGS", nargs=argparse.REMAINDER, help="its arguments")


def main(options: argparse.Namespace) -> int:
    program = Path(options.program)
    require(program.exists(), f'There is no program "{program}".')
    compat.install()
    sys.argv = [options.program, *options.args]
    sys.path[0] = str(program.resolve().parent)  # as `python PROGRAM` has it
    try:
        runpy.run_path(options.program, run_name="__main__")
    except Exception as error:
        _print_from(options.program, error)
        return 1
    return 0


def _print_from(program: str, error: Exception) -> None:
    """Print the traceback as Python would, without the frames that started the program."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code.co_filename != program:
        trace = trace.tb_next
    if trace is not None or isinstance(error, SyntaxError):
        error.__traceback__ = trace
    sys.excepthook(type(error), error, error.__traceback__)
