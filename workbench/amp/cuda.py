"""`wb.cuda.amp`: the older spellings, which imply the device."""

from __future__ import annotations

from functools import partial

from workbench.amp import autocast_mode, grad_scaler
from workbench.spec.dtypes import DTypeLike, float16

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]

custom_fwd = partial(autocast_mode.custom_fwd, device_type="cuda")
custom_bwd = partial(autocast_mode.custom_bwd, device_type="cuda")


class GradScaler(grad_scaler.GradScaler):
    """`wb.GradScaler("cuda")`."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        settings = init_scale, growth_factor, backoff_factor, growth_interval, enabled
        super().__init__("cuda", *settings)


class autocast(autocast_mode.autocast):
    """`wb.autocast("cuda")`."""

    def __init__(
        self, enabled: bool = True, dtype: DTypeLike = float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)
