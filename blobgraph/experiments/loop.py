"""The training loop: steps, reports, snapshots and resuming, in one process or many."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from blobgraph.errors import Error, require
from blobgraph.experiments import snapshots
from blobgraph.experiments.order import Position, seeding_operators
from blobgraph.experiments.reports import Report, logging_nowhere, logging_to, reporting_to
from blobgraph.experiments.resuming import ResumeRules, check_same_run
from blobgraph.experiments.signals import StopRequests
from blobgraph.experiments.snapshots import Snapshot
from blobgraph.files import PathLike, naming, remove_drafts
from blobgraph.graph.spec import Array
from blobgraph.train.replicas.ranks import world

_MOST_SKIPS_IN_A_ROW = 100

log = logging.getLogger(__name__)


class System(ABC):
    """Something that `train` can train.

    Resuming is exact if each step depends on nothing but its position and the `state`.
    """

    @abstractmethod
    def begin(self, position: Position, saved: Mapping[str, Array] | None) -> None:
        """Build the nets and start the loaders. `saved` is an earlier `state`, if there is one."""

    @abstractmethod
    def compute(self, position: Position) -> Mapping[str, float]:
        """Run the forward and backward passes, and give this rank's losses and metrics."""

    def is_bad(self, statistics: Mapping[str, float]) -> bool:
        """Judge a step by the means, over all ranks, of what `compute` gave."""
        return not all(map(math.isfinite, statistics.values()))

    def update(self, position: Position) -> Mapping[str, float]:
        """Finish a good step, and give more values to report, such as the learning rate.

        Those with a slash in their name go to TensorBoard alone.
        """
        return {}

    def skip(self, position: Position) -> None:  # noqa: B027
        """Undo what `compute` has changed in a bad step."""

    @abstractmethod
    def state(self) -> Mapping[str, Array]:
        """Parameters, statistics and the optimizer's state. Only the first rank is asked."""

    @abstractmethod
    def steps_left(self, position: Position) -> int:
        """Training ends when there are none."""

    def snapshot_name(self, position: Position) -> str | None:
        """A file's name without its ending, if a snapshot is due on reaching this position."""
        return None

    def data_digest(self) -> str:
        """Text that changes when the data does, so that no run resumes on another's data."""
        return ""

    def close(self) -> None:  # noqa: B027
        """Stop the loaders. This is called however training ends, even if `begin` has failed."""


@dataclass(frozen=True)
class TrainingOptions:
    folder: PathLike
    """Where the snapshots go."""
    batch_size: int
    """The samples that each rank takes in a step."""
    seed: int = 0
    settings: str = ""
    """Text for the head of the log, and for the snapshots."""
    log_folder: PathLike | None = None
    """Where the log, the statistics and the events go, if not to `folder`."""
    log_every: int = 20
    resume: bool | PathLike = True
    """True to go on from the newest snapshot in `folder`, if it has any; or else a snapshot."""
    skips_bad_steps: bool = False
    """Otherwise the first bad step ends training with an error, as 100 in a row always do."""
    start: Position = field(default_factory=Position)
    """Where a run begins that does not resume."""
    rules: ResumeRules = field(default_factory=ResumeRules)
    """Which of the `settings` may differ from the snapshot's."""

    def __post_init__(self) -> None:
        require(self.batch_size > 0, f"The batch size must be 1 or more, not {self.batch_size}.")
        require(self.log_every > 0, f"Reports cannot come every {self.log_every} steps.")


def train(system: System, options: TrainingOptions) -> Path:
    """Train to the end, and return the last snapshot.

    On SIGTERM or Ctrl-C, it finishes the step and writes a snapshot. Then it raises SystemExit or
    KeyboardInterrupt.
    """
    ranks, folder = world(), Path(options.folder)
    log_folder = Path(options.log_folder or folder)
    with ExitStack() as stack:
        stack.enter_context(closing(system))
        if ranks.is_first:
            with naming("make the folder", folder):
                folder.mkdir(parents=True, exist_ok=True)
            remove_drafts(folder, f"*{snapshots.SUFFIX}")
            stack.enter_context(logging_to(log_folder, options.settings))
        else:
            stack.enter_context(logging_nowhere())
        data = ranks.from_first(system.data_digest)
        newest, saved = ranks.from_first(lambda: _snapshot_to_resume(system, options, data))
        position = saved.position if saved else options.start
        if newest and system.steps_left(position) <= 0:
            log.info('Training has already ended, with "%s".', newest)
            return newest
        require(system.steps_left(position) > 0, "The settings leave no step to train.")
        system.begin(position, saved.state if saved else None)
        del saved
        report = stack.enter_context(reporting_to(log_folder, position)) if ranks.is_first else None
        return _Run(system, options, data, report, position, newest).to_the_end()


