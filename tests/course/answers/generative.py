import workbench as wb
from workbench.distributions import Normal, kl_divergence


def std(log_variance):
    return log_variance.exp().sqrt()


def by_weights(codes, has_it, amount):
    weights = wb.where(has_it, 1 / has_it.sum(), -1 / (~has_it).sum())
    return codes + amount * weights @ codes


def by_rows(codes, has_it, amount):
    marked = wb.stack([code for code, mark in zip(codes, has_it, strict=True) if mark])
    rest = (codes.sum(0) - marked.sum(0)) / (len(codes) - len(marked))
    return wb.stack([code + amount * (marked.mean(0) - rest) for code in codes])


def by_entropy(a, b, c, d):
    return -Normal(c, d).log_prob(a) + (b / d) ** 2 / 2 - Normal(a, b).entropy()


def by_standardising(a, b, c, d):
    mean, ratio = (a - c) / d, b / d
    return (mean**2 + ratio**2 - 1) / 2 - ratio.log()


def shifted(terms, top):
    return -top - (terms - top).exp().mean(0).log()


RIGHT = {
    "draw": [
        lambda m, v: Normal(m, std(v)).rsample(),
        lambda m, v: m - wb.randn(m.shape[::-1]).T * std(v),
    ],
    "push": [by_weights, by_rows],
    "kl_between": [by_entropy, by_standardising],
    "tighter_loss": [
        lambda a, p, q: shifted(a + p - q, (a + p - q).amax(0)),
        lambda a, p, q: -(a.double().exp() * p.exp() / q.exp()).mean(0).log(),
    ],
}
WRONG = {
    "draw": [
        (lambda m, v: m + v.exp() * wb.randn_like(m), "standard normal"),
        (lambda m, v: m + std(v) * wb.rand_like(m), "standard normal"),
        (lambda m, v: m + std(v) * wb.randn(m.shape[1]), "noise"),
        (lambda m, v: m + std(v) * wb.randn(len(m), 1), "share their noise"),
        (lambda m, v: Normal(m, std(v)).sample(), "cut the graph"),
        (lambda m, v: m + std(v).detach() * wb.randn_like(m), "gradient of `log_variance`"),
    ],
    "push": [
        (lambda x, has, n: x + n * (x[has].mean(0) - x.mean(0)), "values"),
        (lambda x, has, n: x + n * (x[has].mean() - x[~has].mean()), "values"),
        (lambda x, has, n: by_weights(x, ~has, n), "values"),
        (lambda x, has, n: by_weights(x, has, 1), "values"),
        (lambda x, has, n: x.add_(by_weights(x, has, n) - x), "changed its argument"),
    ],
    "kl_between": [
        (lambda a, b, c, d: by_standardising(c, d, a, b), "from p to q"),
        (lambda a, b, c, d: by_standardising(a, b, c, d) + 0.5, "values"),
        (lambda a, b, c, d: by_standardising(a, b, c, d).sum(1), "shape"),
        (lambda a, b, c, d: by_standardising(a, b.sqrt(), c, d.sqrt()), "values"),
        (lambda a, b, c, d: kl_divergence(Normal(a, b), Normal(c, d)), "without"),
    ],
    "tighter_loss": [
        (lambda a, p, q: -(a + p - q).mean(0), "averages the logarithms"),
        (lambda a, p, q: -(a.exp() * p.exp() / q.exp()).mean(0).log(), "underflow"),
        (lambda a, p, q: -wb.logsumexp(a + p - q, 0), "not a mean"),
        (lambda a, p, q: shifted(a + p - q, (a + p - q).max()), "values"),
    ],
}
