import workbench as wb
import workbench.nn.functional as F


def by_rank(scores, labels, k):
    return ((scores > scores.gather(1, labels[:, None])).sum(1) < k).float().mean()


def by_loop(scores, labels, k):
    best = scores.argsort(1, descending=True)[:, :k].tolist()
    return sum(label in row for label, row in zip(labels.tolist(), best, strict=True)) / len(best)


def losses(z, y, shift):
    return (z - shift).exp().sum(1).log() - ((z - shift) * F.one_hot(y, z.shape[1])).sum(1)


def row_by_row(z, y):
    rows = zip(z, y, strict=True)
    return sum((r - r.max()).exp().sum().log() + r.max() - r[c] for r, c in rows) / len(y)


def through_probabilities(z, y, guard=0.0):
    powers = (z - z.amax(1, keepdim=True)).exp()
    return -(powers[wb.arange(len(y)), y] / powers.sum(1) + guard).log().mean()


def by_subtracting(x, y, W, b):
    p = (x @ W + b).softmax(1)
    p[wb.arange(len(y)), y] -= 1
    return (x[:, :, None] * p[:, None]).mean(0), p.mean(0)


def spread(x, grad):
    return wb.einsum("nm,nc->mc", x, grad) / len(x), grad.mean(0)


RIGHT = {
    "top_k_accuracy": [by_rank, by_loop],
    "stable_cross_entropy": [
        lambda z, y: losses(z, y, z.detach().max(1).values[:, None]).mean(),
        row_by_row,
    ],
    "classifier_gradient": [
        by_subtracting,
        lambda x, y, W, b: spread(x, (x @ W + b).log_softmax(1).exp() - wb.eye(len(b))[y]),
    ],
}
WRONG = {
    "top_k_accuracy": [
        (lambda z, y, k: (z.topk(k).indices == y[:, None]).float().mean(), "all k guesses"),
        (lambda z, y, k: by_rank(z, y, 1), "Wrong value"),
        (lambda z, y, k: by_rank(z, y, k + 1), "Wrong value"),
        (lambda z, y, k: by_rank(-z, y, k), "Wrong value"),
        (lambda z, y, k: 100 * by_rank(z, y, k), "Wrong value"),
    ],
    "stable_cross_entropy": [
        (lambda z, y: losses(z, y, 0).mean(), "overflowed"),
        (through_probabilities, "rounded to 0"),
        (lambda z, y: through_probabilities(z, y, guard=1e-12), "values"),
        (lambda z, y: losses(z, y, z.max()).mean(), "values"),
        (lambda z, y: losses(z, y, z.amax(1, keepdim=True)), "shape"),
        (lambda z, y: row_by_row(z.detach(), y), "missing"),
        (lambda z, y: F.cross_entropy(z, y), "without `cross_entropy`"),
    ],
    "classifier_gradient": [
        (lambda x, y, W, b: spread(x, len(x) * ((x @ W + b).softmax(1) - F.one_hot(y))), "divide"),
        (lambda x, y, W, b: spread(x, F.one_hot(y) - (x @ W + b).softmax(1)), "values"),
        (lambda x, y, W, b: spread(x, x @ W + b - F.one_hot(y)), "values"),
        (lambda x, y, W, b: spread(x, (x @ W + b).softmax(1) - F.one_hot(y)), "raised"),
    ],
}
