"""The submodules of a traced module can be called and read alone."""

import io

import pytest

import workbench as wb
from workbench import nn
from workbench.testing import assert_close


def test_each_level_runs_alone_on_other_sizes_and_after_loading():
    body = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.BatchNorm1d(4))
    model = nn.Sequential(nn.Identity(), body, nn.Linear(4, 2)).eval()
    traced, x = wb.jit.trace(model, wb.randn(2, 3)), wb.randn(5, 3)
    wb.jit.save(traced, file := io.BytesIO())
    for each in (traced, wb.jit.load(io.BytesIO(file.getvalue()))):
        assert_close(each[0](x), x)
        assert_close(each[1](x), body(x))
        assert_close(each[1][0](x), body[0](x))
        assert_close(each(x), model(x))
    assert "torch.linear(input, self.weight, self.bias)" in traced[2].code
    traced[1][0](x).sum().backward()
    assert_close(body[0].bias.grad, wb.full((4,), 5.0))


def test_a_recurrent_layer_gives_its_state():
    class Last(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(2, 3)

        def forward(self, x):
            return self.lstm(x)[0][-1]

    model, x = Last(), wb.randn(4, 2, 2)
    assert_close(wb.jit.trace(model, x).lstm(x), model.lstm(x))


class Difference(nn.Module):
    def forward(self, a, b):
        return a - 2 * b


class Borrower(nn.Module):
    def forward(self, x):
        return x + self.lent[0]


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", wb.zeros(()))

    def forward(self, x):
        self.count = self.count + 1
        return x * self.count


class Parent(nn.Module):
    def __init__(self, child, arguments):
        super().__init__()
        self.child, self.arguments = child, arguments

    def forward(self, x):
        self.child.lent = [x.exp()]
        return self.child(*self.arguments(x + 1))


@pytest.mark.parametrize(
    ("child", "arguments"),
    [
        (Difference, lambda x: (x, x)),
        (Difference, lambda x: (x, 3)),
        (Borrower, lambda x: (x,)),
        (Counter, lambda x: (x,)),
        (lambda: nn.ReLU(inplace=True), lambda x: (x,)),
        (lambda: nn.BatchNorm1d(3), lambda x: (x,)),
    ],
)
def test_a_call_that_cannot_stand_alone_gives_no_method(child, arguments):
    x = wb.randn(2, 3)
    traced = wb.jit.trace(Parent(child(), arguments), x)
    with pytest.raises(AttributeError, match="no compiled method 'forward'"):
        traced.child(*arguments(x))
