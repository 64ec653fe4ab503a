"""A created net: its operators, checked once, and its compiled segments."""

import copy
import weakref
from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import partial

from blobgraph import settings
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Device, Form, Memory, allocate
from blobgraph.backends.selection import device_for
from blobgraph.compiler.rounding import Precision, dtype_for
from blobgraph.compiler.segment import CompiledSegment
from blobgraph.compiler.trace import Placed, Trace, trace_segment
from blobgraph.errors import Error, did_you_mean, warn
from blobgraph.graph.definitions import device_option_of, instantiate
from blobgraph.graph.origins import describe
from blobgraph.graph.spec import DType
from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.binding import BoundSegment
from blobgraph.runtime.blobs import BlobStore
from blobgraph.runtime.eager import WorkspaceOperator, run_eagerly
from blobgraph.runtime.numerics import Watch, is_watching
from blobgraph.runtime.tensor import Blob, Tensor
from blobgraph.runtime.versions import FormOf, Versions

_FEWEST_VERSIONS, _MOST_VERSIONS = 8, 64  # compiled versions kept of each segment, for other shapes
_KEPT_OPERATORS = 32_000  # in all versions together, so a small net keeps more of them

_ENCLOSING: ContextVar[Precision] = ContextVar("precision", default="float32")
"""The precision of the net whose eager operator, such as an If, is running."""


class _Inputs(dict[str, Tensor]):
    """Each blob is read once, since another thread may feed it a new shape at any time."""

    def __init__(self, workspace: BlobStore) -> None:
        self._workspace = workspace

    def form(self, name: str) -> Form | None:
        tensor = self.get(name) or self._workspace.tensor_in(name)
        if tensor is None:
            return None
        self[name] = tensor
        return tensor.form


