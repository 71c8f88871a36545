"""Keep small gradients from rounding to zero, by magnifying the loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workbench.amp.autocast_mode import is_enabled
from workbench.core.grad_mode import no_grad
from workbench.kernels import recording
from workbench.ops.tensors.factories import ones
from workbench.spec import dtypes

if TYPE_CHECKING:
    from workbench.optim import Optimizer


class GradScaler:
    """`scaler.scale(loss).backward(); scaler.step(optimizer); scaler.update()`.

    A step whose gradients overflowed is skipped, and the scale shrinks by `backoff_factor`. After
    `growth_interval` good steps in a row it grows by `growth_factor`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = is_enabled("GradScaler", device, enabled)
        if self._enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("backoff_factor must be below 1, and growth_factor above 1")
        self._state: dict[str, Any] = {
            "scale": float(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        # Since the last update: whether each unscaled optimizer's gradients were finite.
        self._is_finite: dict[Optimizer, bool] = {}
        self._stepped: set[Optimizer] = set()

    def is_enabled(self) -> bool:
        """If not, `step` steps the optimizer and the other methods do nothing."""
        return self._enabled

    def get_scale(self) -> float:
        """What the loss is multiplied by."""
        return float(self._state["scale"]) if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return float(self._state["growth_factor"])

    def set_growth_factor(self, new_factor: float) -> None:
        """Change `growth_factor`."""
        self._state["growth_factor"] = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return float(self._state["backoff_factor"])

    def set_backoff_factor(self, new_factor: float) -> None:
        """Change `backoff_factor`."""
        self._state["backoff_factor"] = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return int(self._state["growth_interval"])

    def set_growth_interval(self, new_interval: int) -> None:
        """Change `growth_interval`."""
        self._state["growth_interval"] = new_interval

    def scale(self, outputs: Any) -> Any:
        """A tensor, or a list or tuple of them, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, list | tuple):
            return type(outputs)(map(self.scale, outputs))
        recorder = recording.current()
        # A compiled step asks for the scale afresh at each call.
        (scale,) = recorder.each_call(self._scales, lambda: None) if recorder else self._scales()
        return outputs * (ones((), dtype=dtypes.float32, device=outputs.device) * scale)

    def _scales(self) -> list[float]:
        return [self.get_scale()]

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale now, as before clipping them."""
        if not self._enabled:
            return
        if optimizer in self._is_finite:
            raise RuntimeError("this optimizer has been unscaled already since the last update()")
        params = [param for group in optimizer.param_groups for param in group["params"]]
        grads = [param.grad for param in params if param.grad is not None]
        if any(grad.dtype is dtypes.float16 for grad in grads):
            raise ValueError("float16 gradients would underflow again; keep parameters in float32")
        # All are queued before any is read, so that a GPU is waited for once.
        checks = [(x.coalesce().values() if x.is_sparse else x).isfinite().all() for x in grads]
        self._is_finite[optimizer] = all(checks)
        with no_grad():
            for grad in grads:
                grad.div_(self.get_scale())

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if that is still to do, and step unless one is inf or NaN."""
        if self._enabled:
            if "closure" in kwargs:
                raise RuntimeError("an enabled GradScaler cannot take a closure")
            if optimizer in self._stepped:
                raise RuntimeError("this optimizer has stepped already since the last update()")
            if optimizer not in self._is_finite:
                self.unscale_(optimizer)
            self._stepped.add(optimizer)
            if not self._is_finite[optimizer]:
                return None
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | None = None) -> None:
        """Choose the next step's scale. Call it once every optimizer has stepped."""
        state = self._state
        if not self._enabled:
            return
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not self._is_finite:
            raise AssertionError("update() must follow step() or unscale_()")
        elif not all(self._is_finite.values()):
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif state["_growth_tracker"] + 1 == state["growth_interval"]:
            grown = state["scale"] * state["growth_factor"]
            state.update(scale=grown if grown < 2.0**128 else state["scale"], _growth_tracker=0)
        else:
            state["_growth_tracker"] += 1
        self._is_finite, self._stepped = {}, set()

    def state_dict(self) -> dict[str, Any]:
        """The scale and its settings, with PyTorch's keys. It is empty if the scaler is off."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from a `state_dict()`."""
        if self._enabled:
            if not state_dict:
                raise RuntimeError("the state is empty, as that of a disabled GradScaler is")
            self._state = {key: state_dict[key] for key in self._state}
