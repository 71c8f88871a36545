"""Attention, recurrence and random kernels against NumPy, for systems without PyTorch."""

import numpy as np

import workbench as wb
import workbench.nn.functional as F


def assert_matches(function, reference, *shapes):
    """In value, and in gradient along a random direction."""
    rng = np.random.default_rng(0)
    arrays, directions = ([rng.standard_normal(shape) / 2 for shape in shapes] for _ in range(2))
    tensors = [wb.tensor(each.astype(np.float32), requires_grad=True) for each in arrays]
    result = function(*tensors)
    np.testing.assert_allclose(result.detach().numpy(), reference(*arrays), atol=2e-5)
    weights = rng.standard_normal(result.shape).astype(np.float32)
    result.backward(wb.tensor(weights))
    above, below = (
        reference(*(x + step * d for x, d in zip(arrays, directions, strict=True)))
        for step in (1e-6, -1e-6)
    )
    found = sum((x.grad.numpy() * d).sum() for x, d in zip(tensors, directions, strict=True))
    np.testing.assert_allclose(found, ((above - below) * weights).sum() / 2e-6, rtol=1e-3)


def test_attention():
    def attend(query, key, value):
        scores = np.tril(np.exp(query @ key.swapaxes(-1, -2) / np.sqrt(query.shape[-1])))
        return scores / scores.sum(-1, keepdims=True) @ value

    def function(*operands):
        return F.scaled_dot_product_attention(*operands, is_causal=True)

    assert_matches(function, attend, *[(2, 2, 70, 16)] * 3)


def test_an_lstm():
    def recur(steps, from_input, from_hidden):
        hidden = cell = np.zeros((4, 16))
        outputs = []
        for x in steps:
            gates = np.split(x @ from_input.T + hidden @ from_hidden.T, 4, 1)
            admit, keep, _, show = (1 / (1 + np.exp(-gate)) for gate in gates)
            cell = keep * cell + admit * np.tanh(gates[2])
            outputs.append(hidden := show * np.tanh(cell))
        return np.stack(outputs)

    def function(steps, from_input, from_hidden):
        weights = {"weight_ih_l0": from_input, "weight_hh_l0": from_hidden}
        return wb.func.functional_call(wb.nn.LSTM(8, 16, bias=False), weights, steps)[0]

    assert_matches(function, recur, (9, 4, 8), (64, 8), (64, 16))


def test_a_seed_gives_the_mersenne_twisters_numbers():
    words = np.random.RandomState(7).randint(0, 2**32, 5000, np.uint32)
    drawn = wb.rand(5000, generator=wb.Generator().manual_seed(7))
    np.testing.assert_array_equal(drawn.numpy(), (words % 2**24) / 2**24)
