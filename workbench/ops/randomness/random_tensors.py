"""Random tensors, from a counter-based generator."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, allocate
from workbench.core.dispatch import public
from workbench.core.execution import (
    Signature,
    copy_values,
    duplicate,
    launch,
    prepared,
    signatures,
    stored_dtype,
)
from workbench.core.generator import Generator, default_generator
from workbench.core.op import routine
from workbench.core.primitive import Mutation
from workbench.kernels import noise, recording, scalar
from workbench.kernels.backend import Launch
from workbench.kernels.expression import Expr, cast, operand, where
from workbench.kernels.faults import Fault, fault_error
from workbench.kernels.program import Output, Program
from workbench.ops.composites import paired, with_zero_derivative
from workbench.ops.pointwise.complex_numbers import view_as_real
from workbench.ops.tensors.copies import check_fill_value, zero_gradient
from workbench.ops.tensors.factories import blank, blank_like, finish
from workbench.spec import dtypes, shapes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike, Kind
from workbench.spec.kinds import layout as Layout
from workbench.spec.limits import finfo
from workbench.spec.names import NamesLike
from workbench.spec.shapes import ShapeLike
from workbench.spec.spec import Spec, describe
from workbench.spec.strides import memory_format as MemoryFormat, preserve_format

# Takes the key, the dtype to fill and the distribution's parameters; gives an element.
Sampler = Callable[..., Expr]


@plan_cache
def _program(sampler: Sampler, type: dtypes.dtype, parameters: tuple[dtypes.dtype, ...]) -> Program:
    inputs = (dtypes.int64, *parameters)
    key, *values = (operand(index, each) for index, each in enumerate(inputs))
    return Program(
        sampler.__name__.lstrip("_"), inputs, (Output(sampler(key, type, *values), type),)
    )


def _prepare(key: tuple[Sampler, Spec, tuple[Signature, ...]]) -> tuple[Program, Spec, Launch]:
    """The program, the spec of what it writes to, and their launch."""
    sampler, spec, parameters = key
    program = _program(sampler, spec.dtype, tuple(map(stored_dtype, parameters)))
    written = spec.with_shape(spec.shape) if program.can_fail else spec
    return program, written, prepared(program, spec.shape, int, *parameters, written)


_plans: PlanTable[tuple[Program, Spec, Launch]] = PlanTable(_prepare)


@routine("draw")
def _draw(
    target: Tensor, sampler: Sampler, generator: Generator | None, parameters: Sequence[Operand]
) -> None:
    program, written, kernel = _plans[sampler, target._spec, signatures(parameters)]
    source, recorder = generator or default_generator, recording.current()
    if recorder is None:
        key = source.next_key()
    else:
        (key,) = recorder.each_call(lambda: [source.next_key()], source._take_back)
    draft = allocate(written) if program.can_fail else target
    if status := launch(kernel, key, *parameters, draft):
        raise fault_error(status, f"{program.name} of {describe(signatures(parameters))}")
    if draft is not target:
        copy_values(target, draft)


DRAW = Mutation("random", _draw, target=zero_gradient)


def draw(
    target: Tensor, sampler: Sampler, generator: Generator | None, *parameters: Operand
) -> Tensor:
    """Fill `target` with samples. Tensors among the parameters must broadcast to it."""
    safe = list(parameters)
    for index, each in enumerate(parameters):
        if not isinstance(each, Tensor):
            continue
        if not shapes.can_expand(each._spec.shape, target._spec.shape):
            raise RuntimeError(f"{each._spec} does not broadcast to {target._spec}")
        if mutation.shares_memory(each, target):
            safe[index] = duplicate(each)
    return DRAW.in_place(target, sampler, generator, safe)


def _floats_of(tensor: Tensor, function: str) -> Tensor:
    if tensor._spec.dtype.kind < Kind.FLOAT:
        raise NotImplementedError(f"{function} is not implemented for {tensor._spec}")
    return view_as_real(tensor) if tensor._spec.dtype.is_complex else tensor


def _uniform(key: Expr, type: dtypes.dtype, low: Expr, high: Expr) -> Expr:
    working = dtypes.in_registers(type)
    low, high = cast(low, working), cast(high, working)
    value = cast(low + noise.uniform(key, working) * (high - low), type)
    return where(value >= cast(high, type), low, value)  # Rounding may have reached the open end.


@public
def uniform_(
    self: Tensor, low: float = 0.0, /, to: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers spread evenly over `[low, to)`."""
    parts = _floats_of(self, "uniform_")
    if not low <= to or not max(-low, to, to - low) <= _largest(parts._spec.dtype):
        raise RuntimeError(f"uniform_ cannot fill {self._spec} from the range [{low}, {to})")
    draw(parts, _uniform, generator, float(low), float(to))
    return self


