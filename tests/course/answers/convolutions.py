import workbench as wb
import workbench.nn.functional as F


def by_windows(image, upstream):
    windows = image.unfold(0, len(upstream), 1).unfold(1, upstream.shape[1], 1)
    return (windows * upstream).sum((2, 3))


def by_loops(image, upstream):
    k = len(image) - len(upstream) + 1
    total = wb.zeros(k, k)
    for i, row in enumerate(upstream):
        for j, value in enumerate(row):
            total += value * image[i : i + k, j : j + k]
    return total


def by_autograd(image, upstream):
    k = len(image) - len(upstream) + 1
    weights = wb.zeros(1, 1, k, k, requires_grad=True)
    F.conv2d(image[None], weights).backward(upstream[None])
    return weights.grad[0, 0]


def quarters(*shape):
    return wb.ones(*shape) / 4


RIGHT = {
    "output_size": [
        lambda n, k, s, p: len(range(0, n + 2 * p - k + 1, s)),
        lambda n, k, s, p: int((n + 2 * p - k + s) / s),
    ],
    "max_pool": [
        lambda x: x.unfold(2, 2, 2).unfold(3, 2, 2).flatten(-2).max(-1).values,
        lambda x: wb.maximum(x[:, :, ::2], x[:, :, 1::2]).unflatten(3, (-1, 2)).amax(-1),
    ],
    "halve": [
        lambda x: F.conv2d(x, wb.eye(x.size(1))[..., None, None] * quarters(2, 2), stride=2),
        lambda x: F.conv2d(x, wb.ones(x.size(1), 1, 2, 2), None, 2, groups=x.size(1)) / 4,
    ],
    "filter_gradient": [by_windows, by_loops],
}
WRONG = {
    "output_size": [
        (lambda n, k, s, p: (n + p - k) // s + 1, "both sides"),
        (lambda n, k, s, p: (n + 2 * p - k) // s, "first place"),
        (lambda n, k, s, p: (n + 2 * p - k) / s + 1, "part of a stride"),
        (lambda n, k, s, p: (n + 2 * p - k + 1) // s, "Wrong value"),
        (lambda n, k, s, p: -(-(n + 2 * p - k) // s) + 1, "Wrong value"),
    ],
    "max_pool": [
        (lambda x: x[..., ::2, ::2], "values"),
        (lambda x: x.reshape(*x.shape[:2], x.size(2) // 2, -1, 4).amax(-1), "values"),
        (lambda x: x.unflatten(3, (-1, 2)).amax(-1), "shape"),
        (lambda x: x.unfold(2, 2, 2).unfold(3, 2, 2).mean((4, 5)), "average"),
        (lambda x: F.max_pool2d(x, 2), "without `max_pool2d`"),
    ],
    "halve": [
        (lambda x: F.conv2d(x, wb.ones(x.size(1), 1, 2, 2), stride=2, groups=x.size(1)), "sum"),
        (lambda x: F.conv2d(x, quarters(x.size(1), 1, 2, 2), groups=x.size(1)), "shape"),
        (lambda x: F.conv2d(x, quarters(x.size(1), x.size(1), 2, 2), stride=2), "values"),
        (lambda x: F.conv2d(x, quarters(1, 1, 2, 2), stride=2), "It raised"),
    ],
    "filter_gradient": [
        (lambda x, g: by_windows(x, g.flip(0, 1)), "values"),
        (lambda x, g: by_windows(x, g).T, "transposed"),
        (lambda x, g: by_windows(x, g) / g.numel(), "values"),
        (lambda x, g: by_windows(x, g)[None, None], "shape"),
        (by_autograd, "without `backward`"),
    ],
}
