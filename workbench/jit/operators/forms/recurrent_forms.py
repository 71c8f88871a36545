"""The forms of the recurrent layers' inner methods, each of which is one operator in aten."""

from typing import Any

from workbench.jit.operators.namespace import aten
from workbench.nn.modules.cells import RNNCellBase
from workbench.nn.modules.rnn import RNNBase
from workbench.tensor import Tensor


def _network(mode: str) -> Any:
    if mode in ("LSTM", "GRU"):
        return aten.lstm if mode == "LSTM" else aten.gru
    return aten.rnn_tanh if mode == "RNN_TANH" else aten.rnn_relu


def _cell(mode: str) -> Any:
    if mode in ("LSTM", "GRU"):
        return aten.lstm_cell if mode == "LSTM" else aten.gru_cell
    return aten.rnn_tanh_cell if mode == "RNN_TANH" else aten.rnn_relu_cell


def run(self: Any, x: Tensor, batch_sizes: Tensor | None, state: Any) -> Any:
    hx = [*state] if self.mode == "LSTM" else state[0]
    weights = [getattr(self, name) for name in self._flat_weights_names]
    settings = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
    if batch_sizes is None:
        results = _network(self.mode)(x, hx, weights, *settings, False)
    else:
        results = _network(self.mode)(x, batch_sizes, hx, weights, *settings)
    return results[0], results[1:]


def step(self: Any, input: Tensor, state: Any) -> Any:
    """The operators need a batch dimension."""
    rows = tuple(each.reshape(-1, self.hidden_size) for each in state)
    hx = [*rows] if self.mode == "LSTM" else rows[0]
    weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
    new = _cell(self.mode)(input.reshape(-1, self.input_size), hx, *weights)
    return tuple(each.view_as(state[0]) for each in (new if self.mode == "LSTM" else (new,)))


METHODS: dict[Any, Any] = {RNNBase._run: run, RNNCellBase._step: step}
