"""Tensors that show another's values without its strides: conjugates, and views of moved memory."""

import gc

import pytest

import workbench as wb
from workbench import nn
from workbench.core import conjugates


def test_a_write_through_a_conjugate_reaches_its_source():
    x = wb.tensor([[1 + 1j, 2 + 2j], [3 + 3j, 4 + 4j]])
    x.conj()[0, 0] = 5j
    x.mH[0, 1] += 1j
    x.conj().imag[1, 1].neg_()
    assert x.tolist() == [[-5j, 2 + 2j], [3 + 2j, 4 - 4j]]


def test_a_conjugate_follows_its_source_and_its_copies_do_not():
    x = wb.tensor([1 + 1j, 2j])
    view = x.conj()
    part, twice, copies = view[1:], view.conj(), [view.resolve_conj(), x.conj_physical()]
    x.data.mul_(2)
    assert (part.tolist(), twice.tolist()) == ([-4j], [2 + 2j, 4j])
    assert all(copy.tolist() == [1 - 1j, -2j] and not copy.is_conj() for copy in copies)
    assert view.is_conj()


def test_gradients_follow_writes_to_either_side():
    def loss(x):
        y = x * 1
        view = y.conj()
        view[0] *= 3j
        y[1] *= 2
        return (y * wb.tensor([1, 2j]) + view * x).abs().sum()

    x = wb.tensor([1 + 2j, 3 - 1j], dtype=wb.complex128, requires_grad=True)
    assert wb.autograd.gradcheck(loss, x)


def test_a_link_ends_with_its_conjugate():
    gc.collect()
    before = len(conjugates.links)
    x = wb.tensor([1j], requires_grad=True)
    (x.conj() * x).real.sum().backward()
    assert len(conjugates.links) == before


def test_compiled_code_keeps_conjugates_in_step():
    double, conjugate = wb.compile(lambda x: x.mul_(2).sum()), wb.compile(lambda x: x.conj())
    x = wb.tensor([1j])
    for _ in range(3):
        double(x)
        conjugate(x)
    view = conjugate(x)
    double(x)
    assert view.tolist() == [-16j]


def test_views_move_to_shared_memory_with_their_base():
    x = wb.zeros(4)
    others = [x[1:], x.detach(), x.data]
    x.share_memory_()
    for other in others:
        other[-1] += 1
        assert other.is_shared()
    assert x.tolist() == [0, 0, 0, 3]


def test_a_graph_from_before_the_move_still_notices_a_write():
    x = wb.ones(2, requires_grad=True) * 2
    y = x * x
    x.share_memory_().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


@pytest.mark.parametrize("wrap", [lambda f: f, wb.compile], ids=["eager", "compiled"])
def test_half_running_statistics_take_small_steps(wrap):
    norm = nn.BatchNorm1d(1, momentum=0.001).bfloat16()
    step, batch = wrap(norm), wb.tensor([[1.0], [2.0]], dtype=wb.bfloat16)
    norm.running_mean.fill_(1)
    with wb.no_grad():
        for _ in range(200):
            step(batch)
        assert norm.running_mean.item() == pytest.approx(1.5 - 0.5 * 0.999**200, abs=2**-7)
        norm.reset_running_stats()
        step(batch)
    assert norm.running_mean.item() == pytest.approx(0.0015, rel=0.01)


def test_a_conjugate_outlasts_a_reshaping_of_its_source():
    x = wb.tensor([[1j, 2j], [3j, 4j]])
    view = x.conj()
    x.t_().unsqueeze_(0).mul_(2)
    assert view.tolist() == [[-2j, -4j], [-6j, -8j]]


def test_a_write_through_a_conjugate_keeps_what_numpy_wrote():
    x = wb.tensor([1j, 2j])
    view = x.conj()
    x.numpy()[0] = 9
    view[1] = 0
    assert x.tolist() == [9, 0]


def test_a_write_through_data_leaves_a_saved_conjugate_usable():
    x = wb.tensor([1j], requires_grad=True)
    view = x.conj()
    loss = (view * view).real.sum()
    x.data.mul_(1)
    loss.backward()
    assert x.grad.tolist() == [-2j]
