"""Write operators.md from the operators' definitions: `make docs`."""

import inspect
import sys
from collections import defaultdict
from pathlib import Path

import blobgraph  # noqa: F401  (registers the operators)
from blobgraph.autograd import no_gradient
from blobgraph.compiler.expansion import Composite
from blobgraph.compiler.lowering import devices_tuned_for
from blobgraph.files import atomic_write
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.graph.schema import REQUIRED, describe_type
from tests.compiler.traced_examples import formulas

DEVICES = {"cpu": "CPU", "cuda": "GPU"}
PAGE = Path(__file__).with_name("operators.md")
INTRODUCTION = """# Operators

Generated from the definitions by `make docs`; `help(net.Conv)` shows the same. In a signature, `?`
marks an optional blob and `*` any number of them. An argument without a default is required.

Each entry says which kernel the operator has on each device, for the usual float32 cases. A
*hand-written* one is made for that device. A *generated* one is compiled from the operator's NumPy
code, and is fused with its neighbours. Some operators are replaced by simpler ones, their *parts*.
Where a GPU has *none*, the operator runs on the CPU, and where the CPU has none, it runs in NumPy
or Python.
"""


def kernels(name: str) -> dict[str, str]:
    """For each device, "hand-written", "generated", "those of its parts" or "none"."""
    if issubclass(OPERATORS[name], Composite):
        return dict.fromkeys(DEVICES, "those of its parts")
    tuned = devices_tuned_for(OPERATORS[name])
    otherwise = "generated" if formulas().get(name) else "none"
    return {device: "hand-written" if device in tuned else otherwise for device in DEVICES}


def describe_kernels(name: str) -> str:
    kinds = kernels(name)
    if len(distinct := set(kinds.values())) == 1:
        return distinct.pop()
    return ", ".join(f"{kind} on the {DEVICES[device]}" for device, kind in kinds.items())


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
    facts += [f"- Gradient: {gradient}. Kernel: {describe_kernels(name)}."]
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
        gradients = defaultdict(list)
        for name in filter(is_gradient, operators):
            gradients[describe_kernels(name)].append(name)
        sections += [
            f"For the backward pass: {', '.join(names)}. Kernel: {kind}."
            for kind, names in gradients.items()
        ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    with atomic_write(PAGE) as file:
        file.write(page().encode())
