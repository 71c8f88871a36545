"""Run programs on tensors, below autograd: nothing here is recorded or checked for overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from workbench.core.base import Operand, Tensor, allocate, make_tensor
from workbench.core.host import copy_array, to_array
from workbench.core.op import Routine
from workbench.kernels import recording
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.expression import cast, operand
from workbench.kernels.faults import fault_error
from workbench.kernels.flips import with_flips
from workbench.kernels.prepare import prepare_loop
from workbench.kernels.program import Output, Program
from workbench.kernels.work import OpaqueWork
from workbench.modes import listener, on_ops
from workbench.spec import dtypes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import META, device
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Shape, can_expand
from workbench.spec.spec import Spec, contiguous_spec, describe, spec_like
from workbench.spec.strides import contiguous_format, preserve_format

# All that a plan may know about an operand: a tensor's spec, or a Python number's type.
Signature: TypeAlias = Spec | type


# Every op passes through these. For a few operands, a loop is quicker than a comprehension.


def signatures(operands: Sequence[Operand]) -> tuple[Signature, ...]:
    found = []
    for each in operands:
        found.append(each._spec if isinstance(each, Tensor) else type(each))
    return tuple(found)


def launch(kernel: Launch, *operands: Operand) -> int:
    """Start a kernel, or hand it to a recorder. Returns its `Fault` bits."""
    if on_ops and recording.offer(kernel, operands):
        return 0
    words = []
    for each in operands:
        words.append(each._address if isinstance(each, Tensor) else each)
    return kernel.run(*words)


def stored_dtype(signature: Signature) -> dtype:
    """A Python number reaches a kernel at its full precision."""
    return signature.dtype if isinstance(signature, Spec) else dtypes.as_dtype(signature)


def common_device(specs: Sequence[Spec], function: str) -> device:
    if any(spec.device is not specs[0].device for spec in specs):
        raise RuntimeError(
            f"{function}: Expected all tensors to be on the same device, but got {describe(specs)}"
        )
    return specs[0].device


def _prepare(key: tuple[Program, Shape, tuple[int, ...], tuple[Signature, ...]]) -> Launch:
    program, shape, reduced, operands = key
    place = common_device([each for each in operands if isinstance(each, Spec)], program.name)
    # A kernel trusts its operands, so this is the last guard against leaving a buffer.
    stored = [*program.inputs, *(out.dtype for out in program.outputs if out.into is None)]
    for each, type in zip(operands, stored, strict=True):
        if isinstance(each, Spec) and (each.dtype is not type or not can_expand(each.shape, shape)):
            raise RuntimeError(f"{program.name}: {each} is no {type.name}{list(shape)}")
    strides = [each.strides_over(shape) if isinstance(each, Spec) else None for each in operands]
    if flipped := [i for i, x in enumerate(operands) if isinstance(x, Spec) and x.is_flipped]:
        program = with_flips(program, frozenset(flipped))
    return prepare_loop(place, program, shape, strides, reduced)


_launches: PlanTable[Launch] = PlanTable(_prepare)


def prepared(program: Program, shape: Shape, *operands: Signature) -> Launch:
    """What `run` would launch for such operands, for an op that keeps plans of its own."""
    return _launches[program, shape, (), operands]


def run(program: Program, shape: Shape, *operands: Operand, reduced: tuple[int, ...] = ()) -> int:
    """Run `program` on its inputs, then its outputs, all of which must broadcast to `shape`."""
    return launch(_launches[program, shape, reduced, signatures(operands)], *operands)


def execute(
    program: Program, shape: Shape, *operands: Operand, reduced: tuple[int, ...] = ()
) -> None:
    """`run`, raising the error for any fault."""
    given = signatures(operands)
    if status := launch(_launches[program, shape, reduced, given], *operands):
        raise fault_error(status, f"{program.name} of {describe(given)}")


@plan_cache
def _copy_program(name: str, source: dtype, target: dtype) -> Program:
    value = cast(operand(0, source), dtypes.in_registers(target))
    return Program(name, (source,), (Output(value, target),))


def _prepare_copy(key: tuple[Signature, Spec]) -> Launch:
    source, target = key
    flips = [each.dtype for each in key if isinstance(each, Spec) and each.is_flipped]
    name = "copy" if len(flips) != 1 else "conj" if flips[0].is_complex else "neg"
    program = _copy_program(name, stored_dtype(source), target.dtype)
    return _prepare((program, target.shape, (), key))


# By the source and the target, which are on one device.
copy_launches: PlanTable[Launch] = PlanTable(_prepare_copy)


def copy_values(target: Tensor, source: Operand) -> None:
    """Fill `target` from a number, or from a tensor on any device that broadcasts to it."""
    if on_ops and (entry := listener("op")):
        entry.send("op", Routine("initialize", copy_values), (target, source))
        return
    spec = target._spec
    if not isinstance(source, Tensor):
        kernel, word = copy_launches[type(source), spec], source
    elif spec.device is META:
        return
    elif source._spec.device is spec.device:
        kernel, word = copy_launches[source._spec, spec], source._address
    else:
        _copy_between_devices(target, source)
        return
    if not (on_ops and recording.offer(kernel, (source, target))):
        kernel.run(word, target._address)


def _copy_between_devices(target: Tensor, source: Tensor) -> None:
    spec, given = target._spec, source._spec
    if recording.current():
        arrival = contiguous_spec(given.shape, given.dtype, spec.device)
        copy_values(target, *record_routine("transfer", lambda x: [x], [source], [arrival]))
        return
    if on_ops:
        recording.before_access(target._storage, is_write=True)
    values = to_array(contiguous_values(source))
    is_as_stored = spec.is_contiguous and not spec.is_flipped
    if not is_as_stored or (given.dtype, given.shape) != (spec.dtype, spec.shape):
        copy_values(target, copy_array(values, spec.device))
    elif spec.numel:
        backend_for(spec.device).write(target._storage, target._address, values)


def record_routine(
    name: str,
    routine: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    specs: Sequence[Spec],
) -> tuple[Tensor, ...]:
    """Record Python code that needs its inputs' values as one step, with results like `specs`."""
    results = tuple(map(allocate, specs))
    operands: list[Any] = [routine, *inputs, *results]
    launch(_routine_launch(name, tuple(x._spec for x in inputs), tuple(specs)), *operands)
    return results


