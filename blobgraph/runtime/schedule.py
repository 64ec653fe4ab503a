"""Running a PlanDef: its ExecutionSteps in order, with threads for substeps and reports."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import numpy as np

from blobgraph.compiler.rounding import Precision
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.execution import check_step_nesting
from blobgraph.proto.caffe2_pb2 import ExecutionStep, NetDef, PlanDef
from blobgraph.runtime.handles import NetHandle
from blobgraph.runtime.tensor import Blob

Action = Callable[[], None]

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2.0
"""How long a failed plan waits for threads that are stuck within a net."""


class _Workspace(Protocol):
    def blob(self, name: str) -> Blob: ...

    def child(self) -> "_Workspace": ...

    def create_net(self, net: NetDef, overwrite: bool, precision: Precision) -> NetHandle: ...


def is_true(blob: Blob) -> bool:
    """The one boolean that a blob holds."""
    tensor = blob.contents()
    spec = tensor.form.spec
    if spec.dtype != np.bool_ or spec.size != 1:
        raise Error(f'The condition "{blob.name}" must hold one boolean, but is {spec}.')
    return bool(tensor.read().item())


def run_plan(plan: PlanDef, workspace: _Workspace, precisions: Mapping[str, Precision]) -> None:
    check_step_nesting(plan.execution_step)
    run = _PlanRun(plan, precisions)
    try:
        for step in plan.execution_step:
            run.prepare(step, workspace, {})()
            if run.failures:
                break
    except BaseException as error:
        run.fail(error)
    if run.failures:
        raise run.failures[0]


class _PlanRun:
    """One run of a plan. The first failure in any thread stops each after its present net.

    Queues that such a net may be waiting on are closed.
    """

    def __init__(self, plan: PlanDef, precisions: Mapping[str, Precision]) -> None:
        self._precisions = precisions
        self._definitions = {net.name: net for net in plan.network}
        require(len(self._definitions) == len(plan.network), "Two nets of the plan share a name.")
        self.failures: list[BaseException] = []
        self._running: dict[int, NetHandle] = {}  # by thread

    def fail(self, error: BaseException) -> None:
        self.failures.append(error)

    def prepare(
        self, step: ExecutionStep, workspace: _Workspace, created: dict[str, NetHandle]
    ) -> Action:
        """Check an ExecutionStep and create its nets; with `create_workspace`, when it runs."""
        if step.create_workspace:
            return lambda: self._prepare_in(step, workspace.child(), {})()
        return self._prepare_in(step, workspace, created)

    def _prepare_in(
        self, step: ExecutionStep, workspace: _Workspace, created: dict[str, NetHandle]
    ) -> Action:
        _check(step)
        actions = [self._net(name, workspace, created) for name in step.network]
        reports = []
        for substep in step.substep:
            action = self.prepare(substep, workspace, created)
            if substep.HasField("run_every_ms"):
                reports.append((action, substep.run_every_ms / 1000))
            else:
                actions.append(action)
        if step.report_net:
            report = self._net(step.report_net, workspace, created)
            reports.append((report, step.report_interval))
        instances = max(step.num_concurrent_instances, 1)
        if step.substep and (instances > 1 or (step.concurrent_substeps and len(actions) > 1)):
            actions = [partial(self._side_by_side, actions * instances)]
        stop = workspace.blob(step.should_stop_blob) if step.should_stop_blob else None

        def run() -> None:
            with self._reporting(reports):
                self._repeat(actions, _iterations(step) if actions else (), stop)

        return run

    def _net(self, name: str, workspace: _Workspace, created: dict[str, NetHandle]) -> Action:
        if name not in self._definitions:
            raise Error(f'The plan has no net "{name}".{did_you_mean(name, self._definitions)}')
        if name not in created:
            net, precision = self._definitions[name], self._precisions.get(name, "float32")
            created[name] = workspace.create_net(net, overwrite=True, precision=precision)
        return partial(self._run_net, created[name])

    def _run_net(self, net: NetHandle) -> None:
        thread = threading.get_ident()
        self._running[thread] = net
        try:
            net.run()
        finally:
            del self._running[thread]

    def _repeat(self, actions: list[Action], iterations: Iterable[int], stop: Blob | None) -> None:
        for _ in iterations:
            for action in actions:
                action()
                if self.failures or (stop and stop.tensor and is_true(stop)):
                    return

    def _start(self, action: Action) -> threading.Thread:
        def guarded() -> None:
            try:
                action()
            except BaseException as error:
                self.fail(error)

        thread = threading.Thread(target=guarded, name="blobgraph-plan", daemon=True)
        thread.start()
        return thread

    def _join(self, threads: Sequence[threading.Thread]) -> None:
        try:
            for thread in threads:
                while thread.is_alive() and not self.failures:
                    thread.join(_POLL_SECONDS)
        except BaseException as error:  # Ctrl-C
            self.fail(error)
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in threads:
            while thread.is_alive() and time.monotonic() < deadline:
                for net in list(self._running.values()):
                    net.cancel()
                thread.join(_POLL_SECONDS)

    def _side_by_side(self, actions: Sequence[Action]) -> None:
        self._join([self._start(action) for action in actions])

    @contextmanager
    def _reporting(self, reports: Sequence[tuple[Action, float]]) -> Iterator[None]:
        ended = threading.Event()

        def report(action: Action, seconds: float) -> None:
            is_last = False
            while not is_last and not self.failures:
                is_last = ended.wait(seconds)
                action()

        threads = [self._start(partial(report, *entry)) for entry in reports]
        try:
            yield
        except BaseException as error:
            self.fail(error)
        finally:
            ended.set()
            self._join(threads)


def _check(step: ExecutionStep) -> None:
    where = f'Step "{step.name}"'
    require(not (step.network and step.substep), f"{where} has both nets and substeps.")
    require(not step.criteria_network, f"{where} has a criteria_network; use should_stop_blob.")
    require(
        not (step.should_stop_blob and step.HasField("num_iter")),
        f"{where} has both num_iter and should_stop_blob.",
    )


def _iterations(step: ExecutionStep) -> Iterable[int]:
    if step.should_stop_blob and not step.only_once:
        return itertools.count()
    return range(step.num_iter if step.HasField("num_iter") and not step.only_once else 1)
