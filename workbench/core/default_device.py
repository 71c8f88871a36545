"""Where the factories make tensors when they are given no `device=`."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from workbench.core.settings import Setting
from workbench.modes import Args, Keywords
from workbench.spec.devices import CPU, DeviceLike, as_device, device

_FACTORIES = frozenset(
    """
    arange as_tensor asarray bartlett_window blackman_window empty empty_permuted empty_strided eye
    fftfreq full hamming_window hann_window kaiser_window linspace logspace ones rand randint randn
    randperm range rfftfreq scalar_tensor tensor tril_indices triu_indices zeros
    """.split()  # noqa: SIM905
)


class DefaultDevice(Setting[device]):
    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        is_factory = getattr(function, "__name__", "") in _FACTORIES
        if is_factory and self.value is not CPU and kwargs.get("device") is None:
            place = _position_of_device(function)
            if place < len(args) and args[place] is None:
                args = (*args[:place], self.value, *args[place + 1 :])
            elif place >= len(args) and kwargs.get("out") is None:
                kwargs = {**kwargs, "device": self.value}
        return function(*args, **kwargs)


@functools.cache
def _position_of_device(function: Any) -> Any:
    code = inspect.unwrap(function).__code__
    names = code.co_varnames[: code.co_argcount]
    return names.index("device") if "device" in names else float("inf")


DEFAULT_DEVICE = DefaultDevice("the default device", CPU)


def set_default_device(device: DeviceLike | None) -> None:
    """Make this thread's new tensors and layers on `device`. `with wb.device(...)` does it too."""
    DEFAULT_DEVICE.set(_named(device))


def _named(place: DeviceLike | None) -> device:
    # A plain "cuda" goes on meaning whichever GPU is current.
    return CPU if place is None or as_device(place) is CPU else device(place)


def get_default_device() -> device:
    """Where the factories make tensors unless they are given `device=`."""
    return as_device(DEFAULT_DEVICE.value)
