"""Operators, nets, steps and plans as text that reads like a program."""

from collections.abc import Iterable, Iterator, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

from blobgraph.errors import Error
from blobgraph.graph.execution import ExecutionStep, Plan, StepSource
from blobgraph.graph.net import Net
from blobgraph.proto.arguments import argument_value
from blobgraph.proto.caffe2_pb2 import Argument, NetDef, OperatorDef

__all__ = ["to_string"]


def to_string(obj: Any, factor_prefixes: bool = False, c2_syntax: bool = True) -> str:
    """A line for each operator, spelt `net.Relu(['x'], ['y'])` or else `y = Relu(x)`.

    In the second spelling, `factor_prefixes` writes the blobs "s/a" and "s/b" as `s/[a, b]`.
    """
    return "\n".join(_Printer(factor_prefixes, c2_syntax).lines(obj))


def _block(header: str, lines: Iterable[str]) -> list[str]:
    return [f"with {header}:", *(f"    {line}" for line in lines)]


def _spelt(argument: Argument) -> str:
    def plain(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    if argument.HasField("n") or argument.nets:
        return f"{argument.name}=[]"
    value = argument_value(argument)
    is_single = isinstance(value, str | bytes) or not isinstance(value, Iterable)
    return f"{argument.name}={plain(value) if is_single else [*map(plain, value)]!r}"


class _Printer(NamedTuple):
    factor_prefixes: bool
    c2_syntax: bool

    def lines(self, obj: Any) -> Iterator[str]:
        match obj:
            case OperatorDef():
                yield from self.operator(obj, None)
            case NetDef(name=name):
                yield f"{name} = core.Net({name!r})" if self.c2_syntax else f"# net: {name}"
                for op in obj.op:
                    yield from self.operator(op, name if self.c2_syntax else None)
            case Net():
                yield from self.lines(obj.Proto())
            case ExecutionStep():
                yield from self.step(obj)
            case Plan():
                yield from (line for step in obj.Steps() for line in self.step(step))
            case StepSource():
                yield from self.step(obj.as_step())
            case _:
                raise Error(f"Only operators, nets, steps and plans print, not {obj!r:.80}.")

    def names(self, blobs: Sequence[str]) -> str:
        prefix = commonprefix(blobs) * (self.factor_prefixes and len(blobs) > 1)  # noqa: RUF071
        listed = ", ".join(name.removeprefix(prefix) for name in blobs)
        return f"{prefix}[{listed}]" if prefix else listed

    def operator(self, op: OperatorDef, net_name: str | None) -> Iterator[str]:
        arguments = [*map(_spelt, op.arg)]
        if (option := op.device_option).device_type or option.device_id or option.node_name:
            fields = option.device_type, option.device_id, option.node_name
            arguments.append(f"device_option=DeviceOption{fields}")
        if net_name:
            blobs = str(list(op.input)), str(list(op.output))
            yield f"{net_name}.{op.type}({', '.join([*blobs, *arguments])})"
        else:
            call = f"{op.type}({', '.join(filter(None, [self.names(op.input), *arguments]))})"
            yield f"{self.names(op.output)} = {call}" if op.output else call
        for argument in op.arg:
            for net in [argument.n] if argument.HasField("n") else argument.nets:
                yield from _block(f"arg: {argument.name}", self.lines(net))

    def step(self, step: ExecutionStep) -> list[str]:
        proto, lines = step.Proto(), []
        parts: list[Any] = [*step.Substeps(), *map(step.get_net, proto.network)]
        for part in parts:
            text = list(self.lines(part))
            lines += _block("step()", text) if proto.concurrent_substeps else text
            if proto.should_stop_blob:
                lines.append(f"yield stop_if({proto.should_stop_blob})")
        if proto.report_net:
            report = self.lines(step.get_net(proto.report_net))
            lines = _block(f"report_net({proto.report_interval})", report) + lines
        headers = {
            "parallel()": proto.concurrent_substeps,
            f"parallel({proto.num_concurrent_instances})": proto.num_concurrent_instances > 1,
            f"loop({proto.num_iter})": proto.HasField("num_iter") and proto.num_iter != 1,
            "stop_guard()" if proto.only_once else "loop()": proto.should_stop_blob,
            f"reporter(interval_ms={proto.run_every_ms})": proto.run_every_ms,
        }
        for header, applies in headers.items():
            lines = _block(header, lines) if applies else lines
        return lines
