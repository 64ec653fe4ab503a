"""The registry of tuned kernels, and the choice among them for each node."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Device
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expansion import Composite, Expansion
from blobgraph.compiler.steps import PlainCall
from blobgraph.compiler.trace import Node, Pattern, Trace
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32, FLOAT64, Array, Spec
from blobgraph.interrupts import import_whole

Lowering: TypeAlias = Callable[[Builder, Node[Any]], str | None]
L = TypeVar("L", bound=Lowering)
Allocator: TypeAlias = Callable[[str, Spec], Array]
EagerKernel: TypeAlias = Callable[..., tuple[Array, ...] | None]
U = TypeVar("U", bound=EagerKernel)
PatternFinder: TypeAlias = Callable[[Trace], Iterable[Pattern]]
Expander: TypeAlias = Callable[..., Expansion | None]
E = TypeVar("E", bound=Expander)

ANY_DEVICE = "any"
PLAIN = "plain"


class _Entry(NamedTuple):
    lower: Lowering
    takes: Callable[[Node[Any]], bool]
    takes_empty: bool


_entries: dict[tuple[str, type[Operator]], list[_Entry]] = defaultdict(list)
_eager_kernels: dict[type[Operator], EagerKernel] = {}
_pattern_finders: dict[str, list[PatternFinder]] = defaultdict(list)
_expanders: dict[tuple[str, type[Operator]], Expander] = {}
_packages: dict[str, str] = {}


def all_float32(node: Node[Any]) -> bool:
    return all(value.spec.dtype == FLOAT32 for value in node.inputs)


def any_dtype(node: Node[Any]) -> bool:
    return True


def tuned(
    device: str,
    *operators: type[Operator],
    when: Callable[[Node[Any]], bool] = all_float32,
    takes_empty: bool = False,
) -> Callable[[L], L]:
    """Register a function that lowers these operators, and their subclasses, on a kind of device.

    It gets the nodes that `when` accepts, after `infer` has checked their shapes, and one with an
    empty tensor only if it `takes_empty`. Of several that accept a node, the last one registered
    is used. It may return the name of the algorithm that it chose, for profiles.
    """

    def register(lower: L) -> L:
        for operator in operators:
            _entries[device, operator].insert(0, _Entry(lower, when, takes_empty))
        return lower

    return register


def eager_kernel(operator: type[Operator]) -> Callable[[U], U]:
    """Register a faster `run` for an operator that runs eagerly, outside any segment.

    It gets the operator, a function that gives an uninitialised array for an output's name and
    spec, and the inputs on the host. It returns None to fall back on `run`.
    """

    def register(run: U) -> U:
        _eager_kernels[operator] = run
        return run

    return register


def finds_patterns(device: str) -> Callable[[PatternFinder], PatternFinder]:
    """Register a function that finds operators for which this kind of device has one kernel."""

    def register(find: PatternFinder) -> PatternFinder:
        _pattern_finders[device].append(find)
        return find

    return register


def expands(device: str, *operators: type[Operator]) -> Callable[[E], E]:
    """Register a function that spells these operators with others, for one kind of device.

    It gets the operator and its inputs' specs, and may return None to leave the operator as it is.
    """

    def register(expand: E) -> E:
        _expanders.update({(device, operator): expand for operator in operators})
        return expand

    return register


def provide_kernels(device: str, package: str) -> None:
    """Name the package to import when this kind of device is first used."""
    _packages[device] = package


@cache
def _load(device: str) -> None:
    import_whole(_packages[device])


def pattern_finders(device: str) -> list[PatternFinder]:
    _load(device)
    return _pattern_finders[device]


def _family(operator: type[Operator]) -> list[type[Operator]]:
    """A subclass that computes something else must not inherit its parent's kernels."""
    return [kind for kind in operator.__mro__ if getattr(kind, "run", None) is operator.run]


