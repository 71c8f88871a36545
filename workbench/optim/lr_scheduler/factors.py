"""Schedules that multiply the rate by a factor which depends on the epoch alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, TypeAlias

from workbench.optim.lr_scheduler.base import LRScheduler, check_share, per_group
from workbench.optim.optimizer import Optimizer

Factors: TypeAlias = Callable[[int], float] | Sequence[Callable[[int], float]]


class _FactorSchedule(LRScheduler):
    """Each step applies the factor's change to the present rate, so that schedules can combine."""

    # Whether one that is built with `last_epoch` applies that epoch's change. PyTorch's differ.
    _changes_on_resuming: ClassVar[bool] = False

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        if self._is_initial and epoch > 0 and not self._changes_on_resuming:
            return self._rates()
        now, before = self._factor(epoch), self._factor(epoch - 1) if epoch > 0 else 1
        if now == before:
            return self._rates()
        if before == 0:
            return self._get_closed_form_lr()
        return [rate * (now / before) for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [rate * self._factor(self.last_epoch) for rate in self.base_lrs]


class StepLR(_FactorSchedule):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    _changes_on_resuming = True

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_FactorSchedule):
    """Multiply the rate by `gamma` at each of the `milestones`."""

    _changes_on_resuming = True

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())


class ExponentialLR(_FactorSchedule):
    """Multiply the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_FactorSchedule):
    """Multiply the rate by `factor` for the first `total_iters` epochs."""

    _changes_on_resuming = True

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor, self.total_iters = check_share("factor", factor), total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_FactorSchedule):
    """Take the rate's factor in a line from `start_factor` to `end_factor`: the usual warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if start_factor == 0:
            raise ValueError("start_factor must be greater than 0")
        self.start_factor = check_share("start_factor", start_factor)
        self.end_factor = check_share("end_factor", end_factor)
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = _progress(epoch, self.total_iters)
        return self.start_factor + (self.end_factor - self.start_factor) * progress


class PolynomialLR(_FactorSchedule):
    """Take the rate to zero in `total_iters` epochs, as a power of the share that is left."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return float((1 - _progress(epoch, self.total_iters)) ** self.power)


def _progress(epoch: int, total: int) -> float:
    return min(epoch, total) / total if total else 0


class _FunctionSchedule(LRScheduler):
    _functions = ("lr_lambdas",)

    def __init__(self, optimizer: Optimizer, lr_lambda: Factors, last_epoch: int = -1) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda should be a function, but got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        pairs = zip(rates, self.lr_lambdas, strict=True)
        return [rate * function(self.last_epoch) for rate, function in pairs]


class LambdaLR(_FunctionSchedule):
    """The initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[float]:
        """Each group's next rate."""
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FunctionSchedule):
    """The previous rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[float]:
        """Each group's next rate."""
        return self._rates() if self._is_initial else self._scaled(self._rates())