@plan_cache
def _routine_launch(name: str, inputs: tuple[Spec, ...], results: tuple[Spec, ...]) -> Launch:
    written = tuple(range(1 + len(inputs), 1 + len(inputs) + len(results)))
    return Launch(
        partial(_run_routine, inputs + results, len(inputs)), OpaqueWork(name, written, True)
    )


def _run_routine(specs: Sequence[Spec], inputs: int, routine: Any, *addresses: int) -> int:
    # The caller keeps the memory alive, so an empty storage on the right device will do.
    tensors = [
        make_tensor(backend_for(spec.device).allocator(spec.device, 0)(), address, spec)
        for spec, address in zip(specs, addresses, strict=True)
    ]
    with recording.recording_with(None):
        for target, result in zip(tensors[inputs:], routine(*tensors[:inputs]), strict=True):
            copy_values(target, result)
    return 0


def converted(tensor: Tensor, spec: Spec) -> Tensor:
    """A new tensor of this spec with the values of `tensor`."""
    result = allocate(spec)
    copy_values(result, tensor)
    return result


def duplicate(tensor: Tensor) -> Tensor:
    spec = tensor._spec
    if not spec.is_dense:
        spec = spec_like(spec, spec.dtype, spec.device, preserve_format)
    return converted(tensor, spec)


def contiguous_values(tensor: Tensor) -> Tensor:
    spec = tensor._spec
    if spec.is_contiguous and not spec.is_flipped:
        return tensor
    return converted(tensor, spec_like(spec, spec.dtype, spec.device, contiguous_format))


def filled(spec: Spec, value: dtypes.Number) -> Tensor:
    result = allocate(spec)
    copy_values(result, value)
    return result
