import workbench as wb


def stretched_in_place(x):
    x -= x.amin(1, keepdim=True)
    x /= x.amax(1, keepdim=True)
    return x


def stretched_by_transposing(x):
    shifted = x.T - x.min(dim=1).values
    return (shifted / shifted.amax(0)).T


def members(labels, classes):
    return (labels == wb.arange(classes)[:, None]).float()


def means_by_adding(x, labels, classes):
    return wb.zeros(classes, x.shape[1]).index_add(0, labels, x) / labels.bincount()[:, None]


def means_by_broadcasting(x, labels, classes):
    mask = members(labels, classes)[:, :, None]
    return (mask * x).sum(1) / mask.sum(1)


RIGHT = {
    "inkiest_row": [
        lambda x: x.mean(-1).max(-1).indices,
        lambda x: (x @ wb.ones(x.shape[2])).argsort(1)[:, -1],
    ],
    "stretch_rows": [
        stretched_by_transposing,
        lambda x: 1 - (x.amax(1)[:, None] - x) / (x.amax(1) - x.amin(1))[:, None],
    ],
    "class_means": [means_by_adding, means_by_broadcasting],
}
WRONG = {
    "inkiest_row": [
        (lambda x: x.sum(1).argmax(1), "column"),
        (lambda x: x.sum(2).amax(1), "amount of ink"),
        (lambda x: x.sum(2).argmax(), "shape"),
        (lambda x: x.amax(2).argmax(1), "values"),
        (lambda x: wb.stack([each.sum(1).argmax() for each in x]), "loop"),
    ],
    "stretch_rows": [
        (lambda x: (x - x.amin(1)) / (x.amax(1) - x.amin(1)), "keepdim"),
        (lambda x: (x - x.min()) / (x.max() - x.min()), "whole matrix"),
        (lambda x: (x - x.amin(1, keepdim=True)) / x.amax(1, keepdim=True), "values"),
        (lambda x: (x - x.amin(0)) / (x.amax(0) - x.amin(0)), "values"),
        (stretched_in_place, "changed its argument"),
    ],
    "class_means": [
        (lambda x, y, c: members(y, c) @ x, "sums"),
        (lambda x, y, c: (members(y, c)[:, :, None] * x).mean(1), "values"),
        (lambda x, y, c: x.T @ members(y, c).T / y.bincount(), "shape"),
        (lambda x, y, c: wb.stack([x[y == k].mean(0) for k in range(c)]), "loop"),
    ],
}
