"""Operations that every rank calls together. Values pass through a private copy on the host."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.core.base import Tensor, alias, expect_tensor
from workbench.core.grad_mode import no_grad
from workbench.core.host import share_array, to_array
from workbench.core.mutation import check_writable
from workbench.display.notation import labelled
from workbench.distributed.process_group import ProcessGroup, seconds, world
from workbench.spec.devices import META


class ReduceOp(enum.Enum):
    """How `all_reduce` and `reduce` combine the ranks' values."""

    SUM = "SUM"
    AVG = "AVG"
    PRODUCT = "PROD"
    MIN = "MIN"
    MAX = "MAX"
    BAND = "BAND"
    BOR = "BOR"
    BXOR = "BXOR"


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # PyTorch's name for the members' type.


_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)
_ORDERING = (ReduceOp.MIN, ReduceOp.MAX)


class Work:
    """What `async_op=True` returns. The operation has finished by then."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Return True at once."""
        return True

    def is_completed(self) -> bool:
        """Always True."""
        return True


def describe(tensor: Tensor) -> str:
    """All that ranks must agree on about a tensor. Its device and strides may differ."""
    return f"{tensor.dtype.name}[{labelled(tensor.names, tensor.shape)}]"


def check_has_values(tensor: Tensor, function: str) -> None:
    spec = expect_tensor(tensor, function, "tensor")
    if spec.device is META:
        raise RuntimeError(f"{function}: {spec} has no values to send")
    alias(tensor)  # Raises for a sparse or quantized tensor.


def _check_target(tensor: Tensor, function: str) -> None:
    check_has_values(tensor, function)
    with no_grad():
        check_writable(tensor, function)


def _check_rank(rank: int | None, name: str, ranks: ProcessGroup) -> int:
    if rank is None or not 0 <= operator.index(rank) < ranks.size():
        raise ValueError(f"{name} must be a rank from 0 to {ranks.size() - 1}, not {rank}")
    return operator.index(rank)


def _check_list(values: object, name: str, ranks: ProcessGroup) -> None:
    if not isinstance(values, list):
        raise TypeError(f"{name} must be a list, not {type(values).__name__}")
    if len(values) != ranks.size():
        raise ValueError(
            f"{name} must have one entry for each of the {ranks.size()} ranks, not {len(values)}"
        )


def _host_copy(tensor: Tensor) -> NDArray[Any]:
    return np.array(to_array(tensor), order="C")


def _write(tensor: Tensor, values: NDArray[Any]) -> None:
    with no_grad():
        tensor.copy_(share_array(values))


def _reduced(tensor: Tensor, op: ReduceOp, ranks: ProcessGroup, call: str) -> NDArray[Any]:
    """The combined values, for a `call` whose text ends where the operands go."""
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, such as ReduceOp.SUM, not {op!r}")
    dtype = tensor.dtype
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if (
        (op in _BITWISE and is_inexact)
        or (op is ReduceOp.AVG and not is_inexact)
        or (dtype.is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG))
    ):
        raise ValueError(f"{op} is not defined for {tensor._spec}")
    values = _host_copy(tensor)
    operation = "SUM" if op is ReduceOp.AVG else op.value
    if dtype.name == "bool":
        operation = {"SUM": "BOR", "MAX": "BOR", "PROD": "BAND", "MIN": "BAND"}.get(
            operation, operation
        )
        values = values.astype(np.uint8)
    elif op is ReduceOp.AVG:  # So that a sum of large values stays finite.
        values = values.astype(np.complex128 if dtype.is_complex else np.float64)
    elif dtype.itemsize < 4:
        # MPI has no half types, and some builds compare unsigned bytes as signed ones.
        values = values.astype(np.float32 if is_inexact else np.int32)
    # What MPI's MIN and MAX make of a NaN depends on the order of the ranks.
    is_nan = np.isnan(values) if is_inexact and op in _ORDERING else None

    with ranks.rendezvous(f"{call}{describe(tensor)}, {op})"):
        ranks.combine(values, operation)
        if is_nan is not None:
            is_nan = np.array(is_nan, np.uint8)
            ranks.combine(is_nan, "BOR")
            values[is_nan != 0] = np.nan
    with np.errstate(all="ignore"):
        if op is ReduceOp.AVG:
            values /= ranks.size()
        return values.astype(dtype.numpy, copy=False)


