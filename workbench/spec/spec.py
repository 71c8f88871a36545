"""The description of a tensor that every plan is keyed on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from workbench.spec import shapes, strides
from workbench.spec.caching import plan_cache
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype
from workbench.spec.names import Names
from workbench.spec.shapes import Shape, Size
from workbench.spec.strides import Strides, memory_format

Dim: TypeAlias = int | str
Dims: TypeAlias = Dim | Sequence[Dim] | None


class Spec:
    """Shape, strides, dtype, device and names. Immutable; build one with `make_spec`.

    Equal specs are nearly always one object, so a plan is found by identity without
    comparing tuples. Two equal objects cost only a second plan: never read `is not` as "differs".

    The memory of a *flipped* spec holds the conjugates of its values, or for a real dtype their
    negatives. That is how `x.conj()` and `x.conj().imag` are views.
    """

    __slots__ = (
        "device",
        "dtype",
        "is_contiguous",
        "is_dense",
        "is_flipped",
        "names",
        "nbytes",
        "ndim",
        "numel",
        "shape",
        "size",
        "strides",
    )

    def __init__(
        self, shape: Shape, steps: Strides, dtype: dtype, device: device, names: Names
    ) -> None:
        shapes.check_shape(shape)
        self.shape = tuple(shape)
        self.size = Size(shape)  # For users; the plain tuple is quicker to index.
        self.strides = steps
        self.dtype = dtype
        self.device = device
        self.names = names
        self.is_flipped = False
        self.ndim = len(shape)
        self.numel = math.prod(shape)
        self.nbytes = strides.span(shape, steps) * dtype.itemsize
        self.is_contiguous = strides.is_packed(shape, steps, reversed(range(self.ndim)))
        self.is_dense = self.is_contiguous or strides.is_dense(shape, steps)

    def with_layout(self, shape: Shape, steps: Strides, names: Names = None) -> Spec:
        spec = make_spec(shape, steps, self.dtype, self.device, names)
        return flipped(spec) if self.is_flipped else spec

    def with_names(self, names: Names) -> Spec:
        return self.with_layout(self.shape, self.strides, names)

    def with_shape(self, shape: Shape, names: Names = None) -> Spec:
        """A contiguous spec of the same dtype and device."""
        return contiguous_spec(shape, self.dtype, self.device, names)

    def strides_over(self, shape: Shape) -> Strides:
        """The strides of this tensor when it is broadcast to `shape`."""
        return strides.stretch(self.shape, self.strides, shape)

    def dim(self, dim: Dim) -> int:
        """The position of a dimension that is given by number or by name."""
        if type(dim) is int and -self.ndim <= dim < self.ndim:
            return dim % self.ndim
        if not isinstance(dim, str):
            return shapes.wrap_dim(dim, self.ndim)
        if self.names is None or dim not in self.names:
            raise RuntimeError(f"there is no dimension named {dim!r} in {self}")
        return self.names.index(dim)

    def dims(self, dims: Any) -> tuple[int, ...]:
        """The positions of one or several distinct dimensions, in the order given."""
        if not isinstance(dims, (tuple, list, range)):
            return (self.dim(dims),)
        found = tuple(map(self.dim, dims))
        if len(set(found)) != len(found):
            raise RuntimeError(f"a dimension appears multiple times in {list(dims)} for {self}")
        return found

    def __repr__(self) -> str:
        """The form that error messages use: `float32[batch=32, 16]`."""
        pairs = zip(self.names or (None,) * self.ndim, self.shape, strict=True)
        sizes = ", ".join(str(size) if name is None else f"{name}={size}" for name, size in pairs)
        place = "" if self.device.type == "cpu" else f" on {self.device}"
        return f"{self.dtype.name}[{sizes}]{place}"


@plan_cache
def make_spec(shape: Shape, steps: Strides, dtype: dtype, device: device, names: Names) -> Spec:
    return Spec(shape, steps, dtype, device, names)


# Empty until some spec is flipped, so that other programs' ops need not look at their operands.
any_flipped: set[bool] = set()


@plan_cache
def flipped(spec: Spec) -> Spec:
    """The same layout, flipped if `spec` is not, and the reverse."""
    fields = spec.shape, spec.strides, spec.dtype, spec.device, spec.names
    if spec.is_flipped:
        return make_spec(*fields)
    any_flipped.add(True)
    made = Spec(*fields)
    made.is_flipped = True
    return made


@plan_cache
def contiguous_spec(shape: Shape, dtype: dtype, device: device, names: Names = None) -> Spec:
    return make_spec(tuple(shape), strides.contiguous(shape), dtype, device, names)


@plan_cache
def spec_like(spec: Spec, dtype: dtype, device: device, layout: memory_format) -> Spec:
    """The spec of a new tensor with the shape and names of `spec`."""
    if layout is not strides.preserve_format:
        steps = strides.packed(spec.shape, strides.format_order(spec.ndim, layout))
    elif spec.is_dense:
        steps = spec.strides
    else:
        steps = strides.packed(spec.shape, strides.memory_order(spec.shape, [spec.strides]))
    return make_spec(spec.shape, steps, dtype, device, spec.names)


def elementwise_strides(shape: Shape, operands: Sequence[Spec], with_numbers: bool) -> Strides:
    """The strides of an elementwise result, which keeps its operands' order in memory."""
    if not with_numbers and all(spec.shape == shape for spec in operands):
        if all(spec.is_contiguous for spec in operands):
            return strides.contiguous(shape)
        if len(shape) == 4:
            order = strides.format_order(4, strides.channels_last)
            if all(strides.is_packed(shape, spec.strides, order) for spec in operands):
                return strides.packed(shape, order)
        if all(spec.is_dense and spec.strides == operands[0].strides for spec in operands):
            return operands[0].strides
    stretched = [spec.strides_over(shape) for spec in operands]
    return strides.packed(shape, strides.memory_order(shape, stretched))


def describe(operands: Sequence[object]) -> str:
    """Operands for an error message: specs as they are, and Python numbers by their type."""
    return " and ".join(
        f"a Python {each.__name__}" if isinstance(each, type) else str(each) for each in operands
    )
