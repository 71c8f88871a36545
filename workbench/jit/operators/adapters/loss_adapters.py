"""The losses, to which aten gives their reduction as a number."""

from __future__ import annotations

from functools import partial
from typing import Any

from workbench.jit.operators.codes import decoder
from workbench.jit.operators.operator_registry import ADAPTERS
from workbench.jit.operators.operator_table import overloads
from workbench.nn import functional as F
from workbench.nn.functional.reducing import REDUCTIONS

_reduction = decoder("reduction", dict(enumerate(REDUCTIONS)))

_LOSSES = """
binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy_loss
ctc_loss hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss
multi_margin_loss multilabel_margin_loss nll_loss nll_loss2d nll_loss_nd poisson_nll_loss
smooth_l1_loss soft_margin_loss triplet_margin_loss
"""


def _run(name: str, input: Any, *args: Any, **kwargs: Any) -> Any:
    """The schema's arguments after the first have the library's names, in another order."""
    schema, _ = overloads(f"aten::{name}")[0]
    kwargs |= zip((each.name for each in schema.parameters[1:]), args, strict=False)
    kwargs["reduction"] = _reduction(kwargs["reduction"])
    function = "cross_entropy" if name == "cross_entropy_loss" else name
    return getattr(F, "nll_loss" if name.startswith("nll") else function)(input, **kwargs)


ADAPTERS |= {name: partial(_run, name) for name in _LOSSES.split()}
