"""`wb.cuda.amp`: the older spellings, which imply the device."""

from __future__ import annotations

from functools import partial

from workbench.amp import autocast_mode, grad_scaler
from workbench.spec.dtypes import DTypeLike

__all__ = ["GradScaler", "autocast"]

GradScaler = partial(grad_scaler.GradScaler, "cuda")


def autocast(
    enabled: bool = True, dtype: DTypeLike | None = None, cache_enabled: bool = True
) -> autocast_mode.autocast:
    """`wb.autocast("cuda")`."""
    return autocast_mode.autocast("cuda", dtype, enabled, cache_enabled)
