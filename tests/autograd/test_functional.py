"""Jacobians, Hessians and their products, against derivatives worked out by hand."""

import pytest

import workbench as wb
from workbench.autograd import gradcheck
from workbench.autograd.functional import hessian, hvp, jacobian, jvp, vhp, vjp


def vector(*values):
    return wb.tensor(values, dtype=wb.float64)


def pair(x, y):
    return x * y, (x * x).sum()


def cubic(x):
    return x[0] * x[0] * x[1]


def test_jacobian_nests_as_outputs_then_inputs():
    (a, b), (c, d) = jacobian(pair, (vector(1, 2), vector(3, 4)))
    assert (a.tolist(), b.tolist()) == ([[3, 0], [0, 4]], [[1, 0], [0, 2]])
    assert (c.tolist(), d.tolist()) == ([2, 4], [0, 0])
    assert not a.requires_grad


def test_products_with_the_jacobian():
    inputs = vector(1, 2), vector(3, 4)
    outputs, pushed = jvp(pair, inputs, (vector(1, 0), vector(0, 1)))
    assert [x.tolist() for x in outputs] == [[3, 8], 5]
    assert [x.tolist() for x in pushed] == [[3, 2], 2]
    _, pulled = vjp(pair, inputs, (vector(1, 0), vector(10)[0]))
    assert [x.tolist() for x in pulled] == [[23, 40], [1, 0]]
    assert vjp(cubic, vector(2, 3))[1].tolist() == [12, 4]


def test_hessian_and_its_products():
    x = vector(2, 3)
    assert hessian(cubic, x).tolist() == [[6, 4], [4, 0]]
    for product in (hvp, vhp):
        value, result = product(cubic, x, vector(1, 10))
        assert (value.item(), result.tolist()) == (12, [46, 4])
        assert product(wb.sum, x, x)[1].tolist() == [0, 0]


def test_a_tensor_given_twice_counts_as_two():
    x = vector(1, 2).requires_grad_()
    first, second = jacobian(lambda a, b: (a + 2 * b).sum(), (x, x), create_graph=True)
    assert (first.tolist(), second.tolist()) == ([1, 1], [2, 2])
    assert x.grad is None


@pytest.mark.parametrize("product", [vjp, jvp])
def test_create_graph_reaches_the_inputs_and_the_vector(product):
    x, v = vector(2, 3).requires_grad_(), vector(1, 5).requires_grad_()
    assert gradcheck(lambda x, v: product(lambda x: x * x[0], x, v, create_graph=True), (x, v))
    assert gradcheck(lambda x: hessian(cubic, x, create_graph=True), x)


def test_under_no_grad_with_names_integers_and_nothing():
    weights = wb.ones(3, 2, dtype=wb.float64, names=("out", "in"))
    with wb.no_grad():
        assert jacobian(lambda x: weights @ x, vector(1, 2).rename("in")).names == ("out", "in")
    assert jacobian(lambda x: x[:0], vector(1, 2)).shape == (0, 2)
    _, pushed = jvp(lambda x: (x * 2, x.long()), vector(1, 2), vector(1, 1))
    assert [x.tolist() for x in pushed] == [[2, 2], [0, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jacobian(pair, (x, x), strict=True), RuntimeError, "strict mode"),
        (lambda x: hessian(wb.sum, x, strict=True), RuntimeError, "strict mode"),
        (lambda x: hessian(wb.neg, x), RuntimeError, "single number"),
        (lambda x: jacobian(pair, [x, x]), TypeError, "not list"),
        (lambda x: jacobian(lambda x: 1.0, x), TypeError, "not float"),
        (lambda x: jacobian(wb.neg, x, strategy="sideways"), ValueError, "strategy"),
        (lambda x: vjp(wb.neg, x), RuntimeError, "v is needed"),
        (lambda x: jvp(wb.neg, x, x[:1]), RuntimeError, "invalid size"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(vector(1, 2))
