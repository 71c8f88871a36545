"""Wherever an op pairs the elements of two tensors, it does so by name or raises."""

import inspect
import itertools
import os
import re
from zlib import crc32

import numpy as np
import pytest

import workbench as wb
from support import calls

OPS = calls.public_ops()
FULL = os.environ.get("WORKBENCH_FULL") == "1"
REFUSALS = RuntimeError, TypeError, ValueError, IndexError, AssertionError
# All sizes are equal, so that no mix-up of dimensions shows in a shape.
INPUTS = [((3,) * n, dtype) for dtype in (wb.float32, wb.int64) for n in (4, 3, 2, 1)]

# No element of one operand goes with an element of another, or they go by row-major position.
UNPAIRED = """
atleast_1d atleast_2d atleast_3d block_diag bucketize cartesian_prod ger index_fill index_select
inner is_same_size is_set_to isin kron masked_scatter meshgrid new_tensor outer reshape_as
resize_as result_type set take to type_as view_as
expand_as fill full_like istft nanquantile narrow new_full quantile searchsorted stft tensor_split
""".split()  # noqa: SIM905
# As for `@`, the order of their dimensions says which are rows and which are columns.
PRODUCTS = """
addmm addmv chain_matmul dot mm multi_dot mv tensordot tensorsolve vdot
""".split()  # noqa: SIM905
MATRICES = """
addbmm baddbmm bmm cdist cholesky_solve ldl_solve lstsq lu_solve matmul ormqr solve solve_ex
solve_triangular triangular_solve
""".split()  # noqa: SIM905
# A vector among their operands runs along a dimension of its own.
OWN_VECTORS = """
diagonal_scatter histogram histogramdd index_add index_copy index_put index_reduce lu_unpack
""".split()  # noqa: SIM905
LEFT_OUT = {*UNPAIRED, *PRODUCTS, *calls.WITHOUT_AN_OPERAND, *calls.ABOUT_NAMES}


def tensor_parameters(label):
    parameters = inspect.signature(OPS[label]).parameters.values()
    return [
        x for x in parameters if x.name != "out" and re.search("Tensor|Operand", str(x.annotation))
    ]


def takes_several(label):
    found = tensor_parameters(label)
    return len(found) > 1 or any(
        x.kind is x.VAR_POSITIONAL or "Sequence[Tensor" in str(x) for x in found
    )


LABELS = [
    label
    for label in OPS
    if takes_several(label)
    and calls.base_name(label) not in LEFT_OUT
    and not label.startswith("functional")
]


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def tensors_in(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, wb.Tensor)]


def replaced(value, tensors):
    if isinstance(value, tuple | list):
        return type(value)(replaced(item, tensors) for item in value)
    return next(tensors).clone() if isinstance(value, wb.Tensor) else value


def bound(function, args, kwargs, changes):
    """The call with some arguments changed, as a function of its tensors; and those tensors."""
    given = inspect.signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    given.arguments.update(changes)
    values = [given.args, list(given.kwargs.values())]

    def call(*tensors):
        positional, keywords = replaced(values, iter(tensors))
        return function(*positional, **dict(zip(given.kwargs, keywords, strict=True)))

    return call, tensors_in(values)


def attempt(call, *args):
    wb.manual_seed(0)
    try:
        return call(*args)
    except REFUSALS:
        return None


def namings(tensors):
    """Each operand has the first or the last names of the largest."""
    names = "abcde"[: max(x.ndim for x in tensors)]
    choices = [dict.fromkeys([names[len(names) - x.ndim :], names[: x.ndim]]) for x in tensors]
    for choice in itertools.product(*choices):
        yield [x.rename(*each) for x, each in zip(tensors, choice, strict=True)]


def valid_calls(label, optional):
    """Calls on two or more named tensors, with one for this parameter, and their results."""
    for shape, dtype in INPUTS:
        x = calls.sample(shape, dtype)
        if (arguments := attempt(calls.arguments, label, OPS[label], x)) is None:
            continue
        extras = calls.other(x, 3), calls.other(x).argsort(), calls.sample((3,)), calls.ones(3)
        for extra in [{optional: each} for each in extras] if optional else [{}]:
            call, tensors = bound(OPS[label], *arguments, extra)
            if len(tensors) > 1 and attempt(call, *tensors) is not None:
                for named in namings(tensors):
                    if (expected := attempt(call, *named)) is not None:
                        yield call, named, expected


def calls_of(label):
    """One call with the required arguments, and one with each argument that may be a tensor."""
    optional = [each.name for each in tensor_parameters(label) if each.annotation != "Tensor"]
    found = [call for name in [None, *optional] if (call := next(valid_calls(label, name), None))]
    assert found, f"add a call of {label} to tests/support/calls.py"
    return found


def agree(actual, expected):
    for a, b in zip(leaves(actual), leaves(expected), strict=True):
        if isinstance(b, wb.Tensor):
            is_reordered = None not in b.names and set(a.names) == set(b.names)
            a, b = (a.align_as(b) if is_reordered else a).tolist(), b.tolist()
        if np.shape(a) != np.shape(b) or not np.allclose(a, b, 1e-4, 1e-6, equal_nan=True):
            return False
    return True


