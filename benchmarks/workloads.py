"""The eleven workloads, each written once against PyTorch's API."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import models
from benchmarks.context import Context, Module, Tensor

FLOAT_BYTES = 4


@dataclass(frozen=True)
class Workload:
    """One thing to time."""

    description: str
    run: Callable[[], Tensor]
    # The model that `run` trains, if it is a training step.
    model: Module | None = None
    # For a workload bound by memory: the least traffic that running it op by op needs.
    bytes_moved: int | None = None
    # For one bound by arithmetic: those of its matrix products and convolutions.
    multiply_adds: int | None = None


def tiny(context: Context) -> Workload:
    count = context.size(16)
    a, b = context.normal(count).requires_grad_(), context.normal(count).requires_grad_()
    return Workload(f"a * b + a, {count} elements, recording", context.compile(lambda: a * b + a))


def chain(context: Context) -> Workload:
    library = context.library
    count = context.size(4_000_000, cuda=100_000_000)
    a, b = context.normal(count), context.normal(count)

    def run() -> Tensor:
        x = a * b + 1
        return x * library.sigmoid(x) * 2 + library.tanh(b)

    # Seven ops each write one buffer; three of them read two, and the others read one.
    return Workload(
        f"7 pointwise ops, {count:,} elements",
        context.compile(run),
        bytes_moved=17 * count * FLOAT_BYTES,
    )


def softmax(context: Context) -> Workload:
    rows, columns = context.size(2048, cuda=65_536), context.size(1024)
    x = context.normal(rows, columns)
    return Workload(
        f"over rows, {rows} x {columns}",
        context.compile(lambda: x.softmax(1)),
        bytes_moved=2 * rows * columns * FLOAT_BYTES,
    )


def standardize(context: Context) -> Workload:
    rows, columns = context.size(3072, cuda=65_536), context.size(1024)
    x = context.normal(rows, columns)
    return Workload(
        f"(x - mean) / std, {rows} x {columns}",
        context.compile(lambda: (x - x.mean(0)) / x.std(0)),
        bytes_moved=6 * rows * columns * FLOAT_BYTES,
    )


def matmul(context: Context) -> Workload:
    side = context.size(1024, cuda=4096)
    a, b = context.normal(side, side), context.normal(side, side)
    return Workload(f"{side} x {side}", context.compile(lambda: a @ b), multiply_adds=side**3)


def conv(context: Context) -> Workload:
    batch, channels, side = context.size(32, cuda=256), context.size(64), context.size(28)
    images = context.normal(batch, channels, side, side)
    weight, bias = context.normal(channels, channels, 3, 3), context.normal(channels)
    conv2d = context.library.nn.functional.conv2d
    return Workload(
        f"3 x 3, {channels} channels, {batch} x {side} x {side}",
        context.compile(lambda: conv2d(images, weight, bias, padding=1)),
        multiply_adds=batch * side**2 * 9 * channels**2,
    )


def rnn(context: Context) -> Workload:
    tanh = context.library.tanh
    steps, batch, width = context.size(40), context.size(8), context.size(48)
    inputs, initial = context.normal(steps, batch, width), context.normal(batch, width)
    input_weight = context.normal(width, width, std=width**-0.5)
    hidden_weight = context.normal(width, width, std=width**-0.5)
    bias = context.normal(width, std=0.1)

    def run() -> Tensor:
        hidden = initial
        for step in range(steps):
            hidden = tanh(inputs[step] @ input_weight + hidden @ hidden_weight + bias)
        return hidden

    return Workload(
        f"{steps} steps, batch {batch}, width {width}",
        context.compile(run),
        multiply_adds=2 * steps * batch * width**2,
    )


def small_mlp(context: Context, is_logged: bool = False) -> Workload:
    batch, width = context.size(64), context.size(32)
    return training_step(
        context,
        f"step, 2-{width}-{width}-2, batch {batch}",
        models.mlp(context.library, [2, width, width, 2], context.library.nn.Tanh),
        lambda: (context.normal(batch, 2), context.labels(batch, classes=2)),
        _with_gradients(batch * 2 * width, batch * width * (width + 2)),
        is_logged,
    )


def logged_mlp(context: Context) -> Workload:
    """The small step, with `losses.append(loss.item())` inside it."""
    return small_mlp(context, is_logged=True)


def mlp(context: Context) -> Workload:
    batch, features, width = context.size(128), context.size(784), context.size(256)
    return training_step(
        context,
        f"step, {features}-{width}-10, batch {batch}",
        models.mlp(context.library, [features, width, 10], context.library.nn.ReLU),
        lambda: (context.normal(batch, features), context.labels(batch, classes=10)),
        _with_gradients(batch * features * width, batch * width * 10),
    )


def cnn(context: Context) -> Workload:
    batch, side = context.size(64), max(4, context.size(28))
    first, second = context.size(16), context.size(32)
    return training_step(
        context,
        f"step, {first} and {second} channels, {batch} x {side} x {side}",
        models.cnn(context.library, side, (first, second), classes=10),
        lambda: (context.normal(batch, 1, side, side), context.labels(batch, classes=10)),
        _with_gradients(
            batch * side**2 * 9 * first,
            batch * second * ((side // 2) ** 2 * 9 * first + (side // 4) ** 2 * 10),
        ),
    )


def gpt(context: Context) -> Workload:
    depth, heads, vocabulary = 4, 4, 65
    batch, length, width = context.size(12), context.size(64), heads * context.size(32)
    return training_step(
        context,
        f"step, width {width}, context {length}, batch {batch}",
        models.gpt(
            context.library,
            vocabulary=vocabulary,
            length=length,
            width=width,
            heads=heads,
            depth=depth,
        ),
        lambda: (
            context.labels(batch, length, classes=vocabulary),
            context.labels(batch * length, classes=vocabulary),
        ),
        _with_gradients(
            0, batch * length * width * (depth * (12 * width + 2 * length) + vocabulary)
        ),
    )


def copy(context: Context) -> Workload:
    """The yardstick for the workloads that are bound by memory; not one of the eleven."""
    count = context.size(4_000_000, cuda=100_000_000)
    source, destination = context.normal(count), context.normal(count)
    return Workload(
        f"{count:,} elements",
        lambda: destination.copy_(source),
        bytes_moved=2 * count * FLOAT_BYTES,
    )


def _with_gradients(on_data: int, on_activations: int) -> int:
    """A step's multiply-adds, from those of the forward pass. Data needs no gradient."""
    return 2 * on_data + 3 * on_activations


