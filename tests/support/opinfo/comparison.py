"""Whether two results agree."""

import numpy as np
import torch

import workbench as wb
from support.opinfo.conversion import short_name, to_numpy

# Relative and absolute tolerance for each precision.
TOLERANCES = {
    "float16": (2e-3, 1e-3),
    "bfloat16": (1.6e-2, 1e-2),
    "float32": (2e-5, 1e-5),
    "float64": (1e-7, 1e-9),
}
# Against PyTorch's answer in float64, our error may be this many times PyTorch's own.
ERROR_RATIO = 8


class Mismatch(Exception):
    """We gave an answer, and it is not PyTorch's."""


def is_tensor(value):
    return isinstance(value, torch.Tensor | wb.Tensor)


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def describe(value):
    if is_tensor(value):
        return f"{short_name(value.dtype)}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(describe, value))})"
    if isinstance(value, dict):
        return ", ".join(f"{key}={describe(item)}" for key, item in value.items())
    return repr(value)


def _form(value):
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_form, value))})"
    return describe(value) if is_tensor(value) else type(value).__name__


def compare_forms(ours, theirs):
    """The nesting, dtypes and shapes."""
    if _form(ours) != _form(theirs):
        raise Mismatch(f"got {_form(ours)}, expected {_form(theirs)}")


def _errors(actual, expected, relative, absolute):
    """Each element's error in units of the tolerance. A NaN or an infinity has to match."""
    with np.errstate(all="ignore"):
        errors = abs(actual - expected) / (absolute + relative * abs(expected))
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))


def compare_values(ours, theirs, precise, *, elementwise):
    """`precise()` gives PyTorch's result in float64, and is called only to settle a doubt."""
    compare_forms(ours, theirs)
    for index, (mine, other) in enumerate(zip(leaves(ours), leaves(theirs), strict=True)):
        if not is_tensor(other):
            if mine != other and (mine == mine or other == other):
                raise Mismatch(f"got {mine!r}, expected {other!r}")
            continue
        actual, expected = to_numpy(mine), to_numpy(other)
        if expected.dtype.kind in "fc":
            relative, absolute = TOLERANCES[short_name(other.dtype.to_real())]
            if not elementwise:  # Terms cancel in a sum, leaving errors of the terms' size.
                largest = abs(expected[np.isfinite(expected)]).max(initial=0)
                absolute = max(absolute, relative / 10 * float(largest))
            errors = _errors(actual, expected, relative, absolute)
            if (errors > 1).any() and (exact := precise()) is not None:
                exact = to_numpy(leaves(exact)[index].to(other.dtype))  # It may overflow.
                if exact.shape == expected.shape:
                    allowed = _errors(expected, exact, relative, absolute)
                    allowed = np.where(np.isfinite(allowed), allowed, 0)
                    allowed = np.maximum(
                        1, ERROR_RATIO * (allowed if elementwise else allowed.max())
                    )
                    errors = np.minimum(
                        errors, _errors(actual, exact, relative, absolute) / allowed
                    )
        else:
            errors = 2 * (actual != expected)
        if (errors > 1).any():
            worst = tuple(map(int, np.unravel_index(np.argmax(errors), np.shape(errors))))
            raise Mismatch(
                f"result {index}, {describe(other)}: {np.sum(errors > 1)} elements differ; "
                f"at {worst} got {actual[worst]}, expected {expected[worst]}"
            )
