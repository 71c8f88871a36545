"""The names that reductions, index ops and shape ops give, worked out on the meta device."""

import pytest

import workbench as wb


def meta(*shape, names=None, dtype=None):
    return wb.empty(shape, names=names, dtype=dtype, device="meta")


def index(*shape, names=None):
    return meta(*shape, names=names, dtype=wb.int64)


BOTH = ("row", "col")
RULES = {
    "nansum": (lambda x: x.nansum("col"), ("row",)),
    "aminmax": (lambda x: x.aminmax(dim="row").max, ("col",)),
    "cummax": (lambda x: x.cummax("col").indices, BOTH),
    "logcumsumexp": (lambda x: x.logcumsumexp("col"), BOTH),
    "kthvalue": (lambda x: x.kthvalue(2, "col").indices, ("row",)),
    "median": (lambda x: x.median("row").indices, ("col",)),
    "mode": (lambda x: x.mode("col", keepdim=True).values, BOTH),
    "topk": (lambda x: x.topk(2, "col").indices, BOTH),
    "quantile": (lambda x: x.quantile(meta(2, names=["q"]), "col"), ("q", "row")),
    "diff": (lambda x: x.diff(dim="row"), BOTH),
    "gradient": (lambda x: wb.gradient(x, dim="row")[0], BOTH),
    "trapezoid": (lambda x: wb.trapezoid(x, meta(3), dim="row"), ("col",)),
    "cov": (lambda x: x.cov(), ("row", None)),
    "renorm": (lambda x: x.renorm(2, "row", 1), BOTH),
    "bucketize": (lambda x: wb.bucketize(x, meta(5, names=["edge"])), BOTH),
    "isin": (lambda x: wb.isin(x, meta(5, names=["member"])), BOTH),
    "take": (lambda x: x.take(index(5, names=["pick"])), ("pick",)),
    "take_along_dim": (lambda x: x.take_along_dim(index(1, 2), "col"), BOTH),
    "index_add": (lambda x: x.index_add("row", index(2), meta(2, 4)), BOTH),
    "index_fill": (lambda x: x.index_fill("col", index(2), 1), BOTH),
    "scatter_reduce": (lambda x: x.scatter_reduce("col", index(3, 2), meta(3, 2), "mean"), BOTH),
    "masked_scatter": (lambda x: x.masked_scatter(x > 0, meta(12)), BOTH),
    "repeat_interleave": (lambda x: x.repeat_interleave(2, "col"), BOTH),
    "roll": (lambda x: x.roll(1, "col"), BOTH),
    "roll flattened": (lambda x: x.roll(1), BOTH),
    "rot90": (lambda x: x.rot90(1, BOTH), ("col", "row")),
    "tensor_split": (lambda x: x.tensor_split([1], "col")[1], BOTH),
    "dstack": (lambda x: wb.dstack([x, x]), (*BOTH, None)),
    "diag_embed": (lambda x: x.diag_embed(), ("row", None, None)),
    "meshgrid": (lambda x: wb.meshgrid(x[0], x[:, 0], indexing="xy")[0], BOTH),
    "slice_scatter": (lambda x: x.slice_scatter(meta(3, 2), "col", step=2), BOTH),
    "multinomial": (lambda x: x.multinomial(2), ("row", None)),
    "normal": (lambda x: wb.normal(x, 1.0), BOTH),
    "poisson": (wb.poisson, BOTH),
}


@pytest.mark.parametrize("op", RULES)
def test_names_of_the_result(op):
    call, expected = RULES[op]
    assert call(meta(3, 4, names=BOTH)).names == expected


@pytest.fixture
def square():
    return wb.tensor([[1.0, 2.0], [3.0, 4.0]], names=BOTH)


def test_joined_tensors_line_up_by_name(square):
    assert wb.cat([square, square.t()], "row").tolist() == square.tolist() * 2
    assert wb.stack([square, square.t()]).tolist() == [square.tolist()] * 2


def test_indices_sources_and_masks_line_up_by_name(square):
    picks = wb.tensor([[1, 1], [0, 1]], names=BOTH)
    assert square.gather("col", picks.t()).tolist() == [[2, 2], [3, 4]]
    assert square.scatter_add("col", picks.t(), square.t()).tolist() == [[1, 5], [6, 8]]
    assert square.masked_select((square == 2).t()).tolist() == [2]
    assert square[(square == 2).t()].tolist() == [2]


def test_unique_keeps_names_along_a_dimension(square):
    assert square.unique(dim="row").names == BOTH
    values, inverse = square.unique(return_inverse=True)
    assert (values.names, inverse.names) == ((None,), BOTH)


@pytest.mark.parametrize(
    "call", [wb.unique, wb.nonzero, wb.bincount, wb.repeat_interleave, lambda x: x[x > 0]]
)
def test_a_shape_that_depends_on_values_cannot_be_had_on_meta(call):
    with pytest.raises(NotImplementedError, match="depends on values"):
        call(index(3))
