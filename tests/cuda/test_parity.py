"""The same programs give the same numbers on the CPU and on CUDA."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import workbench as wb
from benchmarks import models
from support.cuda_cases import run_case, sampled_cases
from workbench.kernels.cuda import products
from workbench.kernels.cuda.vocabulary import magic_number

TOLERANCES = {wb.float16: 4e-3, wb.bfloat16: 3e-2, wb.float32: 1e-5, wb.complex64: 1e-5}


@pytest.mark.parametrize(("name", "type"), sampled_cases(seed=0), ids=str)
def test_op(cuda, name, type):
    for ours, expected in zip(
        run_case(name, type, "cuda"), run_case(name, type, "cpu"), strict=True
    ):
        assert (ours.is_cuda, ours.dtype, ours.stride()) == (
            True,
            expected.dtype,
            expected.stride(),
        )
        tolerance = TOLERANCES.get(type, 1e-13)
        assert_allclose(ours.tolist(), expected.tolist(), rtol=tolerance, atol=tolerance)


def losses_and_state(model, inputs, targets, device):
    model = copy.deepcopy(model).to(device)
    inputs, targets = inputs.to(device), targets.to(device)
    # A bias before a norm has a gradient of pure rounding error, which a smaller eps would magnify.
    optimizer, losses = wb.optim.Adam(model.parameters(), lr=0.02, eps=1e-3), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = wb.nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert all(each.device.type == device for each in model.state_dict().values())
    return losses, model.state_dict()


@pytest.mark.parametrize("network", ["cnn", "gpt"])
def test_training(cuda, network):
    wb.manual_seed(0)
    if network == "cnn":
        model = models.cnn(wb, side=8, channels=(2, 3), classes=4)
        data = wb.randn(4, 1, 8, 8), wb.arange(4)
    else:
        model = models.gpt(wb, vocabulary=7, length=4, width=8, heads=2, depth=2)
        data = wb.randint(7, (2, 4)), wb.randint(7, (8,))
    losses, state = losses_and_state(model, *data, "cuda")
    expected_losses, expected_state = losses_and_state(model, *data, "cpu")
    assert losses[2] < losses[1] < losses[0]
    assert_allclose(losses, expected_losses, rtol=1e-4)
    for name, value in state.items():
        assert_allclose(value.tolist(), expected_state[name].tolist(), atol=1e-4, err_msg=name)


def test_a_long_float32_sum_does_not_drift(cuda):
    total = wb.tensor(0.1, device="cuda").expand(30_000).sum().item()
    assert total == pytest.approx(3000, rel=2e-7)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_float32_angles_of_every_size(any_cuda, name):
    sizes = np.random.default_rng(0).uniform(-1, 1, 138) * 2.0 ** np.arange(-10, 128)
    # The last of these is closer to a multiple of pi/2 than any other float32 is.
    close = [k * math.pi / 4 for k in range(1, 9)] + [0.75, 16367173 * 2.0**72]
    x = np.array([*sizes, *close, 1e-42, 0.0, -0.0, math.inf, math.nan], np.float32)
    ours = getattr(wb.from_numpy(x).cuda(), name)().cpu().numpy()
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name)(x.astype(np.float64))
    assert_allclose(ours, expected, rtol=2.5e-7)
    assert_array_equal(np.signbit(ours[:-2]), np.signbit(expected[:-2]))


def test_division_by_multiplication():
    for divisor in (*range(1, 70), 641, 2**16, 2**16 + 1, 2**30 - 1):
        magic, shift = magic_number(divisor)
        last = (2**31 - 1) // divisor * divisor
        assert magic < 2**32
        assert all(
            n * magic >> shift == n // divisor for n in (0, divisor, last - 1, last, 2**31 - 1)
        )


@pytest.mark.parametrize("limit", [40, 1500])
def test_a_convolution_too_large_to_unfold_at_once(cuda, monkeypatch, limit):
    monkeypatch.setattr(products, "_LARGEST_COPY", limit)
    wb.manual_seed(0)
    values = [wb.randn(shape) for shape in [(5, 4, 4, 3), (4, 2, 2, 2), (4,)]]
    results = {}
    for device in ("cuda", "cpu"):
        leaves = [each.to(device).detach().requires_grad_() for each in values]
        out = wb.nn.functional.conv2d(*leaves, groups=2)
        out.backward(out.detach())
        results[device] = [out.tolist(), *(each.grad.tolist() for each in leaves)]
    for ours, expected in zip(*results.values(), strict=True):
        assert_allclose(ours, expected, rtol=1e-5, atol=1e-4)
