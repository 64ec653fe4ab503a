"""Write operators.md from the operators' definitions: `make docs`."""

import inspect
import sys
from collections import defaultdict
from pathlib import Path

import blobgraph  # noqa: F401  (registers the operators)
from blobgraph.autograd import no_gradient
from blobgraph.compiler.lowering import devices_tuned_for
from blobgraph.files import atomic_write
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.graph.schema import REQUIRED, describe_type

PAGE = Path(__file__).with_name("operators.md")
INTRODUCTION = """# Operators

Generated from the definitions by `make docs`; `help(net.Conv)` shows the same. In a signature, `?`
marks an optional blob and `*` any number of them. An argument without a default is required.
"Tuned" names the devices that have a kernel for the usual float32 cases; the rest runs in NumPy.
"""


def is_gradient(name: str) -> bool:
    return name.endswith("Gradient") and name != "StopGradient"


def entry(name: str, operator: type[Operator]) -> str:
    schema = operator.schema()
    inputs, outputs = (", ".join(map(str, ports)) for ports in (schema.inputs, schema.outputs))
    arguments = [
        f"`{p.name}` ({describe_type(p.annotation)}"
        + (")" if p.default is REQUIRED else f", {p.default!r})")
        for p in schema.parameters.values()
    ]
    rule = operator.gradient
    gradient = "none" if rule is None else "stops here" if rule is no_gradient else "yes"
    facts = [f"- Arguments: {', '.join(arguments)}"] * bool(arguments)
    facts += [f"- Gradient: {gradient}. Tuned: {', '.join(devices_tuned_for(operator)) or 'no'}."]
    parts = f"#### {name}", f"`[{inputs}] -> [{outputs}]`", operator.description(), "\n".join(facts)
    return "\n\n".join(parts)


def page() -> str:
    families = defaultdict(dict)
    for name, operator in sorted(OPERATORS.items()):
        if operator.__module__.startswith("blobgraph."):
            families[operator.__module__][name] = operator
    sections = [INTRODUCTION.strip()]
    for module, operators in sorted(families.items()):
        package, _, leaf = module.rpartition(".")
        heading = f"## {inspect.getdoc(sys.modules[package]).removesuffix('.')}"
        sections += [heading] * (heading not in sections)
        sections += [
            f"### {leaf.replace('_', ' ').capitalize()}",
            inspect.getdoc(sys.modules[module]),
        ]
        sections += [entry(name, op) for name, op in operators.items() if not is_gradient(name)]
        if gradients := list(filter(is_gradient, operators)):
            sections.append(f"Generated for the backward pass: {', '.join(gradients)}.")
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    with atomic_write(PAGE) as file:
        file.write(page().encode())
