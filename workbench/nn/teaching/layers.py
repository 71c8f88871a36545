"""For each kind of layer, what is wrong with the arguments that it has just refused."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from workbench import nn
from workbench.nn.modules import batchnorm, cells, conv, embedding, loss, pooling
from workbench.nn.teaching.losses import target_fix
from workbench.tensor import Tensor

Arguments = dict[str, Any]


class Lesson(NamedTuple):
    problem: str  # It follows the layer's name.
    fix: str


def diagnose(layer: nn.Module, arguments: Arguments, error: Exception) -> Lesson | None:
    """`arguments` are those of the layer's `forward`, by name and in order."""
    name, x = next(iter(arguments.items()))
    if isinstance(x, nn.utils.rnn.PackedSequence) and isinstance(layer, nn.RNNBase):
        return _features(x.data, layer.input_size, "input_size")
    if not isinstance(x, Tensor):
        # Containers and scripts may well take other things.
        is_basic = type(layer).forward.__module__.startswith("workbench.nn.modules.")
        return _not_a_tensor(name, x) if is_basic and isinstance(error, TypeError) else None
    if isinstance(layer, embedding._Table):
        return _embedding(layer, x, error)
    rule = next((rule for kind, rule in _RULES if isinstance(layer, kind)), None)
    return (rule and rule(layer, x, arguments)) or _dtype_or_device(layer, x, error)


def product(sizes: Sequence[int]) -> str:
    return "×".join(map(str, sizes))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _not_a_tensor(name: str, value: object) -> Lesson:
    problem = f"expects a Tensor as its {name} but got {type(value).__name__}"
    if isinstance(value, tuple) and value and isinstance(value[0], Tensor):
        fix = "Recurrent and attention layers return a pair. Unpack it: output, _ = layer(x)."
    elif value is None:
        fix = "Check that the forward() before this layer returns its result."
    else:
        fix = f"Convert it: wb.tensor({name}, dtype=wb.float32)."
    return Lesson(problem, fix)


def _dtype_or_device(layer: nn.Module, x: Tensor, error: Exception) -> Lesson | None:
    weight = next(layer.parameters(), None)
    if weight is not None and weight.device != x.device:
        return Lesson(
            f"is on {weight.device} but its input is on {x.device}",
            f'Move the input with x.to("{weight.device}"), or the model with .to("{x.device}").',
        )
    if weight is not None and weight.dtype is not x.dtype and "dtype" in str(error):
        origin = " NumPy's arrays are float64 by default." if x.dtype.name == "float64" else ""
        return Lesson(
            f"has {weight.dtype.name} weights but got {x.dtype.name}",
            f"Convert the input: x.to(wb.{weight.dtype.name}).{origin}",
        )
    return None


def _earlier_shapes(x: Tensor) -> Iterator[Sequence[int]]:
    """Shapes that the values of `x` had before, as far as views and autograd remember."""
    node = x._node
    # Dropout or an activation may stand between the flattening and the layer.
    for _ in range(8):
        if node is None or node.spec is None or node.spec.numel != x.numel():
            break
        yield node.spec.shape
        node = next(filter(None, node.edges), None)
    if x._base is not None:
        yield x._base.shape


def _factors(x: Tensor) -> str:
    """Like ` = 8×26×26`, if the last dimension of `x` was flattened from those."""
    for shape in _earlier_shapes(x):
        for start in range(x.ndim - 1, len(shape) - 1):
            if math.prod(shape[start:]) == x.shape[-1]:
                return f" = {product(shape[start:])}"
    return ""


