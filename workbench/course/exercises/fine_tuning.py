"""The exercises of the lesson on fine-tuning."""

from __future__ import annotations

import copy
from collections import OrderedDict
from typing import Any

import workbench as wb
from workbench import nn
from workbench.course import exercise, require, require_close, size


def _reader(features: int) -> nn.Module:
    body = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, features))
    return nn.Sequential(OrderedDict(body=body, head=nn.Linear(features, 5)))


def _new_task(trial: int) -> tuple[Any, ...]:
    return _reader(size(6, 9)), (3, 7, 5, 2, 4)[trial]


def _judge_copy(answer: Any, model: Any, classes: int) -> None:
    before = copy.deepcopy(model)
    result = answer(model, classes)
    require(hasattr(result, "body") and hasattr(result, "head"), "Return the new model.")
    is_kept = all(each.requires_grad for each in model.parameters())
    require(result is not model and is_kept, "It changed the original. Work on a deep copy.")
    require_close(model.state_dict(), before.state_dict())
    require_close(result.body.state_dict(), before.body.state_dict())
    require(not any(p.requires_grad for p in result.body.parameters()), "The body is not frozen.")
    require(all(p.requires_grad for p in result.head.parameters()), "The head is frozen.")
    shape, wanted = list(result.head.weight.shape), [classes, before.head.in_features]
    require(shape == wanted, f"The head's weight has the shape {shape}, not {wanted}.")
    require(not wb.equal(result.head.weight, before.head.weight), "That is still the old head.")


@exercise(
    inputs=_new_task,
    observe=_judge_copy,
    hints=[
        "Start with `copy.deepcopy(model)`. A plain `copy.copy` would share the layers.",
        "`requires_grad_(False)` on a module freezes all the parameters that it has just then.",
        "Assign a new layer to `.head`. The old one's `in_features` says how wide it must be.",
    ],
)
def with_new_head(model: Any, classes: int) -> Any:
    model = copy.deepcopy(model).requires_grad_(False)
    model.head = nn.Linear(model.head.in_features, classes)
    return model


def _adapted_layer(trial: int) -> tuple[Any, ...]:
    inputs, outputs, rank = size(5, 7), size(3, 4), size(1, 2)
    return nn.Linear(inputs, outputs), wb.randn(rank, inputs), wb.randn(outputs, rank)


def _merged_weights(answer: Any, linear: nn.Linear, A: wb.Tensor, B: wb.Tensor) -> dict[str, Any]:
    before = linear.weight.detach().clone()
    result = answer(linear, A, B)
    require(type(result) is nn.Linear, "Return a plain `nn.Linear`.")
    require(wb.equal(linear.weight, before), "It changed the original. Work on a deep copy.")
    bias = None if result.bias is None else result.bias.detach()
    return {"the weight": result.weight.detach(), "the bias": bias}


@exercise(
    inputs=_adapted_layer,
    observe=_merged_weights,
    hints=[
        "`W x + b + B (A x)` is `(W + B A) x + b`.",
        "A `copy.deepcopy` of the layer has the right bias already.",
        "Add to its weight in place under `with wb.no_grad():`, as an optimizer does.",
    ],
)
def merged(linear: nn.Linear, A: wb.Tensor, B: wb.Tensor) -> nn.Linear:
    result = copy.deepcopy(linear)
    with wb.no_grad():
        result.weight.add_(B @ A)
    return result


def _two_readers(trial: int) -> tuple[Any, ...]:
    features = size(6, 9)
    return _reader(features), _reader(features)


def _pull(answer: Any, model: nn.Module, original: nn.Module) -> dict[str, Any]:
    penalty = answer(model, original)
    is_connected = isinstance(penalty, wb.Tensor) and penalty.requires_grad
    require(is_connected, "Return a tensor through which a gradient can reach `model`.")
    penalty.sum().backward()
    is_spared = all(each.grad is None for each in original.parameters())
    require(is_spared, "A gradient reaches `original`.")
    gradients = {f"the gradient of `{name}`": each.grad for name, each in model.named_parameters()}
    return {"the penalty": penalty.detach(), **gradients}


@exercise(
    inputs=_two_readers,
    observe=_pull,
    hints=[
        "`zip(model.parameters(), original.parameters())` pairs each parameter with its old self.",
        "Python's `sum` adds tensors, and keeps the graph.",
        "`detach` the old parameter, but not the new one.",
    ],
)
def drift(model: nn.Module, original: nn.Module) -> wb.Tensor:
    pairs = zip(model.parameters(), original.parameters(), strict=True)
    return wb.stack([(new - old.detach()).square().sum() for new, old in pairs]).sum()


def _change(trial: int) -> tuple[Any, ...]:
    # Sizes that lie well apart leave no doubt about which pieces are the largest.
    left, right = (wb.linalg.qr(wb.randn(size(*span), 4))[0] for span in [(4, 5), (6, 8)])
    change = left * (wb.tensor([7.0, 5, 3, 1]) + wb.rand(4)) @ right.T
    return change.T if trial % 2 else change, (2, 1, 3, 2, 4)[trial]


def _product(answer: Any, change: wb.Tensor, rank: int) -> dict[str, Any]:
    """Many pairs have the same product, and any will do."""
    result = answer(change, rank)
    require(isinstance(result, tuple | list) and len(result) == 2, "Return `A` and `B`.")
    shapes = [list(each.shape) for each in result]
    wanted = [[rank, change.shape[1]], [len(change), rank]]
    require(shapes == wanted, f"`A` and `B` have the shapes {shapes}, not {wanted}.")
    return {"`B @ A`": result[1] @ result[0]}


@exercise(
    inputs=_change,
    observe=_product,
    atol=1e-3,
    hints=[
        "The pieces come largest first. Keep the first `rank` of them.",
        "That means `U[:, :rank]`, `S[:rank]` and `Vh[:rank]`.",
        "The sizes `S` must be multiplied into one of the two matrices, and only once.",
    ],
)
def low_rank(change: wb.Tensor, rank: int) -> tuple[wb.Tensor, wb.Tensor]:
    U, S, Vh = wb.linalg.svd(change, full_matrices=False)
    return Vh[:rank], U[:, :rank] * S[:rank]
