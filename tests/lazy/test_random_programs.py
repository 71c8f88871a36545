"""Views, writes, reads and the mode itself, in random order, against eager execution."""

import contextlib
import os
import random

import pytest

import workbench as wb
from workbench import lazy
from workbench.lazy import pending

VIEWS = [
    lambda x: x.T,
    lambda x: x[1].expand(4, 4),
    lambda x: x[:, 2:3].expand(4, 4),
    lambda x: x.detach(),
    lambda x: x.reshape(2, 2, 4).transpose(0, 1).reshape(4, 4),
]
OPS = [
    lambda a, b, n: a + b,
    lambda a, b, n: a * 0.5 - n,
    lambda a, b, n: wb.maximum(a, b.sum(0) / 4),
    lambda a, b, n: (a @ b).clamp(-n, n),
    lambda a, b, n: wb.cat([a[:1], b[1:]]),
    lambda a, b, n: a[wb.arange(4).flip(0)],
    lambda a, b, n: wb.full((4, 4), n),
    lambda a, b, n: a.clone(),
]
WRITES = [
    lambda a, b, n: a.add_(b.clone()),
    lambda a, b, n: a.copy_(b * 1),
    lambda a, b, n: a[1:3].sub_(n),
    lambda a, b, n: a[:, 0].fill_(n),
    lambda a, b, n: a.diagonal().copy_(b[0].clone()),
    lambda a, b, n: a.index_add_(0, wb.arange(2), b[:2].clone()),
]


def step(rng, tensors):
    a, b, number, choice = *rng.choices(tensors, k=2), float(rng.randrange(1, 5)), rng.random()
    if choice < 0.2:
        tensors[rng.randrange(len(tensors))] = rng.choice(VIEWS)(a)
    elif choice < 0.7:
        tensors[rng.randrange(len(tensors))] = rng.choice(OPS)(a, b, number)
    elif 0 not in a.stride():
        rng.choice(WRITES)(a, b, number)


def start(seed):
    wb.manual_seed(seed)
    data = wb.randint(5, (3, 4, 4)).double()
    return [data[0], data[2].T, *(wb.randint(5, (4, 4)).double() for _ in range(2))]


SEEDS = range(300 if os.environ.get("WORKBENCH_FULL") == "1" else 6)


@pytest.fixture(autouse=True)
def _doubles(on_numpy):
    wb.set_default_dtype(wb.float64)
    yield
    wb.set_default_dtype(wb.float32)


@pytest.mark.parametrize("seed", SEEDS)
def test_values(seed, monkeypatch):
    monkeypatch.setattr(pending, "LONGEST_STRETCH", 24)

    def run(mode):
        rng, tensors, seen, arrays = random.Random(seed), start(seed), [], []
        for _ in range(12):
            with mode() if rng.random() < 0.8 else contextlib.nullcontext():
                for _ in range(rng.randrange(6)):
                    step(rng, tensors)
            choice, tensor = rng.random(), rng.choice(tensors)
            if choice < 0.2:
                seen.append(tensor.clone())
            elif choice < 0.3:
                arrays.append(tensor.numpy())
            elif choice < 0.6 and arrays:
                rng.choice(arrays)[0] += 1
        return seen + tensors

    wb.testing.assert_close(run(lazy.mode), run(contextlib.nullcontext))


@pytest.mark.parametrize("seed", SEEDS)
def test_functions(seed):
    def run(tensors):
        rng = random.Random(seed)
        for _ in range(14):
            step(rng, tensors)
        return tensors[:2]

    def inputs(scale):
        wb.manual_seed(seed)
        return [wb.rand(4, 4) * scale for _ in range(4)]

    recorded, others = inputs(1), inputs(2)
    firsts = [x[0, 0].item() for x in recorded]
    with lazy.mode():
        results = run(recorded)
    function = lazy.function(results)
    given = [others[firsts.index(x[0, 0].item())] for x in function.inputs]
    wb.testing.assert_close(list(function(*given)), run(inputs(2)))
    wb.testing.assert_close(others, inputs(2))
