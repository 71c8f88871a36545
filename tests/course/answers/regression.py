import workbench as wb


def by_variance(new, known):
    mean = known.sum(0) / len(known)
    return (new - mean) / ((known - mean) ** 2).mean(0).sqrt()


def signed(X, y, w, b, slope=wb.sign):
    slopes = slope(X @ w + b - y)
    return (slopes[:, None] * X).mean(0), slopes.mean()


def by_autograd(X, y, w, b):
    w, b = w.clone().requires_grad_(), b.clone().requires_grad_()
    (X @ w + b - y).abs().mean().backward()
    return w.grad, b.grad


def by_curvature(X, y, w, factor=2):
    g = factor * X.T @ (X @ w - y) / len(y)
    return g @ g / (factor * (X @ g).square().mean())


def by_three_points(X, y, w):
    X, y, w = X.double(), y.double(), w.double()
    g = 2 * X.T @ (X @ w - y) / len(y)
    before, here, after = (((X @ (w - rate * g) - y) ** 2).mean() for rate in (-1, 0, 1))
    return ((before - after) / (2 * (before - 2 * here + after))).item()


RIGHT = {
    "standardise": [
        by_variance,
        lambda new, known: (new - known.mean(0, keepdim=True)) * known.var(0, False).rsqrt(),
    ],
    "absolute_gradient": [
        lambda *given: (signed(*given)[0], signed(*given)[1].item()),
        lambda *given: signed(*given, slope=lambda e: e / e.abs()),
        lambda *given: list(signed(*given, slope=lambda e: wb.where(e > 0, 1.0, -1.0))),
    ],
    "best_rate": [by_curvature, by_three_points],
}
WRONG = {
    "standardise": [
        (lambda new, known: by_variance(new, new), "from `known`"),
        (lambda new, known: (new - known.mean(0)) / known.std(0), "correction=0"),
        (lambda new, known: (new - known.mean()) / known.std(correction=0), "values"),
        (lambda new, known: by_variance(known, known), "shape"),
    ],
    "absolute_gradient": [
        (lambda *given: signed(*given, slope=lambda e: 2 * e), "values"),
        (lambda *given: signed(*given, slope=lambda e: -e.sign()), "values"),
        (lambda *given: signed(*given, slope=lambda e: len(e) * e.sign()), "divide"),
        (lambda *given: signed(*given)[0], "2 values"),
        (by_autograd, "without `backward`"),
    ],
    "best_rate": [
        (lambda X, y, w: 0.5, "Wrong value"),
        (lambda X, y, w: by_curvature(X, y, w, factor=1), "factor of 2"),
        (lambda X, y, w: -by_curvature(X, y, w), "Wrong value"),
        (lambda X, y, w: 0.5 / (X**2).mean(), "Wrong value"),
    ],
}
