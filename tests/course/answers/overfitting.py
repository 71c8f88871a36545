import workbench as wb


def joined(parameters, decay):
    weights = wb.cat([w.flatten() for w in parameters if w.dim() > 1])
    return 0.5 * decay * weights @ weights


def counting(losses, patience, beats=lambda loss, lowest: loss < lowest, resets=True):
    lowest, kept, waited = float("inf"), None, 0
    for epoch, loss in enumerate(losses):
        if beats(loss, lowest):
            lowest, kept, waited = loss, epoch, 0 if resets else waited
        else:
            waited += 1
        if waited == patience:
            return kept
    return kept


def looking_ahead(losses, patience):
    for epoch, loss in enumerate(losses):
        if loss == min(losses[: epoch + patience + 1]):
            return epoch
    raise AssertionError


def by_slices(X, y, k, learn, parts=None):
    length, errors = len(y) // k, []
    for start in range(0, length * (parts or k), length):
        end = start + length
        w = learn(wb.cat([X[:start], X[end:]]), wb.cat([y[:start], y[end:]]))
        errors.append((X[start:end] @ w - y[start:end]).square().mean())
    return wb.stack(errors).mean()


def by_rolling(X, y, k, learn, swapped=False):
    length, total = len(y) // k, 0
    held, rest = slice(length), slice(length, None)
    if swapped:
        held, rest = rest, held
    for _ in range(k):
        total += (X[held] @ learn(X[rest], y[rest]) - y[held]).square().mean().item() / k
        X, y = X.roll(length, 0), y.roll(length)
    return total


RIGHT = {
    "penalty": [joined, lambda ws, decay: sum(decay * w.norm() ** 2 / 2 for w in ws if w.ndim > 1)],
    "kept_epoch": [counting, looking_ahead],
    "cross_validate": [by_slices, by_rolling],
}
WRONG = {
    "penalty": [
        (lambda ws, decay: decay / 2 * sum(w.square().sum() for w in ws), "biases"),
        (lambda ws, decay: 2 * joined(ws, decay), "Halve"),
        (lambda ws, decay: joined(ws[:1], decay), "values"),
        (lambda ws, decay: joined(ws[::2], decay), "values"),
        (lambda ws, decay: wb.tensor(joined(ws, decay).item()), "missing"),
    ],
    "kept_epoch": [
        (lambda losses, patience: losses.index(min(losses)), "Wrong value"),
        (lambda losses, patience: counting(losses, patience + 1), "Wrong value"),
        (lambda losses, patience: counting(losses, patience - 1), "Wrong value"),
        (lambda *given: counting(*given, beats=lambda a, b: a <= b), "Wrong value"),
        (lambda *given: counting(*given, resets=False), "Wrong value"),
    ],
    "cross_validate": [
        (lambda X, y, k, learn: (X @ learn(X, y) - y).square().mean(), "training error"),
        (lambda *given: by_rolling(*given, swapped=True), "Wrong value"),
        (lambda *given: by_slices(*given, parts=1), "Wrong value"),
        (lambda X, y, k, learn: k * by_slices(X, y, k, learn), "Wrong value"),
    ],
}
