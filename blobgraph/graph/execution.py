"""Plans: which nets run in which order, how often, and side by side with what."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

from blobgraph.errors import Error, require
from blobgraph.graph.names import UniqueNames
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.graph.scope import ScopedName
from blobgraph.proto import caffe2_pb2

MAX_STEP_NESTING = 96  # protobuf copies no message that is nested more than 100 deep

_step_names = UniqueNames()


@runtime_checkable
class StepSource(Protocol):
    """What can stand for a step, as a NetBuilder does."""

    def as_step(self) -> "ExecutionStep": ...


Runnable: TypeAlias = "Net | ExecutionStep | StepSource"


class ExecutionStep:
    """Runs either nets or substeps: `num_iter` times, or until its stop blob is true."""

    def __init__(
        self, name: str, nets: Net | Sequence[Net] | None = None, num_iter: int | None = None
    ) -> None:
        self._proto = caffe2_pb2.ExecutionStep(name=name or _step_names.claim("step"))
        self._nets: dict[str, Net] = {}
        self._substeps: list[ExecutionStep] = []
        self._is_used = False
        for net in nets if isinstance(nets, Sequence) else filter(None, [nets]):
            self.AddNet(net)
        if num_iter is not None:
            self.SetIter(num_iter)

    def Name(self) -> str:
        return self._proto.name

    def __str__(self) -> str:
        return self.Name()

    def Proto(self) -> caffe2_pb2.ExecutionStep:
        return self._proto

    def HasNets(self) -> bool:
        return bool(self._proto.network)

    def HasSubsteps(self) -> bool:
        return bool(self._proto.substep)

    def Nets(self) -> list[Net]:
        """Every net that it needs, those of its substeps and its report included."""
        return list(self._nets.values())

    def Substeps(self) -> list["ExecutionStep"]:
        return list(self._substeps)

    def get_net(self, name: str) -> Net:
        return self._nets[name]

    def _editable(self) -> caffe2_pb2.ExecutionStep:
        require(
            not self._is_used,
            f'Step "{self}" is already part of a plan or a step, which holds a copy of it. '
            "Finish a step before adding it.",
        )
        return self._proto

    def SetIter(self, num_iter: int) -> None:
        self._editable().num_iter = num_iter

    def SetShouldStopBlob(self, should_stop_blob: BlobName) -> None:
        """Repeat until this boolean, which is read after each net or substep, is true."""
        self._editable().should_stop_blob = blob_name(should_stop_blob)

    def SetOnlyOnce(self, only_once: bool) -> None:
        """Do not repeat, so that the stop blob only ends the step early."""
        self._editable().only_once = only_once

    def SetConcurrentSubsteps(self, concurrent_substeps: bool) -> None:
        require(not self.HasNets(), f'Step "{self}" has nets; only substeps run concurrently.')
        self._editable().concurrent_substeps = concurrent_substeps

    def SetNumConcurrentInstances(self, num_concurrent_instances: int) -> None:
        """Run each substep in this many threads at once."""
        self._editable().num_concurrent_instances = num_concurrent_instances

    def SetCreateWorkspace(self, create_workspace: bool) -> None:
        """Keep the blobs that each execution creates in a workspace that ends with it."""
        self._editable().create_workspace = create_workspace

    def RunEveryMillis(self, interval: int) -> None:
        """As a substep, run in the background at this interval, and once more at the end."""
        self._editable().run_every_ms = interval

    def SetReportNet(self, report_net: Net, report_interval: int) -> None:
        """Run a net in the background every so many seconds, and once more at the end."""
        proto = self._editable()
        proto.report_net, proto.report_interval = report_net.Name(), report_interval
        _remember(self._nets, [report_net])

    def AddNet(self, net: Net) -> "ExecutionStep":
        require(not self.HasSubsteps(), f'Step "{self}" has substeps, so it cannot have nets.')
        proto = self._editable()
        _remember(self._nets, [net])
        proto.network.append(net.Name())
        return self

    def AddSubstep(self, substep: "ExecutionStep") -> "ExecutionStep":
        require(not self.HasNets(), f'Step "{self}" has nets, so it cannot have substeps.')
        _adopt(substep, self._editable().substep, self._substeps, self._nets)
        return self


class Plan:
    """Steps for `workspace.RunPlan` to run in order. It copies their nets as they are added."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        self._proto = caffe2_pb2.PlanDef(name=str(name_or_step))
        self._nets: dict[str, Net] = {}
        self._steps: list[ExecutionStep] = []
        if not isinstance(name_or_step, str):
            self.AddStep(name_or_step)

    def __str__(self) -> str:
        return self._proto.name

    def Proto(self) -> caffe2_pb2.PlanDef:
        return self._proto

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def Steps(self) -> list[ExecutionStep]:
        return list(self._steps)

    def AddNets(self, nets: Iterable[Net]) -> None:
        _remember(self._nets, nets)
        self._proto.network.extend(net.Proto() for net in self.Nets()[len(self._proto.network) :])

    def AddStep(self, step: ExecutionStep) -> None:
        _adopt(step, self._proto.execution_step, self._steps, self._nets)
        self.AddNets([])


