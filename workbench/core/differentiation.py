"""The checks between a user's request for gradients and the backward pass."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from workbench.core.base import Tensor, alias, aligned_gradient, expect_tensor
from workbench.core.end_of_backward import run_backward
from workbench.core.engine import BackwardPass, own_handle
from workbench.core.execution import filled
from workbench.core.graph import Derivative, Leaf, Node
from workbench.core.pitfalls import check_handwritten_loss
from workbench.core.views import mark_untraceable, node_of, recording_edges
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec


def check_differentiable(spec: Spec) -> None:
    if spec.dtype.kind < Kind.FLOAT:
        raise RuntimeError(
            f"only Tensors of floating point and complex dtype can require gradients, got {spec}"
        )


def set_requires_grad(tensor: Tensor, wanted: bool) -> None:
    node = node_of(tensor)
    if node is not None and not isinstance(node, Leaf):
        if not wanted:
            raise RuntimeError(
                "you can only change requires_grad flags of leaf variables; use detach() for a "
                f"copy of this {tensor._spec} that needs no gradient"
            )
    elif wanted:
        check_differentiable(tensor._spec)
        # The same node each time, so that its hooks outlast a freeze. A leaf is nobody's view.
        tensor._node = tensor._leaf = tensor._leaf or Leaf(tensor)
        tensor._base = None
    else:
        tensor._node = None


def tracked(tensor: Tensor) -> Tensor:
    """`tensor` with a node of its own to ask for a gradient, which any that it had gets too."""
    handle = alias(tensor)
    if edges := recording_edges([tensor]):
        handle._node = Derivative("AliasBackward0", edges, tensor._spec, lambda grad: (grad,))
        mark_untraceable(handle, tensor)
    else:
        set_requires_grad(handle, True)
    return handle


def recorded_node(tensor: Tensor, action: str) -> Node:
    node = node_of(tensor)
    if node is None:
        raise RuntimeError(f"cannot {action} on a {tensor._spec} that doesn't require grad")
    return node


def checked_grad(tensor: Tensor, grad: Tensor) -> Tensor:
    """`grad` as it may be stored in `tensor.grad`."""
    expect_tensor(grad, "setting .grad", "value")
    grad = aligned_gradient(grad, tensor._spec.names)
    old, new = tensor._spec, grad._spec
    if grad is tensor or (old.shape, old.dtype, old.device) != (new.shape, new.dtype, new.device):
        raise RuntimeError(f"the gradient of a {old} must be another such tensor, got {new}")
    return grad


def warn_if_grad_is_never_kept(tensor: Tensor) -> None:
    node = tensor._node
    if node is not None and not isinstance(node, Leaf) and node.retained is None:
        warnings.warn(
            "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed. It is "
            "not populated by backward() unless you call .retain_grad() on the tensor first.",
            stacklevel=3,
        )


def as_list(tensors: Tensor | Sequence[Tensor | None] | None, count: int = 0) -> list[Tensor]:
    if tensors is None:
        return [None] * count  # type: ignore[list-item]
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)  # type: ignore[arg-type]


def roots(outputs: Sequence[Tensor], grads: Sequence[Tensor | None]) -> list[tuple[Node, Tensor]]:
    """Where a backward pass starts, and with what."""
    if len(outputs) != len(grads):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(grads)} gradients")
    result = []
    for index, (output, grad) in enumerate(zip(outputs, grads, strict=True)):
        spec, node = expect_tensor(output, "backward", "tensors"), node_of(output)
        if node is None:
            raise RuntimeError(
                f"element {index} of tensors ({spec}) does not require grad and does not have a "
                "grad_fn: it was computed under no_grad, or from nothing that requires grad"
            )
        if grad is None:
            if spec.numel != 1 or spec.dtype.is_complex:
                raise RuntimeError(
                    f"grad can be implicitly created only for real scalar outputs, got {spec}; "
                    "take its sum() or mean() first, or pass a gradient"
                )
            grad = filled(spec.with_shape(spec.shape), 1)
        expect_tensor(grad, "backward", "gradient")
        grad = aligned_gradient(grad, spec.names)
        given = grad._spec
        if (given.shape, given.dtype.is_complex) != (spec.shape, spec.dtype.is_complex):
            raise RuntimeError(f"Mismatch: gradient {index} is {given} but its output is {spec}")
        result.append((node, own_handle(grad)))
    return result


def input_nodes(inputs: Sequence[Tensor]) -> list[Node]:
    if not inputs:
        raise RuntimeError("`inputs` cannot be empty")
    for tensor in inputs:
        expect_tensor(tensor, "grad", "inputs")
    return [recorded_node(tensor, "ask for a gradient") for tensor in inputs]


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of all their leaves, or only of `inputs`.

    With `create_graph`, the backward pass is itself recorded, for higher derivatives.
    """
    outputs = as_list(tensors)
    start = roots(outputs, as_list(grad_tensors, len(outputs)))
    if len(outputs) == 1 and outputs[0]._spec.numel == 1:
        check_handwritten_loss(start[0][0])
    targets = None
    if inputs is not None:
        targets = set(input_nodes(as_list(inputs)))
        for tensor in as_list(inputs):
            tensor.retain_grad()
    retains = create_graph if retain_graph is None else retain_graph
    run_backward(BackwardPass(retains, targets).run, start, create_graph, into_grad=True)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """The gradients of `outputs` with respect to `inputs`, leaving every `.grad` as it is.

    An input that the outputs do not depend on is an error, unless `allow_unused` makes its
    gradient None or `materialize_grads` makes it zeros.
    """
    results, sources = as_list(outputs), as_list(inputs)
    start, nodes = roots(results, as_list(grad_outputs, len(results))), input_nodes(sources)
    run = BackwardPass(create_graph if retain_graph is None else retain_graph, set(nodes))
    run.run(start, create_graph, into_grad=False)
    found = []
    for index, (source, node) in enumerate(zip(sources, nodes, strict=True)):
        result = run.reached.get(node)
        if result is None and materialize_grads:
            result = source.new_zeros(source.shape, requires_grad=create_graph)
        elif result is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {index} ({source._spec}) appears to not have "
                "been used in the graph. Set allow_unused=True if this is the desired behavior."
            )
        found.append(
            result.rename(*source.names) if result is not None and source.has_names() else result
        )
    return tuple(found)  # type: ignore[arg-type]
