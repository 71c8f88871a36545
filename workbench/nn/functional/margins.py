"""Losses that are zero once the right answer wins by a margin."""

from __future__ import annotations

from collections.abc import Callable

from workbench.core import promotion
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.core.primitive import Primitive
from workbench.kernels import expression, recording, rows, scalar
from workbench.kernels.expression import Expr, cast
from workbench.kernels.faults import Fault
from workbench.nn.arguments import check_choice, expect_rank, narrowed, widened, with_names
from workbench.nn.functional.reducing import REDUCTIONS, chosen_reduction, reduced
from workbench.nn.functional.vectors import pairwise_distance
from workbench.nn.teaching.losses import warn_if_paired
from workbench.ops import rescaling
from workbench.ops.composites import every_example, expect_floats, paired, unnamed
from workbench.ops.indexing.selection import PUT, PUT_ADDING, TAKE, Selection, checked_index
from workbench.ops.pointwise.conditionals import minimum, where
from workbench.ops.shapes.views import broadcast_tensors
from workbench.ops.tensors.factories import counting, ones_like
from workbench.spec import dtypes
from workbench.tensor import Tensor


def _expect_equal_ranks(function: str, *tensors: Tensor) -> None:
    if any(tensor.ndim != tensors[0].ndim for tensor in tensors):
        specs = ", ".join(str(tensor._spec) for tensor in tensors)
        raise RuntimeError(f"{function}: expected the same number of dimensions in {specs}")


@public
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For distances `input`: themselves where `target` is 1, and `max(0, margin - x)` at -1."""
    warn_if_paired(input, target, "hinge_embedding_loss")
    apart = where(target != 1, (margin - input).clamp_min(0), 0)
    losses = apart + where(target != -1, input, 0)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@public
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 and -1."""
    _expect_equal_ranks("margin_ranking_loss", input1, input2, target)
    losses = (float(margin) - target * (input1 - input2)).clamp_min(0)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


def _cosine(a: Expr, b: Expr) -> Expr:
    """With `sqrt(|x|² + 1e-12)` for each length, in units that keep the squares in range."""

    def scaled(x: Expr) -> tuple[Expr, Expr]:
        unit = scalar.detach(scalar.maximum(rescaling.unit(x), 2.0**-20))
        vector, floor = x / unit, 1e-6 / unit
        return vector, scalar.sqrt(rows.sum(vector * vector) + floor * floor)

    (a, a_length), (b, b_length) = scaled(a), scaled(b)
    return rows.sum(a * b) / a_length / b_length


_COSINE = RowOp("cosine_embedding_loss", promotion.int_to_float, _cosine)


