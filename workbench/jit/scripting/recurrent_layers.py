"""The forms of the recurrent layers, each of which aten runs as one operator.

The other layers are compiled from their own source. In a layer's methods every setting, such as
`self.num_layers`, is a constant, so branches on settings cost nothing.
"""

from __future__ import annotations

from typing import Any

from workbench import nn
from workbench.jit.operators import aten
from workbench.nn.utils.rnn import PackedSequence
from workbench.tensor import Tensor


def _run(self: Any, inputs: Any, state: Any, batch_first: Any) -> Any:
    """`inputs` and `batch_first` are tuples, since the packed overload takes other arguments."""
    weights = [getattr(self, name) for name in self._flat_weights_names]
    settings = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
    if self.mode == "LSTM":
        return aten.lstm(*inputs, [*state], weights, *settings, *batch_first)
    if self.mode == "GRU":
        return aten.gru(*inputs, state, weights, *settings, *batch_first)
    if self.mode == "RNN_TANH":
        return aten.rnn_tanh(*inputs, state, weights, *settings, *batch_first)
    return aten.rnn_relu(*inputs, state, weights, *settings, *batch_first)


def _initial(self: Any, given: Tensor | None, input: Tensor, batch: int, width: int) -> Tensor:
    shape = [self.num_layers * (2 if self.bidirectional else 1), batch, width]
    if given is None:
        return input.new_zeros(shape)
    state = given.unsqueeze(1) if input.dim() == 2 and given.dim() == 2 else given
    if list(state.shape) != shape:
        raise RuntimeError(f"Expected hidden size {shape}, got {given.shape}")
    return state


def _batched(self: Any, input: Tensor) -> Tensor:
    if input.dim() not in (2, 3):
        raise ValueError(f"Expected input to be 2D or 3D, got the shape {input.shape}")
    if input.size(-1) != self.input_size:
        raise RuntimeError(f"input.size(-1) must be {self.input_size}, got {input.shape}")
    return input if input.dim() == 3 else input.unsqueeze(0 if self.batch_first else 1)


def _reordered(state: Tensor, order: Tensor | None) -> Tensor:
    return state if order is None else state.index_select(1, order)


class _OneState:
    def forward(self: Any, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x, dim = _batched(self, input), 0 if self.batch_first else 1
        state = _initial(self, hx, input, x.size(dim), self.hidden_size)
        output, h = _run(self, (x,), state, (self.batch_first,))
        return (output, h) if input.dim() == 3 else (output.squeeze(dim), h.squeeze(1))

    def forward__1(
        self: Any, input: PackedSequence, hx: Tensor | None = None
    ) -> tuple[PackedSequence, Tensor]:
        data, sizes, order, inverse = input
        state = _reordered(_initial(self, hx, data, int(sizes[0]), self.hidden_size), order)
        output, h = _run(self, (data, sizes), state, ())
        return PackedSequence(output, sizes, order, inverse), _reordered(h, inverse)


def _initial_pair(self: Any, hx: Any, input: Tensor, batch: int) -> tuple[Tensor, Tensor]:
    width = self.proj_size if self.proj_size else self.hidden_size
    h = _initial(self, None if hx is None else hx[0], input, batch, width)
    return h, _initial(self, None if hx is None else hx[1], input, batch, self.hidden_size)


class _LSTM:
    def forward(
        self: Any, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        x, dim = _batched(self, input), 0 if self.batch_first else 1
        state = _initial_pair(self, hx, input, x.size(dim))
        output, h, c = _run(self, (x,), state, (self.batch_first,))
        if input.dim() == 2:
            output, h, c = output.squeeze(dim), h.squeeze(1), c.squeeze(1)
        return output, (h, c)

    def forward__1(
        self: Any, input: PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[PackedSequence, tuple[Tensor, Tensor]]:
        data, sizes, order, inverse = input
        h, c = _initial_pair(self, hx, data, int(sizes[0]))
        output, h, c = _run(self, (data, sizes), (_reordered(h, order), _reordered(c, order)), ())
        state = _reordered(h, inverse), _reordered(c, inverse)
        return PackedSequence(output, sizes, order, inverse), state


def _cell_state(self: Any, given: Tensor | None, input: Tensor) -> Tensor:
    if input.dim() not in (1, 2):
        raise ValueError(f"Expected input to be 1D or 2D, got the shape {input.shape}")
    shape = list(input.shape)
    shape[-1] = self.hidden_size
    state = input.new_zeros(shape) if given is None else given
    if list(state.shape) != shape:
        raise RuntimeError(f"Expected hidden size {shape}, got {state.shape}")
    return _as_batch(state)


def _as_batch(x: Tensor) -> Tensor:
    return x if x.dim() == 2 else x.unsqueeze(0)


class _Cell:
    def forward(self: Any, input: Tensor, hx: Tensor | None = None) -> Any:
        state, x = _cell_state(self, hx, input), _as_batch(input)
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        if self.mode == "GRU":
            h = aten.gru_cell(x, state, *weights)
        elif self.mode == "RNN_TANH":
            h = aten.rnn_tanh_cell(x, state, *weights)
        else:
            h = aten.rnn_relu_cell(x, state, *weights)
        return h if input.dim() == 2 else h.squeeze(0)


class _LSTMCell:
    def forward(self: Any, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        h = _cell_state(self, None if hx is None else hx[0], input)
        c = _cell_state(self, None if hx is None else hx[1], input)
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        h, c = aten.lstm_cell(_as_batch(input), [h, c], *weights)
        return (h, c) if input.dim() == 2 else (h.squeeze(0), c.squeeze(0))


METHODS: dict[tuple[type, str], Any] = {
    (layer, name): method
    for layer, form in {
        nn.RNN: _OneState,
        nn.GRU: _OneState,
        nn.LSTM: _LSTM,
        nn.RNNCellBase: _Cell,
        nn.LSTMCell: _LSTMCell,
    }.items()
    for name, method in vars(form).items()
    if name.startswith("forward")
}
