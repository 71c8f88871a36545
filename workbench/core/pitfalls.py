"""Mistakes that autograd is well placed to notice. Nothing here reads a tensor's values."""

from __future__ import annotations

from typing import Any

from workbench.core.call_sites import CallSite, warn_user
from workbench.spec.spec import Spec


class BroadcastWarning(UserWarning):
    """A loss compares tensors of different shapes, such as `[N, 1]` and `[N]`."""


def describe_write(place: CallSite) -> str:
    """For the error that a saved value has been overwritten."""
    writers = [code.co_qualname for code in place.calls]
    layer = next((name for name in writers if name.endswith(".forward")), None)
    text = f"\n  overwritten at {place}"
    if any(name.endswith(".hooked") for name in writers):
        text += "\n  An optimizer's step changes the weights: call backward() before it, not after."
    elif layer is not None:
        text += f"\n  The write is in a {layer.removesuffix('.forward')} layer: try inplace=False."
    return text


def is_column_and_row(first: Spec, second: Spec) -> bool:
    """Whether these are `[..., N, 1]` and `[..., N]`, which broadcast to every pair."""
    column, row = (first, second) if first.ndim > second.ndim else (second, first)
    is_by_name = bool(first.names and second.names)
    return column.shape == (*row.shape, 1) and row.numel > 1 and not is_by_name


def pairing_advice(first: Spec, second: Spec) -> str:
    column, row = (first, second) if first.ndim > second.ndim else (second, first)
    return (
        f"Each of the {row.numel} predictions is compared with every target, not only its own. "
        f"Call .squeeze(-1) on the {column}, or .unsqueeze(-1) on the {row}."
    )


# A loss is a few scalars away from the root. The limit keeps the search free on long chains.
_NODES_SEARCHED = 12
_SCALINGS = ("MulBackward0", "DivBackward0")


def check_handwritten_loss(root: Any) -> None:
    """Warn if `root` is like `((prediction - target) ** 2).mean()` of a column and a row.

    Tables of all pairs have honest uses, as in kernels and distances. Those go through more ops
    before they are summed, or have gradients on both sides, so they do not match.
    """
    nodes = [root]
    for node in nodes:
        if node.spec is not None and node.spec.numel > 1:
            _check_errors(node)
        elif len(nodes) < _NODES_SEARCHED:
            nodes += filter(None, node.edges)


def _check_errors(node: Any) -> None:
    while node.name in _SCALINGS and not all(node.edges):
        node = node.edges[0] or node.edges[1]
    name, edges = node.name, node.edges
    is_product = name == "MulBackward0" and len(edges) == 2  # A sparse product has one edge.
    is_square = name == "PowBackward0" or (is_product and edges[0] is edges[1])
    if not is_square and name != "AbsBackward0":
        return
    difference = edges[0]
    if not hasattr(difference, "plan") or difference.name != "SubBackward0":
        return
    if all(difference.edges) or difference.is_checked:
        return
    first, second = difference.plan.operands[:2]
    if not (isinstance(first, Spec) and isinstance(second, Spec)):
        return
    if not is_column_and_row(first, second):
        return
    column = difference.edges[0 if first.ndim > second.ndim else 1]
    # `x[:, None] - y` asks for all pairs, and their mean distance is a statistic in its own right.
    if column.name.startswith("Unsqueeze") if column else not is_square:
        return
    warn_user(
        f"this loss subtracts {second} from {first}, which broadcasts to "
        f"{list(difference.spec.shape)}. {pairing_advice(first, second)}",
        BroadcastWarning,
    )
