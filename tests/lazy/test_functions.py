"""The text, the picture and the calling of `wb.lazy.function`, and raw operations."""

import re

import numpy as np
import pytest

import workbench as wb
from support.lazy_operations import operation
from workbench import lazy, nn
from workbench.lazy import FunctionRef, Operation, Shape
from workbench.testing import assert_close

F = nn.functional


def traced(compute, *inputs):
    with lazy.mode():
        results = compute(*inputs)
    return lazy.function(results)


def calls(function):
    """The right-hand side of each node, without the constants."""
    lines = [line.split(" = ", 1) for line in str(function).splitlines() if " = " in line]
    return [call for name, call in lines if not name.startswith(("  return", "  Const"))]


def kinds(function):
    return " ".join(re.split(r"[\[(]", call)[0] for call in calls(function))


def overwritten(a, b):
    a.add_(b)
    a[0] = 5
    a[:, 1:3] *= 2
    return a


def gradient(a, b):
    leaf = a.detach().requires_grad_()
    return wb.autograd.grad((leaf @ b.T).tanh(), leaf, b[:, :3])[0]


UPDATE = "TensorStridedSliceUpdate"
PROGRAMS = {
    "Transpose MatMul Sub Pow": lambda a, b: (2 - a.T @ b) ** 2,
    "Reshape Reshape BatchMatMulV2": lambda a, b: a.view(3, 2, 2) @ b.view(3, 2, 2),
    "StridedSlice Reshape MatMul Reshape": lambda a, b: a @ b[0],
    "Greater RealDiv SelectV2": lambda a, b: wb.where(a > b, a / b, 0),
    "TruncateDiv AddScaled": lambda a, b: a.div(b, rounding_mode="trunc").add(b, alpha=2),
    "ConcatV2": lambda a, b: wb.cat([a, b], 1),
    "Pack": lambda a, b: wb.stack([a, b, a], -1),
    "Cast Bitcast": lambda a, b: a.double().view(wb.int64),
    "Softmax Max": lambda a, b: a.softmax(0).amax(1),
    "AsStrided Sum": lambda a, b: a.unfold(1, 2, 1).sum(2),
    "Transpose Range CheckIndex Take": lambda a, b: a.T[wb.arange(3)],
    "RFFT": lambda a, b: wb.fft.rfft(a),
    "StridedSlice MatrixDeterminant": lambda a, b: wb.linalg.det(a[:, 1:]),
    f"AddV2 Fill {UPDATE} StridedSlice Mul {UPDATE}": overwritten,
    "Transpose MatMul Tanh StridedSlice TanhGrad MatMul": gradient,
}


@pytest.mark.parametrize("expected", PROGRAMS)
def test_ops_print_and_run_on_other_inputs(expected, on_numpy):
    program = PROGRAMS[expected]
    function = traced(program, wb.rand(3, 4), wb.rand(3, 4))
    assert kinds(function) == expected and lazy.stats().runs == 0
    # They are laid out differently, and must not be written to.
    inputs = [wb.rand(4, 3).T, wb.rand(3, 8)[:, ::2]]
    copies = [x.contiguous() for x in inputs]
    actual = function(*inputs[: len(function.inputs)])
    assert_close(inputs, copies)
    assert_close(actual, program(*copies))


def test_attributes_say_what_was_done():
    def program(x, w):
        return F.conv2d(x, w, stride=(2, 1), dilation=(1, 2))

    assert calls(traced(program, wb.ones(2, 1, 5, 4), wb.ones(3, 1, 2, 2)))[0] == (
        "Conv2D[T=float, dilations=[1, 2], groups=1, strides=[2, 1]](placeholder_0, placeholder_1)"
    )
    bounds = "begin=[1, 0], end=[2, 3], shrink_axis_mask=1, strides=[1, 2]"
    assert calls(traced(lambda x: x[1, ::2].sum(0).expand(2), wb.ones(3, 4))) == [
        f"StridedSlice[T=float, {bounds}](placeholder_0)",
        "Sum[T=float, axis=[0], keep_dims=false](StridedSlice_1:output:0)",
        "BroadcastTo[T=float, shape=[2]](Sum_2:output:0)",
    ]
    assert "Const[dtype=float, value=Tensor<type: float shape: [] values: 0.1>]()" in str(
        traced(lambda x: x * 0.1, wb.ones(2))
    )


def test_a_function_holds_only_what_its_results_need(on_numpy):
    a, b = wb.ones(2), wb.ones(2)
    with lazy.mode():
        shared = a.exp()
        first, second, _ = shared * shared, shared + b, b.sin()
    assert kinds(lazy.function(first)) == "Exp Mul"
    function = lazy.function(second, first, a, first, name="several")
    assert str(function).splitlines()[1] == (
        "several(placeholder_0:float, placeholder_2:float) -> "
        "(addv2_3:float, mul_4:float, placeholder_0_0:float, mul_4_0:float) {"
    )
    found = function(wb.zeros(2), wb.full((2,), 4.0))
    assert [x.tolist() for x in found] == [[5, 5], [1, 1], [0, 0], [1, 1]]
    assert kinds(lazy.function(first)) == ""  # It has values now.


