import copy
import pickle

import numpy as np
import pytest

import workbench as wb

EXPECTED = [[0.25, 0, 0, -2], [4, 0, 0, 0], [0, 4.5, 0, 0]]


def matrix(**options):
    """Position (2, 1) is given twice."""
    indices, values = [[2, 0, 2, 1, 0], [1, 3, 1, 0, 0]], [1.5, -2.0, 3.0, 4.0, 0.25]
    return wb.sparse_coo_tensor(indices, values, (3, 4), **options)


def test_coalescing_sorts_and_adds():
    s = matrix()
    assert (s.is_sparse, s.layout, s.is_coalesced()) == (True, wb.sparse_coo, False)
    with pytest.raises(RuntimeError, match="coalesce"):
        s.values()
    assert s.coalesce().indices().tolist() == [[0, 0, 1, 2], [0, 3, 0, 1]]
    assert s.coalesce().values().tolist() == [0.25, -2, 4, 4.5]
    assert s.to_dense().tolist() == EXPECTED
    assert s.to_dense().layout is wb.strided


def test_a_shape_too_large_for_memory_is_never_densified():
    n = 10**6
    s = wb.sparse_coo_tensor([[5, n - 1, 5], [n - 1, 0, n - 1]], [1.0, 2.0, 3.0], (n, n))
    s.requires_grad_()
    x = wb.ones(n, 1, requires_grad=True)
    y = wb.sparse.mm((s + s.t()) * 0.5, x)
    y.sum().backward()
    assert (y[5].item(), s.sum().item(), wb.sparse.sum(s, 0)._nnz()) == (2, 6, 2)
    assert s.grad.values().tolist() == [1, 1]
    assert x.grad.sum().item() == 6
    assert "nnz=3" in repr(s)
    assert "3 stored for 1,000,000,000,000 positions" in s._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 3]], [1, 2], (3,)), "size is 3 but found index 3"),
        (([[0, -1]], [1, 2], (3,)), "negative index -1"),
        (([[0, 1]], [1], (3,)), "indices must be"),
        (([0, 1], [1, 2]), "indices must be"),
        (([[0, 1]], [1, 2], (3, 3)), "does not suit"),
        (([[0]], [[1, 2]], (3, 3)), "does not suit"),
    ],
)
def test_indices_are_checked(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        wb.sparse_coo_tensor(*arguments)


def test_a_false_claim_to_be_coalesced_raises():
    with pytest.raises(RuntimeError, match="not sorted and distinct"):
        matrix(is_coalesced=True)


def test_indices_that_were_changed_later_stay_inside_memory():
    s = matrix()
    s._indices()[1, 0] = 10**9
    for call in (lambda: s @ wb.ones(4, 2), s.to_dense, lambda: wb.ones(3, 4) + s):
        with pytest.raises(IndexError):
            call()


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.exp(),
        lambda s: s[:2],
        lambda s: s.numpy(),
        lambda s: s.reshape(-1),
        lambda s: s.stride(),
        lambda s: wb.flip(s, [0]),
        lambda s: wb.zeros(3, 4).copy_(s),
        lambda s: s.fill_(1),
    ],
)
def test_dense_ops_refuse(call):
    with pytest.raises(NotImplementedError, match=r"sparse tensor float32\[3, 4\].*to_dense"):
        call(matrix())


def test_mismatched_operands_raise():
    s = matrix()
    for call in (lambda: s + 1, lambda: s + s.t(), lambda: s @ wb.ones(3, 2), lambda: 1 / s):
        with pytest.raises(RuntimeError):
            call()


def test_first_and_second_derivatives():
    def product(values, dense):
        s = wb.sparse_coo_tensor([[0, 1, 1, 0], [2, 0, 0, 1]], values, (2, 3))
        return (s @ dense).square() + (dense.T @ s.t().coalesce()).T + s.to_dense()[:, :2]

    wb.manual_seed(0)
    inputs = [wb.randn(size, dtype=wb.float64, requires_grad=True) for size in [(4,), (3, 2)]]
    assert wb.autograd.gradcheck(product, inputs)
    assert wb.autograd.gradgradcheck(product, inputs)


def test_a_sparse_leaf_learns():
    s = matrix(requires_grad=True)
    for _ in range(2):
        s.grad = None
        (s.to_dense().square().sum() / 2).backward()
        with pytest.raises(RuntimeError, match="leaf"):
            s -= s.grad
        with wb.no_grad():
            s -= 0.5 * s.grad
    np.testing.assert_allclose(s.detach().to_dense(), np.array(EXPECTED) / 4)
    s.data.mul_(4)
    assert s.detach().to_dense().tolist() == EXPECTED


def test_casts_see_the_sum_at_a_position():
    s = wb.sparse_coo_tensor([[0, 0]], [0.5, 0.5])
    assert s.long().to_dense().tolist() == [1]


def test_names_follow():
    s = matrix(names=("row", "column"))
    assert (s.t().names, s.sum("row").names) == (("column", "row"), ("column",))
    assert (s @ wb.ones(4, 2, names=("column", "out"))).names == ("row", "out")
    assert (s + s.t()).to_dense().tolist() == (2 * np.array(EXPECTED)).tolist()
    assert s.to_dense().to_sparse().names == s.names


