"""Optimizers whose whole update of a parameter is one kernel, generated from a scalar formula.

Written with ops, Adam would walk over memory a dozen times for each parameter. Here it does once.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Iterator
from operator import attrgetter, itemgetter
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, TypeAlias

from workbench.core.base import Tensor
from workbench.core.execution import common_device, filled, launch
from workbench.core.grad_mode import enable_grad, no_grad
from workbench.core.mutation import finish_unrecorded_writes, resolved
from workbench.core.op import routine
from workbench.core.views import repeats_elements
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.expression import Expr, cast, operand, where
from workbench.kernels.prepare import prepare_loop
from workbench.kernels.program import Output, Program
from workbench.kernels.recording import Recorder, recorders
from workbench.modes import on_ops
from workbench.optim.optimizer import Closure, Group, Optimizer, Params, all_params
from workbench.spec import dtypes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import CPU
from workbench.spec.spec import Spec, any_flipped, contiguous_spec, spec_like
from workbench.spec.strides import preserve_format

# One element each of `param`, `grad` and the buffers, and the coefficients, all by name.
Values: TypeAlias = SimpleNamespace
Formula: TypeAlias = Callable[[Values], None]
Names: TypeAlias = tuple[str, ...]
# A tensor, some positions in it, and a copy of what is there, which is to be written back.
Gathered: TypeAlias = tuple[Tensor, tuple[Tensor, ...], Tensor]

# `state["step"]` is a tensor, as in PyTorch, but it is read and written without a kernel.
_COUNTER = contiguous_spec((), dtypes.float32, CPU)
_counter_at = ctypes.c_float.from_address
_update = routine("optimizer_update")(launch)
_spec_of, _address_of = attrgetter("_spec"), attrgetter("_address")
_value_of, _written_by = attrgetter("value"), itemgetter(2)


class FusedOptimizer(Optimizer):
    """A subclass gives `_update`, the `_buffers` it keeps and the `_coefficients` it reads."""

    # Assigns new values to `param` and to the buffers.
    _update: ClassVar[Formula]
    # Whether the state has a "step". Without one, every step after the first is number 2.
    _counts_steps: ClassVar[bool] = True

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if defaults.get("differentiable"):
            raise NotImplementedError("differentiable=True is not supported: write out the update")
        super().__init__(params, defaults)

    def _buffers(self, group: Group) -> Names:
        """The keys of the state that has one element for each of a parameter's."""
        raise NotImplementedError

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        """They reach the kernel as arguments, so that changing one compiles nothing."""
        raise NotImplementedError

    def _skips_unlisted(self, group: Group) -> bool:
        """Whether a step leaves alone the elements that a sparse gradient does not list."""
        refuse_sparse(self)

    def _state_dtype(self, param: Tensor) -> dtypes.dtype:
        return dtypes.in_registers(param.dtype)

    def _new_buffer(self, param: Tensor) -> Tensor:
        return filled_like(param, 0)

    def step(self, closure: Closure | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, if any, returns."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        # Everything is checked before anything is written, so a failed step changes nothing.
        recorder = recording.current()
        if recorder is not None:
            for param in all_params(self):
                recorder.before_gradient(param, is_read=True)
        work: list[Any] = []
        new_state: dict[Tensor, dict[str, Any]] = {}
        gathered: list[Gathered] = []
        for group in self.param_groups:
            self._plan_group(group, work, new_state, gathered)
        for param, entry in new_state.items():
            self.state[param].update(entry)
        if recorder is not None and recorder.is_replayed:
            work = list(self._replayable(recorder, work))
        # First, so that an interrupt leaves no write uncounted.
        finish_unrecorded_writes(itertools.chain.from_iterable(map(_written_by, work)))
        for kernel, grad, written, (_, _, coefficients), counter, grad_address in work:
            if on_ops:
                _update(kernel, grad, *written, *coefficients)
            else:
                kernel.run(grad_address, *map(_address_of, written), *coefficients)
            if counter is not None:
                counter.value += 1
        for whole, positions, part in gathered:
            whole.detach()[positions] = part
        if recorder is not None:
            recorder.end_of_step()
        return loss

    def _replayable(self, recorder: Recorder, work: list[Any]) -> Iterator[Any]:
        """The same work, with coefficients and step counts that each replay renews."""
        recorder.watch_state(self)
        for _, alike in itertools.groupby(work, key=lambda each: id(each[3])):
            entries = list(alike)
            group, step, _ = entries[0][3]
            counters = [each[4] for each in entries if each[4] is not None]
            numbers = self._renewed(recorder, group, step, counters)
            yield from ((*each[:3], (group, step, numbers), None, None) for each in entries)

    def _renewed(self, recorder: Recorder, group: Group, first: float, counters: list[Any]) -> Any:
        buffers, uncounted = self._buffers(group), itertools.chain([first], itertools.repeat(2.0))

        def advance() -> Any:
            step = counters[0].value + 1 if counters else next(uncounted)
            coefficients = self._coefficients(group, step).values()
            for counter in counters:
                counter.value = step
            return map(float, coefficients)

        def retreat() -> None:
            for counter in counters:
                counter.value -= 1

        def is_unchanged() -> bool:
            return len(set(map(_value_of, counters))) < 2 and self._buffers(group) == buffers

        recorder.require(is_unchanged, "the optimizer's options or step counts changed")
        return recorder.each_call(advance, retreat)

    def _plan_group(
        self, group: Group, work: list[Any], new_state: dict[Tensor, Any], gathered: list[Gathered]
    ) -> None:
        formula, buffers, counts_steps = (
            type(self)._update,
            self._buffers(group),
            self._counts_steps,
        )
        state, last_step, counter = self.state, None, None
        for param in group["params"]:
            grad = param._grad
            if grad is None:
                continue
            entry: Any = state.get(param)
            step = 2.0
            try:
                written = [param, *[entry[name] for name in buffers]] if buffers else [param]
                specs = (grad._spec, *map(_spec_of, written))
                is_ready = not counts_steps or (
                    (count := entry["step"])._spec is _COUNTER and count._storage.writable
                )
            except (AttributeError, KeyError, TypeError):
                is_ready = False
            if not is_ready:
                with recording.recording_with(None):  # State is made once, and not by each replay.
                    complete = self._completed(entry or {}, param, buffers)
                entry = new_state.setdefault(param, complete)
                written, step = [param, *[entry[name] for name in buffers]], 1.0
                specs = (grad._spec, *map(_spec_of, written))
            if counts_steps:
                if recorders and not (recording.current() or recording.Recorder).is_replayed:
                    recording.before_access(entry["step"]._storage, is_write=True)
                counter = _counter_at(entry["step"]._address)
                step = counter.value + 1
            if step != last_step:
                named = self._coefficients(group, step)
                launches = _launches[formula, buffers, tuple(named)]
                setting, last_step = (group, step, tuple(map(float, named.values()))), step
            for tensor in written:
                if not tensor._storage.writable:
                    raise RuntimeError(f"step: {tensor._spec} is over read-only memory")
            if grad._is_compound:
                grad, written = self._dense_parts(group, grad, written, gathered)
                specs = (grad._spec, *map(_spec_of, written))
            elif any_flipped and any(spec.is_flipped for spec in specs):
                grad, *parts = map(resolved, (grad, *written))
                gathered += [(a, (), b) for a, b in zip(written, parts, strict=True) if a is not b]
                written, specs = parts, (grad._spec, *map(_spec_of, parts))
            work.append((launches[specs], grad, written, setting, counter, grad._address))

    @no_grad()
    def _dense_parts(
        self, group: Group, grad: Any, written: list[Tensor], gathered: list[Gathered]
    ) -> tuple[Tensor, list[Tensor]]:
        """For a sparse gradient, the usual kernel runs on copies of the rows that it lists."""
        if not self._skips_unlisted(group) or not grad.sparse_dim():
            return grad.to_dense(), written
        grad = grad.to_sparse().coalesce()
        positions = tuple(grad.indices())
        parts = [whole[positions] for whole in written]
        gathered += zip(written, itertools.repeat(positions), parts)
        return grad.values(), parts

    def _completed(self, entry: dict[str, Any], param: Tensor, buffers: Names) -> dict[str, Any]:
        """A parameter's state with whatever it lacks, and its step count in the form used here."""
        complete = {}
        if self._counts_steps:
            complete["step"] = filled(_COUNTER, float(entry.get("step", 0)))
        for name in buffers:
            buffer = entry.get(name)
            if not isinstance(buffer, Tensor | None):
                raise TypeError(
                    f"step: the state {name!r} is {type(buffer).__name__}, not a Tensor"
                )
            complete[name] = self._new_buffer(param) if buffer is None else buffer
        return complete


def refuse_sparse(optimizer: Optimizer) -> NoReturn:
    raise RuntimeError(
        f"{type(optimizer).__name__} does not support sparse gradients; use SparseAdam, SGD or "
        "Adagrad, or make the embedding with sparse=False"
    )


def filled_like(param: Tensor, value: dtypes.Number) -> Tensor:
    """New state. It holds long sums of small numbers, so it is never of a half type."""
    spec = param._spec
    return filled(
        spec_like(spec, dtypes.in_registers(spec.dtype), spec.device, preserve_format), value
    )


def descent_gradient(v: Values) -> Expr:
    """The gradient of what is to be minimised, with that of the weight penalty."""
    grad: Expr = v.sign * v.grad
    return where(v.weight_decay == 0, grad, grad + v.weight_decay * v.param)


def descent_coefficients(group: Group) -> dict[str, float]:
    """What `descent_gradient` reads."""
    return {"sign": -1 if group["maximize"] else 1, "weight_decay": group["weight_decay"]}


@plan_cache
def _program(
    formula: Formula, buffers: Names, coefficients: Names, types: tuple[dtypes.dtype, ...]
) -> Program:
    tensors = ("grad", "param", *buffers)
    values = {name: operand(index, types[index]) for index, name in enumerate(tensors)}
    for index, name in enumerate(coefficients, len(tensors)):
        values[name] = cast(operand(index, dtypes.float64), dtypes.in_registers(types[0]))
    v = Values(**values)
    formula(v)
    outputs = [
        Output(getattr(v, name), types[at], into=at) for at, name in enumerate(tensors) if at
    ]
    inputs = types + (dtypes.float64,) * len(coefficients)
    return Program(formula.__name__.strip("_"), inputs, tuple(outputs))


def _prepare(
    formula: Formula, buffers: Names, coefficients: Names, specs: tuple[Spec, ...]
) -> Launch:
    param = specs[1]
    place = common_device(specs, "step")
    if param.dtype.kind < dtypes.Kind.FLOAT:
        raise RuntimeError(f"step: a parameter must be floating point or complex, got {param}")
    for name, spec in zip(("grad", "param", *buffers), specs, strict=True):
        allowed = param.dtype, dtypes.in_registers(param.dtype)
        if spec.shape != param.shape or spec.dtype not in allowed:
            raise RuntimeError(f"step: {name} is {spec}, which doesn't match its parameter {param}")
        if name != "grad" and repeats_elements(spec):
            raise RuntimeError(
                f"step: more than one element of {name}, {spec}, refers to a single memory "
                "location. Please clone() the tensor first."
            )
    shape, strides = param.shape, [spec.strides for spec in specs]
    if param.dtype.is_complex:  # The real and imaginary parts are parameters in their own right.
        shape, strides = (*shape, 2), [(*(2 * step for step in each), 1) for each in strides]
    program = _program(
        formula, buffers, coefficients, tuple(spec.dtype.to_real() for spec in specs)
    )
    return prepare_loop(place, program, shape, [*strides, *[None] * len(coefficients)])


def _launch_table(rule: tuple[Formula, Names, Names]) -> PlanTable[Launch]:
    return PlanTable(lambda specs: _prepare(*rule, specs))


_launches: PlanTable[PlanTable[Launch]] = PlanTable(_launch_table)
