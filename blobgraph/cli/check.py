"""List the operators and Caffe2 names that nets or programs use and blobgraph lacks."""

import argparse
import ast
import warnings
from collections import Counter
from pathlib import Path

from blobgraph.compat.survey import Lack, lacking_in_net, lacking_in_program, names_defined_in
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.files import naming
from blobgraph.graph.operator import OPERATORS
from blobgraph.io.nets import read_net
from blobgraph.io.onnx.loading import is_onnx, read_onnx


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="NET_OR_PROGRAM",
        nargs="+",
        type=Path,
        help="a NetDef, an .onnx file, a Python file, or a folder of Python files; none is run",
    )


def main(options: argparse.Namespace) -> int:
    files = [file for path in options.paths for file in _files_at(path)]
    programs: dict[Path, ast.AST] = {}
    complaints, unreadable = [], []
    for file in files:
        try:
            if _is_program(file):
                programs[file] = _parse(file)
            elif is_onnx(file):
                read_onnx(file)  # its error names all that is not supported
            else:
                for lack, count in Counter(lacking_in_net(read_net(file))).items():
                    complaints.append(f"{file}: {_describe(lack, count)}")
        except Error as error:
            unreadable.append(str(error))
    own_names = names_defined_in(programs.values())
    for file, program in programs.items():
        for lack in lacking_in_program(program, own_names):
            complaints.append(f"{file}:{lack.line}: {_describe(lack)}")
    if complaints:
        complaints.append("docs/from-caffe2.md lists what is missing.")
    if complaints or unreadable:
        print(*unreadable, *complaints, sep="\n")
        return 1
    print(f"Found nothing that blobgraph lacks in {len(files)} file{'s' * (len(files) > 1)}.")
    return 0


def _files_at(path: Path) -> list[Path]:
    require(path.exists(), f'There is no file "{path}".')
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    require(files, f'The folder "{path}" holds no Python files. Name its nets one by one.')
    return files


def _is_program(file: Path) -> bool:
    require(
        file.suffix.lower() != ".ipynb",
        f'"{file}" is a notebook. Check its code: jupyter nbconvert --to script.',
    )
    if file.suffix:
        return file.suffix.lower() == ".py"
    with naming("read", file), file.open("rb") as opened:
        return opened.read(2) == b"#!"


def _parse(file: Path) -> ast.AST:
    with naming("read the program", file), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the escapes in old programs' strings
        try:
            return ast.parse(file.read_bytes())
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise Error(f"It is not valid Python 3 in UTF-8: {error}.") from None


def _describe(lack: Lack, count: int = 1) -> str:
    hint = did_you_mean(lack.name, OPERATORS) if lack.kind == "operator" else ""
    uses = f" ({count} uses)" * (count > 1)
    return f"blobgraph lacks the {lack.kind} {lack.name}{uses}.{hint}"