@pytest.mark.parametrize("again", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(again):
    s = matrix(requires_grad=True, names=("row", "column"))
    twin = again(s)
    assert repr(twin) == repr(s)
    twin._values().zero_()
    assert s.to_dense().tolist() == EXPECTED


def test_as_a_buffer_of_a_module():
    layer = wb.nn.Module()
    layer.register_buffer("edges", matrix())
    assert layer.double().edges.dtype is wb.float64
    assert layer.state_dict()["edges"].to_dense().tolist() == EXPECTED


def test_on_meta():
    s = matrix().to("meta")
    assert (s @ wb.ones(4, 2, device="meta")).shape == (3, 2)
    assert "values=tensor(..., size=(5,))" in repr(s)


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "bsc"])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(2, 3),
        lambda x: x[1],
        lambda x: x.select(4, 1),
        lambda x: x[1].transpose(1, 2)[0],
    ],
)
def test_views_of_a_compressed_tensor_share_its_values(layout, view):
    dense, block = wb.rand(2, 2, 4, 6, 2) + 1, [(2, 3)] * (layout[0] == "b")
    whole = getattr(dense, f"to_sparse_{layout}")(*block, dense_dim=1)
    part = view(whole)
    rebuilt = part.to_sparse().to_sparse(layout=part.layout, blocksize=part._blocksize)
    assert part.values().equal(rebuilt.values())
    assert pickle.loads(pickle.dumps(part)).values().equal(part.values())
    part.values().mul_(3)
    view(dense).mul_(3)
    assert whole.to_dense().equal(dense) and part.to_dense().equal(view(dense))


@pytest.mark.parametrize("blocksize", [None, (2, 1)])
@pytest.mark.parametrize(
    "view", [lambda x: x.transpose(1, 2), lambda x: x[1], lambda x: x.data, lambda x: x.detach()]
)
def test_copying_into_a_compressed_tensor_reaches_its_base_and_its_views(blocksize, view):
    dense = wb.rand(2, 4, 2) + 1
    whole = dense.to_sparse(
        layout=wb.sparse_bsr if blocksize else wb.sparse_csr, blocksize=blocksize
    )
    part = view(whole)
    whole.copy_(whole * 2)
    assert part.to_dense().equal(view(dense * 2))
    part.copy_(part * 2)
    view(dense).mul_(2)
    assert whole.to_dense().equal(dense * 2)


def test_copying_moves_the_indices_only_of_a_tensor_that_shares_nothing():
    c, other = wb.eye(2).to_sparse_csr(), wb.tensor([[0.0, 2], [3, 4]]).to_sparse_csr()
    with pytest.raises(RuntimeError, match="shares its values"):
        c.data.copy_(other)
    transposed = c.t()
    with pytest.raises(RuntimeError, match="shares its values"):
        c.copy_(other)
    assert c.to_dense().equal(wb.eye(2))
    del transposed
    layer = wb.nn.Module()
    layer.register_buffer("c", c)
    layer.load_state_dict({"c": other})
    assert c.to_dense().tolist() == [[0, 2], [3, 4]]


def test_compressed_buffers_can_trade_values():
    layer = wb.nn.Module()
    layer.register_buffer("a", wb.eye(2).to_sparse_csr())
    layer.register_buffer("b", layer.a * 2)
    state = layer.state_dict()
    layer.load_state_dict({"a": state["b"], "b": state["a"]})
    assert (layer.a.values().tolist(), layer.b.values().tolist()) == ([2, 2], [1, 1])
    with pytest.raises(RuntimeError, match="shares its values"):
        layer.load_state_dict({"a": state["b"], "b": wb.ones(2, 2).to_sparse_csr()})
    assert layer.a.values().tolist() == [2, 2]


def test_gradients_flow_through_a_copy_into_a_compressed_tensor():
    values = wb.tensor([2.0, 3.0], requires_grad=True)
    c = wb.eye(2).to_sparse_csr().copy_(wb.sparse_csr_tensor([0, 1, 2], [0, 1], values))
    c.to_dense().square().sum().backward()
    assert values.grad.tolist() == [4, 6]


def test_a_slice_that_cannot_be_a_view_refuses_writes():
    dense = wb.rand(2, 2, 3, 3) + 1
    part = dense.to_sparse_csr().select(1, 0)
    assert part.to_dense().equal(dense[:, 0])
    with pytest.raises(RuntimeError, match="read-only"):
        part.values().mul_(3)
    with pytest.raises(RuntimeError, match="read-only"):
        part.copy_(wb.eye(3).repeat(2, 1, 1).to_sparse_csr())


@pytest.mark.parametrize(
    ("view", "total"),
    [
        (lambda s: s.unsqueeze(0), 24),
        (lambda s: s.permute(1, 0, 2), 24),
        (lambda s: s.select(2, 0), 16),
        (lambda s: s.select(0, 0), 8),
        (lambda s: s.transpose(0, 1), 8),
    ],
)
def test_coordinate_tensors_share_values_where_pytorchs_do(view, total):
    s = wb.ones(2, 2, 2).to_sparse(2)
    view(s)._values().mul_(3)
    assert s.to_dense().sum() == total


def test_index_select_counts_from_the_end():
    assert matrix().index_select(0, wb.tensor([-1])).to_dense().tolist() == EXPECTED[-1:]
