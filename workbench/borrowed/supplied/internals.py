"""Small private functions of PyTorch's that libraries call."""

from __future__ import annotations

import dataclasses
import functools
import os
import platform
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from workbench.core.dispatch import has_override
from workbench.core.grad_mode import set_grad_enabled
from workbench.nn import functional
from workbench.nn.arguments import check_choice
from workbench.nn.parameter import UninitializedParameter
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.copies import parse_destination
from workbench.ops.tensors.from_data import tensor
from workbench.spec import devices, dtypes
from workbench.tensor import Tensor

TensorMeta = type(Tensor)
Number: TypeAlias = int | float | bool
Device: TypeAlias = devices.device | str | int | None
Sizes: TypeAlias = Sequence[int]
ParamsT: TypeAlias = Any
required = object()  # The default of an optimizer's setting that has none.


def _assert(condition: Any, message: str) -> Any:
    if has_override(type(condition)) and not isinstance(condition, Tensor):  # A proxy of `fx`.
        return condition.__torch_function__(_assert, (type(condition),), (condition, message))
    if not condition:
        raise AssertionError(message)
    return None


def _check_with(error: type[Exception], cond: Any, message: Any = None) -> None:
    if not (cond.all() if isinstance(cond, Tensor) else cond):
        raise error((message() if callable(message) else message) or "a check failed")


def _check(cond: Any, message: Callable[[], str] | str | None = None) -> None:
    _check_with(RuntimeError, cond, message)


def _shape_as_tensor(input: Tensor) -> Tensor:
    return tensor(input.shape, dtype=dtypes.int64)


def _element_size(dtype: dtypes.dtype) -> int:
    return dtype.itemsize


def _parse_to(
    *args: Any, non_blocking: bool = False, memory_format: Any = None, **place: Any
) -> Any:
    return *parse_destination(*args, **place)[:2], non_blocking, memory_format


def _default_to_fused_or_foreach(*args: Any, **kwargs: Any) -> tuple[bool, bool]:
    """Neither: a loop over the parameters is no slower here."""
    return False, False


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return wrapper


def typename(obj: object) -> str:
    if isinstance(obj, Tensor):
        return str(obj.type())
    named: Any = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def _get_node_type(tree: object) -> Any:
    return type(tree)


def _dict_flatten(tree: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
    return list(tree.values()), list(tree)


def _dict_unflatten(values: Any, keys: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def _get_activation_fn(activation: str) -> Any:
    check_choice(activation, ("relu", "gelu"), "activation", RuntimeError)
    return getattr(functional, activation)


def _softmax_backward_data(grad: Tensor, output: Tensor, dim: int, dtype: dtypes.dtype) -> Tensor:
    return (output * (grad - (grad * output).sum(dim, keepdim=True))).to(dtype)


def _namedtuple_flatten(tree: Any) -> tuple[list[Any], type]:
    return list(tree), type(tree)


def _namedtuple_unflatten(values: Any, kind: Any) -> Any:
    return kind(*values)


def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    return cat([each.flatten() for each in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    parts = flat.split([each.numel() for each in tensors])
    return tuple(part.view(each.shape) for part, each in zip(parts, tensors, strict=True))


class Backend(str):
    """The names of PyTorch's ways to communicate. MPI stands for them all."""

    GLOO, MPI, NCCL = "gloo", "mpi", "nccl"


def is_lazy(param: object) -> bool:
    return isinstance(param, UninitializedParameter)


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The states of the GPUs' own generators. They have none: the default one serves them all."""
    return [], []


def _get_torch_home() -> str:
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return str(Path(os.environ.get("TORCH_HOME", cache)).expanduser())


HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")


@dataclasses.dataclass(frozen=True)
class Placement:
    """How a tensor would be spread over processes. Libraries make these as they load."""


class Replicate(Placement):
    pass


class Partial(Placement):
    pass


@dataclasses.dataclass(frozen=True)
class Shard(Placement):
    dim: int


def get_cpu_capability() -> str:
    """torchvision asks so as to learn whether uint8 images can be resized as they are. They can."""
    return "AVX2" if platform.machine().lower() in ("x86_64", "amd64") else "DEFAULT"
