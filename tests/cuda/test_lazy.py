"""Lazy tensors give the same values on the CPU and on CUDA."""

import workbench as wb
from workbench import lazy


def test_training_and_functions(cuda):
    x, start = wb.randn(4, 3), wb.randn(2, 3)

    def train(place):
        weight = wb.nn.Parameter(start.to(place, copy=True))
        optimizer = wb.optim.SGD([weight], 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (x.to(place) @ weight.T).tanh().square().mean().backward()
            optimizer.step()
        return weight.detach() * 2

    with lazy.mode():
        result = train("cuda")
        back = result.cpu()
    assert result.is_cuda and lazy.is_pending(result) and lazy.is_pending(back)
    function = lazy.function(back)
    assert 'Transfer[T=float, device="cpu"]' in str(function)
    wb.testing.assert_close(back, train("cpu"))
    wb.testing.assert_close(function(start.cuda()), start * 2)


def test_a_transfer_into_a_tensor_that_pending_work_reads(cuda):
    x = wb.ones(3, device="cuda")
    with lazy.mode():
        y = x + 1
    x.copy_(wb.zeros(3))
    assert (y.tolist(), x.tolist()) == ([2, 2, 2], [0, 0, 0])
