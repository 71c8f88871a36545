"""Sparse and quantized tensors give PyTorch's values, gradients and text."""

import numpy as np
import pytest

import workbench as wb

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INDICES = [[2, 0, 2, 1, 0], [1, 3, 1, 0, 0]]
VALUES = [1.5, -2.0, 3.0, 4.0, 0.25]
DENSE = np.arange(12, dtype=np.float32).reshape(3, 4) - 5


def matrix(lib, **options):
    return lib.sparse_coo_tensor(INDICES, VALUES, (3, 4), **options)


def hybrid(lib):
    return lib.sparse_coo_tensor([[2, 0, 2]], [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], (4, 2))


CALLS = {
    "coalesce": lambda lib, s, d: s.coalesce(),
    "to_dense": lambda lib, s, d: s.to_dense(),
    "to_sparse": lambda lib, s, d: d.to_sparse(),
    "to_sparse rows": lambda lib, s, d: (d * (d > 0)).to_sparse(1),
    "to_sparse 0-d": lambda lib, s, d: d[0, 0].to_sparse(),
    "s + s": lambda lib, s, d: lib.add(s, d.to_sparse(), alpha=2),
    "s - s": lambda lib, s, d: s - d.to_sparse(),
    "d + s": lambda lib, s, d: d + s,
    "d - s": lambda lib, s, d: lib.sub(d.double(), s),
    "scale": lambda lib, s, d: -(2 * s) / 4,
    "s * d": lambda lib, s, d: lib.mul(s, d),
    "s * row": lambda lib, s, d: s * d[0],
    "t": lambda lib, s, d: lib.t(s),
    "sum": lambda lib, s, d: lib.sum(s),
    "sum dim": lambda lib, s, d: s.sum(1),
    "sum keepdim": lambda lib, s, d: s.sum(0, keepdim=True),
    "sparse.sum": lambda lib, s, d: lib.sparse.sum(s, 0),
    "sparse.sum all": lambda lib, s, d: lib.sparse.sum(s, [0, 1]),
    "hybrid sum": lambda lib, s, d: lib.sparse.sum(hybrid(lib), 1),
    "hybrid dense sum": lambda lib, s, d: lib.sparse.sum(hybrid(lib), 0),
    "s @ d": lambda lib, s, d: s @ d.T,
    "d @ s": lambda lib, s, d: d.T @ s,
    "mm": lambda lib, s, d: lib.mm(s.t(), d),
    "mv": lambda lib, s, d: lib.mv(s, d[0]),
    "addmm": lambda lib, s, d: lib.addmm(d[:, :3], s, d.T, beta=2, alpha=3),
    "int mm": lambda lib, s, d: lib.sparse.mm(s.coalesce().long(), d.long().T),
    "empty mm": lambda lib, s, d: lib.sparse_coo_tensor(size=(2, 3)) @ d,
}


@pytest.mark.parametrize("name", CALLS)
def test_values(name):
    ours, theirs = (CALLS[name](lib, matrix(lib), lib.tensor(DENSE)) for lib in (wb, torch))
    assert (str(ours.layout), str(ours.dtype)) == (str(theirs.layout), str(theirs.dtype))
    assert (ours.shape, ours.sparse_dim()) == (theirs.shape, theirs.sparse_dim())
    np.testing.assert_allclose(ours.to_dense().numpy(), theirs.to_dense().numpy())


