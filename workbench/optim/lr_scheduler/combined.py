"""Schedules made of other schedules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.optim.lr_scheduler.base import LRScheduler
from workbench.optim.lr_scheduler.plateau import ReduceLROnPlateau
from workbench.optim.optimizer import Optimizer


class _Combination(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} expects at least one scheduler")
        for each in schedulers:
            if not hasattr(each, "optimizer"):
                raise TypeError(f"{name} expects schedulers, but got {type(each).__name__}")
            if isinstance(each, ReduceLROnPlateau):
                raise ValueError(f"{name} does not support ReduceLROnPlateau, which needs a metric")
            if each.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name} expects all schedulers to belong to the same optimizer")
        self._schedulers, self.optimizer = list(schedulers), schedulers[0].optimizer
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        """Where this schedule and each of its parts stand."""
        parts = [each.state_dict() for each in self._schedulers]
        return {**super().state_dict(), "_schedulers": parts}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from where `state_dict()` was taken."""
        for each, state in list(zip(self._schedulers, state_dict["_schedulers"], strict=True)):
            each.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class ChainedScheduler(_Combination):
    """Step all the `schedulers` at once, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)

    def step(self) -> None:  # type: ignore[override]
        """Set the rates of the next epoch."""
        for each in self._schedulers:
            each.step()
        self._last_lr = self._rates()

    def _jump(self, epoch: int) -> None:
        self._apply([group["initial_lr"] for group in self.optimizer.param_groups])
        _rewind(self, to_start=True)
        self._start()

    def _start(self) -> None:
        for each in self._schedulers:
            each._start()
        self._last_lr = self._rates()


class SequentialLR(_Combination):
    """Follow the `schedulers` in turn, changing to the next at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, "
                f"but got {len(milestones)}"
            )
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        # Each part has set its own first rate already. Only the first part's should hold.
        self._apply([group["initial_lr"] for group in optimizer.param_groups])
        _rewind(self)
        self._start()

    def _part_at(self, epoch: int) -> LRScheduler:
        return self._schedulers[sum(milestone <= epoch for milestone in self._milestones)]

    def step(self) -> None:  # type: ignore[override]
        """Set the rates of the next epoch."""
        self.last_epoch += 1
        part = self._part_at(self.last_epoch)
        if self.last_epoch in self._milestones:
            part._jump(0)
        else:
            part.step()
        self._last_lr = self._rates()

    def _jump(self, epoch: int) -> None:
        self.last_epoch = 0
        self._part_at(0)._jump(0)
        self._last_lr = self._rates()

    def _start(self) -> None:
        self._part_at(0)._start()
        self._last_lr = self._rates()


def _rewind(scheduler: LRScheduler, to_start: bool = False) -> None:
    """Take back the step that a scheduler makes when it is built, or all of its steps."""
    if not isinstance(scheduler, _Combination):
        scheduler.last_epoch = -1 if to_start else scheduler.last_epoch - 1
        return
    for part in scheduler._schedulers:
        _rewind(part, to_start)
