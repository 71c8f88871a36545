"""Small programs that between them use every kind of CUDA kernel, simplest first.

Each takes a device and returns tensors, which must be the same on the GPU as on the CPU.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from workbench import cuda, nn, optim
from workbench.compiler.frontend import compile
from workbench.core.execution import execute
from workbench.kernels import noise
from workbench.kernels.cuda import devices
from workbench.kernels.cuda.hardware import Hardware
from workbench.kernels.expression import operand
from workbench.kernels.program import Output, Program
from workbench.nn import functional as F
from workbench.ops.tensors.from_data import as_tensor
from workbench.random import manual_seed
from workbench.spec import dtypes
from workbench.tensor import Tensor
from workbench.testing import assert_close

Check: TypeAlias = Callable[[str], Any]

# Enough elements that a large GPU moves them in vectors, and splits a row among blocks.
_LONG = 1 << 22
_TOLERANCES = {dtypes.float16: 1e-2, dtypes.bfloat16: 5e-2}


def compare(check: Check) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # Such as that a graph could not be built.
        results = []
        for device in ("cuda", "cpu"):
            manual_seed(0)
            results.append([each.detach().cpu() for each in check(device)])
    for number, (found, expected) in enumerate(zip(*results, strict=True)):
        tolerance = _TOLERANCES.get(expected.dtype, 1e-3) if expected.is_floating_point() else 0
        label = f"result {number}: {{}}".format
        assert_close(found, expected, rtol=tolerance, atol=tolerance, msg=label)


def _sample(device: str, *shape: int, type: dtypes.dtype = dtypes.float32) -> Tensor:
    """Made by NumPy, so that a check depends on no kernel but its own."""
    values = np.random.default_rng(shape).normal(size=shape)
    return as_tensor(values.astype(type.numpy)).to(device)


def _indices(device: str, limit: int, *shape: int) -> Tensor:
    return as_tensor(np.random.default_rng(shape).integers(limit, size=shape)).to(device)


def _with_gradients(function: Callable[..., Tensor], *inputs: Tensor) -> list[Any]:
    result = function(*(each.requires_grad_() for each in inputs))
    result.backward(result.detach())
    return [result, *(each.grad for each in inputs)]


def copies(device: str) -> Any:
    pinned = _sample("cpu", 100_000).pin_memory()
    return _sample(device, 5), _sample(device, 100_000), pinned.to(device, non_blocking=True)


def pointwise(device: str) -> Any:
    x = _sample(device, 37, 41)
    return x.tanh(), x.T + x[:, 0], x.double().exp(), _indices(device, 99, 50) // 7


def vectors(device: str) -> Any:
    x, half = _sample(device, _LONG + 1), _sample(device, _LONG, type=dtypes.bfloat16)
    return x[:-1] * 3.0, x[1:] * 3.0, half * 3.0


def random(device: str) -> Any:
    """The CPU draws from another stream, so run a GPU's formula on both."""
    key, result = operand(0, dtypes.int64), _sample(device, 1000)
    normal = Output(noise.normal(key, dtypes.float32), result.dtype)
    execute(Program("normal", (key.dtype,), (normal,)), (1000,), 12345, result)
    return [result]


def reductions(device: str) -> Any:
    x = _sample(device, 300, 1000)
    return x.sum(1), x.sum(0), x.argmax(1), _sample(device, _LONG).sum()


def softmax(device: str) -> Any:
    return _with_gradients(lambda x: x.log_softmax(1), _sample(device, 300, 1000))


def scans(device: str) -> Any:
    return _sample(device, 30, 100).cumsum(1), _indices(device, 9, 100_000).cumsum(0)


def sorts(device: str) -> Any:
    return [_indices(device, 999, 3, 5000).argsort(stable=True)]


def scatters(device: str) -> Any:
    index, small = _indices(device, 50, 3000), _indices(device, 9, 3000).to(dtypes.int8)
    largest = small[:50].scatter_reduce(0, index, small, "amax")
    return largest, *_with_gradients(lambda table: table[index], _sample(device, 50, 8))


def cublas(device: str) -> Any:
    types = dtypes.float32, dtypes.float64, dtypes.float16, dtypes.bfloat16
    return [
        _sample(device, 2, 33, 64, type=x) @ _sample(device, 2, 17, 64, type=x).mT for x in types
    ]


def bias(device: str) -> Any:
    shapes, types = [(33, 64), (48, 64), (48,)], (dtypes.float32, dtypes.float16)
    return [F.linear(*(_sample(device, *each, type=x) for each in shapes)) for x in types]


def convolution(device: str) -> Any:
    return _with_gradients(F.conv2d, _sample(device, 2, 3, 9, 9), _sample(device, 4, 3, 3, 3))


def attention(device: str) -> Any:
    query, key, value = (
        _sample(device, 2, length, 16, type=dtypes.float16) for length in (24, 40, 40)
    )
    return [F.scaled_dot_product_attention(query, key, value, is_causal=True)]


def bad_index(device: str) -> Any:
    x = _sample(device, 5)
    try:
        x[_indices(device, 99, 5)] = 0.0
    except IndexError:
        return [x]
    raise AssertionError("an index out of range raised no IndexError")


def training(device: str, wrap: Callable[[Any], Any] = lambda step: step) -> Any:
    model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 4)).to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01, eps=1e-3)

    @wrap
    def step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    losses = [step(_sample(device, 64, 16), _indices(device, 4, 64)) for _ in range(6)]
    return *losses, *model.parameters()


def graphs(device: str) -> Any:
    if device == "cpu":
        return training(device)
    steps: list[Any] = []  # A step's graphs live as long as it does.

    def compiled(step: Any) -> Any:
        steps.append(compile(step))
        return steps[-1]

    results = training(device, compiled)
    gpu = devices.open_gpu(cuda.current_device())
    if isinstance(gpu, Hardware) and not any(chain.graphs for chain in gpu.chains):
        raise AssertionError("the compiled step ran without a CUDA graph")
    return results


CHECKS: dict[str, Check] = {
    check.__name__: check
    for check in (
        *(copies, pointwise, vectors, random, reductions, softmax, scans, sorts, scatters),
        *(cublas, bias, convolution, attention, bad_index, training, graphs),
    )
}
