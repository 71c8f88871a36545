"""Programs that should give the same results on the CPU and on CUDA, and must compile to PTX."""

import os
import random

import numpy as np

import workbench as wb
import workbench.nn.functional as F
from workbench.spec import dtypes

FLOATS = (wb.float16, wb.bfloat16, wb.float32, wb.float64)
INEXACT = (*FLOATS, wb.complex64, wb.complex128)
REALS = (*dtypes.INTEGERS, *FLOATS)
NUMBERS = (*dtypes.INTEGERS, *INEXACT)


def _index(x):
    return wb.tensor([[2, 0, 2, 1]] * 3, device=x.device)


def _random(x):
    """Devices draw different numbers, so this gives what is true of them on any."""
    wb.manual_seed(0)
    normal, uniform, dropped = wb.randn_like(x), wb.rand_like(x), F.dropout(x, 0.5)
    is_spread = (normal.abs() < 5) & (normal.std() > 0.3) & (uniform.std() > 0.1)
    return is_spread & (uniform >= 0) & (uniform < 1) & ((dropped == 0) | (dropped == 2 * x))


# Each is a function of a tensor of shape [3, 4], with the dtypes that it is defined for.
CASES = {
    "arithmetic": (lambda x: 3 * x - x.flip(0), NUMBERS),
    "division": (lambda x: x // 3 + x % 3, REALS),
    "power": (lambda x: x ** (x != x[0]).to(x.dtype), NUMBERS),
    "bits": (lambda x: (x << 3 ^ ~x) >> x, dtypes.INTEGERS),
    "choice": (lambda x: wb.where(x == x[0], x, x[1]), dtypes.ALL),
    "clamp": (lambda x: wb.maximum(x.clamp(1, 3), x[0]), REALS),
    "casts": (lambda x: x.to(wb.int16).to(wb.int32).to(x.dtype), (wb.bool, *REALS)),
    "exponentials": (lambda x: x.exp() + x.tanh(), INEXACT),
    "trigonometry": (lambda x: x.sin() + x.atan(), INEXACT),
    "gelu": (F.gelu, FLOATS),
    "random": (_random, FLOATS),
    "sum": (lambda x: x.sum(1), dtypes.ALL),
    "product": (lambda x: x.prod(0), NUMBERS),
    "any": (lambda x: x.any(0), dtypes.ALL),
    "extremes": (lambda x: x.max(1).values + x.argmin(1), REALS),
    "variance": (lambda x: x.var(1), INEXACT),
    "softmax": (lambda x: x.log_softmax(1), FLOATS),
    "layer_norm": (lambda x: F.layer_norm(x, (4,), x[0], x[1]), FLOATS),
    "cumsum": (lambda x: x.cumsum(1), dtypes.ALL),
    "cumprod": (lambda x: x.cumprod(0), NUMBERS),
    "sort": (lambda x: x.sort(dim=1, descending=True, stable=True).values, (wb.bool, *REALS)),
    "gather": (lambda x: x.gather(1, _index(x)), dtypes.ALL),
    "scatter": (lambda x: x.scatter_add(1, _index(x), x), dtypes.ALL),
    "mask": (lambda x: x[x != x[0, 0]], dtypes.ALL),
    "join": (lambda x: wb.cat([x.tril(), x.T.reshape(3, 4)]), dtypes.ALL),
    "matmul": (lambda x: x @ x.T, NUMBERS),
    "convolution": (
        lambda x: F.conv2d(x[None], x.reshape(2, 1, 2, 3), x[0, :2], padding=1),
        FLOATS,
    ),
    "pooling": (lambda x: F.max_pool2d(x[None], 2, 1) + F.avg_pool2d(x[None], 2, 1), FLOATS),
    "cross_entropy": (lambda x: F.cross_entropy(x, _index(x)[0, :3]), FLOATS),
}


def sampled_cases(seed):
    """Every case in one dtype, taking the dtypes in turn; with WORKBENCH_FULL=1, in all of them."""
    if os.environ.get("WORKBENCH_FULL") == "1":
        return [(name, type) for name, (_, types) in CASES.items() for type in types]
    uses, chosen = dict.fromkeys(random.Random(seed).sample(dtypes.ALL, len(dtypes.ALL)), 0), []
    for name, (_, types) in CASES.items():
        type = min((each for each in uses if each in types), key=uses.get)
        uses[type] += 1
        chosen.append((name, type))
    return chosen


def run_case(name, type, device):
    """The case's result, and for an inexact dtype its gradient too."""
    values = np.array([[1, 4, 2, 0], [3, 1, 2, 5], [2, -1, 1, 3]])
    if type in INEXACT:
        values = values * 0.375 + (0.25j * values[::-1] if type.is_complex else 0.125)
    x = wb.from_numpy(values.astype(type.numpy)).to(device).requires_grad_(type in INEXACT)
    result = CASES[name][0](x)
    if not result.requires_grad:
        return [result]
    result.backward(result.detach())
    return [result.detach(), x.grad]