@pytest.mark.parametrize(
    "make",
    [
        lambda: wb.rand(10, 3, 2)[4],
        lambda: wb.rand(2, 3).T,
        lambda: wb.rand(6, 4)[::2, 1:3],
        lambda: wb.from_numpy(np.ones((3, 2), "float32")),
    ],
)
def test_a_view_from_before_the_mode_is_a_placeholder(make, on_numpy):
    def program(x):
        return x.T @ x

    function, other = traced(program, make()), wb.rand(3, 2)
    assert kinds(function) == "Transpose MatMul"
    assert_close(function(other), program(other))


@pytest.mark.parametrize("recorded_on", [wb.Tensor.clone, wb.conj])
@pytest.mark.parametrize("called_on", [wb.Tensor.clone, wb.conj])
def test_conjugates_stand_for_their_values(recorded_on, called_on):
    def program(x):
        return x * 1j + x.conj() * 2

    function = traced(program, recorded_on(wb.randn(3, dtype=wb.complex64)))
    other = called_on(wb.randn(3, dtype=wb.complex64))
    assert_close(function(other), program(other))


def test_an_expanded_placeholder_takes_only_its_distinct_elements(on_numpy):
    function = traced(lambda x: x + 1, wb.ones(2).expand(3, 2))
    assert function(wb.tensor([[1.0, 2]])).tolist() == [[2, 3]] * 3


def test_inputs_are_checked():
    function = traced(lambda x, y: x + y, wb.ones(2, names=["row"]), wb.ones(2))
    with pytest.raises(TypeError, match=r"takes 2 tensors \(float32\[row=2\], float32\[2\]\)"):
        function(wb.ones(2))
    with pytest.raises(TypeError, match="'placeholder_1' must be Tensor, not float"):
        function(wb.ones(2), 1.0)
    others = wb.ones(3), wb.ones(2).double(), wb.ones(2, device="meta"), wb.ones(2, names=["b"])
    for bad in others:
        with pytest.raises(RuntimeError, match=r"placeholder_0 must be float32\[row=2\], but"):
            function(bad, wb.ones(2))
    for results in [(), (1.0,), ([wb.ones(2), None],)]:
        with pytest.raises(TypeError):
            lazy.function(*results)
    with pytest.raises(RuntimeError, match="has no derivative"):
        function(wb.ones(2, requires_grad=True), wb.ones(2)).sum().backward()


def test_other_indices_are_checked_too(on_numpy):
    x = wb.arange(5.0)
    function = traced(lambda x, index: x[index], x, wb.tensor([0, 1]))
    assert function(x * 2, wb.tensor([4, -2])).tolist() == [8, 6]
    with pytest.raises(IndexError):
        function(x, wb.tensor([0, 10**12]))


def test_indices_whose_check_has_already_run_cannot_change(on_numpy):
    x = wb.arange(5.0).requires_grad_()
    picked = x[wb.tensor([0, 3])]
    function = traced(lambda: wb.autograd.grad(picked, x, wb.ones(2))[0])
    assert function(*function.inputs).tolist() == [1, 0, 0, 1, 0]
    with pytest.raises(RuntimeError, match="holds positions that were checked before"):
        function(*[each + 10**12 for each in function.inputs])


def test_a_training_step_as_a_function():
    def step(x, weight, labels):
        weight = weight.detach().requires_grad_()
        loss = F.cross_entropy(F.linear(x, weight), labels)
        return loss.detach(), wb.autograd.grad(loss, weight)[0]

    def batch():
        return wb.randn(5, 4), wb.randn(3, 4), wb.randint(3, (5,))

    function = traced(step, *batch())
    for _ in range(3):
        inputs = batch()
        assert_close(function(*inputs), step(*inputs))
    assert lazy.stats().compiles == 1
    with lazy.mode():
        loss, _ = function(*inputs)
    assert lazy.is_pending(loss) and kinds(lazy.function(loss)).startswith("Linear CrossEntropy")
    assert_close(wb.compile(function)(*inputs), step(*inputs))


def test_a_deep_graph_prints_and_draws_without_running():
    x = wb.ones(2)
    with lazy.mode():
        for _ in range(490):
            x = x.sin().flip(0) if _ % 2 else x[None][0] + 1
            if lazy.stats().pending_kernels > 480:
                break
    function = lazy.function(x, "<b>deep</b>")
    assert len(calls(function)) > 480
    page = function._repr_html_()
    assert "<img" in page and "<b>deep" not in page
    assert lazy.is_pending(x) and lazy.stats().runs == 0


