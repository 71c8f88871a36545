import workbench as wb
from workbench import nn


def smoother(update, is_always=False, is_buffer=True):
    class Smoother(nn.Module):
        def __init__(self, size):
            super().__init__()
            if is_buffer:
                self.register_buffer("average", wb.zeros(size))
            else:
                self.average = wb.zeros(size)

        def forward(self, x):
            if self.training or is_always:
                self.average = update(self.average, x)
            return x

    return Smoother


def blend(average, x):
    return 0.9 * average + 0.1 * x.mean(0).detach()


RIGHT = {
    "Smoother": [smoother(blend), smoother(wb.no_grad()(lambda a, x: a.add_((x.mean(0) - a) / 10)))]
}
WRONG = {
    "Smoother": [
        (smoother(lambda a, x: x.detach().mean(0) / 10), "training batch 2"),
        (smoother(lambda a, x: a + x.detach().mean(0) / 10), "training batch 2"),
        (smoother(lambda a, x: a.lerp(x.mean(0), 0.1)), "graph"),
        (smoother(blend, is_always=True), "eval mode"),
        (smoother(blend, is_buffer=False), "not a buffer"),
    ]
}
