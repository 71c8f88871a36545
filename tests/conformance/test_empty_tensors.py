"""Whatever PyTorch does with a tensor that has an empty dimension works here too."""

import functools
import inspect
import itertools
import operator
import os
import random
import re

import numpy as np
import pytest
import torch

import workbench as wb
from support import calls

FULL = os.environ.get("WORKBENCH_FULL") == "1"
SHAPES = [(0,), (0, 0), (0, 3), (3, 0), (0, 3, 3), (2, 0, 3), (2, 3, 0), (2, 0, 0), (0, 2, 3, 4)]
OPS = calls.public_ops()

pytestmark = pytest.mark.filterwarnings("ignore")


def their_op(label):
    path = label.replace("functional.", "nn.functional.")
    for each in (path, f"Tensor.{path}"):
        try:
            return operator.attrgetter(each)(torch)
        except AttributeError:
            continue
    return None


LEFT_OUT = {
    *calls.WITHOUT_AN_OPERAND,
    *calls.ABOUT_NAMES,
    # For an empty tensor PyTorch leaves out a check of its other arguments, and may then crash.
    *("cholesky", "histogramdd", "index_fill", "ldl_solve", "lu_solve", "lu_unpack"),
    # No derivative for some operand, or no values to compare.
    *("chalf", "gammainc", "gammaincc", "igamma", "igammac", "zeta", "new", "set"),
}
LABELS = [
    label
    for label in OPS
    if their_op(label)
    and calls.base_name(label) not in LEFT_OUT
    and not label.startswith("functional")
]


def converted(value, library, leaves):
    """A copy for `library`, whose floats come from new leaves."""
    if isinstance(value, tuple | list):
        return type(value)(converted(item, library, leaves) for item in value)
    if not isinstance(value, wb.Tensor):
        return getattr(library, value.name) if isinstance(value, wb.dtype) else value
    leaves.append(library.tensor(value.numpy(force=True), requires_grad=value.is_floating_point()))
    return leaves[-1].clone()


def flat(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in flat(item)]
    return [value]


def gradients(library, results, leaves):
    terms = [x.sum().real for x in flat(results) if getattr(x, "requires_grad", False)]
    wanted = [x for x in leaves if x.requires_grad]
    if not terms:
        return [library.zeros_like(x) for x in wanted]
    return library.autograd.grad(sum(terms), wanted, retain_graph=True, materialize_grads=True)


def assert_same(actual, expected, note):
    for ours, theirs in zip(flat(actual), flat(expected), strict=True):
        if isinstance(theirs, torch.Tensor):
            assert (tuple(ours.shape), str(ours.dtype)) == (theirs.shape, str(theirs.dtype)), note
            np.testing.assert_allclose(ours.tolist(), theirs.tolist(), 1e-4, 1e-6, err_msg=note)


