"""Recurrent networks, packed sequences and attention, which aten runs as single operators."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from workbench.jit.operators.operator_registry import ADAPTERS, adapts, define
from workbench.nn import functional as F
from workbench.nn.modules.cells import CELLS, STEPS
from workbench.nn.modules.rnn import RNNBase
from workbench.nn.utils import rnn
from workbench.tensor import Tensor


class _Network(RNNBase):
    """A recurrent layer around weights that belong to someone else."""

    def __init__(self, mode: str, weights: list[Tensor], *settings: Any) -> None:
        names = "bias", "num_layers", "dropout", "training", "bidirectional", "batch_first"
        vars(self).update(zip(names, settings, strict=True), mode=mode)
        kinds = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * self.bias]
        runs = self.num_layers * (1 + self.bidirectional)
        projects = mode == "LSTM" and len(weights) == runs * (len(kinds) + 1)
        kinds += ["weight_hr"] * projects
        if not weights or len(weights) != runs * len(kinds):
            raise RuntimeError(f"this {mode} needs {runs * len(kinds)} weights, got {len(weights)}")
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer)]
        vars(self).update(
            zip([kind + suffix for suffix in suffixes for kind in kinds], weights, strict=True),
            input_size=weights[0].size(1),
            hidden_size=weights[0].size(0) // CELLS[mode].gates,
            proj_size=weights[1].size(1) if projects else 0,
        )


def _recurrent(mode: str, input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    if isinstance(args[2], bool):
        output, state = _Network(mode, *args[1:]).forward(input, args[0])
    else:
        packed = rnn.PackedSequence(input, args[0])
        output, state = _Network(mode, *args[2:], False).forward(packed, args[1])
        output = output.data
    return (output, *state) if mode == "LSTM" else (output, state)


def _cell(mode: str, input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, *biases: Any) -> Any:
    state = hx if mode == "LSTM" else [hx]
    if len(state) != 1 + (mode == "LSTM") or any(len(each) != len(input) for each in state):
        specs = [each._spec for each in state]
        raise RuntimeError(f"the hidden state {specs} does not suit the input {input._spec}")
    products = F.linear(input, w_ih, biases[0]), F.linear(state[0], w_hh, biases[1])
    new = STEPS[mode](*products, state)
    return tuple(new) if mode == "LSTM" else new[0]


for _mode in CELLS:
    ADAPTERS[_mode.lower()] = partial(_recurrent, _mode)
    ADAPTERS[f"{_mode.lower()}_cell"] = partial(_cell, _mode)
ADAPTERS["pad_sequence"] = rnn.pad_sequence
ADAPTERS["_pack_padded_sequence"] = lambda *args: rnn.pack_padded_sequence(*args)[:2]


@adapts("_pad_packed_sequence")
def pad_packed(data: Tensor, sizes: Tensor, batch_first: bool, value: float, length: int) -> Any:
    packed = rnn.PackedSequence(data, sizes)
    return rnn.pad_packed_sequence(packed, batch_first, value, length if length > 0 else None)


@adapts("_native_multi_head_attention")
def attention(query: Tensor, key: Tensor, value: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    """For `[batch, length, feature]`. A mask of kind 1 is `[batch, key]`; the others broadcast."""
    _, heads, weight, bias, out_weight, out_bias, mask, need_weights, average, mask_kind = args
    if query is key is value:
        projected = F.linear(query, weight, bias).chunk(3, -1)
    else:
        projected = tuple(map(F.linear, (query, key, value), weight.chunk(3), bias.chunk(3)))
    q, k, v = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in projected)
    if mask is not None:
        mask = mask[:, None, None] if mask_kind == 1 else mask
        if not mask.is_floating_point():
            mask = q.new_zeros(mask.shape).masked_fill_(mask, -math.inf)
    if need_weights:
        scores = q * q.size(-1) ** -0.5 @ k.mT
        weights = (scores if mask is None else scores + mask).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average else weights
    else:
        mixed, weights = F.scaled_dot_product_attention(q, k, v, mask), query.new_empty(0)
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@adapts("_transformer_encoder_layer_fwd")
def encoder_layer(x: Tensor, *args: Any) -> Tensor:
    projections, (use_gelu, norm_first, eps) = args[:6], args[6:9]
    norms, up, down = (args[9:11], args[11:13]), args[13:15], args[15:17]
    mask, mask_kind = args[17:]

    def attend(x: Tensor) -> Tensor:
        return attention(x, x, x, *projections, mask, False, False, mask_kind)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = F.linear(x, *up)
        return F.linear(F.gelu(hidden) if use_gelu else hidden.relu(), *down)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        norm = partial(F.layer_norm, normalized_shape=[args[0]], weight=weight, bias=bias, eps=eps)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


# There are no nested tensors here. This answer makes an encoder keep its padded batch.
define(
    "_nested_tensor_from_mask_left_aligned",
    lambda t, mask: False,
    "(Tensor t, Tensor mask) -> bool",
)
