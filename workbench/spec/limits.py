"""The range and precision of each dtype."""

from typing import Any

import numpy as np

from workbench.spec.dtypes import BEYOND_NUMPY, DTypeLike, Kind, as_dtype, dtype, get_default_dtype


def _float_facts(type: dtype) -> Any:
    if type not in BEYOND_NUMPY:
        return np.finfo(type.numpy)
    import ml_dtypes

    return ml_dtypes.finfo(type.numpy)  # type: ignore[no-untyped-call]


class finfo:
    """Facts about a floating-point dtype: `bits`, `eps`, `min`, `max`, `tiny`, `resolution`."""

    def __init__(self, type: DTypeLike | None = None) -> None:
        real = as_dtype(type or get_default_dtype()).to_real()
        if not real.is_floating_point:
            raise TypeError(f"finfo() requires a floating point type, got {real}; use iinfo")
        facts = _float_facts(real)
        self.dtype, self.bits = real.name, 8 * real.itemsize
        self.eps, self.min, self.max = float(facts.eps), float(facts.min), float(facts.max)
        self.tiny = self.smallest_normal = float(facts.smallest_normal)
        self.resolution = 10.0 ** -int(facts.precision)

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """Facts about an integer dtype: `bits`, `min`, `max`."""

    def __init__(self, type: DTypeLike) -> None:
        integer = as_dtype(type)
        if integer.kind is not Kind.INTEGER:
            raise TypeError(f"iinfo() requires an integer type, got {integer}; use finfo")
        facts = np.iinfo(integer.numpy)
        self.dtype, self.bits = integer.name, 8 * integer.itemsize
        self.min, self.max = int(facts.min), int(facts.max)

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
