"""Complex tensors: building them, and taking them apart."""

from __future__ import annotations

import math

from workbench.core import mutation, promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.core.views import FLIP, View
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.spec import dtypes, names as name_rules
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec, make_spec
from workbench.spec.strides import contiguous_format


def _check_parts(function: str, *parts: Operand) -> None:
    specs = [part._spec for part in parts if isinstance(part, Tensor)]
    allowed = (dtypes.float32, dtypes.float64)
    if any(spec.dtype not in allowed or spec.dtype is not specs[0].dtype for spec in specs):
        raise RuntimeError(f"{function}: expected two float32 or two float64 tensors, got {specs}")


COMPLEX = Pointwise("complex", promotion.int_to_real_float, scalar.make_complex)
POLAR = Pointwise(
    "polar",
    promotion.int_to_real_float,
    lambda size, angle: scalar.make_complex(size * scalar.cos(angle), size * scalar.sin(angle)),
)


@public
def complex(real: Operand, imag: Operand, *, out: Tensor | None = None) -> Tensor:
    """`real + 1j * imag`."""
    _check_parts("complex", real, imag)
    return COMPLEX(real, imag, out=out)


@public
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex numbers with these magnitudes and angles."""
    _check_parts("polar", abs, angle)
    return POLAR(abs, angle, out=out)


def _angle(z: Expr) -> Expr:
    if z.dtype.is_complex:
        return scalar.atan2(scalar.imag(z), scalar.real(z))
    return where(scalar.isnan(z), scalar.detach(z), cast(z < 0, z.dtype) * math.pi)


ANGLE = Pointwise("angle", promotion.int_to_float, _angle)
CONJ = Pointwise("conj", promotion.any_dtype, scalar.conj)


@public
def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The angle of each element in the complex plane, in radians."""
    return ANGLE.unary(input, out)


@public
def conj(input: Tensor) -> Tensor:
    """The complex conjugate, as a view. A real tensor is returned as it is."""
    return FLIP(input) if expect_tensor(input, "conj").dtype.is_complex else input


@public
def resolve_conj(input: Tensor) -> Tensor:
    """A copy of a view that `conj` made, and any other tensor itself."""
    return input.clone() if is_conj(input) else input


@public
def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex conjugate, as a new tensor. A real tensor is returned as it is."""
    is_complex = expect_tensor(input, "conj_physical").dtype.is_complex
    return mutation.deliver(CONJ.unary(input) if is_complex else input, out)


@public
def conj_physical_(input: Tensor) -> Tensor:
    """In-place `conj_physical`."""
    return CONJ.in_place(input) if input.dtype.is_complex else input


@public
def is_conj(input: Tensor) -> bool:
    """Whether it is a view that `conj` made."""
    return input._spec.is_flipped and input._spec.dtype.is_complex


@public
def is_neg(input: Tensor) -> bool:
    """Whether it is a view of negated values, as `x.conj().imag` is."""
    return input._spec.is_flipped and not input._spec.dtype.is_complex


@public
def resolve_neg(input: Tensor) -> Tensor:
    """A copy of a view for which `is_neg` holds, and any other tensor itself."""
    return input.clone() if is_neg(input) else input


ISREAL = Pointwise("isreal", promotion.any_dtype, lambda z: scalar.imag(z) == 0)


@public
def isreal(input: Tensor) -> Tensor:
    """Whether each element's imaginary part is 0."""
    return ISREAL.unary(input)


@plan_cache
def _as_real(spec: Spec) -> tuple[Spec, int]:
    if not spec.dtype.is_complex:
        raise RuntimeError(f"view_as_real is only supported for complex tensors, got {spec}")
    strides = (*(2 * stride for stride in spec.strides), 1)
    names = spec.names and (*spec.names, None)
    return make_spec((*spec.shape, 2), strides, spec.dtype.to_real(), spec.device, names), 0


@plan_cache
def _as_complex(spec: Spec) -> tuple[Spec, int]:
    if spec.dtype not in (dtypes.float32, dtypes.float64) or spec.shape[-1:] != (2,):
        raise RuntimeError(f"view_as_complex needs float32 or float64 pairs, [..., 2], got {spec}")
    outer = zip(spec.shape[:-1], spec.strides, strict=False)
    if spec.strides[-1] != 1 or any(stride % 2 and size > 1 for size, stride in outer):
        raise RuntimeError(
            f"view_as_complex needs adjacent pairs, but the strides are {spec.strides}"
        )
    strides = tuple(stride // 2 for stride in spec.strides[:-1])
    names = name_rules.follow(spec.names, range(spec.ndim - 1))
    return make_spec(spec.shape[:-1], strides, spec.dtype.to_complex(), spec.device, names), 0


VIEW_AS_REAL: View = View(
    "view_as_real",
    _as_real,
    lambda grad, spec: VIEW_AS_COMPLEX(grad.clone(memory_format=contiguous_format)),
)
VIEW_AS_COMPLEX: View = View(
    "view_as_complex", _as_complex, lambda grad, spec: VIEW_AS_REAL(mutation.resolved(grad))
)


@public
def view_as_real(input: Tensor) -> Tensor:
    """A view with a last dimension of size 2 that holds the real and imaginary parts."""
    return VIEW_AS_REAL(mutation.as_stored(input))


@public
def view_as_complex(input: Tensor) -> Tensor:
    """A view that reads pairs along the last dimension as complex numbers."""
    if input.storage_offset() % 2:
        raise RuntimeError("view_as_complex needs a storage offset that is divisible by 2")
    return VIEW_AS_COMPLEX(mutation.as_stored(input))


@public
def real(tensor: Tensor, /) -> Tensor:
    """A view of the real parts."""
    if not tensor._spec.dtype.is_complex:
        return tensor
    return view_as_real(conj(tensor) if tensor._spec.is_flipped else tensor).select(-1, 0)


@public
def imag(tensor: Tensor, /) -> Tensor:
    """A view of the imaginary parts."""
    if not tensor._spec.dtype.is_complex:
        raise RuntimeError(f"imag is not implemented for non-complex tensors, got {tensor._spec}")
    if tensor._spec.is_flipped:
        return FLIP(imag(conj(tensor)))
    return view_as_real(tensor).select(-1, 1)
