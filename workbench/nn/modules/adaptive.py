"""The adaptive softmax (Grave and others, 2017), for very many classes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.nn.modules.container import ModuleList, Sequential
from workbench.nn.modules.linear import Linear
from workbench.nn.modules.module import Module
from workbench.ops.shapes.concatenation import cat
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.tensor import Tensor


class ASMoutput(NamedTuple):
    """The log-probability of each target, and the negative of their mean."""

    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax in two stages, for classes that are numbered from common to rare.

    The head chooses a class below `cutoffs[0]`, or a cluster of rarer ones. Each cluster has a
    softmax of its own, `div_value` times narrower than the last, which runs only for its targets.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(a >= b for a, b in pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must rise, between 1 and {n_classes - 1}; got {cutoffs}")
        self.in_features, self.n_classes = in_features, n_classes
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        place: dict[str, Any] = {"device": device, "dtype": dtype}
        self.head = Linear(in_features, self.head_size, head_bias, **place)
        self.tail = ModuleList()
        for number, (start, stop) in enumerate(pairwise(self.cutoffs), 1):
            width = int(in_features // div_value**number)
            narrowing = Linear(in_features, width, False, **place)
            self.tail.append(Sequential(narrowing, Linear(width, stop - start, False, **place)))

    def reset_parameters(self) -> None:
        """Draw new weights."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> ASMoutput:
        if input_.ndim not in (1, 2) or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"expected one target for each row of a 1-D or 2-D input, got {target_._spec} "
                f"for {input_._spec}"
            )
        input, target = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        if ((target < 0) | (target >= self.n_classes)).any():
            raise RuntimeError(f"Target values should be in [0, {self.n_classes - 1}]")
        in_head, in_cluster = target, input.new_zeros([len(target)])
        for number, cluster in enumerate(self.tail):
            start, stop = self.cutoffs[number], self.cutoffs[number + 1]
            rows = ((target >= start) & (target < stop)).nonzero().squeeze(1)
            if len(rows) > 0:
                found = _log_probability(cluster(input[rows]), target[rows] - start)
                in_cluster = in_cluster.index_copy(0, rows, found.to(input.dtype))
                in_head = in_head.index_fill(0, rows, self.shortlist_size + number)
        output = _log_probability(self.head(input), in_head) + in_cluster
        return ASMoutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class, `[batch, n_classes]`."""
        head = self.head(input).log_softmax(-1)
        shortlist, *clusters = head.split([self.shortlist_size, *[1] * self.n_clusters], -1)
        pairs = zip(clusters, self.tail, strict=True)
        return cat([shortlist, *(each + tail(input).log_softmax(-1) for each, tail in pairs)], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row. The clusters run only where the head prefers one."""
        best: Tensor = self.head(input).argmax(-1)
        is_rare = best >= self.shortlist_size
        if is_rare.any():
            best[is_rare] = self.log_prob(input[is_rare]).argmax(-1)
        return best


def _log_probability(scores: Tensor, target: Tensor) -> Tensor:
    return scores.log_softmax(1).gather(1, target.unsqueeze(1)).squeeze(1)