@pytest.mark.parametrize(
    "loss",
    [
        lambda lib, s, d: lib.sparse.mm(s, d.T).square().sum(),
        lambda lib, s, d: (s.to_dense() * d).square().sum(),
        lambda lib, s, d: lib.sparse.sum(s * 3) * d.sum(),
        lambda lib, s, d: s.coalesce().values().square().sum() * d.sum(),
    ],
)
def test_gradients(loss):
    found = []
    for lib in (wb, torch):
        s, d = matrix(lib, requires_grad=True), lib.tensor(DENSE, requires_grad=True)
        for _ in range(2):
            loss(lib, s, d).backward()
        assert s.grad.is_sparse
        found.append((s.grad.to_dense().numpy(), d.grad.numpy()))
    np.testing.assert_allclose(*found, rtol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        matrix,
        hybrid,
        lambda lib: matrix(lib, dtype=lib.float64, requires_grad=True),
        lambda lib: matrix(lib, requires_grad=True).coalesce(),
        lambda lib: matrix(lib, requires_grad=True) * 2,
        lambda lib: lib.sparse_coo_tensor(size=(2, 3)),
        lambda lib: lib.arange(2000).to_sparse(),
        lambda lib: lib.tensor(DENSE, requires_grad=True).to_sparse(),
        lambda lib: lib.quantize_per_tensor(lib.tensor(DENSE), 0.3, 10, lib.quint8),
        lambda lib: lib.quantize_per_tensor(lib.tensor(1.0), 0.1, 0, lib.qint32),
        lambda lib: lib.quantize_per_tensor(lib.arange(2000.0), 16.0, -3, lib.qint8),
    ],
)
def test_text(make):
    assert repr(make(wb)) == repr(make(torch))


@pytest.mark.parametrize("dtype", ["quint8", "qint8", "qint32"])
@pytest.mark.parametrize(("scale", "zero_point"), [(0.1, 10), (0.5, 3), (0.037, 0)])
def test_quantized_integers(dtype, scale, zero_point):
    # Near a tie that float32 cannot hold exactly, PyTorch's answer depends on the processor.
    halfway = np.arange(-300, 300) * 0.25 if scale == 0.5 else []
    values = np.concatenate([halfway, np.random.default_rng(0).normal(0, 9, 1000)]).astype("f4")
    ours, theirs = (
        lib.quantize_per_tensor(lib.tensor(values), scale, zero_point, getattr(lib, dtype))
        for lib in (wb, torch)
    )
    np.testing.assert_array_equal(ours.int_repr().numpy(), theirs.int_repr().numpy(), strict=True)
    np.testing.assert_array_equal(ours.dequantize().numpy(), theirs.dequantize().numpy())
    assert (ours.q_scale(), ours.element_size()) == (theirs.q_scale(), theirs.element_size())


@pytest.mark.parametrize("entries", [0, 9])
@pytest.mark.parametrize(
    "expression",
    """
    a*b a@b.t() t.sparse.mm(a.t(),b) a.pow(3) t.pow(a,2) a**2 a.abs().sqrt() t.tanh(a)
    a.coalesce().relu()
    a.index_select(1,t.tensor([3,0,3])) t.sparse.softmax(a*50,1) t.sparse.log_softmax(a,0)
    """.split(),  # noqa: SIM905
)
def test_ops_among_sparse_tensors(expression, entries):
    def result(t):
        t.manual_seed(0)
        a, b = (
            t.sparse_coo_tensor(t.randint(4, (2, entries)), t.randn(entries), (4, 5)) for _ in "ab"
        )
        found = eval(expression, {"t": t, "a": a, "b": b})
        return found.is_sparse, wb.tensor(found.to_dense().numpy())

    wb.testing.assert_close(result(wb), result(torch))


# `s` is a matrix with a repeated position, `h` has a dense dimension, `c` is `s` by rows.
DIFFERENTIABLE = """
s.index_select(1,t.tensor([3,1,3])) h.index_select(2,t.tensor([1,1])) d.sparse_mask(s.coalesce())
t.stack([s,2*s],1) t.cat([s,2*s],-1) F.linear(s,d,d[:,0]) F.linear(d,s) t.stack([d.T,d.T])@s
t.bmm(t.stack([s,-s]),t.stack([d.T,2*d.T])) t.sparse.mm(c,d.T,"mean") t.sparse.mm(c,d.T,"amax")
t.sparse.sampled_addmm(c,d,d.T@d,beta=2,alpha=3)
"""
OTHERS = """
s[2] s[2,1] s[1,1] s[-1] s[:,1] s[...,1] s[None] s[t.tensor(2)] s.long()[2,1] list(s)[2] h[1] h[1,0]
h[1,0,1] h[1,0,1:] h[:,:,1] h[1,...,None] t.select(s,-1,0) s.unbind(1)[3] s.narrow_copy(0,1,2)
h.narrow_copy(2,1,1) t.narrow_copy(s,1,1,0) t.cat([h,h],2) t.stack([h,h],2) t.stack([h,h],-1)
t.hstack([s,s]) t.vstack([s,s]) t.dstack([s,s]) h.unsqueeze(3) h.permute(1,0,2) d.sparse_mask(c)
d.sparse_mask(s) (2*s).sparse_mask((d>0).float().to_sparse()) h.to_dense().sparse_mask(h)
s.sin() t.log1p(s.abs()) s.square() s.sign() s.isnan() s.neg_() s.coalesce().abs().sqrt_() F.relu(s)
s//2 s.div(2,rounding_mode="trunc") s.any() s.norm() t.norm(s,1) c.sin() F.relu(c) c[2] c[2,1]
c.select(1,1) F.linear(c,d) t.stack([d,d]).to_sparse_csr()[1] d.to_sparse_bsr((1,2))
d.to_sparse_bsc((3,2)) t.sparse_bsr_tensor([0,1],[1],d[None]) t.sparse_bsc_tensor([0,1],[1],d[None])
t.sparse.check_sparse_tensor_invariants()(s.clone)()
"""


