import workbench as wb
import workbench.nn.functional as F
from workbench import arange


def put_back(shuffled, order):
    result = wb.empty_like(shuffled)
    result[order] = shuffled
    return result


def shuffled_in_place(shuffled, order):
    shuffled[order] = shuffled.clone()
    return shuffled


def counted_once(truth, guesses, classes):
    result = wb.zeros(classes, classes, dtype=wb.int64)
    result[truth, guesses] += 1
    return result


def woven(a, b):
    result = wb.empty(2 * len(a))
    result[::2], result[1::2] = a, b
    return result


def rotated(x, shifts, wrap=wb.remainder):
    return x[arange(len(x))[:, None], wrap(arange(x.size(1)) - shifts[:, None], x.size(1))]


def running(x, k):
    totals = F.pad(x.cumsum(0), (1, 0))
    return (totals[k:] - totals[:-k]) / k


def group_sums(x, groups, count):
    return wb.zeros(count, x.size(1)).index_add(0, groups, x)


def runs(flags):
    totals = flags.cumsum(1)
    return totals - totals.masked_fill(flags, 0).cummax(1).values


def by_stretches(flags):
    lengths = wb.zeros(len(flags), flags.size(1) + 1, dtype=wb.int64)
    return lengths.scatter_add(1, (~flags).cumsum(1), flags.long()).amax(1)


def block(board, mode="constant"):
    """The living cells of each 3 × 3 block, its middle included."""
    return F.conv2d(F.pad(board.float()[None], (1, 1, 1, 1), mode), wb.ones(1, 1, 3, 3))[0]


def by_bands(board):
    rows, columns = wb.ones(len(board), len(board)), wb.ones(board.size(1), board.size(1))
    count = rows.tril(1).triu(-1) @ board.float() @ columns.tril(1).triu(-1) - board.float()
    return wb.where(board, (count >= 2) & (count <= 3), count == 3)


