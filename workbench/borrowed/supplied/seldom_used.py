"""Public functions that a few tutorials call, each of which is a short use of something else."""

from __future__ import annotations

import copy
import importlib
import weakref
from collections.abc import Callable
from typing import Any

from workbench import __version__, nn
from workbench.core.base import TensorData
from workbench.core.differentiation import grad
from workbench.core.grad_mode import enable_grad
from workbench.tensor import Tensor


def skip_init(module_cls: Any, *args: Any, device: Any = "cpu", **kwargs: Any) -> Any:
    """A module whose parameters hold whatever their memory held."""
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)


def load(repo_or_dir: str, model: str, *args: Any, **kwargs: Any) -> Any:
    """`hub.load` would run downloaded code. For torchvision's models, the installed one serves."""
    if repo_or_dir.partition(":")[0] != "pytorch/vision":
        raise NotImplementedError(
            f"hub.load would run code from {repo_or_dir}; install that, and call its {model}()"
        )
    for option in ("source", "trust_repo", "force_reload", "verbose", "skip_validation"):
        kwargs.pop(option, None)
    models = importlib.import_module("torchvision.models")
    return (getattr(models, model, None) or models.get_model_builder(model))(*args, **kwargs)


def freeze(mod: nn.Module, *args: Any, **kwargs: Any) -> nn.Module:
    """A copy of a script that later training does not change, and that records no gradient."""
    if getattr(mod, "training", False):
        raise RuntimeError("only a script in eval mode can be frozen; call eval() first")
    return copy.deepcopy(mod).requires_grad_(False)


def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return (true_fn if pred else false_fn)(*operands)


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Exchange all that two tensors are, so that whoever holds one now has the other."""
    if not (t1.is_leaf and t2.is_leaf) or t1._is_compound or t2._is_compound:
        raise RuntimeError("swap_tensors takes dense tensors that are leaves; detach() them first")
    for name in ("__class__", *TensorData.__slots__):
        if name != "__weakref__":
            first, second = (getattr(each, name, None) for each in (t1, t2))
            setattr(t1, name, second)
            setattr(t2, name, first)
    for each in (t1, t2):
        if each._leaf is not None:
            each._leaf.tensor = weakref.ref(each)


def int_repr(input: Any) -> Any:
    return input.int_repr()


def show() -> str:
    """`torch.__config__.show`, which libraries search for the options of PyTorch's build."""
    return f"workbench {__version__}, with kernels by Numba: USE_MKL=OFF, USE_MKLDNN=OFF"


def _convolution_gradient(convolve: Any, of_weight: bool) -> Callable[..., Tensor]:
    """A convolution is linear in each operand, so zeros can stand for the one of unknown value."""

    @enable_grad()
    def gradient(first: Any, second: Any, grad_output: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        unknown = grad_output.new_zeros(second if of_weight else first, requires_grad=True)
        operands = (first, unknown) if of_weight else (unknown, second)
        return grad(convolve(*operands, None, *args, **kwargs), unknown, grad_output)[0]

    return gradient


_CONVOLUTIONS = nn.functional.conv1d, nn.functional.conv2d, nn.functional.conv3d
conv1d_input, conv2d_input, conv3d_input = (_convolution_gradient(x, False) for x in _CONVOLUTIONS)
conv1d_weight, conv2d_weight, conv3d_weight = (
    _convolution_gradient(x, True) for x in _CONVOLUTIONS
)
