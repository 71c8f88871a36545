"""Run one recurrent layer along a batch of sequences of one length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.core.base import Tensor, allocate, restride
from workbench.core.execution import contiguous_values, copy_values, duplicate
from workbench.core.fused import Fused, run_fused
from workbench.kernels.cpu import recurrence as kernels
from workbench.kernels.cpu.arrangement import widest_tile
from workbench.nn import functional as F
from workbench.nn.modules.cells import CELLS, STEPS, State, overridable
from workbench.ops.linear.matrix_products import adjoint_product
from workbench.ops.shapes.concatenation import stack
from workbench.spec import dtypes
from workbench.spec.devices import CPU

# Copying the weights into the order that suits the kernel pays from this many steps on.
_FEWEST_STEPS = 4


def _step_by_step(
    from_input: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any
) -> list[Tensor]:
    *state, projection, mode, is_reversed = rest
    outputs, order = [], -1 if is_reversed else 1
    for each in from_input.unbind()[::order]:
        state = list(STEPS[mode](each, F.linear(state[0], weight, bias), state))
        if projection is not None:
            state[0] = F.linear(state[0], projection)
        outputs.append(state[0])
    return [stack(outputs[::order]), *state]


def _over_time(like: Tensor, steps: int, is_kept: bool) -> Tensor:
    """Room for a value at each step. Unless they are kept, each overwrites the last."""
    room = allocate(like._spec.with_shape((steps if is_kept else 1, *like._spec.shape[-2:])))
    spec = room._spec
    return room if is_kept else restride(room, (steps, *spec.shape[1:]), (0, *spec.strides[1:]))


def _in_panels(matrix: Tensor) -> Tensor:
    """A copy `[panel, row, column]`, in which a tile finds all that it needs side by side."""
    columns, width = matrix.shape[1], widest_tile(matrix.dtype)
    width = columns if columns % width else width
    return contiguous_values(matrix.unflatten(1, (-1, width)).transpose(0, 1))


def _run(maker: Any, settings: Sequence[Any], weight: Tensor, *groups: Sequence[Tensor]) -> None:
    specs = [tuple([each._spec for each in group]) for group in groups]
    mode, is_reversed = settings
    run_fused(maker(CELLS[mode], is_reversed, weight._spec, *specs), weight, *groups[0], *groups[1])


def _forward(
    is_recorded: bool, from_input: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any
) -> tuple[list[Tensor], list[Tensor]]:
    *state, _, _, is_reversed = rest
    steps, (first, last) = len(from_input), (-1, 0) if is_reversed else (0, -1)
    result, from_hidden = (
        _over_time(state[0], steps, True),
        _over_time(from_input, steps, is_recorded),
    )
    histories = [_over_time(each, steps + 1, is_recorded) for each in state]
    for history, initial in zip(histories, state, strict=True):
        copy_values(history[first], initial)
    inputs = [from_input] if bias is None else [from_input, bias]
    _run(
        kernels.forward,
        rest[-2:],
        _in_panels(weight.t()),
        inputs,
        [result, from_hidden, *histories],
    )
    return [result, *(duplicate(each[last]) for each in histories)], [from_hidden, *histories]


def _backward(
    grads: list[Any], kept: list[Tensor], from_input: Tensor, weight: Tensor, bias: Any, *rest: Any
) -> list[Tensor | None]:
    *state, _, mode, is_reversed = rest
    before = kept[1][1:] if is_reversed else kept[1][:-1]
    grad = before.new_zeros(()).expand(before.shape) if grads[0] is None else grads[0]
    carried = [allocate(each._spec.with_shape(each._spec.shape)) for each in state]
    for each, arrived in zip(carried, grads[1:], strict=True):
        copy_values(each, 0 if arrived is None else arrived)
    pulls = [allocate(kept[0]._spec) for _ in range(2 - kernels.adds_products(CELLS[mode]))]
    _run(
        kernels.backward, rest[-2:], _in_panels(weight), [grad, from_input, *kept], pulls + carried
    )
    return [
        pulls[0],
        adjoint_product(pulls[-1], before),
        None if bias is None else pulls[-1],
        *carried,
    ]


FUSED = Fused("recurrence", "RecurrenceBackward0", _step_by_step, _forward, _backward)
_all_steps: Callable[..., Sequence[Tensor]] = overridable(FUSED.name, FUSED)


def run_layer(
    mode: str,
    from_input: Tensor,
    weights: Sequence[Any],
    state: State,
    is_reversed: bool,
) -> Sequence[Tensor]:
    """The outputs and then the final state, from the inputs' products `[time, batch, gates]`.

    `weights` are the hidden state's weight and bias, and an LSTM's projection.
    """
    (weight, bias, projection), spec = weights, from_input._spec
    args: Any = from_input, weight, bias, *state, projection, mode, is_reversed
    gates, (steps, batch, width) = CELLS[mode].gates, spec.shape
    # Anything unusual is left for the plain ops to do, or to name.
    wanted = [(width, width // gates), (width,), *[(batch, width // gates)] * len(state)]
    fits = all(
        each is None
        or (each.shape, each.dtype, each.device, each._spec.names) == (shape, spec.dtype, CPU, None)
        for each, shape in zip([weight, bias, *state], wanted, strict=True)
    )
    is_fused = (
        spec.dtype in (dtypes.float32, dtypes.float64) and spec.device is CPU and not spec.names
    )
    if fits and is_fused and projection is None and batch and steps >= _FEWEST_STEPS:
        return _all_steps(*args)
    return _step_by_step(*args)
