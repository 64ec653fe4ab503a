"""Run a Caffe2 program, with `import caffe2` giving blobgraph."""

import argparse
import runpy
import sys
from pathlib import Path

from blobgraph import compat
from blobgraph.compat.aliases import stand_in_for
from blobgraph.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="PROGRAM is a module, as for `python -m`"
    )
    parser.add_argument("program", metavar="PROGRAM", help="a Python file")
    parser.add_argument("args", metavar="ARGS", nargs=argparse.REMAINDER, help="its arguments")


def main(options: argparse.Namespace) -> int:
    program = options.program
    require(options.is_module or Path(program).exists(), f'There is no program "{program}".')
    compat.install()
    sys.argv = [program, *options.args]
    sys.path[0] = str(Path.cwd() if options.is_module else Path(program).resolve().parent)
    try:
        if options.is_module:
            runpy.run_module(stand_in_for(program) or program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program, run_name="__main__")
    except Exception as error:
        _report(error)
        return 1
    return 0


def _report(error: Exception) -> None:
    """Print the traceback as Python would, without the frames that started the program."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        trace = trace.tb_next
    error.__traceback__ = trace
    sys.excepthook(type(error), error, trace)
