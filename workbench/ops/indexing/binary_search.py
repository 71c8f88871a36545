"""Binary search in sorted tensors."""

from __future__ import annotations

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, expect_tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import common_device, execute, filled, signatures
from workbench.core.host import expect_operand
from workbench.core.op import routine
from workbench.core.promotion import common_dtype
from workbench.kernels import scalar
from workbench.kernels.expression import operand, where
from workbench.kernels.program import Output, Program
from workbench.ops.composites import paired, paired_except
from workbench.ops.shapes.blocks import in_blocks
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import contiguous_spec

# A formula has no loops, so a kernel halves each range this many times, and is run repeatedly.
_HALVINGS = 4


@plan_cache
def _halving_program(type: dtypes.dtype, right: bool) -> Program:
    table, value = operand(0, type), operand(1, type)
    low, high, last = (operand(index, dtypes.int64) for index in (2, 3, 4))
    for _ in range(_HALVINGS):
        middle = (low + high) >> 1
        # A finished search goes on reading, and must stay inside the table.
        entry = scalar.gather(table, scalar.minimum(middle, last))
        goes_up = (low < high) & ~(entry > value if right else entry >= value)
        low, high = where(goes_up, middle + 1, low), where(goes_up, high, middle)
    outputs = (Output(low, dtypes.int64, into=2), Output(high, dtypes.int64, into=3))
    return Program("bisect", (type, type, *[dtypes.int64] * 3), outputs)


@routine("searchsorted")
def bisect(table: Tensor, values: Tensor, right: bool) -> Tensor:
    """For each value, how many entries of its row of `table` are smaller, or no larger if `right`.

    The two have one dtype. `table` is one sorted vector, or has one for each row of `values`.
    """
    table, spec = table.detach().contiguous(), values._spec
    length, steps = table._spec.shape[-1], table._spec.strides
    starts = restride(table, (*table._spec.shape[:-1], 1), (*steps[:-1], 0))
    positions = contiguous_spec(spec.shape, dtypes.int64, spec.device, spec.names)
    low, high = filled(positions, 0), filled(positions, length)
    program = _halving_program(spec.dtype, right)
    for _ in range(0, length.bit_length(), _HALVINGS):
        execute(program, spec.shape or (1,), starts, values, low, high, length - 1)
    return low


@public
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool | None = None,
    side: str | None = None,
    sorter: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Where each value goes in the sorted last dimension: before its equals, or `right` of them.

    `sorter` holds the indices that sort a sequence which is not in order.
    """
    spec = expect_tensor(sorted_sequence, "searchsorted", "sorted_sequence")
    if side not in (None, "left", "right") or (side == "left" and right):
        raise RuntimeError(f"searchsorted: cannot search with side={side!r} and right={right}")
    wanted = expect_operand(input, "searchsorted")
    type = common_dtype(signatures([sorted_sequence, wanted]))
    if not isinstance(wanted, Tensor):
        # An integer may lie outside the range of a narrow dtype.
        type = dtypes.int64 if type.kind is dtypes.Kind.INTEGER else type
        wanted = sorted_sequence.new_full((), wanted, dtype=type)
    if spec.ndim > 1:
        wanted = paired_except(wanted, spec, "searchsorted", spec.ndim - 1)
    common_device([spec, wanted._spec], "searchsorted")
    if type.is_complex:
        raise NotImplementedError(f"searchsorted: complex numbers have no order, got {spec}")
    if spec.ndim != 1 and (not spec.ndim or spec.shape[:-1] != wanted._spec.shape[:-1]):
        raise RuntimeError(
            f"searchsorted: the sequence {spec} must be a vector, or match the values "
            f"{wanted._spec} in all dimensions but the last"
        )
    table = sorted_sequence.detach()
    if sorter is not None:
        sorter = paired(sorter, spec, "searchsorted")
        if expect_tensor(sorter, "searchsorted", "sorter").shape != spec.shape:
            raise RuntimeError(f"searchsorted: the sorter {sorter._spec} does not match {spec}")
        table = table.gather(-1, sorter)
    table = table.to(type).contiguous()

    def search(values: Tensor) -> Tensor:
        found = bisect(table, values.to(type), bool(right) or side == "right")
        return found.int() if out_int32 else found

    wanted = wanted.detach()
    return mutation.deliver(
        in_blocks(search, wanted, None) if spec.ndim == 1 else search(wanted), out
    )


@public
def bucketize(
    values: Operand,
    /,
    boundaries: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """For each value, the number of its bucket between the sorted `boundaries`."""
    if expect_tensor(boundaries, "bucketize", "boundaries").ndim != 1:
        raise RuntimeError(f"bucketize: the boundaries must be a vector, got {boundaries._spec}")
    return searchsorted(boundaries, values, out_int32=out_int32, right=right, out=out)