class CompiledNet:
    """A NetDef, ready to run in one workspace. The NetDef must not change afterwards.

    With `keep`, only those blobs, and those that carry state from run to run, outlive a run. It
    holds the workspace weakly, so that a dropped workspace frees its memory at once. Without a
    `precision`, a branch or a loop's body has that of the net around it.
    """

    def __init__(
        self,
        net: NetDef,
        workspace: BlobStore,
        keep: Collection[str] | None = None,
        precision: Precision | None = None,
    ) -> None:
        self.precision = _ENCLOSING.get() if precision is None else precision
        dtype_for(self.precision)  # refuses an unknown one, or one whose extra is missing
        self.proto = net
        self.name = net.name
        self.ops = [self._place(index) for index in range(len(net.op))]
        self.readers: dict[str, Placed] = {}
        """The blobs that must exist before a run, each with the first operator to read it."""
        self.written: set[str] = set()
        self._last_read: dict[str, int] = {}
        for index, placed in enumerate(self.ops):
            for name in placed.op.input_names:
                self._last_read[name] = index
                if name not in self.written:
                    self.readers.setdefault(name, placed)
            self.written.update(placed.op.output_names)
        self._unnamed = self._blobs_used_unnamed()
        self._kept = None if keep is None else self._blobs_to_keep(keep)

        self._versions: dict[int, Versions] = {}
        self._versions_lock = fork_safe_lock()
        """Twins share the versions, and so take turns to compile and to bind."""
        self._eager: dict[int, list[DType | None]] = {}
        """Operators that must run eagerly, each with the input dtypes that this was found for."""
        affordable = _KEPT_OPERATORS // max(len(self.ops), 1)
        self.versions_per_segment = max(_FEWEST_VERSIONS, min(affordable, _MOST_VERSIONS))
        self._start_in(workspace)

    def _start_in(self, workspace: BlobStore) -> None:
        """Set up all that a twin does not share."""
        self._workspace = weakref.ref(workspace)
        self._bound: dict[int, BoundSegment] = {}
        self.last_eager_outputs: dict[int, dict[str, Form | None]] = {}
        """What each eager operator wrote when it last ran, for `ExplainNet`."""
        self._arenas: dict[Device, tuple[int, Memory]] = {}
        self._singles: list[CompiledNet] = []
        self.lock = fork_safe_lock()

    def twin_in(self, workspace: BlobStore) -> "CompiledNet":
        """The same net for another workspace. What either compiles serves both.

        They may run at once if the operators in their segments have no state.
        """
        twin = copy.copy(self)
        twin._start_in(workspace)
        twin.ops = [
            self._place(index) if isinstance(placed.op, WorkspaceOperator) else placed
            for index, placed in enumerate(self.ops)
        ]
        return twin

    @property
    def workspace(self) -> BlobStore:
        workspace = self._workspace()
        assert workspace is not None
        return workspace

    def release(self) -> None:
        """Free the segments and arenas, unless the net is running. The next run remakes them."""
        if self.lock.acquire(blocking=False):
            try:
                self._bound, self._arenas, self._singles = {}, {}, []
                self._versions.clear()
            finally:
                self.lock.release()

    def _place(self, index: int) -> Placed:
        op = instantiate(self.proto, index)
        if misspelt := op.misspelt_arguments():
            guesses = ", ".join(f'"{name}" (did you mean "{to}"?)' for name, to in misspelt.items())
            where = describe(op.definition, self.name)
            warn(f"{op.definition.type} ignores the unknown arguments {guesses}.{where}")
        device = device_for(device_option_of(op.definition, self.proto))
        is_overruled = self.precision == "float32" and device is not HOST and settings.uses("tf32")
        return Placed(op, device, "tf32" if is_overruled else self.precision)

    def _blobs_used_unnamed(self) -> set[str] | None:
        names: set[str] = set()
        for op, *_ in self.ops:
            unnamed = op.blobs_used_unnamed() if isinstance(op, WorkspaceOperator) else set()
            if unnamed is None:
                return None
            names |= unnamed
        return names

    def _blobs_to_keep(self, keep: Collection[str]) -> set[str] | None:
        if self._unnamed is None:
            return None
        known = {*self.written, *self.readers, *self._unnamed}
        for name in keep:
            if name not in known:
                hint = did_you_mean(name, known)
                raise Error(f'Net "{self.name}" has no blob "{name}" to keep.{hint}')
        return {*keep, *self.readers, *self._unnamed}

    def required_blobs(self) -> list[str]:
        """The inputs that nothing in the net can make."""
        if self._unnamed is None:
            return []
        return [name for name in self.readers if name not in self._unnamed]

    def run(self, times: int = 1) -> None:
        with self.lock:
            if is_watching():
                self._run_watched(times)
            else:
                self._run_unwatched(times)

    def _run_watched(self, times: int) -> None:
        self._singles = self._singles or [self._alone(placed) for placed in self.ops]
        for _ in range(times):
            watch = Watch(self.workspace, self.name)
            for single in self._singles:
                watch.run(single.ops[0].op, single._run_unwatched)
            watch.check_results(self.proto.external_output)

    def _alone(self, placed: Placed) -> "CompiledNet":
        """A net of just this operator. The operator keeps its state, such as its random stream."""
        net = NetDef(name=self.name, op=[placed.op.definition])
        single = CompiledNet(net, self.workspace, precision=self.precision)
        single.ops[0] = placed
        return single

    def _run_unwatched(self, times: int = 1) -> None:
        while times > 0:
            times -= self._run_some(times)

    def _run_some(self, times: int) -> int:
        """Run once, or all `times` if the net is a single segment. Returns the number of runs."""
        index, end = 0, len(self.ops)
        while index < end:
            bound = self.segment_at(index)
            if bound is None:
                self.run_eagerly(index)
                index += 1
            elif bound.length == end and bound.can_repeat:
                bound.run(times)
                return times
            else:
                bound.run(1)
                index += bound.length
        return 1 if end else times

    def run_eagerly(self, index: int) -> str:
        """Returns the name of the kernel."""
        op, token = self.ops[index].op, _ENCLOSING.set(self.precision)
        try:
            kernel = run_eagerly(op, self.workspace, self.name)
        finally:
            _ENCLOSING.reset(token)
        self.last_eager_outputs[index] = {n: self.form_in_workspace(n) for n in op.output_names}
        return kernel

    def segment_at(self, start: int) -> BoundSegment | None:
        """The segment that starts here; None if this operator must run eagerly."""
        bound = self._bound.get(start)
        if bound is not None and bound.is_current():
            return bound
        if start in self._eager and self._eager[start] == self._input_dtypes(start):
            return None
        del bound  # so that `_bind` can free it
        with self._versions_lock:
            return self._bind(start)

    def _bind(self, start: int) -> BoundSegment | None:
        bound, inputs = self._bound.pop(start, None), _Inputs(self.workspace)
        if bound is not None and self._resize(bound, self._versions[start], inputs):
            return self._bound.setdefault(start, bound)
        del bound  # frees its memory before the next one takes some
        if start not in self._versions:
            self._versions[start] = Versions(self.versions_per_segment)
        versions = self._versions[start]
        found = versions.find(inputs.form) or versions.add(
            partial(self._compile, start), inputs.form
        )
        if found is None:
            self._eager[start] = self._input_dtypes(start)
            return None
        bound = self._bound[start] = BoundSegment(*found, inputs, self._blob, self._arena)
        return bound

    def _resize(self, bound: BoundSegment, versions: Versions, inputs: _Inputs) -> bool:
        """Adjust the binding, if only sizes have changed that its version leaves variable."""
        changed = bound.changed_blobs()
        sizes = versions.sizes_in_latest(bound.compiled, changed, inputs.form)
        # A blob that has been removed and made anew is another one.
        if sizes is None or any(blob.tensor is not inputs[name] for name, blob in changed.items()):
            return False
        return bound.resize(sizes, inputs)

    def form_in_workspace(self, name: str) -> Form | None:
        tensor = self.workspace.tensor_in(name)
        return tensor.form if tensor else None

    def _input_dtypes(self, index: int) -> list[DType | None]:
        forms = map(self.form_in_workspace, self.ops[index].op.input_names)
        return [form.spec.dtype if form else None for form in forms]

    def _compile(self, start: int, form_of: FormOf) -> CompiledSegment | None:
        def required_form(name: str) -> Form:
            while (form := form_of(name)) is None:
                self.workspace.blob(name).contents()  # raises the error that says why
            return form

        trace = self.trace(start, required_form)
        if not trace.nodes:
            return None
        compiled = self.compile(start, trace)
        compiled.prepare_to_link()
        return compiled

    def trace(self, start: int, form_of: Callable[[str], Form]) -> Trace:
        """The segment that starts here. It is empty if this operator must run eagerly."""
        return trace_segment(
            map(self.ops.__getitem__, range(start, len(self.ops))), form_of, self.name
        )

    def compile(self, start: int, trace: Trace) -> CompiledSegment:
        for value in trace.inputs:
            value.is_read_only = value.name not in self.written
        end, kept = start + len(trace.nodes), self._kept
        dropped = [
            name
            for name in trace.outputs
            if kept is not None and name not in kept and self._last_read.get(name, -1) < end
        ]
        return CompiledSegment(trace, dropped, self.name)

    def _blob(self, name: str) -> Blob:
        return self.workspace.blob(name, create=True)

    def _arena(self, device: Device, nbytes: int) -> Memory:
        """The device's arena, grown to this size. All segments of the net share it."""
        if device not in self._arenas or self._arenas[device][0] < nbytes:
            self._bound.clear()
            self._arenas.pop(device, None)
            purpose = f'the working memory of net "{self.name}"'
            self._arenas[device] = nbytes, allocate(device, nbytes, purpose)
        return self._arenas[device][1]
