"""Uniform, normal and whole random numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from workbench.core import mutation
from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public, public_partial
from workbench.core.execution import copy_values
from workbench.core.generator import Generator
from workbench.kernels import noise, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.faults import Fault
from workbench.modes import on_ops
from workbench.ops.composites import paired, with_zero_derivative
from workbench.ops.pointwise.complex_numbers import view_as_real
from workbench.ops.randomness import drawing
from workbench.ops.randomness.drawing import Source, as_it_is, bits_for, draw, fill
from workbench.ops.tensors.copies import check_fill_value
from workbench.ops.tensors.factories import blank, blank_like, finish
from workbench.spec import dtypes, shapes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import CPU, DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.kinds import layout as Layout
from workbench.spec.limits import finfo
from workbench.spec.names import NamesLike
from workbench.spec.shapes import Shape, ShapeLike
from workbench.spec.spec import Spec, contiguous_spec
from workbench.spec.strides import contiguous_format, memory_format as MemoryFormat, preserve_format


def _floats_of(tensor: Tensor, function: str) -> Tensor:
    if tensor._spec.dtype.is_floating_point:
        return tensor
    if not tensor._spec.dtype.is_complex:
        raise NotImplementedError(f"{function} is not implemented for {tensor._spec}")
    return view_as_real(tensor)


def _uniform(
    bits: Expr, type: dtypes.dtype, low: Expr, high: Expr, fma: Callable[..., Expr] = scalar.fma
) -> Expr:
    working = dtypes.in_registers(type)
    low, high = cast(low, working), cast(high, working)
    value = cast(fma(noise.fraction(bits), high - low, low), type)
    return where(value >= cast(high, type), low, value)  # Rounding may have reached the open end.


def _cpu_uniform(bits: Expr, type: dtypes.dtype, low: Expr, high: Expr) -> Expr:
    """A product of float32s is exact in float64: the same bits on any processor, and in NumPy."""

    def fma(*values: Expr) -> Expr:
        a, b, c = (cast(each, dtypes.float64) for each in values)
        return cast(a * b + c, dtypes.float32)

    return _uniform(bits, type, low, high, fma)


@plan_cache
def _uniform_way(spec: Spec) -> tuple[Source, drawing.Formula]:
    is_widened = spec.device is CPU and spec.dtype is not dtypes.float64
    return bits_for(spec.dtype), _cpu_uniform if is_widened else _uniform


@public
def uniform_(
    self: Tensor, low: float = 0.0, /, to: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers spread evenly over `[low, to)`."""
    if self._spec.is_flipped:
        return self.copy_(uniform_(self.detach().clone(), low, to, generator=generator))
    parts = _floats_of(self, "uniform_")
    (source, formula), most = _uniform_way(parts._spec), _largest(parts._spec.dtype)
    if not (-most <= low <= to <= most and to - low <= most):
        raise RuntimeError(f"uniform_ cannot fill {self._spec} from the range [{low}, {to})")
    draw(parts, source, formula, generator, float(low), float(to))
    return self


@plan_cache
def _largest(type: dtypes.dtype) -> float:
    return finfo(type).max


def _normal(z: Expr, type: dtypes.dtype, mean: Expr, std: Expr) -> Expr:
    return scalar.fma(z, cast(std, z.dtype), cast(mean, z.dtype))


@plan_cache
def _normal_way(spec: Spec) -> tuple[Source, drawing.Formula]:
    if spec.device is CPU and (spec.numel < 16 or not spec.is_contiguous):
        return drawing.NORMALS, _normal
    if spec.dtype is dtypes.float64:
        return drawing.FLOAT64_NORMALS, _normal
    return (
        drawing.FLOAT32_NORMALS if spec.dtype is dtypes.float32 else drawing.HALF_NORMALS,
        _normal,
    )


@public
def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normally distributed numbers."""
    if not std >= 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    if self._spec.is_flipped:
        return self.copy_(normal_(self.detach().clone(), mean, std, generator=generator))
    # The two parts of a complex number share its variance.
    spread = float(std) * (math.sqrt(0.5) if self._spec.dtype.is_complex else 1)
    parts = _floats_of(self, "normal_")
    source, formula = _normal_way(parts._spec)
    draw(parts, source, formula, generator, float(mean), spread)
    return self


def _bernoulli(bits: Expr, type: dtypes.dtype, p: Expr) -> Expr:
    share = noise.fraction(bits)
    return share < cast(p, share.dtype)


def _checked_bernoulli(bits: Expr, type: dtypes.dtype, p: Expr) -> Expr:
    return _bernoulli(bits, type, scalar.require((p >= 0) & (p <= 1), Fault.VALUE, p))


@public
def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, each with probability `p`, and zeros."""
    if isinstance(p, Tensor):
        chances = paired(p, self._spec, "bernoulli_")
        return draw(self, bits_for(p._spec.dtype), _checked_bernoulli, generator, chances)
    source = drawing.PAIRS if self._spec.device is CPU else drawing.WORDS
    return draw(self, source, _bernoulli, generator, _probability(p))


