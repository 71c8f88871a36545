"""What is wrong with a result, in words: its kind, shape, dtype, values or gradient."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np

from workbench.debug.compare_tensors import Comparison, compare
from workbench.tensor import Tensor

# Wide enough for any order of float32 sums, and far narrower than a mistake.
RTOL, ATOL = 1e-4, 1e-5
MOST_SPELLED_OUT = 24
PAIR_ADVICE = "Along a dimension, `max` and `min` give a pair: take its `.values` or `.indices`."


class WrongAnswer(AssertionError):
    """Its message tells the learner what is wrong."""

    def __init__(self, message: str, comparison: Comparison | None = None) -> None:
        super().__init__(message)
        self.comparison = comparison


def require(condition: object, message: str) -> None:
    if not condition:
        raise WrongAnswer(message)


def require_close(
    actual: Any, expected: Any, what: str = "the result", rtol: float = RTOL, atol: float = ATOL
) -> None:
    """Compare tensors, numbers and other values, or sequences and dicts of them.

    A dict's keys name its values in the message.
    """
    if actual is None and expected is not None:
        raise WrongAnswer(f"Got None for {what}." + " Is a `return` missing?" * ("result" in what))
    if isinstance(expected, Mapping):
        is_alike = isinstance(actual, Mapping) and actual.keys() == expected.keys()
        require(is_alike, f"Expected {what} to be a dict with the keys {list(expected)}.")
        for key, value in expected.items():
            require_close(actual[key], value, str(key), rtol, atol)
    elif isinstance(expected, tuple | list):
        wanted = f"Expected {len(expected)} values as {what}"
        require(isinstance(actual, tuple | list), f"{wanted}, but got {describe(actual)}.")
        require(len(actual) == len(expected), f"{wanted}, but got {len(actual)}.")
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            require_close(pair[0], pair[1], f"item {index} of {what}", rtol, atol)
    elif isinstance(expected, Tensor):
        is_pair = isinstance(actual, tuple) and hasattr(actual, "indices")
        require(not is_pair, f"Expected one tensor as {what}. {PAIR_ADVICE}")
        require(isinstance(actual, Tensor), f"Expected a tensor as {what}, not {describe(actual)}.")
        _require_same_tensor(actual, expected, what, rtol, atol)
    elif isinstance(expected, Number):
        if isinstance(actual, Tensor | np.generic) and actual.ndim == 0:
            actual = actual.item()
        require(isinstance(actual, Number), f"Expected a number as {what}, not {describe(actual)}.")
        if isinstance(expected, int):
            rtol = atol = 0
        is_close = np.isclose(actual, np.asarray(expected), rtol, atol, equal_nan=True)
        require(is_close, f"Wrong value: {what} is {describe(actual)}, not {describe(expected)}.")
    else:
        is_equal = not isinstance(actual, Tensor) and actual == expected
        require(is_equal, f"Wrong value: {what} is {describe(actual)}, not {describe(expected)}.")


def _require_same_tensor(
    actual: Tensor, expected: Tensor, what: str, rtol: float, atol: float
) -> None:
    if not (expected.is_floating_point() or expected.is_complex()):
        rtol = atol = 0
    comparison = compare(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
    if comparison.mismatches is None:
        shapes = f"{list(actual.shape)}, not {list(expected.shape)}"
        raise WrongAnswer(f"Wrong shape: {what} has shape {shapes}.", comparison)
    if _family(actual) != _family(expected):
        raise WrongAnswer(f"Wrong dtype: {what} holds {_family(actual)}, not {_family(expected)}.")
    if not comparison:
        raise WrongAnswer(f"Wrong values in {what}.", comparison)


def _family(tensor: Tensor) -> str:
    """Answers may differ in precision, but not in the kind of number."""
    if tensor.is_complex():
        return "complex numbers"
    if tensor.is_floating_point():
        return "floats"
    return "booleans" if str(tensor.dtype).endswith("bool") else "integers"


def describe(value: Any) -> str:
    """A few words that are the same on every run, so no addresses."""
    if isinstance(value, Tensor):
        return f"a tensor of shape {list(value.shape)}"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, tuple | list) and len(value) <= 6:
        return f"[{', '.join(map(describe, value))}]"
    if value is None or isinstance(value, Number | str):
        return repr(value)
    return f"a value of type {type(value).__name__}"


def spelled_out(value: Any) -> str:
    """With a small tensor's values, so that the learner can work the example by hand."""
    if not isinstance(value, Tensor) or value.numel() > MOST_SPELLED_OUT:
        return describe(value)

    def written(item: Any) -> str:
        if isinstance(item, list):
            return f"[{', '.join(map(written, item))}]"
        return f"{item:.3g}" if isinstance(item, float | complex) else str(item)

    return f"{describe(value)}: {written(value.tolist())}"


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
