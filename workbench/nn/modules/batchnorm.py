"""Norm layers that can keep running statistics: batch norm and instance norm."""

from __future__ import annotations

from typing import Any, ClassVar

from workbench.nn import functional as F
from workbench.nn.arguments import expect_rank
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import shortcut
from workbench.nn.modules.weights import new_parameter, reset_affine
from workbench.nn.parameter import Parameter
from workbench.ops.tensors import from_data
from workbench.ops.tensors.factories import empty
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.tensor import Tensor


class _NormBase(Module):
    """A norm with one weight, bias and pair of running statistics for each channel."""

    _version = 2
    ranks: ClassVar[tuple[int, ...]]
    weight: Parameter | None = shortcut()
    bias: Parameter | None = shortcut()
    running_mean: Tensor | None = shortcut("_buffers")
    running_var: Tensor | None = shortcut("_buffers")
    num_batches_tracked: Tensor | None = shortcut("_buffers")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape = (num_features,)
        self.register_parameter("weight", new_parameter(shape, device, dtype) if affine else None)
        self.register_parameter(
            "bias", new_parameter(shape, device, dtype) if affine and bias else None
        )
        statistics = {
            "running_mean": empty(shape, device=device, dtype=dtype),
            "running_var": empty(shape, device=device, dtype=dtype),
            "num_batches_tracked": empty((), device=device, dtype=dtypes.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for tensor, value in starts:
            if tensor is not None:
                tensor.fill_(value)

    def reset_parameters(self) -> None:
        """Forget the statistics, and go back to a weight of 1 and a bias of 0."""
        self.reset_running_stats()
        reset_affine(self.weight, self.bias)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        # Many published checkpoints are older than this counter.
        counter = self.num_batches_tracked
        if local_metadata.get("version", 1) < 2 and counter is not None:
            start = from_data.tensor(0) if counter.device.type == "meta" else counter
            state_dict.setdefault(prefix + "num_batches_tracked", start)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {self._settings('eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {self._settings('track_running_stats')}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        expect_rank(input, self.ranks, type(self).__name__, ValueError)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        counter = self.num_batches_tracked if self.training and self.track_running_stats else None
        if self.training and not self.track_running_stats:
            mean = variance = None
        if momentum is None:  # A plain average of all batches so far.
            momentum = 0.0 if counter is None else 1 / (int(counter) + 1)
        from_batch = self.training or mean is None
        result = F.batch_norm(
            input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if counter is not None:
            counter.add_(1)
        return result


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for `[batch, channel]` or `[batch, channel, length]`."""

    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Give each channel of `[batch, channel, height, width]` mean 0 and variance 1, then rescale.

    Training uses the batch's statistics and keeps running averages; evaluation uses those.
    """

    ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`BatchNorm2d` for `[batch, channel, depth, height, width]`."""

    ranks = (5,)


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        spec = expect_rank(input, self.ranks, type(self).__name__, ValueError)
        is_batched = spec.ndim == self.ranks[1]
        if self.affine and spec.shape[int(is_batched)] != self.num_features:
            raise ValueError(f"expected {self.num_features} channels (num_features), got {spec}")
        result = F.instance_norm(
            input if is_batched else input.unsqueeze(0),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            0.0 if self.momentum is None else self.momentum,
            self.eps,
        )
        return result if is_batched else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalise each channel of each sample of `[batch, channel, length]`."""

    ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalise each channel of each sample of `[batch, channel, height, width]`."""

    ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalise each channel of each sample of `[batch, channel, depth, height, width]`."""

    ranks = (4, 5)
