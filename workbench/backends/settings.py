"""Requests about precision and repeatability, which workbench's kernels mostly meet anyway."""

from __future__ import annotations

import warnings

from workbench import cuda

_precision = "highest"
_is_deterministic = _only_warns = False


def set_float32_matmul_precision(precision: str) -> None:
    """Permit less precise float32 products. They keep their full precision all the same."""
    global _precision
    if precision not in ("highest", "high", "medium"):
        warnings.warn(f"{precision!r} is not 'highest', 'high' or 'medium'", stacklevel=2)
    else:
        _precision = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _precision


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """CPU results are always repeatable. With a GPU this raises, or with `warn_only` warns."""
    global _is_deterministic, _only_warns
    if mode and cuda.is_available():
        cause = "on a GPU, scatters and the gradients of indexing add in no fixed order"
        if not warn_only:
            raise NotImplementedError(f"{cause}. Pass warn_only=True; CPU results are repeatable")
        warnings.warn(cause, stacklevel=2)
    _is_deterministic, _only_warns = mode, warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _is_deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return _only_warns
