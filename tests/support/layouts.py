"""Random arrays with awkward strides, shared with tensors."""

import numpy as np

import workbench as wb


def scrambled(rng, shape, dtype=np.float32):
    """A tensor of this shape with its dimensions in any order, gaps, and perhaps repeats."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 2], len(shape))
    stored = [1 if rng.random() < 0.1 else size for size in shape]
    values = rng.normal(size=[stored[dim] * steps[dim] for dim in order]) * 3
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.normal(size=values.shape)
    whole = wb.from_numpy(np.asarray(values).astype(dtype)).permute(np.argsort(order).tolist())
    return whole[tuple(slice(None, None, int(step)) for step in steps)].expand(shape)


def random_shape(rng, most_elements, most_dims=4):
    ndim = rng.integers(0, most_dims + 1)
    sizes = rng.dirichlet(np.ones(ndim)) * np.log(most_elements) if ndim else []
    return tuple(0 if rng.random() < 0.02 else int(np.exp(size)) for size in sizes)
