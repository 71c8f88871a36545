"""`DataParallel`, for the programs and checkpoints that wrap a model in it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from workbench.core.base import Tensor
from workbench.core.pytree import tree_map
from workbench.kernels.cuda import devices as gpus
from workbench.nn.modules.module import Module
from workbench.spec.devices import DeviceLike, as_device


class DataParallel(Module):
    """Holds a model as `.module`. With GPUs, it runs each whole batch on the first of them.

    To share the work among several, use `DistributedDataParallel`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids: list[int] = []
        if count := gpus.device_count():
            self.device_ids = [as_device(each).index or 0 for each in device_ids or range(count)]
            first = self.device_ids[0]
            self.output_device = first if output_device is None else as_device(output_device).index
            if len(self.device_ids) == 1:
                module.to(first)
            else:
                message = f"DataParallel uses only cuda:{first}; DistributedDataParallel uses all"
                warnings.warn(message, stacklevel=3)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The module's result, with the tensors moved to its GPU and from there."""
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        inputs, kwargs = _moved((inputs, kwargs), self.device_ids[0])
        return _moved(self.module(*inputs, **kwargs), self.output_device)


def _moved(values: Any, gpu: int | None) -> Any:
    return tree_map(lambda x: x.to(gpu) if isinstance(x, Tensor) else x, values)
