"""Tensors that show another's values without its strides: conjugates, and views of moved memory."""

import copy
import io
import pickle

import numpy as np
import pytest

import workbench as wb
from workbench import nn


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


def test_a_conjugate_sees_what_numpy_writes():
    x = wb.tensor([1j])
    view = x.conj()
    x.numpy()[0] = 2j
    assert (view.item(), view.imag.item(), view.data_ptr()) == (-2j, -2, x.data_ptr())


def test_a_write_through_a_detached_conjugate_reaches_its_source():
    x = wb.tensor([1j, 2j])
    x.conj().detach()[0] = 5j
    x.conj().data[wb.tensor([1])] += 1j
    assert x.tolist() == [-5j, 1j]


def test_the_bytes_of_a_conjugate_are_a_copy_that_refuses_writes():
    view = wb.tensor([1 + 2j]).conj()
    assert view.numpy().tolist() == [1 - 2j]
    assert wb.view_as_real(view).tolist() == [view.view(wb.float32).tolist()] == [[1, -2]]
    assert view.numpy(force=True).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        view.numpy()[0] = 0
    with pytest.raises(RuntimeError, match="read-only"):
        wb.view_as_real(view).zero_()
    with pytest.raises(BufferError, match="clone"):
        np.from_dlpack(view)


def saved_and_loaded(x):
    wb.save(x, file := io.BytesIO())
    return wb.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), saved_and_loaded]
)
def test_copies_of_a_conjugate_have_its_values(copied):
    view = wb.tensor([1 + 2j, 3j]).conj()
    assert (copied(view).tolist(), copied(view.imag).tolist()) == ([1 - 2j, -3j], [-2, -3])
    assert repr(copied(view)) == "tensor([1.-2.j, 0.-3.j])"


def through_conjugates(x):
    y = x * (1 + 2j)
    view = y.conj()
    view[0] = x[1] * 3j
    view.imag[1:].mul_(x.real[:1])
    return (view.mH @ view + y.conj().imag.sum()).conj()


def lazily(function):
    def run(x):
        with wb.lazy.mode():
            return function(x)

    return run


@pytest.mark.parametrize(
    "wrap",
    [
        wb.compile,
        lazily,
        lambda f: lambda x: wb.vmap(f)(wb.stack([x * 2, x]))[1],
        lambda f: wb.jit.trace(f, wb.ones(2, 2, dtype=wb.complex128)),
    ],
    ids=["compiled", "lazy", "mapped", "traced"],
)
def test_conjugates_are_views_in_every_mode(wrap):
    function = wrap(through_conjugates)
    for _ in range(3):
        x = wb.randn(2, 2, dtype=wb.complex128, requires_grad=True)
        weight = wb.randn_like(x).conj()
        actual, expected = function(x.conj()), through_conjugates(x.conj_physical())
        wb.testing.assert_close(actual, expected)
        wb.testing.assert_close(*(wb.autograd.grad(y, x, weight) for y in (actual, expected)))


def test_tangents_pass_through_conjugates():
    x, direction = wb.randn(2, 2, 2, dtype=wb.complex128)
    _, tangent = wb.func.jvp(through_conjugates, (x.conj(),), (direction.conj(),))
    ends = [through_conjugates((x + step * direction).conj()) for step in (1e-6, -1e-6)]
    wb.testing.assert_close(tangent, (ends[0] - ends[1]) / 2e-6, atol=1e-6, rtol=1e-6)


def test_an_optimizer_takes_conjugates():
    x = wb.tensor([1 + 1j])
    param = nn.Parameter(x.conj())
    param.grad = wb.tensor([2j]).conj()
    wb.optim.SGD([param], lr=1).step()
    assert x.tolist() == [1 - 1j]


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


def test_gradients_follow_a_conjugate_after_a_reshaping_of_its_source():
    x = wb.randn(2, 2, dtype=wb.complex64, requires_grad=True)
    y, weight = x * 1, wb.randn_like(x)
    view = y.conj()
    y.t_().mul_(1j)
    wb.testing.assert_close(*(wb.autograd.grad(z, x, weight) for z in (view * 1, (x * 1j).conj())))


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
