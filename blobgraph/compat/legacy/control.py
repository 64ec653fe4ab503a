"""Loops and branches as steps of a plan.

A condition is a blob of one boolean, or a net whose last external output is one. A body is a net,
a step or a list of them.
"""

from collections.abc import Sequence
from typing import Any

from blobgraph.errors import require
from blobgraph.graph.execution import ExecutionStep, execution_step, scoped_execution_step
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.proto.dtypes import DataType

__all__ = [
    "BoolNet",
    "CombineConditions",
    "Do",
    "DoParallel",
    "DoUntil",
    "DoWhile",
    "For",
    "GetConditionBlobFromNet",
    "If",
    "IfNot",
    "MergeConditionNets",
    "NotNet",
    "Switch",
    "SwitchNot",
    "Until",
    "While",
]

Condition = Net | BlobName
Body = Net | ExecutionStep | Sequence[Net | ExecutionStep]


def _flat(*parts: Any) -> list[Any]:
    return [one for part in parts for one in (part if isinstance(part, list | tuple) else [part])]


def _pairs(given: Sequence[Any]) -> Sequence[Any]:
    return given[0] if len(given) == 1 and isinstance(given[0], list) else given


def _evaluation(condition: Condition) -> tuple[list[Net], BlobReference]:
    """The nets to run, and the blob that then holds the condition."""
    if isinstance(condition, Net):
        return [condition], GetConditionBlobFromNet(condition)
    return [], BlobReference(condition)


def _stopping(name: str, body: list[Any], stop: BlobReference, once: bool) -> ExecutionStep:
    """A step that looks at `stop` after each part, and so must not find an earlier run's value."""
    inner = execution_step(f"{name}-inner", body, should_stop_blob=stop, only_once=once or None)
    return Do(name, BoolNet((stop, False)), inner)


def _verdict(condition: Condition, stops_if: bool) -> tuple[list[Net], BlobReference]:
    """Nets that end by setting a blob of their own to whether the condition is `stops_if`."""
    nets, blob = _evaluation(condition)
    net = Net("verdict")
    return [*nets, net], net.Copy(blob) if stops_if else net.Not(blob)


def GetConditionBlobFromNet(condition_net: Net) -> BlobReference:
    outputs = condition_net.external_outputs
    require(outputs, f'Net "{condition_net}" needs its condition as an external output.')
    return outputs[-1]


def BoolNet(*blobs_with_bool_value: Any) -> Net:
    """A net that sets booleans, from pairs of a blob and its value."""
    net = Net("bool_net")
    for blob, value in _pairs(blobs_with_bool_value):
        net.AddExternalOutput(
            net.ConstantFill([], blob, shape=[], value=value, dtype=DataType.BOOL)
        )
    return net


def NotNet(condition_blob_or_net: Condition) -> tuple[Net, BlobReference]:
    """A net that negates a condition which is already computed, and its output."""
    net = Net("not_net")
    opposite = net.Not(_evaluation(condition_blob_or_net)[1])
    net.AddExternalOutput(opposite)
    return net, opposite


def _combined(net: Net, condition_nets: Sequence[Net], relation: str) -> Net:
    result, *others = map(GetConditionBlobFromNet, condition_nets)
    result = net.Copy(result)
    for other in others:
        result = getattr(net, relation)([result, other])
    net.Proto().external_output[:] = [str(result)]
    return net


def CombineConditions(name: str, condition_nets: Sequence[Net], relation: str) -> Net | None:
    """A net that joins conditions which are already computed, by "And", "Or" or "Xor"."""
    return _combined(Net(name), condition_nets, relation) if condition_nets else None


def MergeConditionNets(name: str, condition_nets: Sequence[Net], relation: str) -> Net | None:
    """`CombineConditions`, in a net that first computes them."""
    net = Net(name)
    for part in condition_nets:
        net.AppendNet(part)
    return _combined(net, condition_nets, relation) if condition_nets else None


