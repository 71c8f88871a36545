"""The exercises on networks, initialisation and normalisation."""

from __future__ import annotations

import itertools
import math
from typing import Any

import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from workbench.course import exercise, require, size


def _layers(trial: int) -> tuple[Any, ...]:
    widths = [size(3, 6) for _ in range((3, 4, 2, 5, 3)[trial])]
    layers = [
        (wb.randn(m, n, requires_grad=True), wb.randn(n, requires_grad=True))
        for m, n in itertools.pairwise(widths)
    ]
    return wb.randn(size(7, 9), widths[0]), layers


def _bent_at_the_end(*given: Any) -> Any:
    return mlp.reference(*given).relu()


@exercise(
    inputs=_layers,
    atol=1e-4,
    hints=[
        "Loop over the layers, and let each one's result be the next one's `x`.",
        "`layers[:-1]` are the layers that a ReLU follows. Treat `layers[-1]` after the loop.",
    ],
    mistakes={"No ReLU follows the last layer.": _bent_at_the_end},
)
def mlp(x: wb.Tensor, layers: list[tuple[wb.Tensor, wb.Tensor]]) -> wb.Tensor:
    for W, b in layers[:-1]:
        x = F.relu(x @ W + b)
    W, b = layers[-1]
    return x @ W + b


def _fans(trial: int) -> tuple[Any, ...]:
    few, many = size(100, 150), size(400, 500)
    inputs, outputs = (few, many) if trial % 2 else (many, few)
    return inputs, outputs, (0.0, 0.5, 1.0, 0.2, 0.8)[trial]


def _spread(answer: Any, inputs: int, outputs: int, slope: float) -> None:
    weights = answer(inputs, outputs, slope)
    require(isinstance(weights, wb.Tensor), "Return a tensor.")
    shape = [inputs, outputs]
    require(list(weights.shape) == shape, f"Wrong shape: {list(weights.shape)}, not {shape}.")
    # Of 40,000 draws or more, so each margin is at least eight standard errors.
    size_now = weights.square().mean().sqrt().item()
    require(abs(weights.mean().item()) <= 0.05 * size_now, "The weights' mean should be 0.")
    factor = size_now * math.sqrt(inputs * (1 + slope**2) / 2)
    require(
        abs(factor - 1) < 0.03,
        f"With {inputs} inputs, {outputs} outputs and the slope {slope}, each layer would multiply "
        f"the signal's size by about {factor:.2f}, not by 1.",
    )
    is_varied = min(weights.std(0).mean().item(), weights.std(1).mean().item()) > 0.9 * size_now
    require(is_varied, "Draw each weight by itself, or the units are alike.")


@exercise(
    inputs=_fans,
    observe=_spread,
    forbid=["init"],
    hints=[
        "Only the activation's share changes. Half of the values keep their square. And the rest?",
        "Their squares are multiplied by slope², so the mean square is by (1 + slope²) / 2.",
        "Solve `inputs * std**2 * (1 + slope**2) / 2 == 1`, and multiply `wb.randn` by that `std`.",
    ],
)
def leaky_weights(inputs: int, outputs: int, slope: float) -> wb.Tensor:
    return math.sqrt(2 / (inputs * (1 + slope**2))) * wb.randn(inputs, outputs)


def _batches(trial: int) -> tuple[Any, ...]:
    units = size(2, 4)
    scale = 0.01 if trial == 4 else 3  # Only a small variance shows where epsilon went.
    return ([(scale * (wb.randn(size(5, 8), units) + 1)).requires_grad_() for _ in range(3)],)


def _trained_then_used(answer: Any, batches: list[wb.Tensor]) -> dict[str, wb.Tensor]:
    norm, seen = answer(batches[0].shape[1]), {}
    for number, batch in enumerate(batches, 1):
        when = f"batch {number}, in " + ("training" if number < 3 else "eval mode")
        seen[f"the output for {when}"] = norm.train(number < 3)(batch)
        for name in ("mean", "variance"):
            buffer = getattr(norm, name)
            require(
                not buffer.requires_grad,
                f"`self.{name}` holds on to the graph. Update it under `wb.no_grad()`.",
            )
            seen[f"`self.{name}` after {when}"] = buffer.clone()
    return seen


@exercise(
    inputs=_batches,
    observe=_trained_then_used,
    rtol=1e-3,
    atol=1e-4,
    forbid=["batch_norm", "BatchNorm1d"],
    hints=[
        "Choose `mean` and `variance` with `if self.training`, then standardise in one last line.",
        "A tenth of the way is `self.mean += 0.1 * (mean - self.mean)`.",
        "Put only the two updates under `wb.no_grad()`: gradients must flow through the rest.",
    ],
)
class BatchNorm(nn.Module):
    mean: wb.Tensor
    variance: wb.Tensor

    def __init__(self, units: int) -> None:
        super().__init__()
        self.register_buffer("mean", wb.zeros(units))
        self.register_buffer("variance", wb.ones(units))

    def forward(self, z: wb.Tensor) -> wb.Tensor:
        if self.training:
            mean, variance = z.mean(dim=0), z.var(dim=0, correction=0)
            with wb.no_grad():
                self.mean.add_(0.1 * (mean - self.mean))
                self.variance.add_(0.1 * (variance - self.variance))
        else:
            mean, variance = self.mean, self.variance
        return (z - mean) / (variance + 1e-5).sqrt()
