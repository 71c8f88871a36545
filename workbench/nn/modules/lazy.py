"""Layers that learn their input size from their first input, or from a checkpoint."""

from __future__ import annotations

from typing import Any, ClassVar

from workbench.core.base import expect_tensor
from workbench.nn.modules import batchnorm, conv, linear
from workbench.nn.modules.module import Module
from workbench.nn.parameter import Parameter, UninitializedParameter
from workbench.tensor import Tensor


class _Lazy(Module):
    """Stands in for the layer `cls_to_become`, whose arguments it takes, less the first.

    Once built it is that layer, with the same parameter objects: an optimizer can be made early.
    """

    cls_to_become: ClassVar[Any]
    size_name: ClassVar[str]  # The argument that is left out.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        self._arguments = args, kwargs
        for name, each in self._parameters.items():
            if each is not None:
                setattr(self, name, UninitializedParameter(device=each.device, dtype=each.dtype))

    def _input_dim(self) -> int:
        """The dimension of the input that has the missing size."""
        raise NotImplementedError

    def _size_for(self, weight: Tensor) -> int:
        """The missing size, for a checkpoint with this weight."""
        raise NotImplementedError

    def _build(self, size: int) -> Module:
        args, kwargs = self._arguments
        built: Module = self.cls_to_become(size, *args, **kwargs)
        tensors = [*self.parameters(), *self.buffers()]
        return built.to(tensors[0]) if tensors else built  # It may have moved since it was made.

    def _become(self, built: Module) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            if isinstance(parameter, UninitializedParameter):
                parameter.data = built.get_parameter(name)
                parameter.__class__ = Parameter  # type: ignore[assignment]
        self._buffers.update(built._buffers)
        setattr(self, self.size_name, getattr(built, self.size_name))
        del self._arguments
        self.__class__ = self.cls_to_become

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        expect_tensor(input, type(self).__name__)
        self._become(self._build(input.size(self._input_dim())))
        return self.forward(input, *args, **kwargs)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        weight = state_dict.get(prefix + "weight", state_dict.get(prefix + "running_mean"))
        if not isinstance(weight, Tensor) or not weight.numel():
            super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)
            return
        # Load into a stand-in, so that this layer is still lazy if the load fails.
        built = self._build(self._size_for(weight))
        built._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)
        if "afterwards" in local_metadata:
            local_metadata["afterwards"][self] = lambda: self._become(built)
        else:
            self._become(built)


class LazyLinear(_Lazy, linear.Linear):
    """`Linear` without `in_features`: `nn.LazyLinear(10)`."""

    cls_to_become, size_name = linear.Linear, "in_features"

    def reset_parameters(self) -> None:
        """There is nothing to fill yet, and no random number is taken."""

    def _input_dim(self) -> int:
        return -1

    def _size_for(self, weight: Tensor) -> int:
        return weight.size(-1)


class _LazyConv(_Lazy):
    size_name = "in_channels"
    groups: int

    def reset_parameters(self) -> None:
        """There is nothing to fill yet, and no random number is taken."""

    def _input_dim(self) -> int:
        return -1 - int(self.cls_to_become.spatial_dims)

    def _size_for(self, weight: Tensor) -> int:
        return weight.size(0) if self.cls_to_become.transposed else weight.size(1) * self.groups


class _LazyBatchNorm(_Lazy):
    size_name = "num_features"

    def _input_dim(self) -> int:
        return 1

    def _size_for(self, weight: Tensor) -> int:
        return weight.size(0)


class LazyConv1d(_LazyConv, conv.Conv1d):
    """`Conv1d` without `in_channels`."""

    cls_to_become = conv.Conv1d


class LazyConv2d(_LazyConv, conv.Conv2d):
    """`Conv2d` without `in_channels`."""

    cls_to_become = conv.Conv2d


class LazyConv3d(_LazyConv, conv.Conv3d):
    """`Conv3d` without `in_channels`."""

    cls_to_become = conv.Conv3d


class LazyConvTranspose1d(_LazyConv, conv.ConvTranspose1d):
    """`ConvTranspose1d` without `in_channels`."""

    cls_to_become = conv.ConvTranspose1d


class LazyConvTranspose2d(_LazyConv, conv.ConvTranspose2d):
    """`ConvTranspose2d` without `in_channels`."""

    cls_to_become = conv.ConvTranspose2d


class LazyConvTranspose3d(_LazyConv, conv.ConvTranspose3d):
    """`ConvTranspose3d` without `in_channels`."""

    cls_to_become = conv.ConvTranspose3d


class LazyBatchNorm1d(_LazyBatchNorm, batchnorm.BatchNorm1d):
    """`BatchNorm1d` without `num_features`."""

    cls_to_become = batchnorm.BatchNorm1d


class LazyBatchNorm2d(_LazyBatchNorm, batchnorm.BatchNorm2d):
    """`BatchNorm2d` without `num_features`."""

    cls_to_become = batchnorm.BatchNorm2d


class LazyBatchNorm3d(_LazyBatchNorm, batchnorm.BatchNorm3d):
    """`BatchNorm3d` without `num_features`."""

    cls_to_become = batchnorm.BatchNorm3d


class _LazyInstanceNorm(_LazyBatchNorm):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,  # These two differ from the plain layer's, as in PyTorch.
        track_running_stats: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, *args, **kwargs)


class LazyInstanceNorm1d(_LazyInstanceNorm, batchnorm.InstanceNorm1d):
    """`InstanceNorm1d` without `num_features`."""

    cls_to_become = batchnorm.InstanceNorm1d


class LazyInstanceNorm2d(_LazyInstanceNorm, batchnorm.InstanceNorm2d):
    """`InstanceNorm2d` without `num_features`."""

    cls_to_become = batchnorm.InstanceNorm2d


class LazyInstanceNorm3d(_LazyInstanceNorm, batchnorm.InstanceNorm3d):
    """`InstanceNorm3d` without `num_features`."""

    cls_to_become = batchnorm.InstanceNorm3d