def _remember(known: dict[str, Net], nets: Iterable[Net]) -> None:
    for net in nets:
        require(isinstance(net, Net), f"Expected a core.Net, but got {net!r:.80}.")
        first = known.setdefault(net.Name(), net)
        require(first is net, f'Two different nets of one plan are both called "{net}".')


def check_step_nesting(steps: Iterable[caffe2_pb2.ExecutionStep]) -> None:
    for _ in range(MAX_STEP_NESTING):
        steps = [substep for step in steps for substep in step.substep]
        if not steps:
            return
    raise Error(f"Steps may be nested {MAX_STEP_NESTING} deep at most.")


def _adopt(
    step: ExecutionStep, protos: Any, steps: list[ExecutionStep], nets: dict[str, Net]
) -> None:
    if not isinstance(step, ExecutionStep):
        raise Error(f"Expected a step from core.execution_step, but got {step!r:.80}.")
    check_step_nesting([step.Proto()])
    step._is_used = True
    if step.HasNets() or step.HasSubsteps():
        _remember(nets, step.Nets())
        protos.append(step.Proto())
        steps.append(step)


def execution_step(
    default_name: str | None,
    steps_or_nets: "Runnable | Iterable[Runnable]",
    num_iter: int | None = None,
    report_net: Net | None = None,
    report_interval: int | None = None,
    concurrent_substeps: bool | None = None,
    should_stop_blob: BlobName | None = None,
    only_once: bool | None = None,
    num_concurrent_instances: int | None = None,
    create_workspace: bool = False,
    run_every_ms: int | None = None,
) -> ExecutionStep:
    """A step over nets or steps. The options are those of `ExecutionStep`'s setters."""
    require(
        should_stop_blob is None or num_iter is None,
        "A step takes num_iter or should_stop_blob, not both.",
    )
    require(
        report_net is None or report_interval is not None,
        "A report_net needs a report_interval, in seconds.",
    )
    step = ExecutionStep(default_name or "")
    fields: dict[str, Any] = {  # one that is None stays unset
        "num_iter": 1 if num_iter is None and should_stop_blob is None else num_iter,
        "should_stop_blob": None if should_stop_blob is None else blob_name(should_stop_blob),
        "only_once": only_once,
        "concurrent_substeps": concurrent_substeps,
        "num_concurrent_instances": num_concurrent_instances,
        "create_workspace": create_workspace or None,
        "run_every_ms": run_every_ms or None,
    }
    step.Proto().MergeFrom(caffe2_pb2.ExecutionStep(**fields))
    if report_net is not None:
        step.SetReportNet(report_net, report_interval or 0)
    is_list = isinstance(steps_or_nets, Iterable) and not isinstance(steps_or_nets, str)
    parts: list[Any] = [*steps_or_nets] if is_list else [steps_or_nets]  # type: ignore[misc]
    only_nets = all(isinstance(part, Net) for part in parts)
    for part in parts:
        require(
            isinstance(part, Net | ExecutionStep | StepSource),
            f"A step is made of nets and steps, not of {part!r:.80}. Of a model, pass model.net.",
        )
        if only_nets:
            step.AddNet(part)
        else:
            step.AddSubstep(to_execution_step(part))
    return step


def scoped_execution_step(name: str | None, *args: Any, **kwargs: Any) -> ExecutionStep:
    """`execution_step`, named within the current name scope."""
    return execution_step(ScopedName(name) if name else name, *args, **kwargs)


def to_execution_step(
    step_or_nets: "Runnable | Iterable[Runnable]", default_name: str | None = None
) -> ExecutionStep:
    """A step as it is, or one that runs a net, a NetBuilder or a list of them once."""
    if isinstance(step_or_nets, ExecutionStep):
        return step_or_nets
    if isinstance(step_or_nets, StepSource):
        return step_or_nets.as_step()
    return execution_step(default_name, step_or_nets)
