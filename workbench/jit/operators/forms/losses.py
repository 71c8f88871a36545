"""Forms of the losses, whose reduction aten takes as a number."""

from typing import Any

from workbench.jit.operators.forms.collecting import forms_in
from workbench.jit.operators.namespace import aten
from workbench.tensor import Tensor


def _reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> int:
    """The two old flags overrule the word."""
    if reduce is not None:  # noqa: SIM102
        if not reduce:
            return 0
    if size_average is not None:
        return 1 if size_average else 2
    if reduce is not None or reduction == "mean":
        return 1
    if reduction == "none":
        return 0
    if reduction == "sum":
        return 2
    raise ValueError(reduction + " is not a valid value for reduction")


def _reduced(losses: Tensor, code: int) -> Tensor:
    if code == 0:
        return losses
    return losses.mean() if code == 1 else losses.sum()


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.binary_cross_entropy(input, target, weight, code)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.binary_cross_entropy_with_logits(input, target, weight, pos_weight, code)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.cosine_embedding_loss(input1, input2, target, margin, code)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.margin_ranking_loss(input1, input2, target, margin, code)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Any:
    code = _reduction(reduction)
    return aten.ctc_loss(
        log_probs, targets, input_lengths, target_lengths, blank, code, zero_infinity
    )


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.hinge_embedding_loss(input, target, margin, code)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.multi_margin_loss(input, target, p, margin, weight, code)


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.multilabel_margin_loss(input, target, code)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.poisson_nll_loss(input, target, log_input, full, eps, code)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.smooth_l1_loss(input, target, code, beta)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.soft_margin_loss(input, target, code)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, code)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.cross_entropy_loss(input, target, weight, code, ignore_index, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    return aten.nll_loss_nd(input, target, weight, code, ignore_index)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    if weight is not None:
        losses = aten.l1_loss(input, target, 0) * weight
        return losses.sum() / weight.sum() if code == 1 else _reduced(losses, code)
    return aten.l1_loss(input, target, code)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    if weight is not None:
        losses = aten.mse_loss(input, target, 0) * weight
        return losses.sum() / weight.sum() if code == 1 else _reduced(losses, code)
    return aten.mse_loss(input, target, code)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Any:
    code = _reduction(reduction)
    if weight is not None:
        return _reduced(aten.huber_loss(input, target, 0, delta) * weight, code)
    return aten.huber_loss(input, target, code, delta)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _reduction(reduction, size_average, reduce)
    target = target.to(input.dtype)
    return _reduced(
        aten.binary_cross_entropy_with_logits(input, target, weight, None, 0).mean(-1), code
    )


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Any:
    if reduction == "batchmean" and size_average is None and reduce is None:
        total = aten.kl_div(input, target, 2, log_target=log_target)
        return total / input.size(0) if input.dim() > 0 else total
    code = _reduction(reduction, size_average, reduce)
    return aten.kl_div(input, target, code, log_target=log_target)


FORMS = forms_in(globals())
