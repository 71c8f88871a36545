"""The process-wide print options."""

import math
import warnings
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class PrintOptions:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


PROFILES = {
    "default": PrintOptions(),
    "short": PrintOptions(precision=2, edgeitems=2),
    "full": PrintOptions(threshold=math.inf),
}

_current = PROFILES["default"]


def current_options() -> PrintOptions:
    return _current


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print. An option left out keeps its value, except `sci_mode`.

    Args:
        precision: Digits after the decimal point (4).
        threshold: The most elements that print in full (1000).
        edgeitems: Elements kept at each end of a dimension of a larger tensor (3).
        linewidth: Characters per line (80).
        profile: "default", "short" or "full"; the other arguments override it.
        sci_mode: Scientific notation always (True), never (False) or by the values (None).
    """
    global _current
    for name, value in (("precision", precision), ("edgeitems", edgeitems)):
        # Refused now, or else every later repr would fail far from the cause.
        if value is not None and (not hasattr(value, "__index__") or value < 0):
            raise ValueError(f"{name} must be a non-negative integer, but got {value!r}")
    if profile is not None and profile not in PROFILES:
        # PyTorch ignores an unknown profile, so raising would break programs that run there.
        warnings.warn(f"unknown profile {profile!r}; choose from {list(PROFILES)}", stacklevel=2)
    base = PROFILES.get(profile or "", _current)
    _current = replace(
        base,
        precision=base.precision if precision is None else precision,
        threshold=base.threshold if threshold is None else threshold,
        edgeitems=base.edgeitems if edgeitems is None else edgeitems,
        linewidth=base.linewidth if linewidth is None else linewidth,
        sci_mode=sci_mode,
    )
