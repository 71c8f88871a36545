"""`autocast`: a mode that converts a function's arguments as `casting_table` says."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self, cast

from workbench.amp.casting_table import Rule, rule_for, rule_for_layer
from workbench.core.base import Tensor
from workbench.core.pytree import tensors_in
from workbench.core.settings import Setting
from workbench.kernels.cuda import devices as gpus
from workbench.modes import Args, Function, Keywords, Proceed
from workbench.nn.modules.module import Module
from workbench.spec import devices, dtypes
from workbench.spec.dtypes import DTypeLike, bfloat16, dtype as DType, float16, float32

# For each type of device: whether autocast is on, and its low precision.
State = tuple[tuple[str, bool, DType], ...]
_OFF: State = (("cpu", False, bfloat16), ("cuda", False, float16))
_CASTABLE = (float32, bfloat16, float16)  # Whoever chose float64 meant it.


class Autocast(Setting[State]):
    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        for place, is_on, low in self.value:
            if is_on and (rule := rule_for(place, function, args, kwargs)):
                args, kwargs = _apply(rule, place, low, args, kwargs)
        return function(*args, **kwargs)

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        __tracebackhide__ = True
        for place, is_on, low in self.value if function is Module.__call__ else ():
            if is_on and (rule := rule_for_layer(place, args[0])):
                args, kwargs = _apply(rule, place, low, args, kwargs)
        return proceed(*args, **kwargs)


AUTOCAST = Autocast("autocast", _OFF)


def _apply(rule: Rule, place: str, low: DType, args: Args, kwargs: Keywords) -> Any:
    found = {x._spec.dtype for x in tensors_in((args, kwargs)) if _is_castable(x, place)}
    if not found or kwargs.get("out") is not None or kwargs.get("dtype") is not None:
        return args, kwargs
    if rule is Rule.UNSAFE:
        raise RuntimeError(
            "binary_cross_entropy and BCELoss are unsafe to autocast: their gradients overflow in "
            "float16. Leave out the sigmoid, and use binary_cross_entropy_with_logits or "
            "BCEWithLogitsLoss"
        )
    is_low = rule is Rule.LOW or (rule is Rule.WIDEST and found == {low})
    return _converted((args, kwargs), place, low if is_low else float32)


def _is_castable(tensor: Tensor, place: str) -> bool:
    return tensor._spec.dtype in _CASTABLE and tensor._spec.device.type == place


def _converted(value: Any, place: str, dtype: DType) -> Any:
    if isinstance(value, Tensor):
        is_due = value._spec.dtype is not dtype and _is_castable(value, place)
        return value.to(dtype) if is_due else value
    if isinstance(value, tuple | list):
        items = [_converted(each, place, dtype) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if type(value) is dict:
        return {key: _converted(each, place, dtype) for key, each in value.items()}
    return value


def _read(device_type: str) -> tuple[bool, DType]:
    wanted = devices.device(device_type).type
    return next(((on, low) for at, on, low in AUTOCAST.value if at == wanted), (False, float16))


def _changed(device_type: str, is_on: bool, low: DType) -> State:
    wanted = devices.device(device_type).type
    return tuple((wanted, is_on, low) if each[0] == wanted else each for each in AUTOCAST.value)


def is_enabled(feature: str, device_type: str, enabled: bool) -> bool:
    """As in PyTorch, asking for a GPU that is absent switches a feature off."""
    place = devices.device(device_type).type
    if enabled and place != "cpu" and not (place == "cuda" and gpus.device_count()):
        warnings.warn(f"{place.upper()} is not available, so {feature} is disabled", stacklevel=3)
        return False
    return enabled


class autocast:
    """In a block or a decorated function, run products in `dtype` and losses in float32.

    `dtype` is bfloat16 on the CPU and float16 on CUDA unless given. Parameters and their gradients
    keep their own dtype. A weight is converted at each use, whatever `cache_enabled` says.
    """

    def __init__(
        self,
        device_type: str,
        dtype: DTypeLike | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"device_type is a string such as 'cpu', got {device_type!r}")
        if not is_autocast_available(device_type):
            raise RuntimeError(f"unsupported autocast device_type {device_type!r}")
        low = _read(device_type)[1] if dtype is None else dtypes.as_dtype(dtype)
        enabled = is_enabled("autocast", device_type, bool(enabled))
        if enabled and low not in dtypes.HALVES and device_type == "cpu":
            warnings.warn(
                f"autocast on the CPU takes bfloat16 or float16, not {low.name}, so it is disabled",
                stacklevel=2,
            )
            enabled = False
        self._choice = device_type, enabled, low

    def __enter__(self) -> Self:
        AUTOCAST.begin(_changed(*self._choice))
        return self

    def __exit__(self, *exception: object) -> None:
        AUTOCAST.end()

    def __call__(self, func: Function) -> Function:
        @functools.wraps(func)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return func(*args, **kwargs)

        return cast(Function, call)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None
) -> Callable[..., Any]:
    """For a `Function`'s `forward`. Under autocast, with `cast_inputs`, it runs in that dtype."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_on, low = _read(device_type)
        if is_on and cast_inputs is not None:
            args, kwargs = _converted((args, kwargs), device_type, cast_inputs)
        ctx._autocast = autocast(device_type, low, is_on and cast_inputs is None)
        return ctx._autocast(fwd)(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Callable[..., Any]:
    """For a `Function`'s `backward`: it runs under the same autocast as its `custom_fwd`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with ctx._autocast:
            return bwd(ctx, *grads)

    return backward


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` takes this type of device."""
    return devices.device(device_type).type not in ("meta", "lazy", "vulkan", "hip")


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is under `autocast` for a type of device."""
    return _read(device_type)[0]


def get_autocast_dtype(device_type: str) -> DType:
    """The low precision that `autocast` uses for a type of device."""
    return _read(device_type)[1]


def set_autocast_enabled(device_type: str | bool, enabled: bool = True) -> None:
    """Switch `autocast` on or off without a block. A flag alone is for CUDA."""
    place, is_on = (
        ("cuda", device_type) if isinstance(device_type, bool) else (device_type, enabled)
    )
    AUTOCAST.set(_changed(place, is_on, _read(place)[1]))


def set_autocast_dtype(device_type: str, dtype: DTypeLike) -> None:
    """Choose the low precision for a type of device."""
    AUTOCAST.set(_changed(device_type, _read(device_type)[0], dtypes.as_dtype(dtype)))


def is_autocast_cache_enabled() -> bool:
    """False: converted weights are not kept, so they are never out of date."""
    return False


def clear_autocast_cache() -> None:
    """There is no cache, so this does nothing."""


is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")
