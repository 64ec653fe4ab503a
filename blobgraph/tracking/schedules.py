"""Learning rates by epoch. Each class holds the KWARGS of its TYPE."""

import math
from dataclasses import dataclass

from blobgraph.errors import require


@dataclass(frozen=True)
class Schedule:
    start_lr: float = 0.01
    end_lr: float | None = None

    def __post_init__(self) -> None:
        require(
            self.start_lr > 0 and (self.end_lr or 0) >= 0,
            "start_lr must be positive, and end_lr cannot be negative.",
        )

    def rates(self, epochs: int) -> list[float]:
        return [self.rate(epoch, epochs) for epoch in range(epochs)]

    def rate(self, epoch: int, epochs: int) -> float:
        raise NotImplementedError

    def _after(self, drops: int, all_drops: int, mult: float) -> float:
        """The rate after so many drops. With `end_lr`, `mult` is what reaches it in `all_drops`."""
        if self.end_lr is not None:
            mult = math.pow(self.end_lr / self.start_lr, 1 / max(all_drops, 1))
        return self.start_lr * mult**drops


@dataclass(frozen=True)
class Log(Schedule):
    start_lr: float = 0.03
    end_lr: float = 5e-4

    def rate(self, epoch: int, epochs: int) -> float:
        return self._after(epoch, epochs - 1, 1)


@dataclass(frozen=True)
class Step(Schedule):
    step: int = 10
    mult: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.step > 0, f"step must be positive, not {self.step}.")

    def rate(self, epoch: int, epochs: int) -> float:
        return self._after(epoch // self.step, epochs // self.step, self.mult)


@dataclass(frozen=True)
class MultiStep(Schedule):
    steps: tuple[int, ...] = (10, 20, 30, 40)
    mult: float = 0.5

    def rate(self, epoch: int, epochs: int) -> float:
        return self._after(sum(step <= epoch for step in self.steps), len(self.steps), self.mult)


@dataclass(frozen=True)
class Linear(Schedule):
    end_lr: float = 0.005

    def rate(self, epoch: int, epochs: int) -> float:
        return self.start_lr + (self.end_lr - self.start_lr) * epoch / max(epochs - 1, 1)


@dataclass(frozen=True)
class Cosine(Schedule):
    end_lr: float = 0.005

    def rate(self, epoch: int, epochs: int) -> float:
        share = (1 + math.cos(math.pi * epoch / epochs)) / 2
        return self.end_lr + (self.start_lr - self.end_lr) * share


SCHEDULES: dict[str, type[Schedule]] = {
    "log": Log,
    "step": Step,
    "multi-step": MultiStep,
    "linear": Linear,
    "cos": Cosine,
}
