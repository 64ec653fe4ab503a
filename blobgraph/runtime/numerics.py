"""The debug switch that stops a run at the first NaN or infinity."""

from collections.abc import Callable, Collection

import numpy as np

from blobgraph import settings
from blobgraph.errors import Error
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import blame
from blobgraph.graph.spec import OPAQUE, Array
from blobgraph.proto.dtypes import is_float
from blobgraph.runtime.blobs import BlobStore
from blobgraph.runtime.tensor import Tensor


class StopAtNaN:
    """Makes every run stop at the first operator that writes a NaN or a positive infinity.

    Minus infinity is how masks are spelt, so it counts only if the net computes it from finite
    numbers and it lasts into a result. Infinities that an operator's arguments give never count.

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


class Watch:
    """Checks each operator's outputs for NaNs and infinities during one run of a net."""

    def __init__(self, workspace: BlobStore, net_name: str) -> None:
        self._workspace, self._net_name = workspace, net_name
        self._origins: dict[str, Error] = {}
        """For each blob with a computed minus infinity, the operator that first wrote it."""
        self._unread: set[str] = set()

    def _tensor(self, name: str) -> Tensor | None:
        return self._workspace.blob(name).tensor if self._workspace.HasBlob(name) else None

    def run(self, op: Operator, run_it: Callable[[], None]) -> None:
        specs = [t.form.spec if t else OPAQUE for t in map(self._tensor, op.input_names)]
        flaws = {name: _flaws(_floats(self._tensor(name))) for name in op.input_names}
        causes = " ".join(f'"{name}" already held {held}.' for name, held in flaws.items() if held)
        origin = next((self._origins[n] for n in op.input_names if n in self._origins), None)
        run_it()
        # Printing a blob, or taking its shape, does not use up an infinity in it.
        gives_floats = any(_floats(self._tensor(name)).size for name in op.output_names)
        if gives_floats and not op.definition.type.endswith("Fill"):
            self._unread.difference_update(op.input_names)
        self._unread.update(op.output_names)
        for name in op.output_names:
            self._origins.pop(name, None)
            values = _floats(self._tensor(name))
            if not (found := _flaws(values)):
                continue
            complaint = f'It wrote {found} to "{name}". {causes or "Its inputs were finite."}'
            error = blame(Error(complaint), op.definition, self._net_name, specs)
            is_meant = _has_infinite_argument(op)
            if np.isnan(values).any() or (np.isposinf(values).any() and not is_meant):
                raise type(error)(f"{error}\nThat began at {origin}") if origin else error
            if origin or not (causes or is_meant):
                self._origins[name] = origin or error

    def check_results(self, declared: Collection[str]) -> None:
        for name, origin in self._origins.items():
            if name in self._unread or name in declared:
                raise origin


def _has_infinite_argument(op: Operator) -> bool:
    return any(np.isinf([arg.f, *arg.floats]).any() for arg in op.definition.arg)


def _floats(tensor: Tensor | None) -> Array:
    """The tensor's values, or an empty array if it holds no floats."""
    return np.asarray(tensor.read() if tensor and is_float(tensor.form.spec.dtype) else ())


def _flaws(values: Array) -> str:
    """A text such as "2 NaNs and 1 infinity (the first at [0, 3])", or "" if all is finite."""
    if (is_finite := np.isfinite(values)).all():
        return ""
    counts = (
        (np.isnan(values).sum(), "NaN", "NaNs"),
        (np.isinf(values).sum(), "infinity", "infinities"),
    )
    found = " and ".join(f"{n} {one if n == 1 else many}" for n, one, many in counts if n)
    first = list(map(int, np.unravel_index(is_finite.argmin(), values.shape)))
    return found + f" (the first at {first})" * bool(first)
