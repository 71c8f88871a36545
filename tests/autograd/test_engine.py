import threading

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench.autograd import GradcheckError, gradcheck, gradgradcheck


def leaf(*shape, dtype=wb.float64):
    return wb.randn(shape, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize(
    ("exponent", "expected"), [(1, [1, 0]), (2, [4, 2, 0]), (3, [12, 12, 6, 0])]
)
def test_the_derivatives_of_a_whole_power_end_in_zeros(exponent, expected):
    x = wb.tensor(2.0, requires_grad=True)
    y = x**exponent
    for value in expected:
        (y,) = wb.autograd.grad(y, x, create_graph=True)
        assert y.item() == value


@pytest.mark.parametrize("exponent", [-0.5, -1, -2])
def test_the_derivatives_of_a_negative_power_are_infinite_at_zero(exponent):
    x = wb.tensor(0.0, requires_grad=True)
    y = x**exponent
    for value in ("-inf", "inf"):
        (y,) = wb.autograd.grad(y, x, create_graph=True)
        assert y.item() == float(value)


def test_the_divisor_and_quotient_of_a_number_may_be_overwritten():
    start = wb.tensor([1.0, 2.0], requires_grad=True)
    x = start * 1
    y = 2 / x
    x += 1
    y += 1
    (slope,) = wb.autograd.grad(y.sum(), start, create_graph=True)
    assert slope.tolist() == [-2, -0.5]
    assert wb.autograd.grad(slope.sum(), start)[0].tolist() == [4, 0.5]


def test_a_graph_50000_deep():
    x = wb.ones((), requires_grad=True)
    y = x
    for _ in range(25_000):
        y = (y + x).view(())
    y.backward()
    assert x.grad.item() == 25_001


def test_a_write_through_a_long_chain_of_views():
    x = wb.ones(5001, requires_grad=True)
    view = whole = x * 1
    for _ in range(5000):
        view = view[1:]
    view.mul_(3)
    whole.sum().backward()
    assert x.grad[-2:].tolist() == [1, 3]


def test_grad_fn_has_pytorchs_names_and_links():
    x = leaf(2, 2)
    results = [x * 2, x + x, x @ x, x.sum(), x.t(), x[0], x.relu(), x.log_softmax(0), x[[0]]]
    expected = "Mul Add Mm Sum T Select Relu LogSoftmax Index"
    assert [type(y.grad_fn).__name__ for y in results] == [
        f"{n}Backward0" for n in expected.split()
    ]
    (accumulate, _), (nothing, _) = results[0].grad_fn.next_functions
    assert accumulate.variable is x
    assert nothing is None
    assert results[0].grad_fn is results[0].grad_fn


def test_saved_values_are_freed_unless_retained():
    x = wb.tensor([3.0], requires_grad=True)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()
    assert x.grad.item() == 12


def test_only_needed_values_are_checked_for_writes():
    x, factor = wb.ones(2, requires_grad=True), wb.full((2,), 3.0)
    hidden = x * 1
    y = (hidden * factor).sum()
    hidden.add_(1)
    y.backward(retain_graph=True)
    assert x.grad.tolist() == [3, 3]
    factor.add_(1)
    with pytest.raises(RuntimeError, match="version"):
        y.backward()


def test_grad_leaves_dot_grad_alone_and_reports_unused_inputs():
    x, unused = leaf(2), leaf(2)
    hidden = x * 2
    assert wb.autograd.grad((hidden * 3).sum(), [hidden, x])[1].tolist() == [6, 6]
    assert x.grad is None
    with pytest.raises(RuntimeError, match="allow_unused"):
        wb.autograd.grad(x.sum(), unused)
    assert wb.autograd.grad(x.sum(), unused, allow_unused=True) == (None,)
    (x * unused).sum().backward(inputs=[x])
    assert x.grad is not None
    assert unused.grad is None


def test_hooks_and_retain_grad():
    x, seen = wb.ones(2, requires_grad=True), []
    y = x * 2
    y.retain_grad()
    handle = y.register_hook(lambda grad: grad * 10)
    x.register_hook(seen.append)
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.clone()))
    y.sum().backward(retain_graph=True)
    assert (y.grad.tolist(), x.grad.tolist()) == ([10, 10], [20, 20])
    handle.remove()
    y.sum().backward()
    assert [each[0].item() for each in seen] == [20, 20, 2, 22]