@plan_cache
def _largest(type: dtypes.dtype) -> float:
    return finfo(type).max


def _normal(key: Expr, type: dtypes.dtype, mean: Expr, std: Expr) -> Expr:
    working = dtypes.in_registers(type)
    return cast(mean, working) + cast(std, working) * noise.normal(key, working)


@public
def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normally distributed numbers."""
    if not std >= 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    # The two parts of a complex number share its variance.
    spread = float(std) * (math.sqrt(0.5) if self._spec.dtype.is_complex else 1)
    draw(_floats_of(self, "normal_"), _normal, generator, float(mean), spread)
    return self


def _bernoulli(key: Expr, type: dtypes.dtype, p: Expr) -> Expr:
    return noise.uniform(key, dtypes.float32) < cast(p, dtypes.float32)


def _checked_bernoulli(key: Expr, type: dtypes.dtype, p: Expr) -> Expr:
    return _bernoulli(key, type, scalar.require((p >= 0) & (p <= 1), Fault.VALUE, p))


@public
def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, each with probability `p`, and zeros."""
    if isinstance(p, Tensor):
        return draw(self, _checked_bernoulli, generator, paired(p, self._spec, "bernoulli_"))
    return draw(self, _bernoulli, generator, _probability(p))


def _probability(p: Any) -> float:
    if not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli expects p to be in [0, 1], but got p={p}")
    return float(p)


@public
def bernoulli(
    input: Tensor,
    p: float | None = None,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Ones with the probabilities in `input`, or with probability `p`, and zeros."""
    result = blank_like(input, None, None, preserve_format)
    bernoulli_(result, input if p is None else p, generator=generator)
    return mutation.deliver(with_zero_derivative(result, "bernoulli", [input]), out)


def _integer(key: Expr, type: dtypes.dtype, low: Expr, last: Expr) -> Expr:
    value = low + noise.below(key, last - low + 1)
    if not type.is_floating_point:
        return value
    # A float cannot hold every large integer, and rounding may have reached the open end.
    return where(cast(cast(value, type), dtypes.int64) > last, low, value)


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
    return draw(self, _integer, generator, *_range(self._spec.dtype, operator.index(low), stop))


@plan_cache
def _range(type: dtypes.dtype, low: int, high: int | None) -> tuple[int, int]:
    """The first and last number to draw from."""
    if high is None:
        high = 2 ** _EXACT_BITS.get(type, 8 * type.itemsize - 1) + type.is_floating_point
    if low >= high or type.is_complex or (type is dtypes.bool and (low < 0 or high > 2)):
        raise RuntimeError(f"cannot draw {type.name} values from the range [{low}, {high})")
    for bound in (low, high - 1):
        check_fill_value(bound, type, wraps_negative=False)
    return low, high - 1


_EXACT_BITS = {
    dtypes.bool: 1,
    dtypes.uint8: 8,
    dtypes.bfloat16: 8,
    dtypes.float16: 11,
    dtypes.float32: 24,
    dtypes.float64: 53,
}


def _standard(blank: Tensor, sampler: Sampler, generator: Generator | None) -> Tensor:
    """`uniform_()` or `normal_()` for a new tensor, which needs no checks before a write."""
    if not blank._spec.dtype.is_floating_point:
        return (uniform_ if sampler is _uniform else normal_)(blank, generator=generator)
    _draw(blank, sampler, generator, (0.0, 1.0))
    return blank


@public
def rand(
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
    """Numbers spread evenly over `[0, 1)`."""
    result = blank(sizes if size is None else (size,), dtype, device, names, out)
    return finish(_standard(result, _uniform, generator), requires_grad, out, layout)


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
def randn(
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
    """Numbers from the standard normal distribution."""
    result = blank(sizes if size is None else (size,), dtype, device, names, out)
    return finish(_standard(result, _normal, generator), requires_grad, out, layout)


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
    result = blank(
        (size,), dtype or (None if out is not None else dtypes.int64), device, names, out
    )
    bounds = _range(result._spec.dtype, operator.index(first), operator.index(stop))
    _draw(result, _integer, generator, bounds)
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
    result = blank((n,), dtype or (None if out is not None else dtypes.int64), device, names, out)
    type = result._spec.dtype
    if n - 1 > 2 ** _EXACT_BITS.get(type, 63):
        raise RuntimeError(f"randperm: {type.name} cannot hold every number below {n}")
    check_fill_value(max(n - 1, 0), type)
    keys = blank((n,), dtypes.int64, result._spec.device)
    _draw(keys, _integer, generator, _range(dtypes.int64, 0, None))
    copy_values(result, keys.argsort())
    return finish(result, requires_grad, out, layout)
