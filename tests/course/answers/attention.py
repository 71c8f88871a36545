import workbench as wb
import workbench.nn.functional as F


def everywhere(n):
    return wb.ones(n, n, dtype=wb.bool)


def scattered(scores, k, temperature):
    best = scores.topk(k)
    return wb.zeros_like(scores).scatter(1, best.indices, (best.values / temperature).softmax(1))


def is_best(scores, k):
    return scores.argsort(descending=True).argsort() < k


def spoiled(scores, k, temperature):
    scores[~is_best(scores, k)] = -wb.inf
    return (scores / temperature).softmax(1)


def text_by_text(query, key, value, lengths):
    texts = zip(query, key, value, lengths.tolist(), strict=True)
    return wb.stack([(q @ k[:n].T / q.size(1) ** 0.5).softmax(1) @ v[:n] for q, k, v, n in texts])


def is_real(key, lengths):
    return wb.arange(key.size(1)) < lengths[:, None, None]


def scaled(query, key):
    return wb.einsum("bqd,bkd->bqk", query, key) * query.size(-1) ** -0.5


def cached(attend, join=lambda old, new: wb.cat([old, new], -2)):
    def step(query, key, value, keys, values):
        keys, values = join(keys, key), join(values, value)
        return attend(query, keys, values), keys, values

    return step


def whole_text(query, keys, values):
    """What the model would work out without a cache."""
    queries = F.pad(query, (0, 0, keys.size(1) - 1, 0))
    return F.scaled_dot_product_attention(queries, keys, values, is_causal=True)[:, -1:]


RIGHT = {
    "nearby": [
        lambda n, reach: everywhere(n).tril().triu(-reach),
        lambda n, reach: wb.tensor([[i - reach <= j <= i for j in range(n)] for i in range(n)]),
    ],
    "top_k": [scattered, lambda s, k, t: F.normalize((s / t).exp() * is_best(s, k), p=1)],
    "attend": [
        text_by_text,
        lambda q, k, v, n: wb.where(is_real(k, n), scaled(q, k), -1e9).softmax(2) @ v,
    ],
    "cached_step": [cached(F.scaled_dot_product_attention), cached(whole_text)],
}
WRONG = {
    "nearby": [
        (lambda n, reach: everywhere(n).tril(reach).triu(-reach), "future"),
        (lambda n, reach: everywhere(n).tril().triu(1 - reach), "values"),
        (lambda n, reach: everywhere(n).triu().tril(reach), "values"),
        (lambda n, reach: wb.ones(n, n).tril().triu(-reach), "dtype"),
    ],
    "top_k": [
        (lambda s, k, t: (s / t).softmax(1) * is_best(s, k), "values"),
        (lambda s, k, t: (s * is_best(s, k) / t).softmax(1), "values"),
        (lambda s, k, t: scattered(s, k, 1 / t), "values"),
        (lambda s, k, t: (s.topk(k).values / t).softmax(1), "shape"),
        (spoiled, "changed its argument"),
    ],
    "attend": [
        (lambda q, k, v, n: scaled(q, k).softmax(2) @ v, "values"),
        (lambda q, k, v, n: (scaled(q, k).softmax(2) * is_real(k, n)) @ v, "values"),
        (lambda q, k, v, n: (q @ k.mT).where(is_real(k, n), -1e9).softmax(2) @ v, "values"),
        (lambda q, k, v, n: scaled(q, k).where(is_real(k, n)[:, 0], -1e9).softmax(2) @ v, "values"),
        (lambda q, k, v, n: text_by_text(q, k.detach(), v, n), "gradient of `key`"),
    ],
    "cached_step": [
        (cached(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True)), "item 0"),
        (cached(lambda q, k, v: whole_text(q, k[:, :-1], v[:, :-1])), "item 0"),
        (cached(whole_text, lambda old, new: wb.cat([new, old], 1)), "item 1"),
        (cached(lambda q, k, v: (q @ k.mT).softmax(-1) @ v), "item 0"),
    ],
}
