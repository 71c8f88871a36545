"""What ordinary training scripts use: the current device, streams and pinned memory."""

from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from workbench.kernels.cuda import devices
from workbench.utils.data import DataLoader


@pytest.fixture(autouse=True)
def _counts_the_simulator(monkeypatch):
    count = devices.device_count
    monkeypatch.setattr(devices, "device_count", lambda: count() or len(devices.opened))


def test_the_current_device(install_mock):
    install_mock(devices=2)
    make = wb.compile(lambda: wb.full((2,), 2.0, device="cuda"))
    assert make().device.index == 0
    with wb.cuda.device(0), ThreadPoolExecutor(1) as other_thread:
        wb.cuda.set_device(1)
        made = [make(), wb.ones(1).cuda(), wb.nn.Linear(1, 1).to("cuda").weight]
        assert [x.device.index for x in made] == [1, 1, 1] and wb.cuda.current_device() == 1
        assert wb.cuda.get_device_properties().name == "Mock 1"
        assert other_thread.submit(wb.cuda.current_device).result() == 0
        with pytest.raises(RuntimeError, match="invalid device ordinal"):
            wb.cuda.set_device(2)
    assert wb.cuda.current_device() == make().device.index == 0


def test_a_prefetching_loop(cuda_or_driver):
    side, main, totals = wb.cuda.Stream(), wb.cuda.current_stream(), []
    for batch in DataLoader(wb.arange(12.0), batch_size=4, pin_memory=True):
        with wb.cuda.stream(side):
            assert wb.cuda.current_stream() is side and batch.is_pinned()
            batch = batch.cuda(non_blocking=True)
        assert wb.cuda.current_stream() is main is wb.cuda.default_stream()
        main.wait_stream(side)
        batch.record_stream(main)
        totals.append(batch.sum())
    side.synchronize()
    assert main.query() and [x.item() for x in totals] == [6, 22, 38]


def test_a_stream_waits_for_another_gpu(install_mock):
    mock = install_mock(devices=2)
    first, second = wb.cuda.Stream(0), wb.cuda.Stream(1)
    with second:
        assert wb.cuda.current_device() == 1
        second.wait_stream(first)
    assert wb.cuda.current_device() == 0 and len(mock.waits) == 1


@pytest.mark.parametrize(
    "send",
    [
        lambda x: x.to("cuda", non_blocking=True),
        lambda x: x.to("cuda", wb.float32, True),
        lambda x: wb.empty_like(x, device="cuda").copy_(x, non_blocking=True),
    ],
)
def test_a_non_blocking_copy_keeps_its_source_until_it_is_read(mock, send):
    sent = [send(wb.full((30_000,), value).pin_memory()) for value in (1.0, 2.0, 3.0)]
    assert mock.finished == 0 and len(mock.pinned) == 3
    assert [x.cpu().mean().item() for x in sent] == [1, 2, 3]
    send(wb.ones(30_000).pin_memory())
    assert len(mock.pinned) == 3
    wb.cuda.synchronize()
    wb.cuda.empty_cache()
    assert not mock.pinned


@pytest.mark.parametrize("count", [3, 30_000])
def test_an_ordinary_copy_has_read_its_pinned_source(cuda_or_driver, count):
    source = wb.ones(count).pin_memory()
    sent = source.cuda()
    source.zero_()
    assert sent.cpu().min() == 1


def test_pinning_keeps_values_layout_and_gradients(cuda):
    x = wb.arange(6.0).view(2, 3).T.requires_grad_()
    pinned = x.pin_memory()
    assert pinned.pin_memory() is pinned and pinned[1:].is_pinned() and not x.is_pinned()
    assert (pinned.tolist(), pinned.stride()) == (x.tolist(), x.stride())
    pinned.sum().backward()
    assert x.grad.tolist() == [[1, 1]] * 3 and wb.empty(0).pin_memory().is_pinned()


def test_a_loader_pins_nested_batches(cuda):
    pair = namedtuple("pair", "x name")
    (batch,) = DataLoader([{"a": pair(wb.ones(2), "n"), "b": [1]}], pin_memory=True)
    assert batch["a"].x.is_pinned() and batch["b"][0].is_pinned() and batch["a"].name[0] == "n"
