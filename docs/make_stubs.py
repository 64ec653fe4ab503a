"""Write the type stub of the operators as methods, from their definitions: `make docs`."""

import textwrap
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import blobgraph  # noqa: F401  (registers the operators)
from blobgraph.files import atomic_write
from blobgraph.graph.net import Net
from blobgraph.graph.operator import OPERATORS, Operator

STUB = Path(__file__).parent.parent / "blobgraph/graph/signatures.pyi"
HEAD = """# Generated from the operators' definitions by `make docs`.

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from blobgraph.graph.reference import BlobName

_In: TypeAlias = BlobName | Iterable[Any] | None
_Out: TypeAlias = _In | int

class Signatures:
"""


def accepted(annotation: Any) -> list[str]:
    """The types that a caller may pass for an argument. None leaves it out."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [name for part in parts if part is not type(None) for name in accepted(part)]
    if origin is tuple:
        return [f"Sequence[{' | '.join(accepted(parts[0]))}]"]
    if origin is Literal:
        return ["str"]
    if annotation is bool:
        return ["bool", "int"]
    return [annotation.__name__ if annotation in (int, float, str, bytes) else "Any"]


def method(name: str, operator: type[Operator]) -> str:
    arguments = [
        f"{argument.name}: {' | '.join(accepted(argument.annotation))} | None = ..."
        for argument in operator.schema().parameters.values()
    ]
    parameters = ["self", "inputs: _In = ...", "outputs: _Out = ...", *["*"] * bool(arguments)]
    listed = ", ".join([*parameters, *arguments, "**kwargs: Any"])
    body = textwrap.indent(f'r"""{operator.help_text()}\n"""', " " * 8)
    return f"    def {name}({listed}) -> Any:\n{body}\n"


def stub() -> str:
    return HEAD + "".join(
        method(name, operator)
        for name, operator in sorted(OPERATORS.items())
        if operator.__module__.startswith("blobgraph.")
        and (name == "StopGradient" or not name.endswith("Gradient"))
        and name not in vars(Net)
    )


if __name__ == "__main__":
    with atomic_write(STUB) as file:
        file.write(stub().encode())
