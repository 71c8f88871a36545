"""What all learning-rate schedulers share."""

from __future__ import annotations

import types
import warnings
from typing import Any, ClassVar

from workbench.core.base import Tensor
from workbench.core.constructors import admit_arguments
from workbench.core.other_libraries import refuse_foreign
from workbench.optim.optimizer import Group, Optimizer


class LRScheduler:
    """The base class of schedulers. To write your own, define `get_lr`.

    Call `step()` after the optimizer's, once an epoch or batch; `last_epoch` counts the calls.
    """

    # The attributes that hold a user's functions, which a state dict cannot.
    _functions: ClassVar[tuple[str, ...]] = ()
    _is_initial = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        admit_arguments(cls)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = check_optimizer(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", rate_of(group))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param 'initial_lr' is not specified in param_groups[{number}]: "
                    "load the optimizer's state before resuming with last_epoch"
                )
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._start()

    def _start(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[float]:
        """Each group's next rate. For the present one, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """The rate that this scheduler last gave each group."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Set the rates of the next epoch, or of the given one."""
        if self._step_count == 1 and not self.optimizer._has_stepped:
            warnings.warn(
                "Detected call of `lr_scheduler.step()` before `optimizer.step()`, "
                "which skips the first rate of the schedule.",
                stacklevel=2,
            )
        self._step_count += 1
        if epoch is None:
            self.last_epoch += 1
            self._apply(self.get_lr())
        else:
            self._jump(epoch)

    def _jump(self, epoch: int) -> None:
        self.last_epoch = epoch
        self._apply(self._get_closed_form_lr())

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at `last_epoch` from the initial ones, whatever they are at present."""
        return self.get_lr()

    def _rates(self) -> list[float]:
        return [rate_of(group) for group in self.optimizer.param_groups]

    def _apply(self, rates: list[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        """Where the schedule stands. The rates themselves are in the optimizer's state."""
        state = {key: value for key, value in vars(self).items() if key != "optimizer"}
        return state | {key: _function_state(state[key]) for key in self._functions}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from where `state_dict()` was taken."""
        for key, value in state_dict.items():
            if key in self._functions:
                _restore_function(getattr(self, key), value)
            else:
                vars(self)[key] = value


def _function_state(function: Any) -> Any:
    """The attributes of a callable object; a plain function has none worth saving."""
    if isinstance(function, list):
        return [_function_state(each) for each in function]
    is_object = hasattr(function, "__dict__") and not isinstance(function, types.FunctionType)
    return dict(vars(function)) if is_object else None


def _restore_function(function: Any, state: Any) -> None:
    if isinstance(function, list):
        for each, its_state in zip(function, state, strict=True):
            _restore_function(each, its_state)
    elif state:
        vars(function).update(state)


def rate_of(group: Group) -> Any:
    return group["lr"].item() if isinstance(group["lr"], Tensor) else group["lr"]


def check_optimizer(optimizer: object) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        refuse_foreign(optimizer, "a scheduler's optimizer")
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """An argument that is either one value for all parameter groups or a list with one for each."""
    count = len(check_optimizer(optimizer).param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values for {count} parameter groups")
    return values


def check_choice(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")
    return value


def check_count(name: str, value: object) -> int:
    if not isinstance(value, int) or value <= 0:
        raise ValueError(f"Expected positive integer {name}, but got {value}")
    return value


def check_share(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} is expected to be between 0 and 1, but got {value}")
    return value
