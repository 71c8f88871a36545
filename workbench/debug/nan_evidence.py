"""Looking for NaN and infinity in tensors, and describing what was found."""

from __future__ import annotations

import cmath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.core.host import to_array
from workbench.core.pytree import dense_tensors
from workbench.display.notation import labelled
from workbench.spec import shapes
from workbench.spec.devices import META
from workbench.spec.dtypes import Kind
from workbench.tensor import Tensor

Index = tuple[int, ...]
Mask = NDArray[np.bool_]


@dataclass
class Finding:
    """The first of `count` elements of `tensor` that are NaN, or that are infinite."""

    tensor: Tensor
    index: Index
    count: int

    @property
    def word(self) -> str:
        value = complex(to_array(self.tensor)[self.index])
        return "NaN" if cmath.isnan(value) else "-inf" if value.real == -cmath.inf else "inf"

    def __str__(self) -> str:
        spec = self.tensor._spec
        if not spec.ndim:
            return f"{spec}, {self.word}"
        index = labelled(self.tensor.names, self.index)
        kind = "NaN" if self.word == "NaN" else "infinite"
        return f"{spec}, {self.word} at index [{index}] ({self.count} of {spec.numel} {kind})"


def has_floats(tensor: Tensor) -> bool:
    spec = tensor._spec
    return spec.dtype.kind >= Kind.FLOAT and spec.device is not META and spec.numel > 0


def is_finite(tensor: Tensor) -> bool:
    return not has_floats(tensor) or bool(np.isfinite(to_array(tensor)).all())


def first_of(tensor: Tensor, mask: Mask) -> Finding | None:
    count = int(np.count_nonzero(mask))
    if not count:
        return None
    index = np.unravel_index(np.argmax(mask), tensor._spec.shape)
    return Finding(tensor, tuple(map(int, index)), count)


def first_bad(tensor: Tensor, *, inf: bool = True) -> Finding | None:
    """The first NaN, or if there is none, the first infinity."""
    if is_finite(tensor):
        return None
    values = to_array(tensor)
    found = first_of(tensor, np.isnan(values))
    return found or (first_of(tensor, np.isinf(values)) if inf else None)


def float_arrays(value: object) -> Iterator[NDArray[Any]]:
    """Every floating-point value in an op's arguments, whether tensor, array or number."""
    if isinstance(value, Tensor):
        yield from (to_array(each) for each in dense_tensors(value) if has_floats(each))
    elif isinstance(value, float | complex | np.ndarray | np.generic):
        array = np.asarray(value)
        if array.dtype.kind in "fc" or array.dtype.name == "bfloat16":
            yield array
    elif isinstance(value, tuple | list):
        for each in value:
            yield from float_arrays(each)
    elif hasattr(value, "__array__"):  # Such as a column of a table.
        yield from float_arrays(np.asarray(value))


def describe(value: object, index: Index = (), shape: Index | None = None) -> str:
    """An input's range, and its element that lines up with `index` in a result of `shape`."""
    if not isinstance(value, Tensor):
        return repr(value)
    spec = value._spec
    if spec.device is META or not spec.numel:
        return str(spec)
    values = to_array(value)
    if not spec.ndim:
        return f"{spec} = {_number(values[()])}"
    facts = [str(spec)]
    if shape is not None and shapes.can_expand(spec.shape, shape):
        facts.append(f"{_number(np.broadcast_to(values, shape)[index])} at that index")
    if spec.dtype.kind > Kind.BOOL and not spec.dtype.is_complex:
        finite = values[np.isfinite(values)]
        if finite.size:
            facts.append(f"from {_number(finite.min())} to {_number(finite.max())}")
    if has_floats(value):
        counts = {"NaN": np.isnan(values).sum(), "infinite": np.isinf(values).sum()}
        facts += [f"{count} {kind}" for kind, count in counts.items() if count]
    return ", ".join(facts)


def _number(value: Any) -> str:
    return f"{complex(value) if np.iscomplexobj(value) else float(value):.4g}"


def holds(test: np.ufunc, arrays: Iterable[NDArray[Any]]) -> bool:
    return any(test(array).any() for array in arrays)


_DIVISION = "The divisor is 0 or tiny. Add a small epsilon to it, or clamp it."
_LOGARITHM = "A logarithm needs a positive input: clamp it, or use log_softmax or logsigmoid."
_ALL_MASKED = "A row that is all -inf, as when every key is masked, has no softmax."
_SPREAD = "The spread of fewer than two values is undefined. Try correction=0."
_HINTS = {
    "exp": "exp overflows above about 88 in float32, and 11 in float16. Subtract the maximum "
    "first, or use softmax, log_softmax or logsumexp.",
    **dict.fromkeys(["log", "log2", "log10"], _LOGARITHM),
    **dict.fromkeys(["div", "divide", "true_divide", "reciprocal", "rsqrt"], _DIVISION),
    **dict.fromkeys(["softmax", "log_softmax", "multi_head_attention_forward"], _ALL_MASKED),
    **dict.fromkeys(["std", "var"], _SPREAD),
    **dict.fromkeys(["acos", "asin"], "The input must be within [-1, 1]: clamp it."),
    **dict.fromkeys(["half", "to"], "The values are too large for the new dtype."),
    "sqrt": "The input is negative, perhaps by rounding: clamp it.",
    "pow": "A negative base has no fractional power, 0 has no negative one, and powers overflow.",
    "mean": "The mean of no elements is NaN. Is a selection empty?",
    "mul": "0 times infinity is NaN. Build a mask with masked_fill or where, not by multiplying.",
}
_STEEP = "The slope is infinite at 0. Add a small epsilon first, as in sqrt(x + 1e-8)."
_BACKWARD_HINTS = {
    **dict.fromkeys(["sqrt", "pow", "log"], _STEEP),
    **dict.fromkeys(["acos", "asin"], "The slope is infinite at -1 and 1: clamp inside them."),
    "div": _DIVISION,
}


def hint_for(op: str, phase: str, word: str) -> str | None:
    """The usual reason why this op gives a NaN or an infinity."""
    op = op.rstrip("_")
    if op in ("mul", "mean") and word != "NaN":
        return None
    return (_BACKWARD_HINTS if phase == "backward" else _HINTS).get(op)
