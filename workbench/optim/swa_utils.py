"""Averages of a model's weights over training: stochastic weight averaging, and moving averages."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from workbench.core.grad_mode import no_grad
from workbench.nn.modules.batchnorm import _BatchNorm
from workbench.nn.modules.module import Module
from workbench.ops.tensors.from_data import tensor
from workbench.optim.lr_scheduler.base import LRScheduler, check_optimizer
from workbench.optim.optimizer import Optimizer
from workbench.spec.devices import DeviceLike
from workbench.tensor import Tensor

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# From the average so far, the latest value and how many went before: the new average.
Average = Callable[[Tensor, Tensor, Any], Tensor]
# The same for lists of tensors, in place.
MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> Average:
    """An `avg_fn` in which every update counts the same."""
    return lambda average, latest, count: average + (latest - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` in which the past counts `decay` times less at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be between 0 and 1, got {decay}")
    return lambda average, latest, count: decay * average + (1 - decay) * latest


def _for_each(function: Average) -> MultiAverage:
    @no_grad()
    def update(averages: Sequence[Tensor], latest: Sequence[Tensor], count: Any) -> None:
        for average, value in zip(averages, latest, strict=True):
            there = count.to(average.device) if isinstance(count, Tensor) else count
            average.copy_(function(average, value, there))

    return update


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn` as a `multi_avg_fn`."""
    return _for_each(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn` as a `multi_avg_fn`."""
    return _for_each(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, `.module`, whose weights average those that `update_parameters` is shown.

    Buffers are averaged too with `use_buffers`, and otherwise copied.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: DeviceLike | None = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("Only one of avg_fn and multi_avg_fn should be provided")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The averaged model's result."""
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Add the model's present weights to the average."""
        weights: list[tuple[Tensor, Tensor]]
        weights = list(zip(self.module.parameters(), model.parameters(), strict=True))
        buffers = list(zip(self.module.buffers(), model.buffers(), strict=True))
        averaged, copied = (weights + buffers, []) if self.use_buffers else (weights, buffers)
        if not self.n_averaged:
            averaged, copied = [], weights + buffers
        for own, latest in copied:
            own.copy_(latest)
        if averaged:
            update = self.multi_avg_fn or _for_each(self.avg_fn or get_swa_avg_fn())
            values = [latest.detach().to(own.device) for own, latest in averaged]
            update([own.detach() for own, _ in averaged], values, self.n_averaged)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike | None = None) -> None:
    """Measure the batch norms' statistics afresh, on the first item of each batch."""
    momenta = {each: each.momentum for each in model.modules() if isinstance(each, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        model.train()
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum = None
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Move each rate to `swa_lr` over `anneal_epochs`, by "cos" or "linear", and keep it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        groups = check_optimizer(optimizer).param_groups
        rates = list(swa_lr) if isinstance(swa_lr, Sequence) else [swa_lr] * len(groups)
        if len(rates) != len(groups):
            raise ValueError(f"swa_lr has {len(rates)} rates for {len(groups)} parameter groups")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an int from 0 up, got {anneal_epochs!r}")
        for group, rate in zip(groups, rates, strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _left(self, step: int) -> float:
        """The share of the way that is still to go."""
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return 1 - done if self._anneal_strategy == "linear" else (1 + math.cos(math.pi * done)) / 2

    def get_lr(self) -> list[float]:
        """Each group's next rate."""
        before, now = self._left(self._step_count - 2), self._left(self._step_count - 1)
        pairs = zip(self.optimizer.param_groups, self._rates(), strict=True)
        return [x["swa_lr"] + (rate - x["swa_lr"]) * (now and now / before) for x, rate in pairs]
