import inspect

import pytest

import workbench as wb
from workbench.jit import operators, types
from workbench.jit.operators import aten, operator_registry, operator_table
from workbench.jit.types import FLOAT, INT, TENSOR, list_of
from workbench.testing import assert_close


def test_every_overload_fits_its_function():
    unfit = []
    for name in operator_table.tensor_signatures():
        function = operator_registry.ADAPTERS.get(name[6:]) or operator_table.library_function(
            name[6:]
        )
        for schema, own in operator_table.overloads(name):
            names = [each.name for each in schema.parameters if each.keyword_only]
            count = len(schema.parameters) - len(names)
            named = dict.fromkeys(set(names) - {"layout", "pin_memory"})
            try:
                own or inspect.signature(function).bind(*[None] * count, **named)
            except TypeError as error:
                unfit.append(f"{schema}: {error}")
    assert unfit == []
    assert [
        name for name in operator_registry.ADAPTERS if not operators.exists(f"aten::{name}")
    ] == []


@pytest.mark.parametrize(
    "name", ["save", "load", "from_file", "data_ptr", "numpy", "__class__", "__getattribute__"]
)
def test_only_the_table_is_reachable(name):
    with pytest.raises(operators.UnknownOperator):
        operators.resolve(f"aten::{name}", [TENSOR])


def test_format_reads_no_attributes():
    assert aten.format("{0.__class__} {}", 2.0) == "{0.__class__} 2."


def test_the_closest_overload_is_chosen():
    results = [
        operators.resolve("aten::add", given).result
        for given in ([INT, INT], [INT, FLOAT], [INT, TENSOR], [list_of(INT)] * 2)
    ]
    assert results == [INT, FLOAT, TENSOR, list_of(INT)]
    assert operators.resolve("aten::relu", [TENSOR]).function is wb.relu
    with pytest.raises(operators.NoOverload, match=r"does not take \(str\)"):
        operators.resolve("aten::relu", [types.STR])


def test_arguments_are_converted():
    x = wb.arange(6)
    assert aten.view(x, 2, 3).shape == (2, 3)
    assert aten.zeros((wb.tensor(2), 1), dtype=7, layout=0, pin_memory=False).dtype is wb.float64
    assert aten.sum(x.view(2, 3), keepdim=True, dim=0).tolist() == [[3, 5, 7]]
    with pytest.raises(RuntimeError, match="not the code of a supported dtype"):
        aten.to(x, 99)
    with pytest.raises(RuntimeError, match="at most"):
        aten.mul([0], 10**12)


def test_a_0d_index_counts_as_a_tensor():
    x = wb.arange(24).view(2, 3, 4)
    assert aten.index(x, [wb.tensor(1), None, wb.tensor([0, 2])]).shape == (2, 3)
    added = aten.index_put(x * 0, [None, wb.tensor([1, 1])], wb.tensor(2), True)
    assert added[0, :, 0].tolist() == [0, 4, 0]


@pytest.mark.parametrize(
    ("name", "args", "last_old", "old", "new"),
    [
        ("div", (wb.tensor(-7), 2), 3, wb.tensor(-3), wb.tensor(-3.5)),
        ("div", (wb.tensor(-7), 2.0), 3, wb.tensor(-3.5), wb.tensor(-3.5)),
        ("full", ([1], 2), 4, wb.tensor([2.0]), wb.tensor([2])),
    ],
)
def test_old_versions(name, args, last_old, old, new):
    given = list(map(types.type_of, args))
    for version, wanted in ((last_old, old), (last_old + 1, new)):
        assert_close(operators.resolve(f"aten::{name}", given, {}, version).function(*args), wanted)


def test_linspace_once_had_100_steps():
    assert len(operators.resolve("aten::linspace", [INT, INT], {}, 7).function(0, 1)) == 100
    with pytest.raises(operators.NoOverload):
        operators.resolve("aten::linspace", [INT, INT], {}, 8)


@pytest.mark.parametrize("conversion", ["to_sparse", "to_sparse_csr"])
def test_a_sparse_tensor_runs_its_own_methods(conversion):
    unit = wb.jit.compile(f"def f(x):\n  return x.{conversion}().to_dense()")
    assert unit.f(wb.eye(2)).equal(wb.eye(2))
