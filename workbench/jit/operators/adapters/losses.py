"""The losses, to which aten gives their reduction as a number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.jit.operators.codes import decoder
from workbench.jit.operators.registry import ADAPTERS
from workbench.nn import functional as F

_reduction = decoder("reduction", dict(enumerate(["none", "mean", "sum"])))

# For each operator, the library's names for its arguments, in aten's order.
_ARGUMENTS = {
    "binary_cross_entropy": "input target weight reduction",
    "binary_cross_entropy_with_logits": "input target weight pos_weight reduction",
    "cosine_embedding_loss": "input1 input2 target margin reduction",
    "cross_entropy_loss": "input target weight reduction ignore_index label_smoothing",
    "ctc_loss": "log_probs targets input_lengths target_lengths blank reduction zero_infinity",
    "hinge_embedding_loss": "input target margin reduction",
    "huber_loss": "input target reduction delta",
    "kl_div": "input target reduction",
    "l1_loss": "input target reduction",
    "margin_ranking_loss": "input1 input2 target margin reduction",
    "mse_loss": "input target reduction",
    "multi_margin_loss": "input target p margin weight reduction",
    "multilabel_margin_loss": "input target reduction",
    "nll_loss": "input target weight reduction ignore_index",
    "poisson_nll_loss": "input target log_input full eps reduction",
    "smooth_l1_loss": "input target reduction beta",
    "soft_margin_loss": "input target reduction",
    "triplet_margin_loss": "anchor positive negative margin p eps swap reduction",
}


def _adapter(function: Callable[..., Any], names: list[str]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        kwargs |= zip(names, args, strict=True)
        return function(**kwargs | {"reduction": _reduction(kwargs["reduction"])})

    return run


for _name, _names in _ARGUMENTS.items():
    _function = F.cross_entropy if _name == "cross_entropy_loss" else getattr(F, _name)
    ADAPTERS[_name] = _adapter(_function, _names.split())
ADAPTERS["nll_loss_nd"] = ADAPTERS["nll_loss2d"] = ADAPTERS["nll_loss"]