RIGHT = {
    "chessboard": [
        lambda r, c: (arange(r).view(r, 1) % 2 != arange(c) % 2).long(),
        lambda r, c: wb.tensor([[0, 1], [1, 0]]).repeat(r, c)[:r, :c],
    ],
    "shares": [lambda x: (x.T / x.sum(1)).T, lambda x: x.log().softmax(1)],
    "distances": [
        lambda a, b: (a.unsqueeze(1) - b.unsqueeze(0)).norm(dim=-1),
        lambda a, b: ((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T).sqrt(),
    ],
    "places": [
        lambda s: len(s) + 1 - (s[:, None] <= s).sum(0),
        lambda s: wb.searchsorted((-s).sort().values, -s) + 1,
    ],
    "polynomial": [
        lambda c, x: (c[:, None] * x.pow(arange(len(c))[:, None])).sum(0),
        lambda c, x: wb.vander(x, len(c)) @ c.flip(0),
    ],
    "one_each": [lambda x, c: x.gather(1, c[:, None])[:, 0], lambda x, c: x[:, c].diagonal()],
    "unshuffle": [put_back, lambda x, order: x @ F.one_hot(order).float()],
    "rotate_rows": [
        rotated,
        lambda x, s: x.repeat(1, 2).unfold(1, x.size(1), 1)[arange(len(x)), -s % x.size(1)],
    ],
    "confusion": [
        lambda t, g, n: F.one_hot(t, n).T @ F.one_hot(g, n),
        lambda t, g, n: ((t == arange(n)[:, None, None]) & (g == arange(n)[:, None])).sum(2),
    ],
    "interleave": [woven, lambda a, b: wb.cat([a, b]).view(2, -1).T.reshape(-1)],
    "enlarge": [
        lambda x, k: x[:, None, :, None].expand(-1, k, -1, k).reshape(len(x) * k, -1),
        lambda x, k: F.conv_transpose2d(x[None], wb.ones(1, 1, k, k), stride=k)[0],
    ],
    "tiles": [
        lambda x, k: x.unfold(0, k, k).unfold(1, k, k).flatten(0, 1),
        lambda x, k: wb.stack(x.split(k, 1)).unflatten(1, (-1, k)).transpose(0, 1).flatten(0, 1),
    ],
    "moving_average": [
        running,
        lambda x, k: x[arange(len(x) - k + 1)[:, None] + arange(k)].mean(1),
    ],
    "masked_mean": [
        lambda x, keep: x.masked_fill(~keep, wb.nan).nanmean(1).nan_to_num(),
        lambda x, keep: wb.where(keep, x, 0).sum(1) / (keep.sum(1) + 1e-9),
    ],
    "first_true": [
        lambda f: ((f.cumsum(1) == 0).sum(1) + 1) % (f.size(1) + 1) - 1,
        lambda f: wb.where(f, arange(f.size(1)), 99).amin(1).masked_fill(~f.any(1), -1),
    ],
    "group_means": [
        lambda x, g, n: group_sums(x, g, n) / g.bincount()[:, None],
        lambda x, g, n: wb.where(F.one_hot(g).bool()[..., None], x[:, None], wb.nan).nanmean(0),
    ],
    "best_trade": [
        lambda p: (p - p[:, None]).triu().max(),
        lambda p: (p.flip(0).cummax(0).values.flip(0) - p).max(),
    ],
    "fill_gaps": [
        lambda x: x[x == x][(x == x).cumsum(0) - 1],
        lambda x: x[(arange(len(x)) * ~x.isnan()).expand(len(x), -1).tril().amax(1)],
    ],
    "longest_run": [lambda flags: runs(flags).amax(1), by_stretches],
    "life": [by_bands, lambda b: (block(b) == 3) | (b & (block(b) == 4))],
}
WRONG = {
    "chessboard": [
        (lambda r, c: arange(r * c).view(r, c) % 2, "values"),
        (lambda r, c: (arange(r) + arange(c)[:, None]) % 2, "shape"),
        (lambda r, c: arange(r)[:, None] * arange(c) % 2, "values"),
        (lambda r, c: wb.tensor([[(i + j) % 2 for j in range(c)] for i in range(r)]), "loop"),
    ],
    "shares": [
        (lambda x: x / x.sum(1), "values"),
        (lambda x: x / x.sum(), "values"),
        (lambda x: x.softmax(1), "values"),
    ],
    "distances": [
        (lambda a, b: (a[:, None] - b).square().sum(2), "values"),
        (lambda a, b: (a[:, None] - b).abs().sum(2), "values"),
        (lambda a, b: (a - b[:, None]).norm(dim=2), "shape"),
    ],
    "places": [
        (lambda s: s.argsort(descending=True).argsort() + 1, "values"),
        (lambda s: (s >= s[:, None]).sum(1), "values"),
        (lambda s: (s < s[:, None]).sum(1) + 1, "values"),
    ],
    "polynomial": [
        (lambda c, x: wb.vander(x, len(c)) @ c, "values"),
        (lambda c, x: ((c * x[:, None]) ** arange(len(c))).sum(1), "values"),
        (lambda c, x: c * x[:, None] ** arange(len(c)), "shape"),
    ],
    "one_each": [
        (lambda x, c: x[:, c], "shape"),
        (lambda x, c: x.gather(1, c[:, None]), "shape"),
        (lambda x, c: x.take(c), "values"),
    ],
    "unshuffle": [
        (lambda x, order: x[order], "once more"),
        (lambda x, order: x.sort().values, "values"),
        (shuffled_in_place, "changed its argument"),
    ],
    "rotate_rows": [
        (lambda x, s: rotated(x, -s), "values"),
        (lambda x, s: x.roll(s[0].item(), 1), "values"),
        (lambda x, s: rotated(x, s, lambda columns, width: columns.clamp(min=0)), "values"),
    ],
    "confusion": [
        (counted_once, "values"),
        (lambda t, g, n: F.one_hot(g, n).T @ F.one_hot(t, n), "values"),
        (lambda t, g, n: F.one_hot(t).T @ F.one_hot(g), "shape"),
    ],
    "interleave": [
        (lambda a, b: wb.stack([a, b]).flatten(), "values"),
        (lambda a, b: woven(b, a), "values"),
        (lambda a, b: wb.stack([a, b], 1), "shape"),
    ],
    "enlarge": [
        (lambda x, k: x.repeat(k, k), "tiles the whole"),
        (lambda x, k: x[..., None, None].expand(-1, -1, k, k).reshape(len(x) * k, -1), "values"),
        (lambda x, k: x[arange(len(x) * k) // k], "shape"),
        (lambda x, k: wb.kron(x, wb.ones(k, k)), "without `kron`"),
    ],
    "tiles": [
        (lambda x, k: x.view(-1, k, k), "reading order"),
        (lambda x, k: wb.cat(x.split(k, 1)).view(-1, k, k), "values"),
        (lambda x, k: x.unfold(0, k, k).unfold(1, k, k), "shape"),
    ],
    "moving_average": [
        (lambda x, k: x.unfold(0, k, k).mean(1), "shape"),
        (lambda x, k: x.unfold(0, k, 1).sum(1), "values"),
        (lambda x, k: (x.cumsum(0)[k:] - x.cumsum(0)[:-k]) / k, "shape"),
    ],
    "masked_mean": [
        (lambda x, keep: (x * keep).mean(1), "values"),
        (lambda x, keep: (x * keep).sum(1) / keep.sum(1), "NaN"),
        (lambda x, keep: x[keep].mean(), "shape"),
    ],
    "first_true": [
        (lambda f: f.int().argmax(1), "values"),
        (lambda f: wb.where(f, arange(f.size(1)), -1).amax(1), "values"),
        (lambda f: f.int().argmax(1).masked_fill(f.int().argmax(1) == 0, -1), "values"),
    ],
    "group_means": [
        (group_sums, "values"),
        (lambda x, g, n: group_sums(x, g, n) / (len(x) / n), "values"),
        (lambda x, g, n: (group_sums(x, g, n) / g.bincount()[:, None])[g], "shape"),
    ],
    "best_trade": [
        (lambda p: p.max() - p.min(), "before you buy"),
        (lambda p: p.diff().clamp(min=0).sum(), "values"),
        (lambda p: (p[:, None] - p).triu().max(), "values"),
    ],
    "fill_gaps": [
        (lambda x: wb.where(x.isnan(), x.roll(1), x), "NaN"),
        (lambda x: x.nan_to_num().cummax(0).values, "values"),
        (lambda x: x[~x.isnan()], "shape"),
    ],
    "longest_run": [
        (lambda f: f.sum(1), "every `True`"),
        (lambda f: runs(f)[:, -1], "values"),
        (lambda f: (f[:, 1:] & f[:, :-1]).sum(1) + 1, "values"),
    ],
    "life": [
        (lambda b: (block(b) == 3) | (b & (block(b) == 2)), "values"),
        (lambda b: (block(b, "circular") == 3) | (b & (block(b, "circular") == 4)), "values"),
        (lambda b: block(b) - b.float() == 3, "values"),
    ],
}