def attempt(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception:
        return None


@pytest.mark.parametrize("label", LABELS if FULL else LABELS[::6])
def test_op(label):
    parameter = inspect.signature(OPS[label]).parameters.get("dim")
    has_dim = parameter is not None and parameter.default is not parameter.empty
    for shape, extra in itertools.product(SHAPES, [{}, {"dim": 0}, {"dim": -1}][: 1 + 2 * has_dim]):
        if (made := attempt(calls.arguments, label, OPS[label], calls.sample(shape))) is None:
            continue
        args, kwargs, ours, theirs = made[0], made[1] | extra, [], []
        expected = attempt(their_op(label), *converted(args, torch, theirs), **kwargs)
        if expected is not None:
            actual = OPS[label](*converted(args, wb, ours), **kwargs)
            assert_same(actual, expected, f"{shape} {extra}")
            if (wanted := attempt(gradients, torch, expected, theirs)) is not None:
                assert_same(gradients(wb, actual, ours), wanted, f"{shape} {extra}")


# `x` and `y` are earlier results, `d` and `e` dimensions, `n` and `m` sizes, `k` a flag, and `i`
# an index with no elements.
STEPS = (
    """
x + y; x * y.sum(); x @ y; x @ x.mT; x.mT @ x; x.where(x > 0, y); x.clone().add_(y); x.tanh()
x[:n]; x[..., n:m]; x[n:, None]; x[i]; x[..., i]; x[i, i]; x[[]]; x[:, []]; x[x > 9]; x[x > 0]
x[i.view(0, n)]; x[:, [0]]; x[[0, 0]]; x[False]; x[x.sum(-1) > 9]; x[n]; x[i[:, None], [0]]
x.reshape(n, m); x.reshape(n, -1); x.view(-1); x.flatten(d); x.flatten(d, e); x.unsqueeze(d)
x.unflatten(d, (n, m)); x.unflatten(d, (n, -1)); x.squeeze(d); x.transpose(d, e); x.movedim(d, e)
x.expand(n, *x.shape); x.repeat(*[n] * x.ndim); x.tile(n, m); x.repeat_interleave(n, d)
x.repeat_interleave(n); x.repeat_interleave(i, d); x.narrow(d, n, m); x.unfold(d, n, m)
x.diagonal(n, d, e); x.diag_embed(n); x.diag(n); x.tril(n); x.trace(); x.flip(d); x.rot90(n)
x.roll(n, d); x.roll(n); x.split(n, d)[-1]; x.chunk(n, d)[-1]; x.tensor_split(n, d)[-1]
x.split([0, x.size(d)], d)[0]; x.as_strided((n, 0), (m, 1)); x.view(t.int32); x.double().float()
t.cat([x, y], d); t.cat([x, x.flatten()[:0]], d); t.stack([x, x], d); t.vstack([x, y])
t.hstack([x, y]); t.block_diag(x, y); t.kron(x.contiguous(), y.contiguous()); t.inner(x, y)
t.tensordot(x, y, n); t.einsum("...i,...i->...", x, y); t.einsum("i...,j...->ij", x, x)
t.outer(x.flatten(), y.flatten()); t.cdist(x, y); t.cdist(x, x, 1); t.cartesian_prod(x, y)
x.sum(d, k); x.mean(d, k); x.prod(d, k); x.amax(d, k); x.max(d, k)[0]; x.argmax(d, k); x.any(d, k)
x.sum((d, e)); x.var(d, keepdim=k); x.std((d, e)); x.norm(n, d, k); x.logsumexp(d, k); x.nanmean(d)
x.median(d, k)[0]; x.mode(d, k)[0]; x.kthvalue(n, d, k)[0]; x.aminmax(dim=d)[0]; x.quantile(0.5, d)
x.count_nonzero(d); x.cumsum(d); x.cumprod(d); x.cummax(d % x.ndim)[0]; x.logcumsumexp(d)
x.diff(n, d % x.ndim)
x.softmax(d); x.log_softmax(d); x.sort(d)[0]; x.topk(n, d)[0]; x.nonzero(); x.renorm(2, d, 1)
x.detach().unique(); x.detach().unique(dim=d); x.detach().unique_consecutive(dim=d); t.isin(x, y)
t.bucketize(x, y.flatten().sort()[0]); t.searchsorted(x.sort()[0], x); t.bincount(i, minlength=n)
t.trapezoid(x, dim=d); t.cumulative_trapezoid(x, dim=d); x.detach().histc(n); x.cov(); x.corrcoef()
x.index_select(d, i); x.gather(d, x.argsort(d)); x.gather(d, i); x.take(i); x.index_fill(d, i, 1)
x.take_along_dim(x.argsort(d), d); x.index_add(d, i, x.index_select(d, i)); x.scatter(d, i, 1.0)
x.index_copy(d, i, x.index_select(d, i)); x.scatter_add(d, x.argsort(d), x); x.put(i, x.take(i))
x.scatter_reduce(d, x.argsort(d), x, "amax"); x.index_put((i,), x[i], k); x[i, [5]]
x.masked_fill(x > 0, 1); x.masked_scatter(x > 9, y); x.masked_select(y > 0); x.slice_scatter(x, d)
assigned(x, i, y); assigned(x, [], 1); assigned(x, x > 9, y); assigned(x, slice(n, m), y)
t.linalg.det(x); t.linalg.matrix_norm(x); t.linalg.pinv(x); t.linalg.svdvals(x); t.linalg.qr(x)[1]
t.linalg.matrix_power(x, n); t.linalg.matrix_rank(x); t.linalg.solve(x, y); t.linalg.matrix_exp(x)
t.linalg.vector_norm(x, n, d); t.linalg.matrix_norm(x, 1); t.fft.fftshift(x); t.fft.rfft(x, n).real
F.linear(x, y); F.pad(x, (n, m)); F.pad(x, (1, 1), "reflect"); F.normalize(x, dim=d); F.glu(x, d)
F.layer_norm(x, x.shape[-1:]); F.embedding(i, x); F.one_hot(i, n); F.mse_loss(x, x.tanh())
F.cross_entropy(x, i); F.dropout(x, 1); F.pixel_shuffle(x, 1); F.max_pool1d(x, 1); F.unfold(x, 1)
F.avg_pool2d(x, 1); F.group_norm(x, 1); F.interpolate(x, n)
F.batch_norm(x, None, None, training=True)
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


def assigned(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def run_step(library, step, numbers, x, y):
    names = {"t": library, "F": library.nn.functional, "assigned": assigned, **numbers}
    return eval(step, {**names, "x": x, "y": y, "i": library.arange(0)})


@pytest.mark.parametrize("seed", range(1000 if FULL else 60))
def test_program(seed):
    rng = random.Random(seed)
    shapes = [rng.choices([0, 0, 1, 2, 3], k=rng.randint(1, 4)) for _ in range(3)]
    starts = [calls.sample(shape, seed=at) - 0.15 for at, shape in enumerate(shapes)]
    leaves = {wb: [], torch: []}
    results = {library: converted(starts, library, leaves[library]) for library in leaves}

    for step in rng.choices(STEPS, k=20):
        x, y = rng.choices(range(len(results[wb])), k=2)
        numbers = {name: rng.randint(-2, 2) for name in "de"} | {"k": rng.random() < 0.5}
        numbers |= {name: rng.choice([0, 0, 1, 2]) for name in "nm"}
        if (
            expected := attempt(
                run_step, torch, step, numbers, results[torch][x], results[torch][y]
            )
        ) is None:
            continue
        note = f"{step} of {results[wb][x].shape}, {results[wb][y].shape} with {numbers}"
        if expected.numel() and results[wb][x].numel() and not re.search(r"\b[iy]\b", step):
            continue
        actual = run_step(wb, step, numbers, results[wb][x], results[wb][y])
        assert_same(actual, expected, note)
        if (wanted := attempt(gradients, torch, expected, leaves[torch])) is not None:
            assert_same(gradients(wb, actual, leaves[wb]), wanted, note)
        if seed % 4 == 0:
            compiled = wb.compile(functools.partial(run_step, wb, step, numbers))
            assert_same(compiled(results[wb][x], results[wb][y]), expected, note)
        if not expected.numel() and expected.is_floating_point():
            results[wb].append(actual)
            results[torch].append(expected)


@pytest.mark.parametrize("shape", [(2, 0, 4), (0, 0, 4), (0, 4), (2, 0, 0)])
def test_a_convolution_of_no_channels(shape):
    def results(library):
        operands = [library.ones(each, requires_grad=True) for each in (shape, (3, 0, 2), (3,))]
        result = library.nn.functional.conv1d(*operands, padding=1)
        grads = library.autograd.grad(result.sum(), operands)
        return [(tuple(each.shape), each.tolist()) for each in (result, *grads)]

    assert results(wb) == results(torch)
