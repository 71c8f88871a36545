"""Packing the elements that a mask marks into a vector, and unpacking them again, on the CPU.

One pass counts the marks as it goes, so no list of positions is made. Each is the other's
derivative.
"""

from __future__ import annotations

from workbench.core.base import Operand, Tensor, allocate, restride
from workbench.core.execution import contiguous_values, execute, stored_dtype
from workbench.core.primitive import Primitive
from workbench.kernels import rows, scalar
from workbench.kernels.expression import cast, operand, where
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import dtype

# Operands 0 and 1 are the mask and the vector's last position, which bounds any mask's marks.
_MARK = cast(operand(0, dtypes.bool), dtypes.int64)
_SLOT = scalar.minimum(rows.SUM.running(_MARK) - _MARK, operand(1, dtypes.int64))


@plan_cache
def _pack_program(type: dtype) -> Program:
    """Every element is written, in order, and only a marked one moves on: there is no branch."""
    output = Output(operand(3, type), type, into=2, offset=_SLOT)
    return Program("masked_select", (dtypes.bool, dtypes.int64, type, type), (output,))


@plan_cache
def _unpack_programs(type: dtype, others: dtype) -> tuple[Program, Program]:
    """Every element is read, and then the unmarked are replaced. In one loop, that is a branch."""
    spread = Output(scalar.gather(operand(2, type), _SLOT), type)
    own = operand(1, type)
    kept = Output(
        where(operand(0, dtypes.bool), own, cast(operand(2, others), own.dtype)), type, into=1
    )
    return (
        Program("masked_scatter", (dtypes.bool, dtypes.int64, type), (spread,)),
        Program("masked_scatter", (dtypes.bool, type, others), (kept,)),
    )


def _pack(input: Tensor, mask: Tensor, count: int) -> Tensor:
    """`mask` has the shape of `input`, and marks `count` elements."""
    spec = input._spec
    # The elements after the last mark go to one spare slot.
    slots = allocate(spec.with_shape((count + 1,)))
    if count:
        operands = mask, count, restride(slots, (), ()), input
        execute(_pack_program(spec.dtype), spec.shape, *operands, reduced=tuple(range(spec.ndim)))
    return restride(slots, (count,), (1,))


def _unpack(vector: Tensor, mask: Tensor, others: Operand) -> Tensor:
    """`vector` has an element for each mark. `others`, shaped like `mask`, fills the rest."""
    spec, shape, flat = vector._spec, mask._spec.shape, ((mask._spec.numel,), (1,))
    given = stored_dtype(others._spec if isinstance(others, Tensor) else type(others))
    (spread, keep), result = _unpack_programs(spec.dtype, given), allocate(spec.with_shape(shape))
    if spec.numel:
        marks, start = (
            restride(contiguous_values(mask), *flat),
            restride(contiguous_values(vector), (), ()),
        )
        execute(
            spread, flat[0], marks, spec.numel - 1, start, restride(result, *flat), reduced=(0,)
        )
    execute(keep, shape, mask, result, others)
    return result


def packer(name: str) -> Primitive[Tensor]:
    """Packing, under the name that autograd shows for one way to ask for it."""
    return Primitive(name, _pack, input=lambda grad, mask: UNPACK(grad, mask, 0))


PACK = packer("masked_select")
UNPACK: Primitive[Tensor] = Primitive(
    "masked_scatter",
    _unpack,
    vector=lambda grad, mask, vector_spec: PACK(grad, mask, vector_spec.numel),
    others=lambda grad, mask: grad.masked_fill(mask, 0),
)
