"""The exercises of the lesson on debugging."""

from __future__ import annotations

import warnings
from typing import Any

import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from workbench.course import exercise, require, size


def _columns(trial: int) -> tuple[Any, ...]:
    x = wb.randn(8, size(3, 5)) * wb.tensor([1.0, 1.0, 3.0, 0.5, 0.1][trial])
    # Eight copies of these have an exact mean, and so a spread of exactly 0.
    x[:, 1] = (0.0, 2.0, 0.0, -0.5, 0.0)[trial]
    return (x,)


@exercise(
    inputs=_columns,
    rtol=1e-3,
    atol=1e-3,
    hints=[
        "Run `standardise(pixels)` under `with wb.debug.find_nan():`, and read the inputs' values.",
        "A pixel that is blank in every image has the standard deviation 0, and 0 / 0 is NaN.",
        "Its numerator is 0 already, so any small positive divisor will do. Try `clamp(min=...)`.",
    ],
)
def standardise(x: wb.Tensor) -> wb.Tensor:
    return (x - x.mean(0)) / x.std(0).clamp(min=1e-6)


def _confident_scores(trial: int) -> tuple[Any, ...]:
    scores, targets = wb.randn(8), (wb.rand(8) < 0.5).float()
    scores[:4] = wb.tensor([200.0, 200, -200, -200]) if trial != 1 else scores[:4]
    targets[:4] = wb.tensor([0.0, 1, 0, 1])
    return scores.requires_grad_(), targets


@exercise(
    inputs=_confident_scores,
    forbid=["binary_cross_entropy", "binary_cross_entropy_with_logits", "BCEWithLogitsLoss"],
    hints=[
        "`sigmoid(200)` rounds to exactly 1, and then `1 - p` has lost everything. Never form `p`.",
        "`log(p)` is `-log(1 + exp(-s))`, and `1 - p` is `sigmoid(-s)`.",
        "`F.logsigmoid(s)` works out `log(p)` safely, as `log_softmax` does for more classes.",
    ],
)
def binary_loss(scores: wb.Tensor, targets: wb.Tensor) -> wb.Tensor:
    return -(targets * F.logsigmoid(scores) + (1 - targets) * F.logsigmoid(-scores)).mean()


def _regression(trial: int) -> tuple[Any, ...]:
    # With quarters and eight rows the first loss is exact, so its verdict is the same everywhere.
    features = size(2, 4)
    model = nn.Linear(features, 1)
    for parameter in model.parameters():
        parameter.data = wb.randint(-4, 5, parameter.shape) / 4
    return model, wb.randint(-4, 5, (8, features)) / 4, wb.randint(-8, 9, (8,)) / 4


def _two_steps(answer: Any, model: nn.Linear, x: wb.Tensor, targets: wb.Tensor) -> dict[str, Any]:
    optimizer, seen = wb.optim.SGD(model.parameters(), lr=0.1), {}
    for step in ("first", "second"):
        with warnings.catch_warnings():
            warnings.simplefilter("error", wb.debug.BroadcastWarning)
            loss = answer(model, optimizer, x, targets)
        require(isinstance(loss, float), "Return the loss as a Python number.")
        seen[f"the {step} loss"] = loss
        seen[f"the weights after the {step} step"] = model.weight.detach().clone()
    return seen


@exercise(
    inputs=_regression,
    observe=_two_steps,
    hints=[
        "What is the shape of `model(x) - targets`?",
        "Is the square of a mean the mean of the squares?",
        "What is in `.grad` when the second step begins?",
    ],
)
def training_step(
    model: nn.Module, optimizer: wb.optim.Optimizer, x: wb.Tensor, targets: wb.Tensor
) -> float:
    optimizer.zero_grad()
    loss = ((model(x).squeeze(1) - targets) ** 2).mean()
    loss.backward()
    optimizer.step()
    return float(loss.item())


def _patient(trial: int) -> tuple[Any, ...]:
    """Four layers in a row, an input, and the fault that the forward pass is to have."""
    layers = {name: nn.Linear(4, 4) for name in ("one", "two", "three", "four")}
    model = nn.ModuleDict(layers)
    model["one"].bias.requires_grad_(trial % 2 == 1)
    x = wb.randn(6, 4)
    x[:, 0] = 0  # A gradient that is partly zero is not idle.
    return model, x, ("cut", "dead", "forgotten", "none", "dead")[trial]


def _diagnose(answer: Any, model: nn.ModuleDict, x: wb.Tensor, fault: str) -> dict[str, Any]:
    for name, layer in model.items():
        if (name, fault) != ("three", "forgotten"):
            x = layer(x)
        if name == "two":
            x = {"cut": x.detach(), "dead": (x - 100).relu()}.get(fault, x)
    loss = x.square().mean()
    bias = model["four"].bias
    bias.grad = wb.ones(4)
    names = answer(model, loss)
    is_kept = [each.grad is None for each in model.parameters() if each is not bias]
    require(all(is_kept) and bias.grad is not None, "It changed a parameter's `.grad`.")
    require(wb.equal(bias.grad, wb.ones(4)), "It changed a parameter's `.grad`.")
    try:
        loss.backward()
    except RuntimeError:
        require(False, "It freed the graph, so `loss.backward()` now fails.")
    require(isinstance(names, list), "Return a list of names.")
    return {"the list of names": str(names)}


@exercise(
    inputs=_patient,
    observe=_diagnose,
    hints=[
        "`wb.autograd.grad(loss, parameters)` returns the gradients, and writes to no `.grad`.",
        "Give it only parameters that require a gradient. `model.named_parameters()` has names.",
        "`retain_graph=True` keeps the graph. `allow_unused=True` gives `None` if cut off.",
    ],
)
def idle_parameters(model: nn.Module, loss: wb.Tensor) -> list[str]:
    learned = {name: each for name, each in model.named_parameters() if each.requires_grad}
    gradients = wb.autograd.grad(loss, list(learned.values()), retain_graph=True, allow_unused=True)
    pairs = zip(learned, gradients, strict=True)
    return sorted(name for name, gradient in pairs if gradient is None or not gradient.any())
