"""Memory that another library uses on a stream of its own."""

from types import SimpleNamespace

import pytest

import workbench as wb

BLOCKING, NON_BLOCKING, OURS = 77, 88, 1


@pytest.fixture
def x(mock):
    for stream, flags in ((BLOCKING, 0), (NON_BLOCKING, 1)):
        mock.streams[stream] = SimpleNamespace(flags=flags, device=0, capture=None)
    return wb.tensor([[1.0, 2.0], [3.0, 4.0]], device="cuda")


class Array:
    def __init__(self, tensor, stream):
        self.tensor = tensor
        self.__cuda_array_interface__ = {**tensor.__cuda_array_interface__, "stream": stream}


def test_sharing_orders_other_streams_without_waiting(mock, x):
    shared = [x.__dlpack__(stream=stream) for stream in (None, -1, OURS, BLOCKING)]
    shared.append(wb.as_tensor(Array(x, BLOCKING)))
    shared[-1].mul_(2.0)
    assert mock.waits == [(BLOCKING, OURS), (OURS, BLOCKING)]
    assert mock.finished == 0


@pytest.mark.parametrize(
    "work",
    [lambda x: x.mul_(2.0), lambda x: x @ x, lambda x: x.copy_(wb.ones(2, 2)), wb.Tensor.cpu],
)
def test_a_non_blocking_lender_is_ordered_both_ways(mock, x, work):
    borrowed = wb.as_tensor(Array(x, NON_BLOCKING))
    mock.waits.clear()
    work(borrowed)
    assert mock.waits == [(OURS, NON_BLOCKING), (NON_BLOCKING, OURS)]
    del borrowed
    work(x)
    assert len(mock.waits) == 2


@pytest.mark.parametrize("borrow", [wb.as_tensor, lambda array: wb.from_dlpack(array.capsule)])
def test_borrowed_memory_goes_back_only_when_our_work_is_done(mock, x, borrow):
    queued = []

    class Owner(Array):
        def __del__(self):
            queued.append(len(mock.queue))

    lent = wb.as_tensor(Owner(x, None))
    array = Array(lent, None)
    array.capsule = lent.__dlpack__()
    borrowed = borrow(array)
    del lent, array
    result = borrowed * 2.0
    assert mock.queue and not queued
    del borrowed
    assert queued == [0] and result.tolist() == [[2, 4], [6, 8]]


@pytest.mark.parametrize(("stream", "waits"), [(BLOCKING, 0), (NON_BLOCKING, 1)])
def test_lent_memory_is_reused_only_when_the_borrower_is_done(mock, x, stream, waits):
    capsule = (x * 2.0).__dlpack__(stream=stream)
    del capsule, mock.streams[stream]
    mock.calls.clear()
    x * 2.0 * 3.0
    before_launch = mock.calls[: mock.calls.index("cuLaunchKernel")]
    assert before_launch.count("cuCtxSynchronize") == mock.calls.count("cuCtxSynchronize") == waits
