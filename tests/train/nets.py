"""Helpers for the tests of models."""

from blobgraph.proto.arguments import argument_value

_HINTS = {"use_cudnn", "cudnn_exhaustive_search", "exhaustive_search"}


def listing(net, hints=False):
    """Each operator on a line: `Type inputs > outputs argument=value [engine]`."""
    lines = []
    for op in net.Proto().op:
        shown = [arg for arg in op.arg if hints or arg.name not in _HINTS]
        arguments = [f"{arg.name}={_short(argument_value(arg))}" for arg in shown]
        engine = [f"[{op.engine}]"] if hints and op.engine else []
        lines.append(" ".join([op.type, *op.input, ">", *op.output, *arguments, *engine]))
    return lines


def _short(value):
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str | int | float):
        return f"{value:g}" if isinstance(value, float) else str(value)
    return ",".join(str(item) for item in value)


def names(blobs):
    return [str(blob) for blob in blobs]
