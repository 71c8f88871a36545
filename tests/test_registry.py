"""Every public op is exported, bound as a method, documented, and has a name rule."""

import inspect
import os
import runpy
import traceback
from collections import Counter
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest

import workbench as wb
from support import calls
from workbench.core.views import FLIP

OPS = calls.public_ops()
LEFT_OUT = {*calls.WITHOUT_AN_OPERAND, *calls.ABOUT_NAMES, "cuda"}
WITH_AN_OPERAND = [label for label in OPS if calls.base_name(label) not in LEFT_OUT]
# Their values are addresses or whatever the memory held.
UNREPEATABLE = {
    "data_ptr",
    "empty_like",
    "new",
    "new_empty",
    "new_empty_strided",
    "set_",
    "storage",
    "untyped_storage",
}
# The dimensions of their results are not those of the input.
NEW_DIMENSIONS = {
    *("as_strided", "as_strided_copy", "take", "new_tensor", "new_full", "new_ones", "new_zeros"),
    *("new_empty", "new_empty_strided"),
}
DIM_PARAMETERS = {
    "dim",
    "dims",
    "dim0",
    "dim1",
    "dim2",
    "start_dim",
    "end_dim",
    "dimension",
    "axis0",
}
# Here such a parameter is a count, a dimension that is not there yet, or must be a list.
OTHER_DIMS = {
    "diag_embed",
    "stack",
    "tensordot",
    "tensorsolve",
    "tile",
    "unsqueeze",
    "unsqueeze_copy",
}
# They do not pair the elements of their operands, or do so by position.
BY_POSITION = {
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "new_tensor",
    "scaled_dot_product_attention",
}


def test_the_bindings_are_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "bind_ops.py"))
    for path, source in tool["bound_sources"]().items():
        assert path.read_text() == source, "run python tools/bind_ops.py"


def test_every_op_has_its_export_and_its_method():
    places = Counter()
    for module in calls.op_modules():
        for name in calls.exports(module):
            function = getattr(module, name)
            first = calls.first_parameter(function) if inspect.isfunction(function) else ""
            if first != "self":
                places["wb", name] += 1
                assert getattr(wb, name) is function, name
                assert name in wb.__all__
            if first in ("self", "input"):
                places["Tensor", name] += 1
                assert getattr(wb.Tensor, name) is function, name
    assert [place for place, count in places.items() if count > 1] == []


def test_everything_public_has_a_docstring():
    exports = {name: getattr(wb, name) for name in dir(wb)}
    public = {**OPS, **exports, **{k: v for k, v in vars(wb.Tensor).items() if k[0] != "_"}}
    described = {k: v for k, v in public.items() if callable(v) or isinstance(v, property)}
    assert [name for name, value in described.items() if not value.__doc__] == []


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, wb.Tensor) else []


def names_for(x):
    return tuple("abcde"[: x.ndim])


class Call:
    """One call of an op, which can be repeated with names on its operands."""

    def __init__(self, label, shape, dtype):
        self.label, self.function = label, OPS[label]
        self.input = calls.sample(shape, dtype)
        self.args, self.kwargs = calls.arguments(label, self.function, self.input)
        self.operands = tensors_in(self.args)
        self.first = self.input if any(x is self.input for x in self.operands) else self.operands[0]
        self.expected = self.run(lambda x: x)

    def prepared(self, change, copy=wb.clone):
        def prepare(value):
            if isinstance(value, wb.Tensor):
                return copy(change(value))
            return type(value)(map(prepare, value)) if isinstance(value, tuple | list) else value

        return prepare(self.args)

    def run(self, change, copy=wb.clone):
        wb.manual_seed(0)
        return self.function(*self.prepared(change, copy), **self.kwargs)

    def name_first(self, x):
        return x.rename(*names_for(x)) if x is self.first else x

    def name_alike(self, x):
        return x.rename(*names_for(x)) if x.shape == self.first.shape else x

    def gradient(self, change, copy=wb.clone):
        """Of a weighted sum of the results, with respect to the first operand."""
        leaf = change(self.first).detach().requires_grad_()
        results = tensors_in(self.run(lambda x: leaf if x is self.first else change(x), copy))
        results = [x for x in results if x.requires_grad]
        turns = [1 - 0.5j if x.is_complex() else 1 for x in results]
        weights = [
            copy(calls.sample(x.shape, x.dtype) * turn)
            for x, turn in zip(results, turns, strict=True)
        ]
        return wb.autograd.grad(results, leaf, weights, allow_unused=True) if results else None


def attempt(function, *args, **kwargs):
    """The result of a call that may be invalid whatever the names, or None."""
    try:
        return function(*args, **kwargs)
    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
        return None


def assert_same(actual, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, wb.Tensor):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        given = [name for name in actual.names if name is not None]
        assert len(set(given)) == len(given)
        if actual.tobytes() != expected.tobytes():
            np.testing.assert_allclose(actual.tolist(), expected.tolist(), rtol=1e-5, atol=1e-6)
    else:
        np.testing.assert_equal(actual, expected)


def is_sampled(label, one_in=3):
    """Gradients need many more kernels, so an ordinary run takes a fixed third of the ops."""
    return os.environ.get("WORKBENCH_FULL") == "1" or crc32(label.encode()) % one_in == 0


