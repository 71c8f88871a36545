"""Helpers for writing a distribution of your own."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from workbench.core.grad_mode import enable_grad
from workbench.distributions.discrete import off_the_ends as clamp_probs
from workbench.distributions.distribution import broadcast_all
from workbench.tensor import Tensor

__all__ = [
    "broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs",
    "probs_to_logits",
]  # fmt: skip


class lazy_property(cached_property[Any]):
    """A property that is computed once, and recorded even if first read under `no_grad`."""

    def __init__(self, wrapped: Any) -> None:
        super().__init__(enable_grad()(wrapped))


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """From log-odds if `is_binary`, and else from log-weights along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, kept finite."""
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()
