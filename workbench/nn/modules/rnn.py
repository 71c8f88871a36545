"""Recurrent networks: a cell's step, run along a sequence and through several layers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from workbench.core.call_sites import warn_user
from workbench.modes import scope
from workbench.nn import functional as F
from workbench.nn.arguments import check_choice, expect_rank, widened, with_names
from workbench.nn.functional.dropouts import check_probability
from workbench.nn.modules.cells import (
    CELLS,
    State,
    check_features,
    final_state,
    initial_state,
    plain_mode,
)
from workbench.nn.modules.module import Module
from workbench.nn.modules.recurrence import run_layer
from workbench.nn.modules.weights import fill_for_fan_in, new_parameter
from workbench.nn.parameter import Parameter
from workbench.nn.utils.rnn import PackedSequence
from workbench.ops.composites import unnamed
from workbench.ops.shapes.concatenation import cat, stack
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import HALVES, DTypeLike
from workbench.tensor import Tensor


class RNNBase(Module):
    """What `RNN`, `LSTM` and `GRU` share."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        check_choice(mode, CELLS, "mode")
        check_probability(dropout)
        if min(input_size, hidden_size, num_layers) <= 0:
            raise ValueError(
                f"sizes must be greater than zero, got {input_size=}, {hidden_size=}, {num_layers=}"
            )
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"{proj_size=} must be from 0 to less than {hidden_size=}")
        if dropout and num_layers == 1:
            warn_user("dropout acts between layers, so it needs num_layers > 1", UserWarning)
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        rows, width = CELLS[mode].gates * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            inputs = input_size if layer == 0 else width * len(self._suffixes(layer))
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (rows, inputs),
                "weight_hh": (rows, width),
            }
            if bias:
                shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            if proj_size:
                shapes["weight_hr"] = (proj_size, hidden_size)
            for suffix in self._suffixes(layer):
                for name, shape in shapes.items():
                    self.register_parameter(name + suffix, new_parameter(shape, device, dtype))
        self._flat_weights_names = list(self._parameters)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        """How the parameter names of each direction of a layer end."""
        return [f"_l{layer}", f"_l{layer}_reverse"][: 2 if self.bidirectional else 1]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each direction of each layer."""
        return [
            [each for name, each in self.named_parameters() if name.endswith(suffix)]
            for layer in range(self.num_layers)
            for suffix in self._suffixes(layer)
        ]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        vars(self).setdefault("_flat_weights_names", list(self._parameters))

    @property
    def _flat_weights(self) -> list[Tensor | None]:
        return [getattr(self, name, None) for name in self._flat_weights_names]

    def reset_parameters(self) -> None:
        """Draw new weights."""
        fill_for_fan_in(self.hidden_size, *self.parameters())

    def flatten_parameters(self) -> None:
        """Nothing to do: the weights need no special layout here."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's state after the last step.

        `input` is `[time, batch, feature]`, `[batch, time, feature]` with `batch_first`, or a
        `PackedSequence`. A state is `[layers·directions, batch, hidden]`, and zeros by default.
        """
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        spec = expect_rank(input, (2, 3), type(self).__name__, ValueError)
        check_features(input, self.input_size)
        is_batched = spec.ndim == 3
        is_swapped = self.batch_first and is_batched
        x = input.transpose(0, 1) if is_swapped else input
        if x.size(0) == 0:
            raise RuntimeError(f"Expected sequence length to be larger than 0, got {spec}")
        batch_dim = int(not is_swapped) if is_batched else None
        state = self._initial_state(hx, x.shape[1:-1], input, batch_dim)
        state = state if is_batched else tuple(each.unsqueeze(1) for each in state)
        output, state = self._run(unnamed(x if is_batched else x.unsqueeze(1)), None, state)
        if not is_batched:
            output, state = output.squeeze(1), tuple(each.squeeze(1) for each in state)
        output = with_names(output, x.names)
        output = output.transpose(0, 1) if is_swapped else output
        return output, final_state(state, (None, *x.names[1:]))

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        data, batch_sizes, order, inverse = input
        expect_rank(data, (2,), f"{type(self).__name__} of a PackedSequence")
        check_features(data, self.input_size)
        state = self._initial_state(hx, [int(batch_sizes[0])], data, None)
        if order is not None:
            state = tuple(each.index_select(1, order) for each in state)
        rows, state = self._run(unnamed(data), batch_sizes, state)
        if inverse is not None:
            state = tuple(each.index_select(1, inverse) for each in state)
        return PackedSequence(rows, batch_sizes, order, inverse), final_state(state, ())

    def _initial_state(
        self, hx: Any, batch: Sequence[int], input: Tensor, batch_dim: int | None
    ) -> State:
        leading = [self.num_layers * (2 if self.bidirectional else 1), *batch]
        hidden = [*leading, self.proj_size if self.proj_size else self.hidden_size]
        cell = [*leading, self.hidden_size]  # It is never projected.
        shapes = (hidden, cell) if self.mode == "LSTM" else (hidden,)
        return initial_state(hx, shapes, input, batch_dim)

    @scope
    def _run(self, x: Tensor, batch_sizes: Tensor | None, state: State) -> tuple[Tensor, State]:
        """All layers, on `[time, batch, feature]` or on the rows of a `PackedSequence`."""
        rows = x.flatten(0, -2)
        sizes = [x.shape[1]] * len(x) if batch_sizes is None else batch_sizes.tolist()
        starts = zip(*(each.unbind() for each in state), strict=True)
        ends = []
        for layer in range(self.num_layers):
            rows = F.dropout(rows, self.dropout, self.training and layer > 0)
            runs = [
                self._run_once(rows, sizes, next(starts), suffix)
                for suffix in self._suffixes(layer)
            ]
            rows = cat([output for output, _ in runs], 1) if self.bidirectional else runs[0][0]
            ends += [end for _, end in runs]
        output = rows.unflatten(0, x.shape[:-1])
        return output, tuple(stack(parts) for parts in zip(*ends, strict=True))

    def _run_once(
        self, rows: Tensor, sizes: list[int], state: State, suffix: str
    ) -> tuple[Tensor, State]:
        """One layer, in one direction."""
        names = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
        weights, dtype = [getattr(self, name + suffix, None) for name in names], rows.dtype
        if dtype in HALVES and dtype is getattr(weights[0], "dtype", None):
            # The cell state and the weights' gradients are sums over all the steps.
            weights = [None if each is None else widened(each) for each in weights]
            rows, state = widened(rows), [widened(each) for each in state]
        weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = weights
        assert weight_ih is not None and weight_hh is not None
        if self.mode != "GRU" and bias_ih is not None and bias_hh is not None:
            # Only a GRU's gates tell the two biases apart, so add them once and for all steps.
            bias_ih, bias_hh = bias_ih + bias_hh, None
        outputs, batch, order = [], sizes[0], -1 if suffix.endswith("reverse") else 1
        # The inputs do not depend on the state, so one product serves all steps.
        from_input = F.linear(rows, weight_ih, bias_ih)
        # Each stretch of steps that the same sequences reach is run at once.
        shapes = [(len(list(steps)), size) for size, steps in itertools.groupby(sizes)]
        parts = from_input.split([a * b for a, b in shapes]) if shapes[1:] else [from_input]
        for part, shape in list(zip(parts, shapes, strict=True))[::order]:
            # Sequences that do not reach this far come last, and keep their state.
            size, hidden = shape[1], (weight_hh, bias_hh, weight_hr)
            active = state if size == batch else [each[:size] for each in state]
            output, *active = run_layer(
                self.mode, part.unflatten(0, shape), hidden, active, order < 0
            )
            outputs.append(output.flatten(0, 1))
            if size < batch:
                active = [cat([new, old[size:]]) for new, old in zip(active, state, strict=True)]
            state = active
        joined = cat(outputs[::order]) if shapes[1:] else outputs[0]
        return joined.to(dtype), [each.to(dtype) for each in state]

    def extra_repr(self) -> str:
        usual = {
            "proj_size": 0,
            "num_layers": 1,
            "bias": True,
            "batch_first": False,
            "dropout": 0,
            "bidirectional": False,
        }
        unusual = [name for name, value in usual.items() if getattr(self, name) != value]
        return ", ".join(
            [str(self.input_size), str(self.hidden_size), *map(self._settings, unusual)]
        )


class RNN(RNNBase):
    """`h = tanh(W_ih x + b_ih + W_hh h + b_hh)` at each step: `output, h = rnn(x)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(
            plain_mode(nonlinearity), input_size, hidden_size, *options, 0, device, dtype
        )
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory: gates guard a cell state `c`. `output, (h, c) = lstm(x)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("LSTM", input_size, hidden_size, *options, proj_size, device, dtype)


class GRU(RNNBase):
    """Gated recurrent units: gates choose how much of `h` to renew. `output, h = gru(x)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("GRU", input_size, hidden_size, *options, 0, device, dtype)
