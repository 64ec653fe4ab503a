"""The table of rules, by the type of operator that each converts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from blobgraph.graph.spec import Spec
from blobgraph.io.onnx.terms import Term

Build = TypeVar("Build", bound=Callable[..., Term | Sequence[Term]])
Guess = Callable[..., Sequence[Spec]]


class Rule(NamedTuple):
    build: Callable[..., Term | Sequence[Term]]
    """From the operator and its `Operand`s to its outputs, or the first few of them."""
    guess: Guess | None
    """Where shapes depend on data: from the operator, a stand-in for such a size, and the
    inputs' specs or arrays, to the outputs' specs."""
    is_capped: bool = False
    """Whether a size has an upper limit. Trials that all reach it would take it for fixed, so the
    guess counts even where the shapes are known."""


RULES: dict[str, Rule] = {}


def converts(
    types: str, guess: Guess | None = None, is_capped: bool = False
) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        RULES.update(dict.fromkeys(types.split(), Rule(build, guess, is_capped)))
        return build

    return register


def formula(types: str, build: Callable[..., Any]) -> None:
    """The same, for a rule that fits in a line."""
    converts(types)(build)