def test_grad_mode_nests_decorates_and_is_per_thread():
    x, other = leaf(1), []

    @wb.no_grad()
    def steps():
        yield (x * 2).requires_grad
        yield (x * 2).requires_grad

    for recorded in steps():
        assert not recorded
        assert wb.is_grad_enabled()
    with wb.no_grad():
        thread = threading.Thread(target=lambda: other.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        with wb.enable_grad():
            assert (x * 2).requires_grad
        assert not x[0].requires_grad
    assert other == [True]


def test_a_leaf_cannot_be_written_while_recording():
    x = wb.ones(3, requires_grad=True)
    for write in (lambda: x.add_(1), lambda: x[0].zero_(), lambda: x.__setitem__([0], 2.0)):
        with pytest.raises(RuntimeError, match="leaf"):
            write()
    assert x.tolist() == [1, 1, 1]
    with wb.no_grad():
        x -= 0.5
    x.data.mul_(4)
    assert x.tolist() == [2, 2, 2]


def test_a_view_of_a_base_that_was_transposed_in_place():
    x = wb.ones(2, 3, requires_grad=True)
    y = x * 1
    row = y[0]
    y.t_()
    row.mul_(5)
    y.sum().backward()
    assert x.grad.tolist() == [[5, 5, 5], [1, 1, 1]]


def test_a_hook_on_a_view_survives_a_write():
    x, seen = wb.tensor([-1.0, 2.0, 3.0], requires_grad=True), []
    whole = x * 2
    part = whole[:2]
    part.register_hook(seen.append)
    part.relu_()
    whole.sum().backward()
    assert (seen[0].tolist(), x.grad.tolist()) == ([0, 1], [0, 2, 2])


def test_a_view_keeps_its_history_when_only_its_bases_flag_changes():
    x = wb.ones(3, requires_grad=True)
    y = x * 2
    head = y[:2]
    y.detach_()
    head.mul_(5).sum().backward()
    assert x.grad.tolist() == [10, 10, 0]

    plain = wb.ones(3)
    early = plain[:2]
    plain.requires_grad_()
    assert not early.requires_grad


def test_the_class_constructor_keeps_the_graph_and_variable_cuts_it():
    x = wb.ones(2, requires_grad=True)
    (wb.Tensor(x * 2) + wb.autograd.Variable(x * 5)).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_tensors_given_parts_of_one_buffer_count_their_writes_apart():
    a, b, flat = leaf(2), leaf(2), wb.ones(4, dtype=wb.float64)
    a.data, b.data = flat[:2], flat[2:]
    loss = (a * a).sum()
    b.detach().add_(1)
    loss.backward()
    assert a.grad.tolist() == [2, 2]


def write_complex_parts(z, w):
    result = z * 1
    result.real.mul_(w.imag)
    result.imag = w.real
    return result


DIFFERENTIABLE = {
    "arithmetic": (lambda a, b: (a * b - a / (b * b + 2)).tanh(), (2, 3), (3,)),
    "matmul": (lambda a, b: a @ b, (2, 2, 3), (3, 2)),
    "product with zeros": (lambda a: (a * wb.tensor([[1, 0, 0], [1, 1, 0]])).prod(1), (2, 3)),
    "statistics": (lambda a: a.std(0) + a.logsumexp(0) + a.norm(dim=0), (3, 2)),
    "softmax": (lambda a: a.softmax(0) + a.log_softmax(1), (2, 3)),
    "scans": (lambda a: a.cumsum(0).cumprod(1), (2, 3)),
    "windows": (lambda a: a.unfold(0, 3, 1).sin(), (5,)),
    "pieces": (lambda a: wb.cat([*a.unbind(0)[::-1], a.split(1, 1)[0].flatten()]).sin(), (2, 3)),
    "layer norm": (lambda a, w, b: F.layer_norm(a, (3,), w, b), (2, 3), (3,), (3,)),
    "batch norm": (lambda a, w, b: F.batch_norm(a, None, None, w, b, True), (3, 2, 2), (2,), (2,)),
    "convolution": (lambda a, w, b: F.conv1d(a, w, b, 2, 1).sin(), (2, 2, 5), (2, 2, 3), (2,)),
    "pooling": (lambda a: F.max_pool2d(a, 2, 1).sin() + F.avg_pool2d(a, 2, 2, 1), (1, 3, 3)),
    "attention": (
        lambda q, k: F.scaled_dot_product_attention(q, k, k, is_causal=True),
        (3, 2),
        (3, 2),
    ),
    "cross entropy": (lambda a: F.cross_entropy(a, wb.tensor([2, -100, 0])), (3, 3)),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives(name):
    function, *shapes = DIFFERENTIABLE[name]
    inputs = [leaf(*shape) for shape in shapes]
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


@pytest.mark.parametrize(
    "function",
    [
        lambda z, w: (z * w.conj() / (z + 3)).exp(),
        lambda z, w: z.abs() * (z @ w),
        write_complex_parts,
    ],
)
def test_complex_derivatives(function):
    inputs = [leaf(2, 2, dtype=wb.complex128) for _ in range(2)]
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


def test_a_fourth_derivative():
    x = wb.tensor(0.5, dtype=wb.float64, requires_grad=True)
    y = x.sin()
    for _ in range(4):
        (y,) = wb.autograd.grad(y, x, create_graph=True)
    assert y.item() == pytest.approx(x.sin().item())


class ScaledExp(wb.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        result = x.exp()
        ctx.save_for_backward(result)
        ctx.factor = factor
        return result, x.argmax()

    @staticmethod
    def backward(ctx, grad, _):
        return grad * ctx.saved_tensors[0] * ctx.factor, None


def test_a_custom_function():
    x = leaf(3)
    y, index = ScaledExp.apply(x, 1)
    assert (type(y.grad_fn).__name__, index.requires_grad) == ("ScaledExpBackward", False)
    assert gradgradcheck(lambda x: ScaledExp.apply(x, 1)[0], [x])
    with pytest.raises(GradcheckError, match="mismatch"):
        gradcheck(lambda x: ScaledExp.apply(x, 2)[0], [x])
    y.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_double_backward_reaches_a_custom_functions_saved_output():
    x = leaf(3)
    y, _ = ScaledExp.apply(x, factor=1)
    (slope,) = wb.autograd.grad(y.sum(), x, create_graph=True)
    assert wb.autograd.grad(slope.sum(), y)[0].tolist() == [1, 1, 1]


def test_a_custom_function_that_returns_its_input_refuses_writes():
    class Reverse(wb.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.view_as(x))
        backward = staticmethod(lambda ctx, grad: -grad)

    x = leaf(2)
    y = Reverse.apply(x * 1)
    with pytest.raises(RuntimeError, match="custom Function"):
        y[0].mul_(2)
    y[0].backward()
    assert x.grad.tolist() == [-1, 0]


def test_a_hook_cannot_change_a_gradients_shape():
    y = F.conv1d(leaf(1, 2, 4), leaf(2, 2, 1))
    y.register_hook(lambda grad: setattr(grad, "data", grad[..., :1]))
    with pytest.raises(RuntimeError, match="hook has changed"):
        y.sum().backward()


def test_second_derivatives_of_saturated_activations_are_finite():
    x = wb.tensor([-200.0, 200.0], requires_grad=True)
    (slope,) = wb.autograd.grad(F.silu(x).sum(), x, create_graph=True)
    assert wb.autograd.grad(slope.sum(), x)[0].tolist() == [0, 0]


def test_a_custom_function_that_writes_to_a_view():
    class Triple(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.mul_(3))
            return x

        @staticmethod
        def backward(ctx, grad):
            return grad * 3

    x = wb.ones(3, requires_grad=True)
    y = x * 1
    Triple.apply(y[1:])
    y.sum().backward()
    assert x.grad.tolist() == y.tolist() == [1, 3, 3]


@pytest.mark.parametrize(
    ("result", "message"), [((), "incorrect number"), ((wb.ones(5),), "invalid gradient")]
)
def test_a_custom_function_with_a_wrong_backward(result, message):
    class Wrong(wb.autograd.Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, grad: result)

    with pytest.raises(RuntimeError, match=message):
        Wrong.apply(leaf(3)).sum().backward()
