"""Computing with tensors of ones: the behaviour of TorchSharp's tensors, in Python."""

import gc
import operator
import weakref

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F


@pytest.fixture(params=["cpu", "cuda"])
def device(request, has_gpu):
    if request.param == "cuda" and not has_gpu:
        pytest.skip("no GPU; asking for one raised the right error")
    return wb.device(request.param)


def test_ones():
    x = wb.ones([2, 2])
    assert (x.shape, x.dtype, str(x.device)) == ((2, 2), wb.float32, "cpu")
    assert (x[0, 0].item(), x[1, 1].item(), x.tolist()) == (1, 1, [[1, 1], [1, 1]])


@pytest.mark.parametrize("dtype", [wb.float32, wb.int64])
def test_mm(device, dtype):
    row, column = (wb.ones(size, dtype=dtype, device=device) for size in [(1, 2), (2, 1)])
    product = row.mm(column).to("cpu")
    assert (product.dtype, product.tolist()) == (dtype, [[2]])


def test_pooling_without_a_batch():
    x = wb.ones(2, 2, 2)
    for pooled in (F.avg_pool2d(x, [2, 2], [2, 2]), F.max_pool2d(x, [2], [2])):
        assert (type(pooled), pooled.tolist()) == (wb.Tensor, [[[1]], [[1]]])


def test_to_the_gpu_and_back(has_gpu):
    if has_gpu:
        for x in (wb.ones(2, 2).cuda(), wb.ones(2, 2, device="cuda")):
            assert (str(x.device), str(x.cpu().device)) == ("cuda:0", "cpu")
            assert x.cpu().tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("method", "formula"),
    [
        ("add_", operator.add),
        ("sub_", operator.sub),
        ("mul_", operator.mul),
        ("div_", operator.truediv),
        ("remainder_", operator.mod),
        ("atan2_", np.arctan2),
    ],
)
def test_two_tensors_in_place(method, formula):
    x, y = (wb.arange(*ends) * wb.ones(10, 10) for ends in [(0, 10, 1), (10, 0, -1)])
    before, address = x.clone(), x.data_ptr()
    assert getattr(x, method)(y) is x
    assert x.data_ptr() == address
    np.testing.assert_allclose(x, formula(before.numpy(), y.numpy()), rtol=1e-6)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "exp", "sqrt", "log1p", "floor"])
def test_one_tensor(name):
    x = wb.arange(0, 10, 1) * wb.ones(10, 10)
    np.testing.assert_allclose(getattr(x, name)(), getattr(np, name)(x.numpy()), rtol=1e-6)


def test_times_a_number():
    assert (wb.ones(2, 2) * -1).tolist() == [[-1, -1], [-1, -1]]
    assert wb.ones(100, 100).mul(0.5).tolist() == [[0.5] * 100] * 100


def test_a_tensor_assigned_as_a_bias_becomes_that_parameter():
    layer, bias = wb.nn.Linear(1000, 100, True), wb.ones(1000)
    layer.bias = bias
    assert (type(layer.bias), layer.bias.numel()) == (wb.nn.Parameter, 1000)
    assert dict(layer.named_parameters())["bias"].data_ptr() == bias.data_ptr()


def test_cat(device):
    joined = wb.cat([wb.zeros(1, 9, device=device), wb.ones(1, 9, device=device)], 0)
    assert (joined.device.type, joined.tolist()) == (device.type, [[0] * 9, [1] * 9])


def test_stack(device):
    numbers = [make((), device=device) for make in (wb.zeros, wb.ones, wb.ones)]
    assert wb.stack(numbers, 0).tolist() == [0, 1, 1]
    stacked = wb.stack([wb.zeros(2, 9, device=device), wb.ones(2, 9, device=device)], 0)
    assert (stacked.shape, stacked.device.type) == ((2, 2, 9), device.type)


def test_one_item_of_six_dimensions():
    x = wb.ones(2, 3, 4, 5, 6, 7)
    assert (x.shape, x[0, 0, 0, 0, 0, 0].item()) == ((2, 3, 4, 5, 6, 7), 1)
    assert x[1, 2, 3, 4, 5, 6].item() == 1
    x[1, 2, 3, 4, 5, 6] = wb.tensor(2.0)
    assert (x[1, 2, 3, 4, 5, 6].item(), x.sum().item()) == (2, x.numel() + 1)


def test_squared_distances():
    point = wb.tensor([0.1] * 4 + [0.2, 0.1, 0.2, 0.1, 0.1], dtype=wb.double).to(wb.float)
    zeros, ones = wb.zeros(1, 9), wb.ones(1, 9)
    for centres, expected in [
        (zeros, [0.15]),
        (ones, [6.95]),
        (wb.cat([zeros, ones]), [0.15, 6.95]),
    ]:
        distances = point.reshape([-1, 1, 9]).sub(centres).pow(2).sum([2])
        np.testing.assert_allclose(distances, [expected], rtol=1e-6)


def test_memory_goes_with_the_last_reference():
    gc.disable()
    try:
        for _ in range(10):
            x = wb.ones(100, 100, 100, requires_grad=True)
            y = x.exp()[0]
            memory = [weakref.ref(each._storage) for each in (x, y)]
            del x, y
            assert [each() for each in memory] == [None, None]
    finally:
        gc.enable()


def test_expand():
    assert wb.ones(2).expand([3, 2]).tolist() == [[1, 1]] * 3


def test_save_and_load(tmp_path):
    x = wb.ones(5, 6)
    wb.save(x, tmp_path / "ones.ts")
    loaded = wb.load(tmp_path / "ones.ts")
    (tmp_path / "ones.ts").unlink()
    assert loaded.dtype is x.dtype
    assert loaded.equal(x)
