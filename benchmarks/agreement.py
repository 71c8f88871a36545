"""Checks that two libraries computed the same thing, so that their times are comparable."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.context import Tensor
from benchmarks.workloads import Workload

RESULT_TOLERANCE = 2e-5
HALF_TOLERANCE = 3e-2
LOSS_TOLERANCE = 1e-3
# Rounding can tip a ReLU or a maximum the other way, which visibly moves the gradients.
GRADIENT_TOLERANCE = 1e-2
# Some gradients, such as that of a bias ahead of a batch norm, are zero but for rounding.
GRADIENT_FLOOR = 1e-5
CHECKED_STEPS = 5
MOST_ELEMENTS = 8_000_000


@dataclass(frozen=True)
class Observation:
    """Computed values, and the root-mean-square error allowed in them."""

    shape: tuple[int, ...]
    values: NDArray[np.float32]
    relative_tolerance: float
    absolute_tolerance: float


def observe(workload: Workload, first_result: Tensor) -> dict[str, Observation]:
    """What to compare, for a workload that has run exactly once."""
    if workload.model is None:
        is_half = str(getattr(first_result, "dtype", "")).endswith("float16")
        result = first_result.float() if is_half else first_result
        return {"result": _record(result, HALF_TOLERANCE if is_half else RESULT_TOLERANCE)}
    observations = {"first loss": _record(first_result, RESULT_TOLERANCE)}
    for name, parameter in workload.model.named_parameters():
        observations[f"{name}.grad"] = _record(parameter.grad, GRADIENT_TOLERANCE, GRADIENT_FLOOR)
    # Later losses check the optimizer. Weights cannot: Adam turns rounding noise into full steps.
    for step in range(2, CHECKED_STEPS + 1):
        observations[f"loss {step}"] = _record(workload.run(), LOSS_TOLERANCE)
    return observations


def mismatches(actual: dict[str, Observation], expected: dict[str, Observation]) -> list[str]:
    """One line for each observation that differs by more than its tolerance."""
    if actual.keys() != expected.keys():
        return [f"only one library has {sorted(actual.keys() ^ expected.keys())}"]
    lines = []
    for name, wanted in expected.items():
        found = actual[name]
        if (found.shape, found.values.dtype) != (wanted.shape, wanted.values.dtype):
            lines.append(
                f"{name} is {found.values.dtype} {found.shape}, "
                f"not {wanted.values.dtype} {wanted.shape}"
            )
            continue
        error = _root_mean_square(found.values - wanted.values)
        magnitude = _root_mean_square(wanted.values)
        allowed = wanted.absolute_tolerance + wanted.relative_tolerance * magnitude
        # Negated so that NaN counts as a mismatch.
        if not error <= allowed:
            lines.append(f"{name} is off by {error:.2g}, where {allowed:.2g} is allowed")
    return lines


def _record(tensor: Tensor, relative: float, absolute: float = 0.0) -> Observation:
    array = tensor.detach().cpu().numpy()
    # An odd stride reaches every column of a row whose length is a power of two.
    stride = (array.size // MOST_ELEMENTS) | 1
    return Observation(array.shape, array.reshape(-1)[::stride].copy(), relative, absolute)


def _root_mean_square(values: NDArray[np.float32]) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