def training_step(
    context: Context,
    description: str,
    model: Module,
    make_batch: Callable[[], tuple[Tensor, Tensor]],
    multiply_adds: int | None = None,
    is_logged: bool = False,
    is_pretrained: bool = False,
) -> Workload:
    model = model.to(context.device) if is_pretrained else context.initialize(model)
    optimizer = context.library.optim.Adam(model.parameters(), lr=1e-3)
    cross_entropy = context.library.nn.functional.cross_entropy
    # A single batch is soon memorised, and its vanishing gradients are slow subnormal numbers.
    batches = itertools.cycle([make_batch() for _ in range(32)])

    losses = []

    def step(inputs: Tensor, targets: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss

    def logged_step(inputs: Tensor, targets: Tensor) -> Tensor:
        loss = step(inputs, targets)
        losses.append(loss.item())
        return loss

    run = context.compile(logged_step if is_logged else step)
    return Workload(description, lambda: run(*next(batches)), model, multiply_adds=multiply_adds)


Builder = Callable[[Context], Workload]

OPERATIONS: list[Builder] = [tiny, chain, softmax, standardize, matmul, conv, rnn]
TRAINING_STEPS: list[Builder] = [small_mlp, mlp, cnn, gpt]
WORKLOADS = {build.__name__: build for build in OPERATIONS + TRAINING_STEPS}
