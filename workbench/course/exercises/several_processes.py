"""The exercise of the lesson on several processes."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, require, size


def _shares(trial: int) -> tuple[Any, ...]:
    return ([wb.randn(size(1, 3) + 3 * rank) + rank for rank in range(2 + trial % 2)],)


def _on_each_rank(answer: Any, shares: list[wb.Tensor]) -> dict[str, Any]:
    """No MPI is needed: one pass collects what each rank sends, and a second hands out the sum."""
    sent: list[wb.Tensor] = []
    for values in shares:
        answer(values.clone(), lambda tensor: sent.append(tensor.clone()))
    require(len(sent) == len(shares), "Call `all_reduce` exactly once.")
    require(len({each.shape for each in sent}) == 1, "The ranks must send tensors of one shape.")
    total = wb.stack(sent).sum(0)

    def all_reduce(tensor: wb.Tensor) -> None:
        tensor.copy_(total)

    return {f"the result on rank {n}": answer(x, all_reduce) for n, x in enumerate(shares)}


@exercise(
    inputs=_shares,
    observe=_on_each_rank,
    hints=[
        "The mean is a total divided by a count, and both of those can be added up over the ranks.",
        "Put the two in one tensor. `all_reduce` changes that in place, and returns nothing.",
    ],
)
def global_mean(values: wb.Tensor, all_reduce: Any) -> wb.Tensor:
    both = wb.stack([values.sum(), wb.tensor(float(values.numel()))])
    all_reduce(both)
    return both[0] / both[1]