@public
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` of two vectors where `target` is 1, and `max(0, cosine - margin)` at -1."""
    rank = expect_rank(target, (0, 1), "cosine_embedding_loss's target").ndim + 1
    for each in input1, input2:
        expect_rank(each, (rank,), f"cosine_embedding_loss with the target {target._spec}")
    input2 = paired(input2, input1._spec, "cosine_embedding_loss's input2")
    (cosine,) = _COSINE((rank - 1,), False, *broadcast_tensors(widened(input1), widened(input2)))
    apart = where(target == -1, (cosine - margin).clamp_min(0), 0)
    losses = where(target == 1, 1 - cosine, apart)
    return narrowed(
        reduced(losses, chosen_reduction(size_average, reduce, reduction)), input1, input2
    )


@public
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin + distance(anchor, positive) - distance(anchor, negative))`.

    With `swap`, the positive stands in for the anchor if it is closer to the negative.
    """
    if margin <= 0:
        raise ValueError(f"margin must be greater than 0, got {margin}")
    _expect_equal_ranks("triplet_margin_loss", anchor, positive, negative)
    positive = paired(positive, anchor._spec, "the positive")
    negative = paired(negative, anchor._spec, "the negative")
    distance = pairwise_distance if distance_function is None else distance_function
    far = distance(anchor, negative)
    if swap:
        far = minimum(far, distance(positive, negative))
    return reduced((margin + distance(anchor, positive) - far).clamp_min(0), reduction)


@public
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with the `p`-norm as its distance."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: pairwise_distance(a, b, p, eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(size_average, reduce, reduction),
    )


def _score_rows(input: Tensor, function: str) -> Tensor:
    """Scores as `[batch, class]`, even for one sample."""
    expect_floats(input, function)
    shape = (1, 1, *expect_rank(input, (0, 1, 2), function).shape)[-2:]
    if shape[1] == 0:
        raise RuntimeError(f"{function}: expected at least one class, got {input._spec}")
    return widened(unnamed(input)).reshape(shape)


def _multi_margin(power: int) -> RowOp:
    def formula(x: Expr, label: Expr, margin: Expr) -> Expr:
        is_own = rows.position() == label
        excess = margin - rows.sum(expression.where(is_own, x, 0)) + x
        excess = expression.where(is_own | (excess <= 0), 0, excess)
        return rescaling.mean(excess if power == 1 else excess * excess, rows.length(x))

    return RowOp(
        "multi_margin_loss",
        promotion.floats,
        formula,
        own_dtype=["label"],
        settings=["margin"],
        per_row=["label", "margin"],
    )


_MULTI_MARGIN = {power: _multi_margin(power) for power in (1, 2)}


@public
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - x[target] + x[i]) ** p` summed over the other classes, over their number."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    check_choice(reduction, REDUCTIONS, "reduction")
    scores = _score_rows(input, "multi_margin_loss")
    if p not in (1, 2):
        raise ValueError(f"only p == 1 and p == 2 supported, got {p}")
    if target.ndim > 1 or target.numel() != len(scores):
        raise RuntimeError(
            f"multi_margin_loss: inconsistent target size {target._spec} for {input._spec}"
        )
    if weight is not None and (weight.ndim != 1 or len(weight) != scores.shape[1]):
        error = ValueError if weight.ndim != 1 else RuntimeError
        raise error(f"multi_margin_loss: inconsistent weight size {weight._spec} for {input._spec}")
    labels = unnamed(
        paired(target, input._spec, "multi_margin_loss's target", range(input.ndim - 1))
    ).reshape(-1, 1)
    labels = checked_index(labels, scores._spec, 1, error=RuntimeError)
    (losses,) = _MULTI_MARGIN[p]((1,), True, scores, labels, margin)
    losses = losses.squeeze(1)
    if weight is not None:
        weight = paired(weight, input._spec, "multi_margin_loss's weight", [-1])
        losses = losses * unnamed(weight).index_select(0, labels[:, 0])
    losses = with_names(losses, input.names[:1]) if input.ndim == 2 else losses.view(target.shape)
    return narrowed(reduced(losses, reduction), input, weight)


def _listed(label: Expr) -> Expr:
    """How many labels come before the first -1."""
    classes = rows.length(rows.position())
    are_known = (rows.min(label) >= -1) & (rows.max(label) < classes)
    count = scalar.minimum(rows.first_position(label < 0), classes)
    return scalar.require(are_known, Fault.INDEX, count)


def _hinge(other: Expr, own: Expr, is_other: Expr, is_listed: Expr) -> Expr:
    return expression.where(is_other & is_listed, scalar.maximum(1 - own + other, 0), 0)


def _pull(other: Expr, own: Expr, is_other: Expr, is_listed: Expr, grad: Expr) -> Expr:
    """The size of the gradient, summed over the classes on one side of the pairs."""
    return cast(rows.count(_hinge(other, own, is_other, is_listed) > 0), grad.dtype) * grad


_LISTED = RowOp("multilabel_margin_loss", promotion.int_to_long, _listed)
_MASKS = ["is_other", "is_listed"]
_HINGE_SUM = RowOp(
    "multilabel_margin_loss",
    promotion.floats,
    lambda other, own, is_other, is_listed: rows.sum(_hinge(other, own, is_other, is_listed)),
    own_dtype=_MASKS,
)
_PULL = RowOp(
    "multilabel_margin_loss_backward", promotion.floats, _pull, own_dtype=_MASKS, per_row=["grad"]
)


def _pairs(scores: Tensor, listed: Selection, is_listed: Tensor, is_other: Tensor) -> list[Tensor]:
    """Views as `[batch, listed class, other class]`, which row ops sum without laying them out."""
    others = scores.unsqueeze(1).expand(-1, listed.shape[1], -1)
    own = TAKE(scores, listed).unsqueeze(2)
    return [others, own, is_other.unsqueeze(1), is_listed.unsqueeze(2)]


def _hinges(scores: Tensor, listed: Selection, is_listed: Tensor, is_other: Tensor) -> Tensor:
    pairs = _pairs(scores, listed, is_listed, is_other)
    return _HINGE_SUM((1, 2), False, *pairs)[0] / scores.shape[1]


def _hinges_gradient(
    grad: Tensor, scores: Tensor, listed: Selection, is_listed: Tensor, is_other: Tensor
) -> Tensor:
    pairs, share = _pairs(scores, listed, is_listed, is_other), grad[:, None] / scores.shape[1]
    (of_others,), (of_own,) = (_PULL((dim,), False, *pairs, share) for dim in (1, 2))
    return PUT_ADDING.in_place(of_others, listed, -of_own)


_HINGES = Primitive("multilabel_margin_loss", _hinges, scores=_hinges_gradient)


@public
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of each target class against each other class, over the number of classes.

    A row of `target` lists its sample's classes, up to the first -1.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    check_choice(reduction, REDUCTIONS, "reduction")
    scores = _score_rows(input, "multilabel_margin_loss")
    if (target.shape or (1,)) != (input.shape or (1,)):
        raise RuntimeError(
            f"multilabel_margin_loss: inconsistent target size {target._spec} for {input._spec}"
        )
    target = paired(
        target, input._spec, "multilabel_margin_loss's target", (*range(input.ndim - 1), None)
    )
    labels = unnamed(target).reshape(scores.shape)
    if labels.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"multilabel_margin_loss: expected an int64 target, got {target._spec}")
    try:
        (counts,) = _LISTED((1,), True, labels)
    except IndexError:
        raise RuntimeError(
            f"multilabel_margin_loss: a target is out of bounds for the classes of {input._spec}"
        ) from None
    # The work follows the longest list, unless that cannot be read now.
    if counts.numel() and not (counts.is_meta or recording.current()):
        labels = labels[:, : int(every_example(counts).max())]
    is_listed = counting(labels.shape[1:], labels.device) < counts
    labels = labels.where(is_listed, labels[:, :1]).clamp_(0, scores.shape[1] - 1).long()
    listed = Selection((labels,), (1,), labels._spec.shape, (0, None))
    is_other = PUT.in_place(ones_like(scores, dtype=dtypes.bool), listed, False)
    losses = _HINGES(scores, listed, is_listed, is_other)
    losses = with_names(losses, input.names[:1]) if input.ndim == 2 else losses.squeeze(0)
    return narrowed(reduced(losses, reduction), input)
