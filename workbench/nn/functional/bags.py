"""Looking up several vectors and combining them into one."""

from __future__ import annotations

import math

from workbench.core.dispatch import public
from workbench.nn.arguments import check_choice, expect_rank, narrowed, widened, with_names
from workbench.nn.functional.linear import embedding
from workbench.ops.composites import paired, unnamed
from workbench.ops.pointwise.conditionals import where
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import arange, ones_like, zeros
from workbench.spec import dtypes
from workbench.tensor import Tensor


def _bag_of_each_index(
    input: Tensor, offsets: Tensor | None, include_last_offset: bool
) -> tuple[Tensor, int]:
    """The bag that each index is in, and the number of bags."""
    spec = expect_rank(input, (1, 2), "embedding_bag", ValueError)
    if (offsets is None) != (spec.ndim == 2) or (offsets is not None and offsets.ndim != 1):
        raise ValueError(f"embedding_bag needs 1D offsets for 1D input and none for 2D, got {spec}")
    if offsets is None:
        return arange(spec.numel, device=spec.device) // max(spec.shape[1], 1), spec.shape[0]
    starts = [0] * len(offsets) if offsets.is_meta else offsets.tolist()
    if (
        starts != sorted(starts)
        or starts[:1] != [0] * bool(starts or include_last_offset)
        or max(starts, default=0) > spec.numel
    ):
        raise RuntimeError(
            f"embedding_bag: offsets must rise from 0 to at most {spec.numel}, got {offsets}"
        )
    marks = zeros(spec.numel + 1, dtype=dtypes.int64, device=spec.device)
    later = unnamed(offsets)[1:].long()
    bags = marks.scatter_add(0, later, ones_like(later)).cumsum(0)[:-1]
    return bags, len(starts) - include_last_offset


def _maxima(vectors: Tensor, bags: Tensor, count: int) -> Tensor:
    """The first largest value of each feature in each bag; an empty bag gives 0."""
    best = vectors.new_full((count, vectors.shape[1]), -math.inf)
    best = best.scatter_reduce(0, bags, vectors.detach(), "amax")
    none = len(vectors)  # The row of zeros that is added below.
    rows = arange(none, device=vectors.device).unsqueeze(1)
    candidates = where((vectors == best.gather(0, bags)) | vectors.isnan(), rows, none)
    first = bags.new_full(best.shape, none).scatter_reduce(0, bags, candidates, "amin")
    return cat([vectors, vectors.new_zeros(1, vectors.shape[1])]).gather(0, first)


@public
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The `"sum"`, `"mean"` or `"max"` of the rows of `weight` in each bag of indices.

    The bags are the rows of a 2-D `input`, or the pieces of a 1-D one that start at `offsets`.
    `padding_idx` is left out of every bag.
    """
    check_choice(mode, ("sum", "mean", "max"), "mode")
    rows, features = expect_rank(weight, (2,), "embedding_bag's weight", ValueError).shape
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError("embedding_bag: mode 'max' supports neither scale_grad_by_freq nor sparse")
    if per_sample_weights is not None:
        per_sample_weights = paired(per_sample_weights, input._spec, "per_sample_weights")
    if per_sample_weights is not None and per_sample_weights.shape != input.shape:
        raise ValueError(
            f"per_sample_weights {per_sample_weights._spec} must be shaped like {input._spec}"
        )
    if per_sample_weights is not None and mode != "sum":
        raise NotImplementedError(f"per_sample_weights needs mode='sum', got mode={mode!r}")
    bags, count = _bag_of_each_index(input, offsets, include_last_offset)
    indices = unnamed(input).flatten()
    vectors = unnamed(
        embedding(indices, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    )
    vectors = widened(vectors)
    if per_sample_weights is not None:
        vectors = vectors * unnamed(per_sample_weights).reshape(-1, 1)
    # Whatever is left out goes to one more bag, which is dropped at the end.
    if padding_idx is not None:
        bags = bags.masked_fill(indices == padding_idx % rows, count)
    spread = bags.unsqueeze(1).expand(-1, features)
    if mode == "mean":  # Before the sum, which might overflow.
        sizes = bags.new_zeros(count + 1).scatter_add(0, bags, ones_like(bags))
        vectors = vectors.double() / sizes[bags].unsqueeze(1)
    if mode == "max":
        result = _maxima(vectors, spread, count + 1)
    else:
        result = vectors.new_zeros(count + 1, features).scatter_add(0, spread, vectors)
    if mode == "mean":
        result = result.to(weight.dtype)
    result = narrowed(result[:count].clone(), weight, per_sample_weights)
    return with_names(result, (input.names[0] if input.ndim == 2 else None, weight.names[1]))
