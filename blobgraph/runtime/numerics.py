"""The debug switch that stops a run at the first NaN or infinity."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from blobgraph import settings
from blobgraph.errors import Error
from blobgraph.graph.origins import blame
from blobgraph.graph.spec import OPAQUE
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.tensor import Tensor

if TYPE_CHECKING:
    from blobgraph.runtime.executor import CompiledNet


class StopAtNaN:
    """Makes every run stop at the first operator that writes a NaN or an infinity.

    Call it to switch that on or off, or use it in a `with` statement. Meanwhile nets run one
    operator at a time and keep every blob, which is slow.
    """

    is_on: bool | None = None
    """None leaves it to the environment, which is read when the first net runs."""

    def __init__(self, on: bool = True) -> None:
        self._before, StopAtNaN.is_on = StopAtNaN.is_on, bool(on)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        StopAtNaN.is_on = self._before

    def __repr__(self) -> str:
        return f"Runs {'stop' if is_watching() else 'do not stop'} at a NaN or an infinity."


def is_watching() -> bool:
    if StopAtNaN.is_on is None:
        StopAtNaN.is_on = settings.stop_at_nan()
    return StopAtNaN.is_on


_singles: "WeakKeyDictionary[CompiledNet, list[CompiledNet]]" = WeakKeyDictionary()


def run_watched(net: "CompiledNet", times: int) -> None:
    if net not in _singles:
        _singles[net] = [_alone(net, index) for index in range(len(net.ops))]
    for _ in range(times):
        for single in _singles[net]:
            _run_and_check(single)


def _alone(net: "CompiledNet", index: int) -> "CompiledNet":
    """A net of one operator, which keeps its state, such as its random stream."""
    placed = net.ops[index]
    single = type(net)(NetDef(name=net.name, op=[placed.op.definition]), net.workspace)
    single.ops[0] = placed
    return single


def _run_and_check(single: "CompiledNet") -> None:
    op, workspace = single.ops[0].op, single.workspace

    def tensor_of(name: str) -> Tensor | None:
        return workspace.blob(name).tensor if workspace.HasBlob(name) else None

    specs = [t.form.spec if t else OPAQUE for t in map(tensor_of, op.input_names)]
    overwritten = {n: _flaws(tensor_of(n)) for n in op.input_names if n in op.output_names}
    single.run_unwatched()
    for name in op.output_names:
        if flaws := _flaws(tensor_of(name)):
            before = {n: _flaws(tensor_of(n)) for n in op.input_names} | overwritten
            causes = [f'"{n}" already held {found}.' for n, found in before.items() if found]
            cause = " ".join(causes) or "Its inputs were finite."
            raise blame(
                Error(f'It wrote {flaws} to "{name}". {cause}'), op.definition, single.name, specs
            )


def _flaws(tensor: Tensor | None) -> str:
    """Such as "2 NaNs and 1 infinity (the first at [0, 3])"; or nothing."""
    if tensor is None or tensor.form.spec.dtype.kind != "f":
        return ""
    values = tensor.read()
    if (is_finite := np.isfinite(values)).all():
        return ""
    counts = (
        (np.isnan(values).sum(), "NaN", "NaNs"),
        (np.isinf(values).sum(), "infinity", "infinities"),
    )
    found = " and ".join(f"{n} {one if n == 1 else many}" for n, one, many in counts if n)
    first = list(map(int, np.unravel_index(is_finite.argmin(), values.shape)))
    return found + f" (the first at {first})" * bool(first)
