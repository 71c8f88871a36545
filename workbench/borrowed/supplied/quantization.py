"""Dynamic quantization of linear layers, and the rounding that training for it imitates.

The results are those of 8-bit arithmetic, and the weights take a quarter of the room. The products
are still made in floats, so they are no quicker.
"""

from __future__ import annotations

import copy
from typing import Any

from workbench import nn
from workbench.kinds.quantized import quantize_per_tensor
from workbench.spec.kinds import qint8
from workbench.tensor import Tensor

_LEAST_SCALE = 2.0**-23


def _rounded(input: Tensor, scale: Any, zero_point: Any, low: int, high: int) -> Tensor:
    """The gradient passes straight through, except where a value was out of range."""
    steps = (input.detach() * (1 / scale)).round() + zero_point
    passing = (input - input.detach()).where((steps >= low) & (steps <= high), 0)
    return (steps.clamp(low, high) - zero_point) * scale + passing  # type: ignore[no-any-return]


def fake_quantize_per_tensor_affine(
    input: Tensor, scale: Any, zero_point: Any, quant_min: int, quant_max: int
) -> Tensor:
    return _rounded(input, scale, zero_point, quant_min, quant_max)


def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    shape = [-1] + [1] * (input.ndim - 1 - axis % input.ndim)
    return _rounded(input, scale.view(shape), zero_point.view(shape), quant_min, quant_max)


class DynamicQuantizedLinear(nn.Module):
    """A `Linear` with int8 weights. Each input is rounded to 128 levels that span its values."""

    steps: Tensor
    scale: Tensor
    offset: Tensor | None

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features = layer.in_features, layer.out_features
        weight = layer.weight.detach().float()
        scale = (weight.abs().max() / 127.5).clamp(min=_LEAST_SCALE)
        self.register_buffer(
            "steps", quantize_per_tensor(weight, scale.item(), 0, qint8).int_repr()
        )
        self.register_buffer("scale", scale)
        self.register_buffer("offset", None if layer.bias is None else layer.bias.detach().clone())

    def weight(self) -> Tensor:
        return quantize_per_tensor(self.steps * self.scale, self.scale.item(), 0, qint8)

    def bias(self) -> Any:
        return self.offset

    def forward(self, x: Tensor) -> Tensor:
        x = x.detach()
        if x.numel():
            low, high = x.min().clamp(max=0), x.max().clamp(min=0)
            scale = ((high - low) / 127).clamp(min=_LEAST_SCALE)
            x = _rounded(x, scale, (-low / scale).round(), 0, 127)
        return nn.functional.linear(x, self.steps * self.scale, self.offset)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, dtype=torch.qint8, qscheme=torch.per_tensor_affine"


def quantize_dynamic(
    model: nn.Module, qconfig_spec: Any = None, dtype: Any = qint8, inplace: bool = False
) -> nn.Module:
    """Replace the layers of the given classes, or beneath the given names."""
    chosen = {nn.Linear, nn.LSTM, nn.GRU} if qconfig_spec is None else qconfig_spec
    if dtype is not qint8 or isinstance(chosen, dict):
        raise NotImplementedError("quantize_dynamic takes a set of classes or names, and qint8")
    model = model if inplace else copy.deepcopy(model)
    prefixes = tuple(f"{each}." for each in chosen if isinstance(each, str))
    layers = {
        path: layer
        for path, layer in model.named_modules(remove_duplicate=False)
        if path and (type(layer) in chosen or f"{path}.".startswith(prefixes))
    }
    for path, layer in layers.items():
        if isinstance(layer, nn.RNNBase | nn.RNNCellBase):
            raise NotImplementedError(f"only Linear layers can be quantized, not {path}: {layer}")
    for path, layer in layers.items():
        owner = model.get_submodule(path.rpartition(".")[0])
        # Attention reads its projection's weight itself.
        if type(layer) is nn.Linear and not isinstance(owner, nn.MultiheadAttention):
            model.set_submodule(path, DynamicQuantizedLinear(layer))
    return model.eval()
