"""Schedules that follow a wave."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from workbench.optim.lr_scheduler.base import (
    LRScheduler,
    check_choice,
    check_count,
    check_share,
    per_group,
)
from workbench.optim.optimizer import Group, Optimizer

PerGroup: TypeAlias = float | Sequence[float]


def _cosine(start: float, end: float, progress: float) -> float:
    """Half a wave from `start` to `end`, flat at both."""
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def _line(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


class CosineAnnealingLR(LRScheduler):
    """Take the rate down to `eta_min` along half a cosine wave of `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Each group's next rate, from its present one so that schedules can combine."""
        if self._is_initial:
            return self._rates()
        epoch, floor = self.last_epoch, self.eta_min
        now, before = (_cosine(1, 0, each / self.T_max) for each in (epoch, epoch - 1))
        if before == 0:  # Rising from the bottom, where no factor would help.
            pairs = zip(self._rates(), self.base_lrs, strict=True)
            return [rate + (base - floor) * now for rate, base in pairs]
        return [floor + (rate - floor) * now / before for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [_cosine(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine annealing that restarts after `T_0` epochs, each period `T_mult` times the last."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self.T_0 = self.T_i = check_count("T_0", T_0)
        self.T_mult, self.eta_min = check_count("T_mult", T_mult), eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Each group's rate at `T_cur` epochs into a period of `T_i`."""
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        """Set the rates of the next epoch, or of the given one, which may be fractional."""
        if epoch is not None or self.last_epoch < 0:
            self._jump(epoch or 0)
            return
        self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        if self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        self._apply(self.get_lr())

    def _jump(self, epoch: float) -> None:
        if not 0 <= epoch < math.inf:
            raise ValueError(f"Expected non-negative epoch, but got {epoch}")
        self.last_epoch, self.T_i = math.floor(epoch), self.T_0
        self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._apply(self.get_lr())


class _MomentumCycle(LRScheduler):
    """A schedule that lowers the momentum, or Adam's first beta, while it raises the rate."""

    cycle_momentum: bool

    def _prepare_momentum(
        self, optimizer: Optimizer, low: PerGroup, high: PerGroup, last_epoch: int
    ) -> None:
        if not self.cycle_momentum:
            return
        self.use_beta1 = "betas" in optimizer.defaults
        if not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError("optimizer must support momentum or beta1 with `cycle_momentum=True`")
        self.base_momentums = per_group(optimizer, "base_momentum", low)
        self.max_momentums = per_group(optimizer, "max_momentum", high)
        if last_epoch == -1:
            for number, group in enumerate(optimizer.param_groups):
                group["base_momentum"] = self.base_momentums[number]
                group["max_momentum"] = self.max_momentums[number]

    def _set_momentum(self, group: Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_MomentumCycle):
    """Take the rate from `base_lr` up to `max_lr` and back, over and over. Step it every batch."""

    _functions = ("_scale_fn_custom",)

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None:
            check_choice("mode", mode, "triangular", "triangular2", "exp_range")
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.cycle_momentum = mode, gamma, cycle_momentum
        self._scale_fn_custom, self.scale_mode = scale_fn, scale_mode
        self._prepare_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            self.optimizer = optimizer
            self._apply(base_lrs)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def state_dict(self) -> dict[str, Any]:
        """Where the schedule stands. The rates themselves are in the optimizer's state."""
        state = super().state_dict()
        state.pop("_scale_fn_ref", None)  # One that was loaded whole has PyTorch's, and ignores it.
        return state

    def _peak(self, cycles_done: int) -> float:
        if self._scale_fn_custom is not None:
            is_by_cycle = self.scale_mode == "cycle"
            return self._scale_fn_custom(cycles_done + 1 if is_by_cycle else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycles_done if self.mode == "triangular2" else 1

    def get_lr(self) -> list[float]:
        """Each group's next rate. This also sets the momentum."""
        cycles_done, rest = divmod(self.last_epoch, self.total_size)
        phase, top = rest / self.total_size, self.step_ratio
        height = (phase / top if phase < top else (1 - phase) / (1 - top)) * self._peak(cycles_done)
        if self.cycle_momentum:
            for number, group in enumerate(self.optimizer.param_groups):
                high, low = self.max_momentums[number], self.base_momentums[number]
                self._set_momentum(group, _line(high, low, height))
        return [_line(*ends, height) for ends in zip(self.base_lrs, self.max_lrs, strict=True)]


def _phases(total: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    """The stretches of one cycle, as PyTorch's checkpoints hold them."""
    # The corners of the curve: a step, and the group's options that give the values there.
    top = pct_start * total - 1
    corners = [(0.0, "initial_lr", "max_momentum"), (top, "max_lr", "base_momentum")]
    corners += [(2 * top, "initial_lr", "max_momentum")] if three_phase else []
    corners += [(total - 1, "min_lr", "max_momentum")]
    keys = "start_lr", "start_momentum", "end_step", "end_lr", "end_momentum"
    return [dict(zip(keys, a[1:] + b, strict=True)) for a, b in itertools.pairwise(corners)]


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Files of format version 1 hold the arguments of a `OneCycleLR` in place of its phases."""
    state = dict(state)
    if "_schedule_phases" not in state and "three_phase" in state:
        shape = state["total_steps"], state.pop("pct_start"), state.pop("three_phase")
        state.update(
            _schedule_phases=_phases(*shape), _anneal_func_type=state.pop("anneal_strategy")
        )
    return state


class OneCycleLR(_MomentumCycle):
    """Warm up to `max_lr`, then anneal to far below the starting rate. Step it every batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError(
                    "You must define either total_steps, or epochs and steps_per_epoch"
                )
            total_steps = check_count("epochs", epochs) * check_count("steps", steps_per_epoch)
        self.total_steps = check_count("total_steps", total_steps)
        self._schedule_phases = _phases(
            total_steps, check_share("pct_start", pct_start), three_phase
        )
        self._anneal_func_type = check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        self.cycle_momentum = cycle_momentum
        peaks = per_group(optimizer, "max_lr", max_lr)
        self._prepare_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                start = peak / div_factor
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Each group's next rate. This also sets the momentum."""
        step, total = self.last_epoch, self.total_steps
        if step > total:
            raise ValueError(f"Tried to step {step} times, but the schedule has {total} steps")
        first = 0.0
        for phase in self._schedule_phases:
            last = phase["end_step"]
            if step <= last or phase is self._schedule_phases[-1]:
                break
            first = last
        progress = (step - first) / (last - first) if last != first else 1
        anneal = _cosine if self._anneal_func_type == "cos" else _line

        def now(group: Group, option: str) -> float:
            return anneal(group[phase[f"start_{option}"]], group[phase[f"end_{option}"]], progress)

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, now(group, "momentum"))
        return [now(group, "lr") for group in self.optimizer.param_groups]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from where `state_dict()` was taken."""
        super().load_state_dict(_upgraded(state_dict))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_upgraded(state))
