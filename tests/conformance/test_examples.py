"""The five small programs in examples/ run on PyTorch and here, with only their imports changed.

The libraries draw different numbers from one seed, so both are given NumPy's for the comparison.
"""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

import workbench as wb

EXAMPLES = Path(__file__).parents[2] / "examples"

# How to train each for a moment, and collect its numbers.
PROGRAMS = {
    "vae": lambda train, **how: train(epochs=2, examples=128, **how),
    "gan": lambda train, **how: train(steps=4, batch_size=16, **how)[1],
    "policy_gradient": lambda train, **how: train(updates=4, batch_size=40, **how),
    "oscillator": lambda train, **how: np.hstack(train(steps=4, polish=4, **how)),
    "characters": lambda train, **how: train(steps=8, **how)[1],
}


def run(name, library, **how):
    path = EXAMPLES / f"{name}.py"
    source = re.sub(r"(?m)^(import|from) workbench", rf"\1 {library.__name__}", path.read_text())
    program = {"__name__": name}
    exec(compile(source, path, "exec"), program)
    library.manual_seed(0)
    return PROGRAMS[name](program["train"], **how)


def draw_from_numpy(library, monkeypatch):
    rng = np.random.default_rng(0)

    def floats(values, **options):
        return library.tensor(values, dtype=library.float32, **options)

    def fill(draw):
        return lambda x, a, b, generator=None: x.data.copy_(floats(draw(a, b, tuple(x.shape))))

    def sample(self):
        return (self.probs.cumsum(-1) < rng.random()).sum(-1)

    def shuffle(self):
        return iter(rng.permutation(len(self)).tolist())

    def randint(*bounds_and_size):
        return library.tensor(rng.integers(*bounds_and_size[:-1], size=bounds_and_size[-1]))

    patch = monkeypatch.setattr
    patch(library, "rand", lambda *size, **options: floats(rng.random(size), **options))
    patch(library, "randn", lambda *size: floats(rng.normal(size=size)))
    patch(library, "randn_like", lambda x: library.randn(*x.shape))
    patch(library, "randint", randint)
    patch(library.Tensor, "uniform_", fill(rng.uniform))
    patch(library.Tensor, "normal_", fill(rng.normal))
    patch(library.distributions.Categorical, "sample", sample)
    patch(library.utils.data.RandomSampler, "__iter__", shuffle)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_follows_pytorch_and_compiles(name, monkeypatch):
    pytest.importorskip("sklearn")
    with monkeypatch.context() as patch:
        draw_from_numpy(torch, patch)
        draw_from_numpy(wb, patch)
        np.testing.assert_allclose(run(name, wb), run(name, torch), rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(run(name, wb, compile=True), run(name, wb), rtol=1e-3, atol=1e-5)