def check_values_and_gradients(call):
    gradient = attempt(call.gradient, lambda x: x) if is_sampled(call.label) else None
    for change in (call.name_first, call.name_alike)[: len(call.operands)]:
        result = call.run(change)
        if calls.base_name(call.label) not in UNREPEATABLE:
            assert_same(result, call.expected)
    if gradient is not None:
        assert_same(call.gradient(call.name_alike), gradient)


def check_names_are_kept(call):
    """A result with the operand's shape, whose sizes all differ, has the operand's names."""
    shape = call.first.shape
    if len(set(shape)) == len(shape) > 1 and calls.base_name(call.label) not in NEW_DIMENSIONS:
        for result in tensors_in(call.run(call.name_first))[:1]:
            assert result.shape != shape or result.names == names_for(result)


def check_names_serve_as_dims(call):
    signature, names = inspect.signature(call.function), names_for(call.first)
    if calls.base_name(call.label) in OTHER_DIMS:
        return

    def with_dim(parameter, value):
        bound = signature.bind(*call.prepared(call.name_alike), **call.kwargs)
        bound.arguments[parameter] = value
        wb.manual_seed(0)
        return call.function(*bound.args, **bound.kwargs)

    for parameter in DIM_PARAMETERS & set(signature.parameters):
        for dims, named in [(0, names[0]), (-1, names[-1]), ((0, -1), (names[0], names[-1]))]:
            if (expected := attempt(with_dim, parameter, dims)) is not None:
                assert_same(with_dim(parameter, named), expected)


def check_alignment(call, square):
    """If operands and results all have one shape, a transposed operand changes nothing."""
    shapes = {x.shape for x in [*call.operands, *tensors_in(call.expected)]}
    is_elementwise = len(call.operands) > 1 and shapes == {(2, 3, 4)}
    if is_elementwise and calls.base_name(call.label) not in BY_POSITION:
        head = square.operands[0]
        result = square.run(lambda x: x.rename("a", "b") if x is head else x.rename("a", "b").T)
        assert_same(result, square.expected)


def valid_call(label):
    call = next(filter(None, (attempt(Call, label, *each) for each in calls.INPUTS)), None)
    assert call is not None, f"add a call of {label} to tests/support/calls.py"
    return call


def with_numpy_scalars(value):
    if type(value) in (tuple, list):
        return type(value)(map(with_numpy_scalars, value))
    return {bool: np.bool_, int: np.int64, float: np.float64}.get(type(value), lambda x: x)(value)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("label", WITH_AN_OPERAND)
def test_every_op_takes_numpy_scalars_for_its_numbers(label):
    call = valid_call(label)
    bound = inspect.signature(call.function).bind(*call.prepared(lambda x: x), **call.kwargs)
    bound.apply_defaults()
    kwargs = {name: with_numpy_scalars(value) for name, value in bound.kwargs.items()}
    wb.manual_seed(0)
    result = call.function(*with_numpy_scalars(bound.args), **kwargs)
    if calls.base_name(label) not in UNREPEATABLE:
        assert_same(result, call.expected)


def as_flipped(x):
    """The same values, as a view of memory that holds their conjugates or negatives."""
    if x.is_complex():
        return x.conj_physical().conj()
    return FLIP(-x) if x.is_floating_point() else x.clone()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", [wb.float32, wb.complex64], ids=["neg", "conj"])
@pytest.mark.parametrize("label", [label for label in WITH_AN_OPERAND if is_sampled(label, 9)])
def test_every_op_reads_and_writes_flipped_views(label, dtype):
    if calls.base_name(label) in UNREPEATABLE | {"is_conj", "is_neg"}:
        return
    call = next(filter(None, (attempt(Call, label, shape, dtype) for shape in calls.SHAPES)), None)
    if call is None:
        return

    def outcome(copy):
        turn = 1 + 0.3j if dtype.is_complex else 1
        args = call.prepared(lambda x: x * turn if x.dtype is dtype else x, copy)
        wb.manual_seed(0)
        return call.function(*args, **call.kwargs), tensors_in(args)

    if (expected := attempt(outcome, wb.clone)) is not None:
        assert_same(outcome(as_flipped), expected)
    if (gradient := attempt(call.gradient, lambda x: x)) is not None:
        assert_same(call.gradient(lambda x: x, as_flipped), gradient)


class StrayLaunches(wb.modes.Mode):
    """The kernels that are launched while no op is running."""

    def __init__(self):
        self.depth, self.found = 0, []

    def op(self, op, args):
        self.depth += 1
        try:
            return op(*args)
        finally:
            self.depth -= 1

    def launch(self, kernel, operands):
        if not self.depth:
            self.found.append([frame.name for frame in traceback.extract_stack()[-8:-2]])
        return False


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("label", WITH_AN_OPERAND)
def test_every_launch_belongs_to_an_op(label):
    call = valid_call(label)
    with StrayLaunches() as strays:
        result = call.run(lambda x: x)
        if is_sampled(label):
            attempt(call.gradient, lambda x: x)
    assert strays.found == []
    if calls.base_name(label) not in UNREPEATABLE:
        assert_same(result, call.expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("label", WITH_AN_OPERAND)
def test_every_op_has_a_name_rule(label):
    call = valid_call(label)
    check_names_are_kept(call)
    check_names_serve_as_dims(call)
    # On a square, dimensions can be mixed up without an error.
    square = attempt(Call, label, (3, 3), call.input.dtype)
    check_values_and_gradients(square or call)
    if square is not None:
        check_alignment(call, square)
