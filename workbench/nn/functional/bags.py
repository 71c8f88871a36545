"""Looking up several vectors and combining them into one."""

from __future__ import annotations

from workbench.core.dispatch import public
from workbench.core.views import recording_edges
from workbench.nn.arguments import check_choice, expect_rank, narrowed, with_names
from workbench.nn.functional.linear import embedding
from workbench.ops.composites import paired, unnamed
from workbench.ops.indexing.row_sums import ADD_ROWS, Route, max_rows
from workbench.ops.indexing.selection import PUT_ADDING, TAKE, Selection, checked_index
from workbench.ops.tensors.factories import counting, ones_like, zeros
from workbench.spec import dtypes
from workbench.tensor import Tensor


def _bag_of_each_index(
    input: Tensor, offsets: Tensor | None, include_last_offset: bool
) -> tuple[Tensor, int]:
    """The bag that each index is in, which broadcasts to `input`; and the number of bags."""
    spec = expect_rank(input, (1, 2), "embedding_bag", ValueError)
    if (offsets is None) != (spec.ndim == 2) or (offsets is not None and offsets.ndim != 1):
        raise ValueError(f"embedding_bag needs 1D offsets for 1D input and none for 2D, got {spec}")
    if offsets is None:
        return counting((spec.shape[0], 1), spec.device), spec.shape[0]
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
    bags = marks.scatter_add_(0, later, ones_like(later)).cumsum(0)[:-1]
    return bags, len(starts) - include_last_offset


def _rows_at(places: Tensor) -> Selection:
    return Selection((places,), (0,), places._spec.shape, (*[None] * (places.ndim - 1), 1))


def _counts(places: Tensor, size: int, each: int = 1) -> Tensor:
    """How often each number below `size` occurs, times `each`, but at least 1. It is a column."""
    return PUT_ADDING.in_place(places.new_zeros(size, 1), _rows_at(places), each).clamp_(min=1)


def _means(table: Tensor, route: Route, bags: Tensor) -> Tensor:
    """Terms are divided by a power of two first, which changes no digit, so their sum fits."""
    sizes = _counts(bags, route.rows + 1, route.sources.numel() // max(bags.numel(), 1)).double()
    scales = (-sizes.log2().ceil()).exp2().to(dtypes.in_registers(table.dtype).to_real())
    factors = TAKE(scales, _rows_at(bags))
    return ADD_ROWS(table, factors, route).div_((sizes * scales)[:-1].to(scales.dtype))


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
    rows = expect_rank(weight, (2,), "embedding_bag's weight", ValueError).shape[0]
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
    indices, table = unnamed(input), unnamed(weight)
    # This checks the arguments as `embedding` does, and shortens the rows that are too long.
    used = (indices[:0] if max_norm is None else indices).flatten()
    used = used.unique() if len(used) > rows and not used.is_meta else used
    embedding(used, weight, padding_idx, max_norm, norm_type)
    sources, bags = checked_index(indices, table._spec, 0, trailing=1), bags.unsqueeze(-1)
    # Whatever is left out is in one more bag, which is not computed.
    if padding_idx is not None:
        bags = bags.expand(sources.shape).masked_fill(sources == padding_idx % rows, count)
    is_whole = padding_idx is None and not include_last_offset and count
    targets = bags if is_whole else bags.masked_fill(bags == count, -1)
    if sparse and recording_edges([weight]):  # Its gradient has a row for each index in any case.
        table = embedding(
            indices.flatten(), weight, padding_idx, None, 2, scale_grad_by_freq, sparse
        )
        sources = counting(sources.shape, table.device)
    frequencies = _counts(sources, rows) if scale_grad_by_freq else None
    route = Route(sources, targets.expand(sources.shape), count, frequencies)
    if mode == "max" and count and sources.numel():
        result = max_rows(table, route)
    elif mode == "mean":
        result = _means(table, route, bags)
    elif per_sample_weights is None:
        result = ADD_ROWS(table, table.new_ones(()), route)
    else:
        result = ADD_ROWS(table, unnamed(per_sample_weights).unsqueeze(-1), route)
    result = narrowed(result, weight, per_sample_weights)
    return with_names(result, (input.names[0] if input.ndim == 2 else None, weight.names[1]))
