import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from workbench.func import functional_call


def picked(logs, targets):
    return logs.gather(2, targets.clamp(min=0)[..., None])[..., 0]


def name_by_name(scores, targets):
    return wb.stack(
        [-F.cross_entropy(s, t, reduction="sum") for s, t in zip(scores, targets, strict=True)]
    )


def stepper(squash=wb.tanh, old_cell=False, order=(0, 1, 2, 3), keep=lambda c: c):
    def step(x, h, c, W, U, b):
        sums = F.linear(wb.cat([x, h], 1), wb.cat([W, U], 1), b).view(len(x), 4, -1)
        i, f, g, o = sums[:, list(order)].unbind(1)
        cell = wb.sigmoid(f) * keep(c) + wb.sigmoid(i) * squash(g)
        return wb.sigmoid(o) * wb.tanh(c if old_cell else cell), cell

    return step


# The library's own cell, out of the rules' sight, shows that the solution is an LSTM.
LIBRARY_CELL = nn.LSTMCell


def by_library(x, h, c, W, U, b):
    weights = {"weight_ih": W, "weight_hh": U, "bias_ih": b, "bias_hh": wb.zeros_like(b)}
    return functional_call(LIBRARY_CELL(x.size(1), h.size(1)), weights, (x, (h, c)))


RIGHT = {
    "cosines": [
        lambda t: F.normalize(t) @ F.normalize(t).T,
        lambda t: (t[:, None] * t).sum(2) / wb.outer(t.norm(dim=1), t.norm(dim=1)),
    ],
    "last_states": [
        lambda x, n: x.take_along_dim((n - 1).view(-1, 1, 1), 1).squeeze(1),
        lambda x, n: (x * F.one_hot(n - 1, x.size(1))[..., None]).sum(1),
    ],
    "log_probability": [
        lambda s, t: (picked(s.log_softmax(2), t) * (t != -100)).sum(1),
        name_by_name,
    ],
    "lstm_step": [stepper(), by_library],
}
WRONG = {
    "cosines": [
        (lambda t: t @ t.T, "Divide by the lengths"),
        (lambda t: F.normalize(t).T @ F.normalize(t), "shape"),
        (lambda t: F.normalize(t, dim=0) @ F.normalize(t, dim=0).T, "values"),
        (lambda t: t @ t.T / t.norm(dim=1) ** 2, "values"),
    ],
    "last_states": [
        (lambda x, n: x[:, -1], "after the padding"),
        (lambda x, n: x[:, n - 1], "shape"),
        (lambda x, n: x[wb.arange(len(x)), n], "too late"),
        (lambda x, n: wb.stack([x[i, n[i] - 1] for i in range(len(x))]), "loop"),
    ],
    "log_probability": [
        (lambda s, t: -name_by_name(s, t), "is negative"),
        (lambda s, t: name_by_name(s, t).sum(), "shape"),
        (lambda s, t: picked(s.log_softmax(2), t).sum(1), "values"),
        (lambda s, t: (picked(s.log_softmax(2), t) * (t > 0)).sum(1), "values"),
        (lambda s, t: (picked(s, t) * (t >= 0)).sum(1), "values"),
    ],
    "lstm_step": [
        (stepper(squash=wb.sigmoid), "values"),
        (stepper(old_cell=True), "item 0"),
        (stepper(order=(1, 0, 2, 3)), "values"),
        (stepper(keep=wb.Tensor.detach), "gradient of `c` is missing"),
        (lambda *inputs: stepper()(*inputs)[0], "2 values"),
    ],
}
