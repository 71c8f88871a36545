"""The workloads that are compared with `jax.jit`, rewritten in its functional style.

They draw the same inputs and weights as those of `workloads.py`, in the same order.
"""

import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks import models
from benchmarks.context import Context, Tensor
from benchmarks.workloads import Workload


class _Result:
    """A finished JAX array, with the methods by which results are read."""

    def __init__(self, array: Any) -> None:
        self.array = array.block_until_ready()

    def detach(self) -> "_Result":
        return self

    cpu = detach

    def numpy(self) -> Any:
        return np.asarray(self.array)


def _arrays(*tensors: Tensor) -> list[Any]:
    import jax

    return [jax.numpy.array(tensor.detach().cpu().numpy()) for tensor in tensors]


def rnn(context: Context) -> Workload:
    import jax

    steps, batch, width = context.size(40), context.size(8), context.size(48)
    tensors = [context.normal(steps, batch, width), context.normal(batch, width)]
    tensors += [context.normal(width, width, std=width**-0.5) for _ in range(2)]
    arrays = _arrays(*tensors, context.normal(width, std=0.1))

    @jax.jit
    def run(inputs: Any, initial: Any, input_weight: Any, hidden_weight: Any, bias: Any) -> Any:
        def cell(hidden: Any, input: Any) -> tuple[Any, None]:
            return jax.numpy.tanh(input @ input_weight + hidden @ hidden_weight + bias), None

        return jax.lax.scan(cell, initial, inputs)[0]

    return Workload("", lambda: _Result(run(*arrays)))


def small_mlp(context: Context) -> Workload:
    import jax

    width = context.size(32)
    return _training_step(context, [2, width, width, 2], jax.numpy.tanh, context.size(64))


def mlp(context: Context) -> Workload:
    import jax

    widths = [context.size(784), context.size(256), 10]
    return _training_step(context, widths, jax.nn.relu, context.size(128))


def _training_step(
    context: Context, widths: list[int], activation: Callable[[Any], Any], batch: int
) -> Workload:
    import jax
    import jax.numpy as jnp

    model = context.initialize(models.mlp(context.library, widths, context.library.nn.Identity))
    layers = [_arrays(layer.weight.T, layer.bias) for layer in list(model)[::2]]
    batches = itertools.cycle(
        [
            _arrays(context.normal(batch, widths[0]), context.labels(batch, classes=widths[-1]))
            for _ in range(32)
        ]
    )

    def loss_of(layers: Any, x: Any, y: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = activation(x @ weight + bias)
        logits = jax.nn.log_softmax(x @ layers[-1][0] + layers[-1][1])
        return -jnp.take_along_axis(logits, y[:, None], 1).mean()

    def adam_step(state: Any, x: Any, y: Any) -> Any:
        layers, means, squares, count = state
        loss, grads = jax.value_and_grad(loss_of)(layers, x, y)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        size, unbias = 1e-3 / (1 - 0.9 ** (count + 1)), (1 - 0.999 ** (count + 1)) ** -0.5
        layers = jax.tree.map(
            lambda p, m, v: p - size * m / (jnp.sqrt(v) * unbias + 1e-8), layers, means, squares
        )
        return (layers, means, squares, count + 1), loss

    # Donating the state lets JAX update it in place, as an optimizer does.
    step = jax.jit(adam_step, donate_argnums=0)
    state = layers, *(jax.tree.map(jnp.zeros_like, layers) for _ in range(2)), jnp.zeros(())

    def run() -> _Result:
        nonlocal state
        state, loss = step(state, *next(batches))
        return _Result(loss)

    # With a model, the losses of several steps are compared, and so the optimizer is too.
    return Workload("", run, SimpleNamespace(named_parameters=list))


JAX_WORKLOADS = {build.__name__: build for build in (rnn, small_mlp, mlp)}
