"""Prints tensors briefly, and alike under both libraries."""

import torch


def show(label, *values):
    print(label, *map(_brief, values), flush=True)


def _brief(value):
    if not isinstance(value, torch.Tensor):
        return value
    flat = value.detach().flatten().double()
    picks = flat[:: max(len(flat) // 6, 1)][:8].tolist()
    sums = [flat.mean().item(), flat.abs().mean().item()] if len(flat) > 8 else []
    return f"{type(value).__name__} {value.dtype} {list(value.shape)} {picks + sums}"