def evaluate(expression, t, requires_grad=False, densely=False):
    values = t.tensor(VALUES, requires_grad=requires_grad)
    blocks = t.arange(6.0).view(3, 2).requires_grad_(requires_grad)
    d = t.tensor(DENSE, requires_grad=requires_grad)
    s = t.sparse_coo_tensor(INDICES, values, (3, 4))
    h = t.sparse_coo_tensor([[0, 1, 1], [1, 0, 0]], blocks, (3, 2, 2))
    c = s.detach().to_sparse_csr()
    if densely:
        s, h = s.to_dense(), h.to_dense()
    scope = {"t": t, "F": t.nn.functional, "s": s, "h": h, "c": c, "d": d}
    return eval(expression, scope), (values, blocks, d)


@pytest.mark.parametrize("expression", (DIFFERENTIABLE + OTHERS).split())
def test_parts_joins_and_products(expression):
    (ours, _), (theirs, _) = (evaluate(expression, t) for t in (wb, torch))
    assert (str(ours.layout), str(ours.dtype)) == (str(theirs.layout), str(theirs.dtype))
    assert (ours.shape, ours.sparse_dim()) == (theirs.shape, theirs.sparse_dim())
    np.testing.assert_allclose(ours.to_dense(), theirs.to_dense(), rtol=1e-5)
    if ours.is_sparse and ours.is_coalesced():  # This raises if it is not so.
        wb.sparse_coo_tensor(ours.indices(), ours.values(), ours.shape, is_coalesced=True)
    assert not theirs.is_sparse or ours.is_coalesced() >= theirs.is_coalesced()


@pytest.mark.parametrize(
    "expression",
    [*DIFFERENTIABLE.split(), "s[2,1]", "h[1]", "s.narrow_copy(1,-3,2)", "t.cat([h,2*h],2)"],
)
def test_their_gradients(expression):
    """PyTorch has few of these for sparse operands, so its oracle is the dense op."""
    found = []
    for t in (wb, torch):
        is_dense_too = t is torch and "sparse_mask" not in expression
        result, leaves = evaluate(expression, t, True, densely=is_dense_too)
        result.to_dense().square().sum().backward()
        found.append([x.grad.flatten().tolist() for x in leaves if x.grad is not None])
    np.testing.assert_allclose(*map(np.concatenate, found), rtol=1e-5)


@pytest.mark.parametrize(
    "expression",
    """s[3] s[0,0,0] s[0:2] s[[0]] s[True] s.narrow_copy(0,2,2) t.cat([s,d]) t.cat([d,s]) s.cos()
    t.cat([s,s.t()]) t.stack([s,h]) h.permute(2,1,0) d.sparse_mask(d) d.T.sparse_mask(s)
    t.sparse.mm(c,d,"mean") t.sparse.mm(c,d.T,"median") t.bmm(s[None],d[None])
    """.split(),  # noqa: SIM905
)
def test_mistakes_raise(expression):
    with pytest.raises((RuntimeError, IndexError)):
        evaluate(expression, wb)