def test_identity_and_add_n(on_numpy):
    terms = [wb.full((2,), float(number), requires_grad=True) for number in range(40)]
    total = lazy.identity(lazy.add_n(terms))
    total.sum().backward()
    assert total.tolist() == [780, 780] and all(x.grad.tolist() == [1, 1] for x in terms)
    assert lazy.add_n(terms[3:4]).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match=r"float32\[2\] and float32\[1\]"):
        lazy.add_n([wb.ones(2), wb.ones(1)])
    with pytest.raises(ValueError, match="non-empty"):
        lazy.add_n([])


M = wb.tensor([[1.0, 2], [0, 4]])
DOUBLE = {
    "cond": FunctionRef("cond", lambda x, count: x < 100),
    "body": FunctionRef("body", lambda x, count: (x * 2, count + 1)),
}


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (operation("MatrixInverse", M), [[[1, -0.5], [0, 0.25]]]),
        (operation("MatrixInverse", M, adjoint=True), [[[1, 0], [-0.5, 0.25]]]),
        (operation("Unpack", M, outputs=2, axis=1, num=2), [[1, 0], [2, 4]]),
        (operation("Pack", [M[0], M[1]], axis=1), [[[1, 0], [2, 4]]]),
        (operation("ApproximateEqual", M[0], M[1], tolerance=1.5), [[True, False]]),
        (operation("EnsureShape", M, shape=Shape([2, None])), [M.tolist()]),
        (operation("EnsureShape", M, shape=Shape(None)), [M.tolist()]),
        (operation("Const", dtype=wb.float32, value=wb.tensor(5.5)), [5.5]),
        (operation("AddN", [M[0], M[1], M[1]]), [[1, 10]]),
        (operation("Sub", M[0], M[1]), [[1, -2]]),
        (operation("Square", M[0]), [[1, 4]]),
        (operation("MatMul", M, M, transpose_b=True), [[[5, 8], [8, 16]]]),
        (operation("StatelessWhile", [M[0, 0], wb.tensor(0)], outputs=2, **DOUBLE), [128, 7]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_raw_ops_run(op, expected, on_numpy):
    assert [x.tolist() for x in op.evaluate()] == expected
    with lazy.mode():
        results = op.evaluate()
    assert [x.tolist() for x in results] == expected


def test_a_raw_op_on_pending_inputs(capsys, on_numpy):
    with lazy.mode():
        op = operation("PrintV2", M[0] * 2, outputs=0, output_stream="stdout", end="!")
    function = lazy.function(op)
    assert kinds(function) == "StridedSlice Mul PrintV2" and "<img" in function._repr_html_()
    assert op.evaluate() == [] and function(M * 2) == ()
    operation("PrintV2", "Hello!", outputs=0).evaluate()
    assert capsys.readouterr() == ("tensor([2., 4.])!tensor([4., 8.])!", "Hello!\n")


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        (operation("Nothing", M), NotImplementedError, "no raw op 'Nothing'.*AddN"),
        (operation("PrelinearizeTuple", [M], shapes=[Shape(None)]), NotImplementedError, "TPU"),
        (operation("MatrixInverse", M[0, 0]), RuntimeError, "dimension"),
        (operation("MatrixInverse", M, adjoint="no"), TypeError, "'adjoint' must be a bool"),
        (operation("Unpack", M), TypeError, r"needs the attributes \['num'\]"),
        (operation("Unpack", M, num=3), ValueError, "num is 3"),
        (operation("Unpack", M, num=2), ValueError, "2 outputs here, not 1"),
        (operation("EnsureShape", M, shape=Shape([5, 6])), ValueError, r"shape \[5,6\]"),
        (operation("Neg", M, T=wb.int32), TypeError, "T is int32, but the inputs have float"),
        (operation("Neg", M, axis=1), TypeError, r"does not have the attributes \['axis'\]"),
        (operation("Neg", "text"), TypeError, "not strings"),
        (operation("Mul", M), TypeError, "it takes 2"),
        (operation("Mul", M, M.double()), TypeError, "one dtype"),
        (operation("PrintV2", "a", output_stream="stream"), ValueError, "stdout or stderr"),
        (
            operation("While", [M], cond=FunctionRef("c"), body=FunctionRef("b")),
            ValueError,
            "c can",
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_raw_op_prints_whatever_it_holds_and_is_checked_when_it_runs(op, error, message):
    assert kinds(lazy.function(op)).endswith(op.name)
    with pytest.raises(error, match=message):
        op.evaluate()


def test_attribute_values():
    op = operation("Any", b='é"\n', a=[0.5, 2.0], B=[True], c=wb.arange(12).view(2, 6))
    assert calls(lazy.function(op))[0] == (
        'Any[B=[true], a=[0.5, 2], b="\\303\\251\\"\\n", '
        "c=Tensor<type: int64 shape: [2,6] values: 0 1 2 3 4 5 6 7 8 9...>]()"
    )
    for bad in (None, {}, [[1, 2]]):
        with pytest.raises(TypeError, match="attribute 'a'"):
            op.set_attr("a", bad)
    with pytest.raises(TypeError, match="Tensor or a str"):
        op.add_input(1.0)
    with pytest.raises(ValueError, match="identifier"):
        Operation("two words")