def Do(name: str, *nets_or_steps: Body) -> ExecutionStep:
    """Run the parts once, in order."""
    return scoped_execution_step(name, _flat(*nets_or_steps))


def DoParallel(name: str, *nets_or_steps: Body) -> ExecutionStep:
    """Run the parts once, side by side."""
    steps = [Do(f"{name}-{index}", part) for index, part in enumerate(_flat(*nets_or_steps))]
    return scoped_execution_step(name, steps, concurrent_substeps=True)


def For(name: str, nets_or_steps: Body, iter_num: int) -> ExecutionStep:
    """Run the body that often."""
    return scoped_execution_step(name, _flat(nets_or_steps), num_iter=iter_num)


def While(name: str, condition_blob_or_net: Condition, nets_or_steps: Body) -> ExecutionStep:
    """Run the body as long as the condition is true beforehand."""
    test, stop = _verdict(condition_blob_or_net, stops_if=False)
    return _stopping(name, _flat(test, nets_or_steps), stop, once=False)


def Until(name: str, condition_blob_or_net: Condition, nets_or_steps: Body) -> ExecutionStep:
    """Run the body as long as the condition is false beforehand."""
    test, stop = _verdict(condition_blob_or_net, stops_if=True)
    return _stopping(name, _flat(test, nets_or_steps), stop, once=False)


def DoWhile(name: str, condition_blob_or_net: Condition, nets_or_steps: Body) -> ExecutionStep:
    """Run the body, and again as long as the condition is true afterwards."""
    test, stop = _verdict(condition_blob_or_net, stops_if=False)
    return _stopping(name, _flat(nets_or_steps, test), stop, once=False)


def DoUntil(name: str, condition_blob_or_net: Condition, nets_or_steps: Body) -> ExecutionStep:
    """Run the body, and again as long as the condition is false afterwards."""
    test, stop = _verdict(condition_blob_or_net, stops_if=True)
    return _stopping(name, _flat(nets_or_steps, test), stop, once=False)


def _only_if(name: str, condition: Condition, value: bool, body: Body) -> ExecutionStep:
    test, stop = _verdict(condition, stops_if=not value)
    return _stopping(name, _flat(test, body), stop, once=True)


def _branch(
    name: str, condition: Condition, value: bool, body: Body, otherwise: Body | None
) -> ExecutionStep:
    # The verdict is a copy, so the first branch cannot bring on the second by changing a blob.
    test, is_met = _verdict(condition, stops_if=value)
    steps = [_only_if(f"{name}-then", is_met, True, body)]
    if otherwise:
        steps.append(_only_if(f"{name}-else", is_met, False, otherwise))
    return Do(name, test, steps)


def If(
    name: str,
    condition_blob_or_net: Condition,
    true_nets_or_steps: Body,
    false_nets_or_steps: Body | None = None,
) -> ExecutionStep:
    """Run the first body if the condition is true, and else the second."""
    return _branch(name, condition_blob_or_net, True, true_nets_or_steps, false_nets_or_steps)


def IfNot(
    name: str,
    condition_blob_or_net: Condition,
    true_nets_or_steps: Body,
    false_nets_or_steps: Body | None = None,
) -> ExecutionStep:
    """Run the first body if the condition is false, and else the second."""
    return _branch(name, condition_blob_or_net, False, true_nets_or_steps, false_nets_or_steps)


def Switch(name: str, *conditions: Any) -> ExecutionStep:
    """Of pairs of a condition and a body, run each body whose condition is true."""
    return Do(name, [_only_if(name, test, True, body) for test, body in _pairs(conditions)])


def SwitchNot(name: str, *conditions: Any) -> ExecutionStep:
    """Of pairs of a condition and a body, run each body whose condition is false."""
    return Do(name, [_only_if(name, test, False, body) for test, body in _pairs(conditions)])
