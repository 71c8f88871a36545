"""Measuring what each layer does in one training step."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from workbench import nn
from workbench.core.grad_mode import is_grad_enabled
from workbench.core.pytree import dense_tensors
from workbench.debug.watching import op_name
from workbench.display.snapshot import Array
from workbench.modes import Args, Entry, Keywords, Mode, Proceed, hiding
from workbench.tensor import Tensor
from workbench.widgets.record import Record

MEASURES = ("mean", "std", "gradient", "dead", "saturated", "update")
QUANTILES = 256
SAMPLE = 1 << 14
# Past these outputs the slope is under 6% of its largest, or 0.
_FLAT_BEYOND = {
    "tanh": (-0.97, 0.97),
    "sigmoid": (0.015, 0.985),
    "softsign": (-0.76, 0.76),
    "hardsigmoid": (0, 1),
}
_RECTIFIERS = {"relu", "relu6", "gelu", "silu", "mish", "hardswish"}
_ACTIVATIONS = {*_FLAT_BEYOND, *_RECTIFIERS, "leaky_relu", "elu", "selu", "softplus"}
_DULL = ("Flatten", "Unflatten", "Identity", "Dropout")


def layer_label(model: nn.Module, path: str) -> str:
    """A position in a Sequential says little without the kind of layer."""
    return f"{path} {type(model.get_submodule(path)).__name__}" if path[-1:].isdigit() else path


class Probe(Mode):
    """On only for the steps that are measured, so the others cost nothing and stay compiled."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.records = {measure: Record() for measure in MEASURES}
        # By layer, in the order of the forward pass: each step with quantiles of its values.
        self.activations: dict[str, list[tuple[int, Array]]] = {}
        self.gradients: dict[str, list[tuple[int, Array]]] = {}
        self._entry: Entry | None = None

    def start(self) -> None:
        """Watch this thread until `finish`."""
        self.stop()
        self._paths = {id(module): path for path, module in self.model.named_modules()}
        self._running: list[nn.Module] = []
        self._uses: Counter[str] = Counter()
        self._has_channels = False
        self._found: list[tuple[str, str, Any]] = []  # The measure, the layer and the value.
        with hiding():
            self._before = {
                name: parameter.detach().clone()
                for name, parameter in self.model.named_parameters()
                if not isinstance(parameter, nn.UninitializedParameter)
                and _is_readable(parameter)
                and parameter.requires_grad
            }
        self._entry = Entry(self)
        self._entry.push()

    def stop(self) -> None:
        if self._entry is not None:
            self._entry.is_hidden = True  # Another thread's stack is out of reach.
            self._entry.remove()
            self._entry, self._before = None, {}

    def finish(self, step: int) -> None:
        """Record what was seen since `start`, if anything."""
        if self._entry is None:
            return
        before = self._before
        self.stop()
        for measure, layer, value in self._found:
            if measure in self.records:
                self.records[measure].add(layer, step, value)
            else:
                getattr(self, measure).setdefault(layer, []).append((step, value))
        with hiding():
            self._measure_updates(step, before)

    def _measure_updates(self, step: int, before: dict[str, Tensor]) -> None:
        squares: dict[str, Array] = {}
        for name, parameter in self.model.named_parameters():
            if (old := before.get(name)) is not None and old._spec is parameter._spec:
                old, new = _wide(old), _wide(parameter)
                layer = layer_label(self.model, name.rpartition(".")[0]) or name
                norms = np.array([(new - old).norm().item(), old.norm().item()])
                squares[layer] = squares.get(layer, 0) + norms**2
        # While gradients accumulate, there are steps that change nothing.
        if any(change != 0 for change, _ in squares.values()):
            for layer, (change, size) in squares.items():
                if size != 0:
                    self.records["update"].add(layer, step, math.sqrt(float(change) / float(size)))

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        # Without gradients it is an evaluation, and no part of the step.
        if (
            function is not nn.Module.__call__
            or id(args[0]) not in self._paths
            or not is_grad_enabled()
        ):
            return proceed(*args, **kwargs)
        module, kind = args[0], type(args[0]).__name__
        self._running.append(module)
        try:
            result = proceed(*args, **kwargs)
        finally:
            self._running.pop()
        if _is_basic(module) and not kind.startswith(_DULL):
            self._note(self._label(module) or kind, kind.lower(), result)
        return result

    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        result = function(*args, **kwargs)
        name = (op_name(function) or "").rstrip("_")
        if name.startswith("conv") or name == "linear":
            self._has_channels = name != "linear"
        elif name in _ACTIVATIONS and self._running and not _is_basic(self._running[-1]):
            self._note(f"{self._paths[id(self._running[-1])]} {name}()".strip(), name, result)
        return result

    def _label(self, module: nn.Module) -> str:
        return layer_label(self.model, self._paths[id(module)])

    def _note(self, layer: str, kind: str, result: object) -> None:
        output = next(filter(_is_readable, dense_tensors(result)), None)
        self._uses[layer] += 1
        # One ReLU often serves a whole model. Any other layer is measured at its first call.
        if output is None or self._uses[layer] > (4 if kind in _ACTIVATIONS else 1):
            return
        layer += f" #{self._uses[layer]}" if self._uses[layer] > 1 else ""
        found = self._found

        def on_gradient(gradient: Tensor) -> None:
            handle.remove()
            with hiding():
                sample = _sample(gradient)
            with np.errstate(all="ignore"):
                found.append(("gradient", layer, float(np.sqrt(np.mean(sample**2)))))
                found.append(("gradients", layer, _quantiles(np.log10(np.abs(sample)))))

        with hiding():
            values, sample = _wide(output), _sample(output)
            with np.errstate(all="ignore"):
                found += [
                    ("mean", layer, float(sample.mean())),
                    ("std", layer, float(sample.std())),
                ]
            found.append(("activations", layer, _quantiles(sample)))
            if kind in _FLAT_BEYOND:
                low, high = _FLAT_BEYOND[kind]
                share = ((values <= low) | (values >= high)).float().mean().item()
                found.append(("saturated", layer, share))
            elif kind in _RECTIFIERS and values.ndim > 1:
                units = 1 if self._has_channels else values.ndim - 1
                largest = values.amax([axis for axis in range(values.ndim) if axis != units])
                found.append(("dead", layer, (largest <= 0).float().mean().item()))
            if output.requires_grad:
                handle = output.register_hook(on_gradient)


def _is_basic(module: nn.Module) -> bool:
    """A layer of the library's with no others in it, or one whose inner layers are never called."""
    is_ours = type(module).__module__.startswith("workbench.")
    return isinstance(module, nn.MultiheadAttention) or (is_ours and not module._modules)


def _is_readable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.numel() > 0 and not tensor.is_meta


def _wide(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().to_dense().rename(None)
    return tensor.float() if tensor.dtype.itemsize < 4 else tensor


def _sample(tensor: Tensor) -> Array:
    flat = _wide(tensor).flatten()
    stride = -(-len(flat) // SAMPLE)
    while math.gcd(stride, len(flat)) > 1:  # Or it would meet the same few units in every row.
        stride += 1
    return np.array(flat[::stride].cpu().numpy(), np.float64)


def _quantiles(sample: Array) -> Array:
    """Evenly spaced finite values, from which a histogram over any range can be counted later."""
    ordered = np.sort(sample[np.isfinite(sample)])
    places = (np.arange(QUANTILES) + 0.5) * len(ordered) / QUANTILES
    return ordered[places.astype(np.intp)] if len(ordered) else ordered
