"""Autocast, the default device and `DataParallel` with tensors on a GPU."""

import pytest

import workbench as wb
from workbench import nn
from workbench.nn import functional as F


@pytest.fixture(autouse=True)
def _one_gpu(monkeypatch):
    monkeypatch.setattr(wb.cuda.devices, "device_count", lambda: 1)


def test_autocast_touches_only_its_own_device(cuda):
    host = wb.ones(2, 2)
    with wb.device("cuda"), wb.autocast("cuda"):
        layer = nn.Linear(2, 2)
        y = layer(wb.ones(2, 2))
        assert y.is_cuda and y.dtype is wb.float16 and y.softmax(1).dtype is wb.float32
        assert (host @ host).dtype is wb.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(y.sigmoid(), wb.ones(2, 2))
        y.sum().backward()
    wb.testing.assert_close(layer.weight.grad.cpu(), 2 * host)


def test_a_default_gpu_does_not_cost_the_compile(cuda):
    make = wb.compile(lambda: wb.ones(2) + 1)
    for place in ["cuda", "cpu"] * 2:
        with wb.device(place):
            y = make()
        assert y.device.type == place and y.tolist() == [2, 2] and make.explain().skips_python


def test_data_parallel_moves_the_model_and_its_inputs(cuda):
    layer, x = nn.Linear(2, 2), wb.ones(3, 2)
    expected, y = layer(x), nn.DataParallel(layer)(input=x)
    assert y.is_cuda
    wb.testing.assert_close(y.cpu(), expected)