def _snapshot_to_resume(
    system: System, options: TrainingOptions, data: str
) -> tuple[Path | None, Snapshot | None]:
    resume = options.resume
    path = snapshots.newest_snapshot(options.folder) if resume is True else resume
    if not path:
        return None, None
    saved = snapshots.read_snapshot(path)
    require(
        saved.seed == options.seed,
        f'"{path}" was trained with the seed {saved.seed}, not {options.seed}. Use that seed to '
        "resume, or another folder to start anew.",
    )
    has_ended, is_named = system.steps_left(saved.position) <= 0, resume is not True
    check_same_run(Path(path), saved, options.settings, data, options.rules, has_ended, is_named)
    log.info('Resuming from "%s", after step %d.', path, saved.position.step)
    return Path(path), saved


@dataclass
class _Run:
    system: System
    options: TrainingOptions
    data: str
    report: Report | None
    position: Position
    newest: Path | None
    skips_in_a_row: int = 0

    def to_the_end(self) -> Path:
        if world().size > 1:
            log.info("Training in %d processes.", world().size)
        with StopRequests() as requests:
            while True:
                samples = self.position.samples(self.options.batch_size)
                with seeding_operators(self.options.seed, samples.start):
                    must_stop = self._step(requests)
                left = self.system.steps_left(self.position)
                name = self.system.snapshot_name(self.position)
                if self.report and (left <= 0 or self.position.step % self.options.log_every == 0):
                    self.report.give(self.position, max(left, 0))
                if left <= 0:
                    return self._save(name or "final")
                if name or must_stop:
                    self._save(name or "interrupted")
                if must_stop:
                    log.info("Stopped after step %d.", self.position.step)
                    requests.obey()

    def _step(self, requests: StopRequests) -> bool:
        """Returns whether any rank was asked to stop."""
        system, position = self.system, self.position
        own = system.compute(position)
        names = sorted(own)
        is_asked = requests.signal is not None
        *means, asked = world().mean([*(float(own[name]) for name in names), is_asked])
        statistics = dict(zip(names, means))
        if system.is_bad(statistics):
            self._meet_bad_step(statistics)
        else:
            self.skips_in_a_row = 0
            latest = system.update(position)
            if self.report:
                self.report.add({name: statistics[name] for name in own}, latest)
        self.position = position.after_step(self.options.batch_size)
        return asked > 0

    def _meet_bad_step(self, statistics: Mapping[str, float]) -> None:
        values = ", ".join(f"{name} {value:.4g}" for name, value in statistics.items())
        complaint = f"Step {self.position.step + 1} went wrong ({values})"
        self.skips_in_a_row += 1
        if self.skips_in_a_row == _MOST_SKIPS_IN_A_ROW:
            complaint += f", as did the {self.skips_in_a_row - 1} before it"
        if not self.options.skips_bad_steps or self.skips_in_a_row == _MOST_SKIPS_IN_A_ROW:
            intact = f' The last good snapshot is "{self.newest}".' if self.newest else ""
            raise Error(f"{complaint}. Try a lower learning rate.{intact}")
        log.warning("%s, and is skipped.", complaint)
        self.system.skip(self.position)

    def _save(self, name: str) -> Path:
        """Write a snapshot on the first rank. The others wait until the file is complete."""
        path = Path(self.options.folder, name + snapshots.SUFFIX)
        world().from_first(lambda: self._write(path))
        self.newest = path
        return path

    def _write(self, path: Path) -> None:
        options = self.options
        snapshot = Snapshot(
            self.system.state(), self.position, options.seed, options.settings, self.data
        )
        snapshots.write_snapshot(snapshot, path)
        log.info('Wrote "%s".', path)
