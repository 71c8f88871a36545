"""`autograd.grad`, which can also send a batch of gradients back through one graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.core import differentiation
from workbench.core.base import Tensor
from workbench.ops.shapes.concatenation import stack


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
    *,
    is_grads_batched: bool = False,
) -> tuple[Tensor, ...]:
    """The gradients of `outputs` with respect to `inputs`, leaving every `.grad` as it is.

    An input that the outputs do not depend on is an error, unless `allow_unused` makes its
    gradient None or `materialize_grads` makes it zeros. With `is_grads_batched`, `grad_outputs`
    and the results have one more dimension in front, and each row takes a backward pass.
    """
    options = create_graph, only_inputs, allow_unused, materialize_grads
    if not is_grads_batched:
        return differentiation.grad(outputs, inputs, grad_outputs, retain_graph, *options)
    inputs, batches = differentiation.as_list(inputs), differentiation.as_list(grad_outputs)
    if not batches or any(each is None or not each.ndim or not len(each) for each in batches):
        raise RuntimeError("is_grads_batched needs a batch of gradients for each output")
    *rows, last = zip(*batches, strict=True)
    found = [differentiation.grad(outputs, inputs, row, True, *options) for row in rows]
    found.append(differentiation.grad(outputs, inputs, last, retain_graph, *options))
    columns: Any = zip(*found, strict=True)
    return tuple(None if each[0] is None else stack(each) for each in columns)  # type: ignore[misc]