def all_reduce(
    tensor: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Replace `tensor`, on every rank, with the ranks' sum or other `op`, element by element."""
    ranks = world(group)
    _check_target(tensor, "all_reduce")
    _write(tensor, _reduced(tensor, op, ranks, "all_reduce("))
    return Work() if async_op else None


def reduce(
    tensor: Tensor,
    dst: int,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """As `all_reduce`, but only the tensor on rank `dst` changes."""
    ranks = world(group)
    dst = _check_rank(dst, "dst", ranks)
    (_check_target if dst == ranks.rank() else check_has_values)(tensor, "reduce")
    values = _reduced(tensor, op, ranks, f"reduce({dst=}, ")
    if dst == ranks.rank():
        _write(tensor, values)
    return Work() if async_op else None


def broadcast(
    tensor: Tensor, src: int, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Give `tensor`, on every rank, the values that it has on rank `src`."""
    ranks = world(group)
    src = _check_rank(src, "src", ranks)
    (check_has_values if src == ranks.rank() else _check_target)(tensor, "broadcast")
    values = _host_copy(tensor)
    with ranks.rendezvous(f"broadcast({describe(tensor)}, {src=})"):
        ranks.spread(values, src)
    if src != ranks.rank():
        _write(tensor, values)
    return Work() if async_op else None


def all_gather(
    tensor_list: list[Tensor],
    tensor: Tensor,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Copy each rank's `tensor` into its entry of `tensor_list`, on every rank.

    The ranks' tensors may differ in shape, if each entry has the shape of its rank's.
    """
    ranks = world(group)
    _check_list(tensor_list, "tensor_list", ranks)
    check_has_values(tensor, "all_gather")
    for entry in tensor_list:
        _check_target(entry, "all_gather")
        if entry.dtype is not tensor.dtype:
            raise ValueError(f"all_gather: cannot gather {tensor._spec} into {entry._spec}")
    own = tensor_list[ranks.rank()]
    if own.shape != tensor.shape or (own.has_names() and own.names != tensor.names):
        raise RuntimeError(
            f"all_gather: tensor_list[{ranks.rank()}] is {own._spec}, but this rank's tensor is "
            f"{tensor._spec}"
        )
    gathered = [np.empty(entry.shape, entry.dtype.numpy) for entry in tensor_list]
    gathered[ranks.rank()] = _host_copy(tensor)
    with ranks.rendezvous(f"all_gather([{', '.join(map(describe, tensor_list))}])"):
        for rank, values in enumerate(gathered):
            ranks.spread(values, rank)
    for entry, values in zip(tensor_list, gathered, strict=True):
        _write(entry, values)
    return Work() if async_op else None


def barrier(
    group: ProcessGroup | None = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | None = None,
) -> Work | None:
    """Wait until every rank has got here. MPI needs no `device_ids` for that."""
    with world(group).rendezvous(
        "barrier()", timeout=None if timeout is None else seconds(timeout)
    ):
        return Work() if async_op else None


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Fill `object_list` with each rank's `obj`. It is pickled, so ranks must trust each other."""
    ranks = world(group)
    _check_list(object_list, "object_list", ranks)
    object_list[:] = ranks.share_objects("all_gather_object()", obj)


def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: ProcessGroup | None = None
) -> None:
    """Give `object_list` the picklable entries that it has on rank `src` (0 by default)."""
    ranks = world(group)
    src = _check_rank(0 if src is None else src, "src", ranks)
    if not isinstance(object_list, list):
        raise TypeError(f"object_list must be a list, not {type(object_list).__name__}")
    call = f"broadcast_object_list({len(object_list)} objects, {src=})"
    (values,) = ranks.share_objects(call, object_list, src)
    if src != ranks.rank():
        object_list[:] = values
