import workbench as wb
from workbench.course.exercises.autograd import Value


def quotient(by_a, by_b):
    return lambda a, b: Value(
        a.data / b.data, [(a, by_a(a.data, b.data)), (b, by_b(a.data, b.data))]
    )


def by_elements(grad, shape):
    count = wb.Size(shape).numel()
    sources = wb.arange(count).reshape(shape).expand(grad.shape)
    return wb.zeros(count).index_add(0, sources.flatten(), grad.flatten()).reshape(shape)


def at_once(grad, shape, reduce=wb.sum):
    padded = (1,) * (grad.ndim - len(shape)) + shape
    dims = [dim for dim, size in enumerate(padded) if size == 1]
    return reduce(grad, dims).reshape(shape) if dims else grad


def leading_only(grad, shape):
    return grad.reshape(-1, *grad.shape[grad.ndim - len(shape) :]).sum(0)


def rounding(forward, backward):
    class Rounding(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.detach()
            return forward(x)

        @staticmethod
        def backward(ctx, grad):
            return backward(ctx.x, grad)

    return Rounding


def rounded(x):
    return x.round().clamp(min=-3, max=3)


RIGHT = {
    "divide": [
        quotient(lambda a, b: b**-1, lambda a, b: -(a / b) / b),
        lambda a, b: a * Value(1 / b.data, [(b, -(b.data**-2))]),
    ],
    "matmul_backward": [
        lambda a, b, g: ((g[:, None] * b).sum(2), (a[:, :, None] * g[:, None]).sum(0)),
        lambda a, b, g: [wb.einsum("ij,kj->ik", g, b), (g.T @ a).T],
    ],
    "unbroadcast": [by_elements, at_once],
    "RoundThrough": [
        rounding(rounded, lambda x, grad: wb.where((x > -3) & (x < 3), grad, 0)),
        rounding(rounded, lambda x, grad: grad.masked_fill(x != x.clamp(-3, 3), 0)),
    ],
}
WRONG = {
    "divide": [
        (quotient(lambda a, b: 1 / b, lambda a, b: a / b**2), "derivative by b"),
        (quotient(lambda a, b: b, lambda a, b: a), "derivative by a"),
        (lambda a, b: a * Value(1 / b.data), "derivative by b"),
        (lambda a, b: a.data / b.data, "Return a `Value`"),
        (lambda a, b: Value(a.data / b.data, [(a.data, 1), (b.data, 1)]), "pair"),
    ],
    "matmul_backward": [
        (lambda a, b, g: (g @ b, a @ g), "raised"),
        (lambda a, b, g: (b @ g.T, g.T @ a), "shape"),
        (lambda a, b, g: (a.T @ g, g @ b.T), "shape"),
        (lambda a, b, g: (wb.ones_like(g) @ b.T, a.T @ wb.ones_like(g)), "values"),
    ],
    "unbroadcast": [
        (lambda grad, shape: at_once(grad, shape, wb.mean), "values"),
        (leading_only, "shape"),
        (lambda grad, shape: at_once(grad, shape).squeeze(), "shape"),
        (lambda grad, shape: grad.sum_to_size(shape), "without `sum_to_size`"),
    ],
    "RoundThrough": [
        (rounding(rounded, lambda x, grad: grad), "gradient"),
        (rounding(rounded, lambda x, grad: (x.abs() <= 3).float()), "gradient"),
        (rounding(rounded, lambda x, grad: grad * (x.round().abs() <= 3)), "gradient"),
        (rounding(wb.round, lambda x, grad: grad * (x.abs() <= 3)), "values in the result"),
    ],
}
