"""Seeded random programs of views and writes, for tensors of either library."""

import random

_VIEWS = [
    lambda x, r: x[r.randrange(x.shape[0])] if x.ndim > 1 else x[None],
    lambda x, r: x[..., r.randrange(2) :: r.choice([1, 2])] if x.shape[-1] > 1 else x[...],
    lambda x, r: x.transpose(0, -1),
    lambda x, r: x.permute(r.sample(range(x.ndim), x.ndim)),
    lambda x, r: x.reshape(-1),
    lambda x, r: x.unsqueeze(r.randrange(x.ndim)),
    lambda x, r: x.diagonal() if x.ndim > 1 else x.contiguous(),
    lambda x, r: x.chunk(2, r.randrange(x.ndim))[-1],
    lambda x, r: x.narrow(0, 0, 1),
    lambda x, r: x.detach(),
    lambda x, r: x * 2,
]
_WRITES = [
    lambda x, y: x.add_(y.sum()),
    lambda x, y: x.mul_(0.5),
    lambda x, y: x.copy_(y.mean()),
    lambda x, y: x.fill_(3),
    lambda x, y: x.__setitem__(0, y.sum()),
    lambda x, y: x.__setitem__(x > 0, -1.0),
    lambda x, y: x.__setitem__([0], y.mean()),
    lambda x, y: x.neg_(),
]


def view_program(seed, steps=10):
    """A function of two matrices. It depends on their shapes, but not on their values."""

    def program(a, b):
        r, pool = random.Random(seed), [a, b * 1]
        for _ in range(steps):
            x, y = r.choice(pool), r.choice(pool)
            if r.random() < 0.55:
                pool.append(r.choice(_VIEWS)(x, r))
            else:
                r.choice(_WRITES)(x, y)
        return tuple(pool)

    return program
