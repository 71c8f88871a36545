"""`autocast`, for the scripts that switch it off on a CPU or ask for it on a GPU that is absent."""

from __future__ import annotations

import warnings
from contextlib import ContextDecorator
from typing import Self

from workbench.kernels.cuda import devices as gpus
from workbench.spec import devices, dtypes
from workbench.spec.dtypes import DTypeLike


def is_enabled(feature: str, device_type: str, enabled: bool) -> bool:
    """As in PyTorch, asking for CUDA without a GPU switches a feature off."""
    if enabled and devices.device(device_type).type == "cuda" and not gpus.device_count():
        warnings.warn(f"CUDA is not available, so {feature} is disabled", stacklevel=3)
        return False
    return enabled


class autocast(ContextDecorator):
    """A block or decorator that leaves dtypes as they are. It raises where PyTorch's would cast."""

    def __init__(
        self,
        device_type: str,
        dtype: DTypeLike | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if is_enabled("autocast", device_type, enabled) and dtype is not dtypes.float32:
            raise NotImplementedError(
                "autocast is not implemented. Pass enabled=False to stay in float32, or convert "
                "the model and its inputs with .bfloat16()"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
