"""Small real matrices on the CPU, for which a call to LAPACK would take longer than its work."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.core.base import Tensor, allocate
from workbench.core.execution import launch
from workbench.kernels.backend import Launch
from workbench.kernels.cpu import matrix_batches
from workbench.ops.matrices.batches import batch_shape
from workbench.spec.caching import plan_cache
from workbench.spec.devices import CPU
from workbench.spec.spec import Spec


def are_small(a: Tensor, b: Tensor | None = None) -> bool:
    """Whether `run` suits the matrices `a`, and the right-hand sides `b` if there are any."""
    spec = a._spec
    if spec.device is not CPU or spec.dtype.is_complex or not spec.numel:
        return False
    side, columns = max(spec.shape[-2:]), 1 if b is None else b._spec.shape[-1]
    if b is not None and not b._spec.numel:
        return False
    if spec.numel >= matrix_batches.LANES * spec.shape[-2] * spec.shape[-1]:
        return side <= matrix_batches.LARGEST
    return max(side, columns) <= matrix_batches.LARGEST // 2  # Most lanes would be idle.


def _as_matrices(spec: Spec, batch_dims: int) -> Spec:
    """A result that is one number or one vector for each matrix, as a column."""
    missing = batch_dims + 2 - spec.ndim
    return spec.with_layout((*spec.shape, *[1] * missing), (*spec.strides, *[0] * missing))


@plan_cache
def _plan(
    name: str, settings: tuple[bool, ...], inputs: tuple[Spec, ...], results: tuple[Spec, ...]
) -> Launch:
    # The first result has the batch of all the inputs, and any other that of `a` alone.
    first = _as_matrices(results[0], len(batch_shape(*inputs)))
    others = [_as_matrices(spec, inputs[0].ndim - 2) for spec in results[1:]]
    return matrix_batches.bind(name, settings, inputs, [first, *others])


def run(
    name: str, inputs: Sequence[Tensor], results: Sequence[Spec], *settings: bool
) -> tuple[Tensor, ...]:
    """The results of a kernel in `kernels/cpu/small_matrices.py`."""
    kernel = _plan(name, settings, tuple([each._spec for each in inputs]), tuple(results))
    outputs = tuple(map(allocate, results))
    launch(kernel, *inputs, *outputs)
    return outputs