def transposed(x, is_matrix):
    """`x` stored in other orders. In a matrix op only the batch dimensions can move."""
    swaps = [(0, 1)] * (x.ndim > 3) if is_matrix else [(0, dim) for dim in range(1, x.ndim)]
    return [x.transpose(*swap).contiguous() for swap in swaps]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("label", LABELS)
def test_a_transposed_operand_gives_the_same_result_or_raises(label):
    is_matrix = calls.base_name(label) in MATRICES
    is_compiled = FULL or crc32(label.encode()) % 16 == 0
    for call, named, expected in calls_of(label):
        for at, operand in enumerate(named[1:], 1):
            for stored in transposed(operand, is_matrix):
                operands = [*named[:at], stored, *named[at + 1 :]]
                for each in [call, wb.compile(call)] if is_compiled else [call]:
                    result = attempt(each, *operands)
                    assert result is None or agree(result, expected), [x.names for x in operands]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("label", LABELS)
def test_a_misspelt_name_raises(label):
    is_matrix, has_own = (calls.base_name(label) in each for each in (MATRICES, OWN_VECTORS))
    for call, named, _ in calls_of(label):
        for at, operand in enumerate(named[1:], 1):
            if operand.ndim <= (2 if is_matrix else 1 if has_own else 0):
                continue
            misspelt = operand.rename(*(name + "x" for name in operand.names))
            operands = [*named[:at], misspelt, *named[at + 1 :]]
            assert attempt(call, *operands) is None, [x.names for x in operands]


def grid():
    return wb.arange(4.0).view(2, 2).rename("a", "b")


@pytest.mark.parametrize(
    "columns", [[0, 1], wb.tensor([True, True]), wb.tensor([0, 1], names=["k"])]
)
def test_assignment_through_an_index(columns):
    x = grid()
    x[:, columns] = wb.tensor([10.0, 20], names=["a"])
    assert x.tolist() == [[10, 10], [20, 20]]
    x[:, columns] = grid().T
    x[:, columns] += 1
    assert x.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(RuntimeError, match="aa"):
        x[:, columns] = wb.ones(2, names=["aa"])


def test_assignment_to_a_slice_that_is_not_square():
    x = wb.zeros(1, 2, 3, names=["n", "a", "b"])
    x[0] = wb.arange(6.0).view(3, 2).rename("b", "a")
    assert x[0].tolist() == [[0, 2, 4], [1, 3, 5]]


def test_indices_pair_with_each_other_and_masks_with_their_dimension():
    rows, columns = wb.tensor([[0, 1], [0, 1]], names=["i", "j"]), wb.tensor([[0, 0], [1, 1]])
    assert grid()[rows, columns.rename("i", "j").T].tolist() == grid()[rows, columns].tolist()
    with pytest.raises(RuntimeError, match="'b'"):
        grid()[wb.tensor([True, False], names=["b"])]


def test_an_index_may_name_the_dimension_that_it_runs_along():
    x, index = grid(), wb.tensor([[1], [0]], names=["a", "k"])
    picked = x.gather("b", index)
    for source in (picked, picked.rename(b="k"), picked.rename(b="k").T):
        assert x.scatter_add("b", index, source).tolist() == [[0, 2], [4, 3]]
    edges = wb.tensor([1, 1, 0], names=["edge"])
    for source in (x[edges], x[edges].rename(a="edge").T):
        assert x.index_add("a", edges, source).tolist() == [[0, 2], [6, 9]]


def test_coordinates_belong_to_the_dimension_of_their_name():
    along_a = wb.tensor([0.0, 2], names=["a"])
    assert wb.trapezoid(grid(), along_a, dim="a").tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="'a'"):
        wb.trapezoid(grid(), along_a, dim="b")


def test_a_sum_of_products_notices_a_transposed_operand():
    assert wb.einsum("ij,jk", grid(), grid()).tolist() == (grid() @ grid()).tolist()
    for product in (wb.tensordot, lambda a, b: wb.einsum("ij,ij->", a, b)):
        with pytest.raises(RuntimeError, match="contract"):
            product(grid(), grid().T)


def test_a_named_output_keeps_its_order():
    whole = wb.zeros(1, 2, 2, names=["n", "b", "a"])
    wb.neg(grid(), out=whole[0])
    assert whole[0].tolist() == [[0, -2], [-1, -3]]
    with pytest.raises(RuntimeError, match="bb"):
        wb.neg(grid(), out=wb.zeros(2, 2, names=["a", "bb"]))


def test_each_sorted_row_has_its_own_values():
    values = wb.tensor([[0.5, 9], [0.5, 2.5]], names=["a", "b"])
    assert wb.searchsorted(grid(), values.T).tolist() == [[1, 2], [0, 1]]
    with pytest.raises(RuntimeError, match="'k'"):
        wb.searchsorted(grid(), values.rename("k", "a"))