def _candidates(device: str, operator: type[Operator]) -> list[_Entry]:
    _load(device)
    keys = [(where, kind) for kind in _family(operator) for where in (device, ANY_DEVICE)]
    return [entry for key in keys for entry in _entries.get(key, ())]


def _expander(device: str, operator: type[Operator]) -> Expander | None:
    _load(device)
    return next(filter(None, (_expanders.get((device, kind)) for kind in _family(operator))), None)


def expansion_of(node: Node[Operator]) -> Expansion | None:
    """The simpler operators that take a node's place on its device, if any do."""
    specs = [value.spec for value in node.inputs]
    if isinstance(node.op, Composite):
        return node.op.expand(*specs)
    expand = _expander(node.device.kind, type(node.op))
    return expand(node.op, *specs) if expand else None


def devices_tuned_for(operator: type[Operator]) -> list[str]:
    """The kinds of device on which at least some uses of this operator have a tuned kernel."""
    devices = {
        kind for kind in _packages if _candidates(kind, operator) or _expander(kind, operator)
    }
    return sorted(devices | {HOST.kind} if operator in _eager_kernels else devices)


def run_eager_kernel(
    op: Operator, allocate: Allocator, inputs: Sequence[Any]
) -> tuple[Array, ...] | None:
    """What the function registered with `eager_kernel` returns, or None."""
    _load(HOST.kind)
    run = _eager_kernels.get(type(op))
    return run(op, allocate, *inputs) if run else None


def eager_kernel_name(op: Operator) -> str:
    """The name of the kernel that usually runs this operator outside a segment."""
    _load(HOST.kind)
    return f"{HOST.kind} eager" if type(op) in _eager_kernels else PLAIN


def _tuned_kernel(node: Node[Operator], device: Device) -> Lowering | None:
    is_filled = all(value.size for value in (*node.inputs, *node.outputs))
    for entry in _candidates(device.kind, type(node.op)):
        if (is_filled or entry.takes_empty) and entry.takes(node):
            return entry.lower
    return None


def has_tuned_kernel(node: Node[Operator], device: Device) -> bool:
    return _tuned_kernel(node, device) is not None


def lower(builder: Builder, node: Node[Operator]) -> str:
    """Add the steps of a node that was not traced, and return the name of the kernel.

    It takes a tuned kernel on the node's device, else one on the host, else the plain `run`.
    """
    builder.node = node
    for device in dict.fromkeys((node.device, HOST)):
        if lower_tuned := _tuned_kernel(node, device):
            builder.device = device
            variant = lower_tuned(builder, node)
            return f"{device.kind} {lower_tuned.__name__} {variant or ''}".rstrip()
    _lower_plain(builder, node)
    return PLAIN


def why_no_kernel(node: Node[Operator]) -> str:
    """For a node that got no kernel on its own device: a clause that says why."""
    kind, values = node.device.kind, (*node.inputs, *node.outputs)
    if empty := [value.name for value in values if not value.size]:
        return f'"{empty[0]}" is empty'
    if _candidates(kind, type(node.op)):
        if doubles := [value.name for value in node.inputs if value.spec.dtype == FLOAT64]:
            return f'"{doubles[0]}" is float64, and hand-written kernels take float32'
        return f"no {kind} kernel takes these dtypes, shapes and arguments"
    return node.obstacle or f"{node.type} has no {kind} kernel"


def _lower_plain(builder: Builder, node: Node[Operator]) -> None:
    builder.device = HOST
    inputs, outputs = [builder.read(value) for value in node.inputs], []
    names = [value.name for value in node.inputs]
    for index, value in enumerate(node.outputs):
        if index in node.op.updates:
            updated = node.op.updates[index]
            inputs[updated] = builder.update(node.inputs[updated], value)
            outputs.append(inputs[updated])
        else:
            over = inputs[names.index(value.name)] if value.name in names else None
            outputs.append(builder.write(value, over=over))
    builder.steps.append(PlainCall((*inputs, *outputs), node))
