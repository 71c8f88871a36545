"""The bridge to LAPACK and to SciPy's FFT, the only ops that do not run on our kernels."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.core.base import Tensor, alias, allocate
from workbench.core.execution import record_routine
from workbench.core.host import copy_array, share_array, to_array
from workbench.kernels import recording
from workbench.spec.devices import CPU, META
from workbench.spec.spec import Spec

Array: TypeAlias = NDArray[Any]
Routine: TypeAlias = Callable[..., Sequence[Any]]


@functools.cache
def warn_of_round_trip() -> None:
    warnings.warn(
        "Matrix factorizations, solvers and Fourier transforms run on the CPU: each call copies "
        "its CUDA tensors to the host and its results back. This warning is shown once.",
        stacklevel=2,
    )


def on_host(
    routine: Routine, inputs: Sequence[Tensor], results: Sequence[Spec]
) -> tuple[Tensor, ...]:
    """Call `routine` on the inputs as arrays, which it must neither change nor return.

    `results` describe what it returns, so the meta device needs no call. Each is contiguous, or
    is so once its last two dimensions are swapped.
    """
    place = results[0].device
    if place is META:
        return tuple(map(allocate, results))
    if recording.current():
        name = getattr(routine, "__name__", "host routine").strip("_<>")
        return record_routine(name, lambda *x: on_host(routine, x, results), inputs, results)
    if place is not CPU:
        warn_of_round_trip()
    with np.errstate(all="ignore"):  # Overflow and NaN are values here, not events.
        arrays = routine(*map(to_array, inputs))
        return tuple(map(_as_tensor, arrays, results))


def _as_tensor(values: Any, spec: Spec) -> Tensor:
    array = np.asarray(values)
    if array.shape != spec.shape:  # The alias below would reach outside the array.
        raise RuntimeError(f"a host routine returned shape {list(array.shape)} for {spec}")
    if not array.size:
        return allocate(spec)
    packed = np.asarray(array if spec.is_contiguous else array.mT, spec.dtype.numpy, order="C")
    result = share_array(packed) if spec.device is CPU else copy_array(packed, spec.device)
    return alias(result, spec)
