import math

import workbench as wb
from workbench.optim import AdamW as LibraryAdamW


def by_minimum(step, peak, warmup, total):
    angle = math.pi / 2 * max(step - warmup, 0) / (total - warmup)
    return peak * min(step / warmup if warmup else 1, math.cos(angle) ** 2)


def wave(step, peak, warmup, total, shape=lambda x: 0.5 + 0.5 * math.cos(math.pi * x)):
    if step >= warmup:
        return peak * shape((step - warmup) / (total - warmup))
    return step * (peak / warmup)


def length(gradients):
    return wb.cat([g.flatten() for g in gradients]).norm()


def clipped_in_place(gradients, limit):
    factor = (limit / length(gradients)).clamp(max=1)
    return [g.mul_(factor) for g in gradients]


def adamw(corrects=True, coupled=False, shares_count=False, keeps=list, in_place=True):
    class Optimizer:
        def __init__(self, parameters, lr, decay):
            self.parameters, self.lr, self.decay = keeps(parameters), lr, decay
            self.state, self.steps = {}, 0

        def zero_grad(self):
            for w in self.parameters:
                w.grad = None

        def step(self):
            self.steps += 1
            for w in (w for w in self.parameters if w.grad is not None):
                g = w.grad + self.decay * w.data if coupled else w.grad
                t, m, s = self.state.get(id(w), (0, 0 * g, 0 * g))
                t, m, s = self.state[id(w)] = t + 1, m.lerp(g, 0.1), s.lerp(g * g, 0.001)
                t = self.steps if shares_count else t
                if corrects:
                    m, s = m / (1 - 0.9**t), s / (1 - 0.999**t)
                change = m / (s**0.5 + 1e-8) + (0 if coupled else self.decay * w.data)
                if in_place:
                    w.data -= self.lr * change

    return Optimizer


RIGHT = {
    "scheduled_rate": [by_minimum, wave],
    "clipped": [
        lambda gs, limit: [g * (limit / length(gs)).clamp(max=1) for g in gs],
        lambda gs, limit: tuple(g / max(1, length(gs).item() / limit) for g in gs),
    ],
    "AdamW": [
        adamw(),
        lambda parameters, lr, decay: LibraryAdamW(parameters, lr, weight_decay=decay),
    ],
}
WRONG = {
    "scheduled_rate": [
        (lambda *given: wave(*given, shape=lambda x: 1 - x), "Wrong value"),
        (lambda *given: wave(*given, shape=lambda x: math.cos(math.pi * x / 2)), "Wrong value"),
        (lambda step, peak, warmup, total: wave(step, peak, 0, total), "at step 0"),
        (lambda step, peak, warmup, total: wave(step, peak, warmup, total + warmup), "Wrong value"),
        (lambda n, peak, up, end: peak * n / up if n <= up else wave(n, peak, up, end), "Zero"),
    ],
    "clipped": [
        (lambda gs, limit: [g * min(1, limit / g.norm()) for g in gs], "alone"),
        (lambda gs, limit: [g * limit / length(gs) for g in gs], "values"),
        (lambda gs, limit: [g.clamp(-limit, limit) for g in gs], "values"),
        (lambda gs, limit: [g * min(1, limit / sum(x.norm() for x in gs)) for g in gs], "values"),
        (clipped_in_place, "changed its argument"),
    ],
    "AdamW": [
        (adamw(corrects=False), "after step 1"),
        (adamw(coupled=True), "decay 0.5"),
        (adamw(shares_count=True), "no gradient in step 3"),
        (adamw(keeps=iter), "left a gradient"),
        (adamw(in_place=False), "after step 1"),
    ],
}
