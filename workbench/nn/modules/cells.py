"""One time step of each kind of recurrent network. All of a step's gates are one kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

from workbench.core import promotion
from workbench.core.base import expect_tensor
from workbench.core.dispatch import admitted, are_plain, call_overrides
from workbench.core.formula import Pointwise
from workbench.kernels.cpu.recurrence import Cell
from workbench.kernels.expression import Expr, where
from workbench.kernels.scalar import sigmoid, tanh
from workbench.modes import scope
from workbench.nn import functional as F
from workbench.nn.arguments import check_choice, expect_rank, with_names
from workbench.nn.modules.module import Module
from workbench.nn.modules.weights import fill_for_fan_in, new_parameter
from workbench.nn.parameter import Parameter
from workbench.ops.composites import paired, unnamed
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.spec import describe
from workbench.tensor import Tensor

# The hidden state; for an LSTM, also the cell state.
State = Sequence[Tensor]
# The new state, from the input's and the hidden state's products with their weights.
Step = Callable[[Tensor, Tensor, State], State]


def _lstm(admit: Expr, keep: Expr, candidate: Expr, show: Expr, cell: Expr) -> tuple[Expr, Expr]:
    cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(candidate)
    return sigmoid(show) * tanh(cell), cell


def _gru(
    reset_x: Expr, keep_x: Expr, new_x: Expr, reset_h: Expr, keep_h: Expr, new_h: Expr, hidden: Expr
) -> Expr:
    candidate = tanh(new_x + sigmoid(reset_x + reset_h) * new_h)
    return candidate + sigmoid(keep_x + keep_h) * (hidden - candidate)


LSTM_GATES = Pointwise("lstm_cell", promotion.floats_or_complex, _lstm)
GRU_GATES = Pointwise("gru_cell", promotion.floats_or_complex, _gru)


def overridable(name: str, op: Callable[..., Any]) -> Callable[..., Any]:
    """Let a subclass of `Tensor` see an op that no public function makes, and keep its class."""

    def function(*args: Any) -> Any:
        overriding: list[Any] = []
        if not are_plain(args):
            admitted(args, name, overriding)
        return call_overrides(function, overriding, args, {}) if overriding else op(*args)

    function.__name__ = function.__qualname__ = name
    return function


_lstm_gates = overridable("lstm_cell", LSTM_GATES.all_outputs)
_gru_gates = overridable("gru_cell", GRU_GATES)

# For each kind of network, its step on tensors...
STEPS: dict[str, Step] = {
    "RNN_TANH": lambda x, h, state: [(x + h).tanh()],
    "RNN_RELU": lambda x, h, state: [(x + h).relu()],
    "LSTM": lambda x, h, state: _lstm_gates(*(x + h).chunk(4, -1), state[1]),
    "GRU": lambda x, h, state: [_gru_gates(*x.chunk(3, -1), *h.chunk(3, -1), state[0])],
}
# ...and on one unit, for the kernel that runs a whole sequence.
CELLS = {
    "RNN_TANH": Cell(1, 1, lambda x, h, state: [tanh(x[0] + h[0])]),
    "RNN_RELU": Cell(1, 1, lambda x, h, state: [where(x[0] + h[0] <= 0, 0, x[0] + h[0])]),
    "LSTM": Cell(4, 2, lambda x, h, state: _lstm(*[*map(add, x, h), state[1]])),
    "GRU": Cell(3, 1, lambda x, h, state: [_gru(*x, *h, *state)]),
}


def plain_mode(nonlinearity: str) -> str:
    """The key in `CELLS` of the network without gates."""
    check_choice(nonlinearity, ("tanh", "relu"), "nonlinearity")
    return f"RNN_{nonlinearity.upper()}"


def initial_state(
    given: Any, shapes: tuple[list[int], ...], input: Tensor, batch_dim: int | None
) -> State:
    """The caller's state once it is checked, or else zeros."""
    if given is None:
        return tuple(input.new_zeros(shape) for shape in shapes)
    state = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    fits = len(state) == len(shapes)
    for each, shape in zip(state, shapes, strict=False):
        dtype = expect_tensor(each, "forward", "hx").dtype
        fits = fits and list(each.shape) == shape and dtype is input.dtype
    if not fits:
        wanted = describe([input._spec.with_shape(tuple(shape)) for shape in shapes])
        found = describe([each._spec for each in state])
        raise RuntimeError(
            f"Expected hidden state {wanted} for the input {input._spec}, got {found}"
        )
    return tuple(unnamed(paired(each, input._spec, "hx", (batch_dim, None))) for each in state)


def final_state(state: State, names: Sequence[str | None]) -> Any:
    """A state as the caller gets it: one tensor, or an LSTM's pair."""
    named = tuple(with_names(each, names) for each in state)
    return named if len(named) > 1 else named[0]


def check_features(input: Tensor, input_size: int) -> None:
    """Raise unless the last dimension of `input` has this size."""
    if input.shape[-1] != input_size:
        raise RuntimeError(
            f"input.size(-1) must be equal to input_size. Expected {input_size}, got {input._spec}"
        )


class RNNCellBase(Module):
    """What the three cells share."""

    mode: str
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = CELLS[self.mode].gates * hidden_size
        self.weight_ih = new_parameter((rows, input_size), device, dtype)
        self.weight_hh = new_parameter((rows, hidden_size), device, dtype)
        for name in "bias_ih", "bias_hh":
            self.register_parameter(name, new_parameter((rows,), device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights."""
        fill_for_fan_in(self.hidden_size, *self.parameters())

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state, from `[batch, input_size]` and the state so far (zeros by default)."""
        expect_rank(input, (1, 2), type(self).__name__, ValueError)
        check_features(input, self.input_size)
        shape = [*input.shape[:-1], self.hidden_size]
        shapes = (shape, shape) if self.mode == "LSTM" else (shape,)
        state = initial_state(hx, shapes, input, 0 if input.ndim == 2 else None)
        return final_state(self._step(unnamed(input), state), input.names)

    @scope
    def _step(self, input: Tensor, state: State) -> State:
        from_input = F.linear(input, self.weight_ih, self.bias_ih)
        from_hidden = F.linear(state[0], self.weight_hh, self.bias_hh)
        return STEPS[self.mode](from_input, from_hidden, state)

    def extra_repr(self) -> str:
        text = f"{self.input_size}, {self.hidden_size}" + ("" if self.bias else ", bias=False")
        return text + (", nonlinearity=relu" if self.mode == "RNN_RELU" else "")


class RNNCell(RNNCellBase):
    """One step of an `RNN`: `h = cell(x, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, plain_mode(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`: `h, c = cell(x, (h, c))`."""

    mode = "LSTM"


class GRUCell(RNNCellBase):
    """One step of a `GRU`: `h = cell(x, h)`."""

    mode = "GRU"
