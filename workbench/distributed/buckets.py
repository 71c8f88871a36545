"""Many tensors in few messages: each message has a cost of its own, however short it is."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from workbench.core.execution import copy_values
from workbench.core.grad_mode import no_grad
from workbench.core.host import share_array, to_array
from workbench.core.mutation import check_writable, finish_write
from workbench.distributed.process_group import ProcessGroup
from workbench.kernels import recording
from workbench.ops.tensors.factories import empty, empty_like
from workbench.spec import dtypes
from workbench.spec.spec import Spec
from workbench.tensor import Tensor


def packed(sizes: Sequence[int], limit: int) -> Iterator[slice]:
    """Runs of neighbours whose sizes sum to at most `limit`. One that is larger goes alone."""
    first = total = 0
    for index, size in enumerate(sizes):
        if index > first and total + size > limit:
            yield slice(first, index)
            first, total = index, 0
        total += size
    if sizes:
        yield slice(first, len(sizes))


@lru_cache(maxsize=64)
def summary(specs: tuple[Spec, ...]) -> str:
    """A short text that differs if the dtypes or the shapes do."""
    layout = repr([(spec.dtype.name, tuple(spec.shape)) for spec in specs])
    return f"{len(specs)} tensors, layout {zlib.crc32(layout.encode()):08x}"


def copy_from_first_rank(
    tensors: Sequence[Tensor], ranks: ProcessGroup, call: str, limit: int
) -> None:
    """Broadcast from rank 0. A tensor that is equal already is not written to, so that a graph
    which has saved it, such as a mask, can still go backward."""
    specs = tuple(tensor._spec for tensor in tensors)
    with ranks.rendezvous(f"{call} ({summary(specs)})"), no_grad():
        for run in packed([spec.numel * spec.dtype.itemsize for spec in specs], limit):
            _copy_bucket(tensors[run], ranks)


def _copy_bucket(tensors: Sequence[Tensor], ranks: ProcessGroup) -> None:
    mine = [to_array(tensor).tobytes() for tensor in tensors]
    bucket = bytearray().join(mine)
    ranks.spread(np.frombuffer(bucket, np.uint8), 0)
    if ranks.rank() == 0:
        return
    end = 0
    for tensor, old in zip(tensors, mine, strict=True):
        start, end = end, end + len(old)
        if (new := bucket[start:end]) != old:
            values = np.frombuffer(new, tensor.dtype.numpy).reshape(tensor.shape)
            tensor.copy_(share_array(values))


class GradientBucket:
    """One flat block on the host, with room for the gradients of several parameters."""

    def __init__(self, indices: Sequence[int], specs: Sequence[Spec], dtype: dtypes.dtype) -> None:
        self.indices = indices
        sizes = [specs[index].numel for index in indices]
        self.flat = empty(sum(sizes), dtype=dtype, device="cpu")
        parts = zip(self.flat.split(sizes), indices, strict=True)
        self.slots = [part.view(specs[index].shape).detach() for part, index in parts]

    def average(self, parameters: Sequence[Tensor], ranks: ProcessGroup) -> None:
        """Replace each gradient with its mean over the ranks. A missing one counts as zeros."""
        members = [parameters[index] for index in self.indices]
        grads = [parameter.grad for parameter in members]
        for grad, slot in zip(grads, self.slots, strict=True):
            copy_values(slot, 0 if grad is None else grad)
        # Dividing first keeps a sum of large gradients finite.
        self.flat.div_(ranks.size())
        recording.before_access(self.flat._storage, is_write=True)
        ranks.combine(to_array(self.flat), "SUM")
        for parameter, grad, slot in zip(members, grads, self.slots, strict=True):
            if grad is None:
                grad = parameter.grad = empty_like(parameter)
            check_writable(grad, "DistributedDataParallel")
            copy_values(grad, slot)
            finish_write(grad, None)


def gradient_buckets(
    specs: Sequence[Spec], indices: Sequence[int], limit: int
) -> list[GradientBucket]:
    """Buckets of one dtype each, for the parameters at `indices`. MPI has no half types."""
    by_dtype: dict[dtypes.dtype, list[int]] = {}
    for index in indices:
        by_dtype.setdefault(dtypes.promote_types(specs[index].dtype, dtypes.float32), []).append(
            index
        )
    return [
        GradientBucket(members[run], specs, dtype)
        for dtype, members in by_dtype.items()
        for run in packed([specs[index].numel * dtype.itemsize for index in members], limit)
    ]