def _probability(p: Any) -> float:
    if not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli expects p to be in [0, 1], but got p={p}")
    return float(p)


_bernoulli_plans = drawing.plans_by_parameter(lambda p: (bits_for(p.dtype), _checked_bernoulli))


@public
def bernoulli(
    input: Tensor,
    p: float | None = None,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Ones with the probabilities in `input`, or with probability `p`, and zeros."""
    is_plain = p is None and out is None and isinstance(input, Tensor) and input._base is None
    if is_plain and not (on_ops or input._node) and (plan := _bernoulli_plans[input._spec]):
        return plan.new(generator, (input._address,))
    result = blank_like(input, None, None, contiguous_format)
    if p is None:
        fill(result, bits_for(input._spec.dtype), _checked_bernoulli, generator, (input,))
    else:
        bernoulli_(result, p, generator=generator)
    return mutation.deliver(with_zero_derivative(result, "bernoulli", [input]), out)


# From these sizes on, a range and a shuffle take two words for each number.
_WORD_RANGE, _LONG_SHUFFLE = 2**28, 2**32 // 20


def _integer(offset: Expr, type: dtypes.dtype, count: Expr, low: Expr) -> Expr:
    return low + offset


@public
def random_(
    self: Tensor, *bounds: int | None, to: int | None = None, generator: Generator | None = None
) -> Tensor:
    """Fill with whole numbers: `random_(low, to)` or `random_(to)`, which is excluded.

    Where `to` is missing or None, they go as far as the dtype holds every whole number.
    """
    given = bounds if to is None else (*bounds, to)
    low, high = (0, *given)[-2:] if given else (0, None)
    if len(given) > 2 or low is None:
        raise TypeError(f"random_() takes (to) or (low, to), got {given}")
    stop = None if high is None else operator.index(high)
    source, *span = _range(self._spec.dtype, operator.index(low), stop)
    if not given:  # Then the dtype decides, and not the size of the range.
        is_wide = self._spec.dtype.itemsize == 8
        source = drawing.PAIRS_BELOW if is_wide else drawing.WORDS_BELOW
    return draw(self, source, _integer, generator, *span)


@plan_cache
def _range(type: dtypes.dtype, low: int, high: int | None) -> tuple[Source, int, int]:
    """The source, how many numbers there are to draw from, and the first."""
    if high is None:
        high = 2 ** _EXACT_BITS.get(type, 8 * type.itemsize - 1) + type.is_floating_point
    if low >= high or type.is_complex or (type is dtypes.bool and (low < 0 or high > 2)):
        raise RuntimeError(f"cannot draw {type.name} values from the range [{low}, {high})")
    for bound in (low, high - 1):
        check_fill_value(bound, type, wraps_negative=False)
    if type.is_floating_point:
        # It cannot hold every large integer, and rounding must not lead out of the range.
        first, last = -_round_down(-low, type), _round_down(high - 1, type)
        if first > last:
            raise RuntimeError(f"{type.name} holds no whole number in the range [{low}, {high})")
        low, high = first, last + 1
    count = high - low
    source = drawing.WORDS_BELOW if count < _WORD_RANGE else drawing.PAIRS_BELOW
    return source, noise.signed(count), 0 if count == 2**64 else low


def _round_down(number: int, type: dtypes.dtype) -> int:
    lost_bits = max(number.bit_length() - _EXACT_BITS[type], 0)
    return number >> lost_bits << lost_bits


_EXACT_BITS = {
    dtypes.bool: 1,
    dtypes.uint8: 8,
    dtypes.bfloat16: 8,
    dtypes.float16: 11,
    dtypes.float32: 24,
    dtypes.float64: 53,
}


def _standard_plan(key: tuple[drawing.Formula, Spec]) -> Any:
    formula, spec = key
    way = _uniform_way if formula is _uniform else _normal_way
    return spec.dtype.is_floating_point and drawing.direct_plan(spec, *way(spec), float, float)


_standard_plans: PlanTable[Any] = PlanTable(_standard_plan)


def _standard(blank: Tensor, formula: drawing.Formula, generator: Generator | None) -> Tensor:
    """`uniform_()` or `normal_()` for a new tensor."""
    spec = blank._spec
    if not on_ops and (plan := _standard_plans[formula, spec]):
        plan.run(blank._address, generator, (0.0, 1.0))
        return blank
    if not spec.dtype.is_floating_point:
        return (uniform_ if formula is _uniform else normal_)(blank, generator=generator)
    source, formula = (_uniform_way if formula is _uniform else _normal_way)(spec)
    return fill(blank, source, formula, generator, (0.0, 1.0))


def _of_size(
    formula: drawing.Formula,
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
    generator: Generator | None = None,
) -> Tensor:
    result = blank(sizes if size is None else (size,), dtype, device, names, out)
    return finish(_standard(result, formula, generator), requires_grad, out, layout)


rand = public_partial("rand", _of_size, _uniform, "Numbers spread evenly over `[0, 1)`.")
randn = public_partial("randn", _of_size, _normal, "Numbers from the standard normal distribution.")


@public
def rand_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
    generator: Generator | None = None,
) -> Tensor:
    """`rand` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(_standard(result, _uniform, generator), requires_grad, layout=layout)


@public
def randn_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
    generator: Generator | None = None,
) -> Tensor:
    """`randn` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(_standard(result, _normal, generator), requires_grad, layout=layout)


def _index_plan(key: tuple[Shape, Source, bool]) -> drawing.Plan | None:
    """For new int64s on the CPU, which need no formula unless they are to be shifted."""
    shape, source, is_shifted = key
    spec, given = contiguous_spec(shape, dtypes.int64, CPU), [int] * 2 * source.parameters
    return drawing.direct_plan(spec, source, _integer if is_shifted else as_it_is, *given)


_index_plans: PlanTable[drawing.Plan | None] = PlanTable(_index_plan)


@public
def randint(
    low: int = 0,
    high: int | ShapeLike | None = None,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
    generator: Generator | None = None,
) -> Tensor:
    """Whole numbers from `[low, high)`: `randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        high, size = None, high
    if not isinstance(size, (tuple, list)):
        raise TypeError(f"randint(): size must be a tuple of integers, not {size!r}")
    first, stop = (0, low) if high is None else (low, shapes.integers(high)[0])
    is_plain = dtype is None and layout is None and device is None and names is None
    is_plain = is_plain and out is None and not (on_ops or requires_grad)
    for length in size:  # A float would find the plan of the int that it equals.
        is_plain = is_plain and type(length) is int
    is_plain = is_plain and type(first) is type(stop) is int and 0 <= first < stop < _WORD_RANGE
    if is_plain and (plan := _index_plans[tuple(size), drawing.WORDS_BELOW, first > 0]):
        return plan.new(generator, (stop - first, first))
    result = blank(
        (size,), dtype or (None if out is not None else dtypes.int64), device, names, out
    )
    source, count, first = _range(result._spec.dtype, operator.index(first), operator.index(stop))
    fill(result, source, _integer, generator, (count, first))
    return finish(result, requires_grad, out, layout)


@public
def randint_like(
    tensor: Tensor,
    /,
    low: int = 0,
    high: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
    generator: Generator | None = None,
) -> Tensor:
    """`randint` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(
        random_(result, *((0, low) if high is None else (low, high)), generator=generator),
        requires_grad,
        layout=layout,
    )


@public
def randperm(
    n: int,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
    generator: Generator | None = None,
) -> Tensor:
    """The numbers from 0 to `n - 1` in a random order."""
    is_plain = dtype is None and layout is None and device is None and names is None
    is_plain = is_plain and out is None and not (on_ops or requires_grad)
    if is_plain and type(n) is int and 0 < n < _LONG_SHUFFLE:
        return _index_plans[(n,), drawing.PERMUTATION, False].new(generator, ())  # type: ignore[union-attr]
    result = blank((n,), dtype or (None if out is not None else dtypes.int64), device, names, out)
    if (stored := result._spec.dtype) is not dtypes.int64:
        if n - 1 > 2 ** _EXACT_BITS.get(stored, 63):
            raise RuntimeError(f"randperm: {stored.name} cannot hold every number below {n}")
        check_fill_value(max(n - 1, 0), stored)
    source = drawing.PERMUTATION if n < _LONG_SHUFFLE else drawing.LONG_PERMUTATION
    if result._spec.device is CPU:
        fill(result, source, as_it_is, generator, ())
    else:
        keys = blank((n,), dtypes.int64, result._spec.device)
        fill(keys, source, as_it_is, generator, ())
        copy_values(result, keys.argsort())
    return finish(result, requires_grad, out, layout)
