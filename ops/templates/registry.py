"""The functions that lower operators to templates, for each device to register as its own."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import Lowering
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import BOOL, FLOAT32, INT32, INT64
from blobgraph.ops.templates.interface import Templates
from blobgraph.proto.dtypes import is_half, widened

Templated: TypeAlias = Callable[[Templates, Builder, Node[Any]], None]
Test: TypeAlias = Callable[[Node[Any]], bool]
T = TypeVar("T", bound=Templated)

_lowerings: list[tuple[Templated, tuple[type[Operator], ...], Test]] = []


def gives_floats(node: Node[Any]) -> bool:
    """Whether it computes float32 from float32, indices, lengths and masks.

    A table of which it reads or updates some rows may also be of a half type.
    """
    tables = node.op.table_positions()
    dtypes = {
        widened(x.spec.dtype) if at in tables else x.spec.dtype for at, x in enumerate(node.inputs)
    }
    others = (y.spec.dtype for at, y in enumerate(node.outputs) if at not in node.op.updates)
    is_usual = dtypes <= {FLOAT32, INT32, INT64, BOOL} and not any(map(is_half, others))
    return is_usual and widened(node.outputs[0].spec.dtype) == FLOAT32


def templated(*operators: type[Operator], when: Test = gives_floats) -> Callable[[T], T]:
    """`tuned` for every device. The function gets the device's templates before the builder."""

    def remember(lower: T) -> T:
        _lowerings.append((lower, operators, when))
        return lower

    return remember


def provide_templates(templates: Callable[[Builder], Templates], tuned: Callable[..., Any]) -> None:
    """Register every lowering with `tuned`, which is a device's decorator for its kernels."""

    def bound(lower: Templated) -> Lowering:
        def on_device(b: Builder, node: Node[Any]) -> None:
            lower(templates(b), b, node)

        on_device.__name__ = lower.__name__
        return on_device

    for lower, operators, when in _lowerings:
        tuned(*operators, when=when)(bound(lower))


def has_usual_dtypes(node: Node[Any]) -> bool:
    return all(value.spec.dtype in (FLOAT32, INT32, INT64) for value in node.inputs)