def _features(x: Tensor, wanted: int, setting: str) -> Lesson | None:
    """For a layer that works along the last dimension."""
    if x.ndim and x.shape[-1] == wanted:
        return None
    expects = f"expects {_count(wanted, 'feature')}"
    if not x.ndim:
        return Lesson(f"{expects} but got a 0-d tensor", "Give it a dimension: x.reshape(1).")
    got, factors = x.shape[-1], _factors(x)
    fix = f"Build it with {setting}={got}, or make the layer before it give {wanted}."
    starts = [dim for dim in range(x.ndim - 1) if math.prod(x.shape[dim:]) == wanted]
    if factors:
        side = math.isqrt(got // wanted) if wanted and got % wanted == 0 else 0
        if side > 1 and side * side * wanted == got:
            fix = f"Build it with {setting}={got}, or add the {side}×{side} pooling it may expect."
    elif wanted == 1 and x.ndim == 1:
        fix = "Make each number a sample with one feature: x.unsqueeze(-1)."
    elif starts and (starts[-1] > 0 or x.ndim == 2) and (got > 1 or x.ndim > 2):
        start = 1 if 1 in starts else starts[-1]
        fix = f"{product(x.shape[start:])} = {wanted}, so flatten first: x.flatten({start})."
    elif wanted in x.shape[:-1] and x.ndim < 4:
        dim = max(dim for dim, size in enumerate(x.shape) if size == wanted)
        fix = f"If dimension {dim} holds the features, use x.movedim({dim}, -1). If not: {fix}"
    elif x.ndim == 4:
        size = math.prod(x.shape[1:])
        fix = f"For images, use x.flatten(1) and {setting}={size} ({product(x.shape[1:])})."
    return Lesson(f"{expects} but got {got}{factors}", fix)


def _bilinear(layer: nn.Bilinear, x: Tensor, arguments: Arguments) -> Lesson | None:
    return _features(x, layer.in1_features, "in1_features") or _features(
        arguments["input2"], layer.in2_features, "in2_features"
    )


def _channels(x: Tensor, dim: int, wanted: int, setting: str) -> Lesson | None:
    got = x.shape[dim]
    if got == wanted:
        return None
    fix = f"Build it with {setting}={got}, or make the layer before it give {wanted}."
    if x.shape[-1] == wanted != x.shape[-2]:
        fix = f"The channels seem to be last: use x.movedim(-1, {dim}). If not: {fix}"
    return Lesson(f"expects {_count(wanted, 'channel')} in dimension {dim} but got {got}", fix)


def _layout(spatial_dims: int) -> str:
    places = {1: "length", 2: "height, width", 3: "depth, height, width"}[spatial_dims]
    return f"[batch, channels, {places}]"


def _convolution(layer: conv._ConvNd, x: Tensor, arguments: Arguments) -> Lesson | None:
    dims, wanted = layer.spatial_dims, layer.in_channels
    if x.ndim not in (dims + 1, dims + 2):
        fix = f"Reshape the input to {_layout(dims)}."
        side = math.isqrt(x.shape[-1] // wanted) if x.ndim == dims == 2 else 0
        if side > 1 and wanted * side * side == x.shape[-1]:
            fix = f"If the rows are flattened images, use x.view(-1, {wanted}, {side}, {side})."
        return Lesson(f"expects {_layout(dims)} but got {_count(x.ndim, 'dimension')}", fix)
    if x.ndim == dims + 1 and wanted == 1 != x.shape[0]:
        return Lesson(
            f"expects 1 channel but got {x.shape[0]}: it read {x.ndim} dimensions as one sample",
            f"Add the channel dimension, to make {_layout(dims)}: x.unsqueeze(1).",
        )
    if lesson := _channels(x, x.ndim - dims - 1, wanted, "in_channels"):
        return lesson
    if layer.transposed or layer.padding == "same":
        return None
    padding = (0,) * dims if isinstance(layer.padding, str) else layer.padding
    return _too_small(x, layer.kernel_size, layer.dilation, padding)


def _too_small(
    x: Tensor, kernel: Sequence[int], dilation: Sequence[int], padding: Sequence[int]
) -> Lesson | None:
    windows = zip(kernel, dilation, padding, strict=True)
    least = [max(1, step * (size - 1) + 1 - 2 * pad) for size, step, pad in windows]
    got = x.shape[-len(least) :]
    if all(size >= need for size, need in zip(got, least, strict=True)):
        return None
    return Lesson(
        f"needs an input of at least {product(least)} but got {product(got)}",
        "Each stride and pooling shrinks the input: use fewer, or padding, or a smaller kernel.",
    )


def _pooling(layer: Any, x: Tensor, arguments: Arguments) -> Lesson | None:
    built_in = next(kind for kind in type(layer).__mro__ if kind.__module__ == pooling.__name__)
    dims = int(built_in.__name__[-2])
    if x.ndim not in (dims + 1, dims + 2):
        problem = f"expects {_layout(dims)} but got {_count(x.ndim, 'dimension')}"
        return Lesson(problem, "Pool before flattening, with the layer for that many dimensions.")
    settings = layer.kernel_size, getattr(layer, "dilation", 1), layer.padding
    return _too_small(x, *[(each,) * dims if isinstance(each, int) else each for each in settings])


def _batch_norm(layer: Any, x: Tensor, arguments: Arguments) -> Lesson | None:
    is_instance = isinstance(layer, batchnorm._InstanceNorm)
    if x.ndim not in layer.ranks:
        fix = "Give it a batch dimension: x.unsqueeze(0)."
        if 2 <= x.ndim <= 5:
            family = "InstanceNorm" if is_instance and x.ndim > 2 else "BatchNorm"
            fix = f"For a batch with {x.ndim} dimensions, use {family}{max(1, x.ndim - 2)}d."
        ranks = " or ".join(map(str, layer.ranks))
        return Lesson(f"expects {ranks} dimensions but got {x.ndim}", fix)
    dim = 0 if is_instance and x.ndim == min(layer.ranks) else 1
    if lesson := _channels(x, dim, layer.num_features, "num_features"):
        return lesson
    if not is_instance and layer.training and x.numel() == layer.num_features:
        return Lesson(
            "cannot take statistics over a batch of one sample",
            "Call model.eval() to predict. In training, give the DataLoader drop_last=True.",
        )
    return None


def _group_norm(layer: nn.GroupNorm, x: Tensor, arguments: Arguments) -> Lesson | None:
    return _channels(x, 1, layer.num_channels, "num_channels") if x.ndim > 1 else None


def _layer_norm(layer: nn.LayerNorm, x: Tensor, arguments: Arguments) -> Lesson | None:
    wanted = list(layer.normalized_shape)
    got = list(x.shape[-len(wanted) :])
    if len(wanted) == 1:
        return _features(x, wanted[0], "normalized_shape")
    if got == wanted:
        return None
    problem = f"expects an input that ends in {wanted} but got {got}"
    return Lesson(problem, f"Build it with normalized_shape={got}.")


def _embedding(layer: embedding._Table, x: Tensor, error: Exception) -> Lesson | None:
    if x.dtype.name not in ("int64", "int32"):
        return Lesson(
            f"looks up integer indices but got {x.dtype.name}",
            "Pass the indices themselves, as x.long(). Continuous features need a Linear layer.",
        )
    if not isinstance(error, IndexError):
        return None
    # The failed lookup has read these values already.
    low, high, rows = int(x.min()), int(x.max()), layer.num_embeddings
    problem = f"has rows 0 to {rows - 1} but got the index {low if low < 0 else high}"
    if low < 0:
        return Lesson(problem, "Indices cannot be negative: give padding a row of its own.")
    if high >= rows:
        return Lesson(problem, f"Build it with num_embeddings={high + 1} or more.")
    return None


def _recurrent(layer: Any, x: Tensor, arguments: Arguments) -> Lesson | None:
    is_cell = isinstance(layer, cells.RNNCellBase)
    is_batch_first = is_cell or layer.batch_first
    steps = "batch" if is_cell else "batch, time" if is_batch_first else "time, batch"
    if x.ndim not in ((1, 2) if is_cell else (2, 3)):
        fix = "A cell takes one step at a time." if is_cell else f"Reshape to [{steps}, features]."
        return Lesson(f"expects [{steps}, features] but got {_count(x.ndim, 'dimension')}", fix)
    if lesson := _features(x, layer.input_size, "input_size"):
        if layer.input_size == 1 and not is_cell and x.ndim == 2:
            return lesson._replace(fix="For one number at each step, use x.unsqueeze(-1).")
        return lesson
    state = arguments.get("hx")
    if state is None:
        return None
    if isinstance(layer, nn.LSTM | nn.LSTMCell) and isinstance(state, Tensor):
        return Lesson("expects its state as a pair but got one tensor", "Pass (h, c), or nothing.")
    if not isinstance(layer, nn.LSTM | nn.LSTMCell) and not isinstance(state, Tensor):
        return Lesson("expects one tensor as its state", "Only an LSTM takes (h, c): pass h.")
    got = list((state if isinstance(state, Tensor) else state[0]).shape)
    batch = [x.shape[0 if is_batch_first else 1]] if x.ndim == (2 if is_cell else 3) else []
    runs = [] if is_cell else [layer.num_layers * (2 if layer.bidirectional else 1)]
    wanted = [*runs, *batch, getattr(layer, "proj_size", 0) or layer.hidden_size]
    if got == wanted:
        return None
    layout = ", ".join(["layers × directions"] * len(runs) + ["batch"] * len(batch) + ["hidden"])
    fix = f"The state is [{layout}]. Size it from each batch, or leave it out to start from zeros."
    if runs and batch and not is_batch_first and got == [*runs, x.shape[0], wanted[-1]]:
        fix = f"It reads its input as [{steps}, features]. Build it with batch_first=True."
    return Lesson(f"expects a state of shape {wanted} but got {got}", fix)


def _attention(layer: nn.MultiheadAttention, query: Tensor, arguments: Arguments) -> Lesson | None:
    key, value = arguments["key"], arguments["value"]
    widths = (layer.embed_dim, "embed_dim"), (layer.kdim, "kdim"), (layer.vdim, "vdim")
    for name, (wanted, setting) in zip(("query", "key", "value"), widths, strict=True):
        if lesson := _features(arguments[name], wanted, setting):
            return lesson._replace(problem=f"{lesson.problem} in its {name}")
    layout = "[batch, length, features]" if layer.batch_first else "[length, batch, features]"
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        problem = f"expects query, key and value all as {layout}"
        return Lesson(problem, "Give all three a batch dimension, or none of them.")
    time = 1 if layer.batch_first and query.ndim == 3 else 0
    batch = [query.shape[1 - time]] if query.ndim == 3 else []
    order = f"It reads its inputs as {layout}"
    order += "." if layer.batch_first else ": if the batch comes first, use batch_first=True."
    if batch and key.shape[1 - time] != batch[0]:
        return Lesson(f"got batches of {batch[0]} queries and {key.shape[1 - time]} keys", order)
    if key.shape[:-1] != value.shape[:-1]:
        return Lesson("expects one value for each key", "Take both from the same sequence.")
    pairs = [query.shape[time], key.shape[time]]
    masks = [
        ("attn_mask", "[queries, keys]", [pairs, [math.prod(batch) * layer.num_heads, *pairs]]),
        ("key_padding_mask", "[batch, keys]", [[*batch, pairs[1]]]),
    ]
    for name, meaning, allowed in masks:
        if (mask := arguments.get(name)) is not None and list(mask.shape) not in allowed:
            problem = f"expects its {name} as {allowed[0]} but got {list(mask.shape)}"
            return Lesson(problem, f"The mask is {meaning}. {order}")
    return None


def _loss(layer: nn.Module, x: Tensor, arguments: Arguments) -> Lesson | None:
    target = arguments["target"]
    if not isinstance(target, Tensor):
        return _not_a_tensor("target", target)._replace(fix="Convert it: wb.tensor(target).")
    # The classification losses give advice of their own.
    if isinstance(layer, nn.MSELoss | nn.L1Loss | nn.SmoothL1Loss | nn.HuberLoss | nn.KLDivLoss):
        fix = target_fix(x._spec, target._spec) or "Give the last layer the target's size."
        if x.shape != target.shape:
            return Lesson(
                f"expects a target of shape {list(x.shape)} but got {list(target.shape)}", fix
            )
    return None


_RULES: list[tuple[Any, Callable[[Any, Tensor, Arguments], Lesson | None]]] = [
    (nn.Linear, lambda layer, x, _: _features(x, layer.weight.shape[1], "in_features")),
    (nn.Bilinear, _bilinear),
    (conv._ConvNd, _convolution),
    (pooling._MaxPoolNd | pooling._AvgPoolNd, _pooling),
    (batchnorm._NormBase, _batch_norm),
    (nn.GroupNorm, _group_norm),
    (nn.LayerNorm | nn.RMSNorm, _layer_norm),
    (nn.RNNBase | cells.RNNCellBase, _recurrent),
    (nn.MultiheadAttention, _attention),
    (loss._Loss, _loss),
]
