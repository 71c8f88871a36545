"""A recurrent layer over a whole sequence as one kernel, in each direction.

Sequences are independent, so each thread takes some of them through all the steps. A step is one
product and one loop over the gates, and the backward loop is derived from the forward one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from workbench.kernels.backend import Launch
from workbench.kernels.cpu.arrangement import panel_bytes
from workbench.kernels.cpu.pipeline import Block, Pipeline
from workbench.kernels.derivatives import gradients
from workbench.kernels.expression import Expr, constant, operand
from workbench.kernels.geometry import round_up
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec

Values = Sequence[Expr]
# Enough rows to repay fetching the weights, and few enough to give several threads a share.
_FEWEST_ROWS, _MOST_ROWS = 8, 24


class Cell(NamedTuple):
    """`step(from_input, from_hidden, state)` is the next state. The first two are per gate."""

    gates: int
    states: int
    step: Callable[[Values, Values, Values], Values]


def _split(cell: Cell, values: Values) -> tuple[Values, Values, Values]:
    gates = cell.gates
    return values[:gates], values[gates : 2 * gates], values[2 * gates :][: cell.states]


def _step(cell: Cell, *operands: Expr) -> list[Expr]:
    state = cell.step(*_split(cell, operands))
    return [state[0], *state]


def _gradients(cell: Cell, operands: Values) -> list[Expr]:
    """The step's operands are followed by the gradients of its output and of its new state."""
    count = 2 * cell.gates + cell.states
    from_output, from_next, *others = operands[count:]
    seeds = zip(cell.step(*_split(cell, operands)), [from_output + from_next, *others], strict=True)
    found = gradients(list(seeds), operands[:count])
    return [constant(0, from_output.dtype) if each is None else each for each in found]


def _step_back(cell: Cell, *operands: Expr) -> list[Expr]:
    return _gradients(cell, operands)[cell.gates * adds_products(cell) :]


@plan_cache
def adds_products(cell: Cell) -> bool:
    """Whether the gates see only the sum of the two products, which then have one gradient."""
    count = 2 * (cell.gates + cell.states) + 1
    found = _gradients(cell, [operand(index, dtypes.float32) for index in range(count)])
    return all(a is b for a, b in zip(*_split(cell, found)[:2], strict=True))


def _shares(batch: int, weight: Spec) -> Iterator[tuple[int, int]]:
    """Each task's first sequence and their number. Threads split large weights between them."""
    tasks = max(-(-batch // _MOST_ROWS), min(batch // _FEWEST_ROWS, 2))
    rows = batch if weight.nbytes > 8 * panel_bytes() else round_up(-(-batch // tasks), 2)
    return ((first, min(rows, batch - first)) for first in range(0, batch, rows))


def _operands(pipeline: Pipeline, specs: Sequence[Spec], is_written: bool = False) -> list[Block]:
    return [pipeline.operand(each.dtype, each.shape, each.strides, is_written) for each in specs]


def _gates(block: Block, cell: Cell) -> list[Block]:
    width = block.shape[1] // cell.gates
    return [block.part(1, gate * width, width) for gate in range(cell.gates)]


@plan_cache
def forward(
    cell: Cell, is_reversed: bool, weight: Spec, inputs: tuple[Spec, ...], outputs: tuple[Spec, ...]
) -> Launch:
    """`weight` is `[hidden, gates · hidden]`, in panels. Inputs: the inputs' products, any bias.

    The outputs are the result, the hidden products and each state's history, which has one step
    more and holds the initial state. The last two kinds may have a stride of 0 in time.
    """
    pipeline = Pipeline("recurrence")
    weights, from_input, *bias = _operands(pipeline, (weight, *inputs))
    result, from_hidden, *histories = _operands(pipeline, outputs, is_written=True)
    steps, batch, _ = from_input.shape
    start, step = (steps - 1, -1) if is_reversed else (0, 1)
    for share in _shares(batch, weight):
        x, h, out = (
            each.part(1, *share).at(0, start, step) for each in (from_input, from_hidden, result)
        )
        old, new = (
            [each.part(1, *share).at(0, start + shift, step) for each in histories]
            for shift in (is_reversed, not is_reversed)
        )
        pipeline.task()
        with pipeline.repeat(steps):
            pipeline.product(old[0], weights, h, False, *bias)
            pipeline.loop(_step, [*_gates(x, cell), *_gates(h, cell), *old], [out, *new], cell)
    return pipeline.launch()


@plan_cache
def backward(
    cell: Cell, is_reversed: bool, weight: Spec, inputs: tuple[Spec, ...], outputs: tuple[Spec, ...]
) -> Launch:
    """`weight` is `[gates · hidden, hidden]`, in panels. The inputs are the result's gradient,
    both products and the histories.

    The outputs are the gradients of the two products, or their shared one, and then those of the
    states. These hold the final states' at first, and the initial states' in the end.
    """
    pipeline = Pipeline("recurrence_backward")
    weights, *known = _operands(pipeline, (weight, *inputs))
    written = _operands(pipeline, outputs, is_written=True)
    steps, batch, _ = known[0].shape
    start, step = (0, 1) if is_reversed else (steps - 1, -1)
    for share in _shares(batch, weight):
        grad, x, h = (each.part(1, *share).at(0, start, step) for each in known[:3])
        old = [each.part(1, *share).at(0, start + is_reversed, step) for each in known[3:]]
        pulls = [each.part(1, *share).at(0, start, step) for each in written[: -cell.states]]
        carried = [each.part(0, *share) for each in written[-cell.states :]]
        operands = [*_gates(x, cell), *_gates(h, cell), *old, grad, *carried]
        found = [*(gate for each in pulls for gate in _gates(each, cell)), *carried]
        pipeline.task()
        with pipeline.repeat(steps):
            pipeline.loop(_step_back, operands, found, cell)
            pipeline.product(pulls[-1], weights, carried[0], accumulates=True)
    return pipeline.launch()
