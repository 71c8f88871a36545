"""Named results print as PyTorch's do."""

import pickle
from operator import attrgetter

import pytest
import torch

import workbench as wb

# fmt: off
ARGUMENTS = {
    "kthvalue": (1,), "topk": (1,), "histogram": (2,), "histogramdd": ([2, 2],),
    **dict.fromkeys(["max", "min", "median", "nanmedian", "cummax", "cummin"], (0,)),
}
# fmt: on


def result_of(library, name):
    x = library.tensor([[4.0, 0], [0, 1]])
    function = attrgetter(name.replace("linalg_", "linalg."))(library)
    if name == "lu_unpack":
        return function(*library.linalg.lu_factor(x))
    takes_two = name in ("linalg_lstsq", "linalg_solve_ex", "triangular_solve")
    return function(x, x) if takes_two else function(x, *ARGUMENTS.get(name, ()))


def test_none_is_missing():
    theirs = [name for name, kind in vars(torch.return_types).items() if isinstance(kind, type)]
    public = {name for name in theirs if name[0] != "_" and not name.endswith("_out")}
    assert public - {"SequenceKey"} == set(wb.return_types.__all__)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("name", wb.return_types.__all__)
def test_a_result_prints_as_pytorchs(name):
    ours, theirs = result_of(wb, name), result_of(torch, name)
    assert repr(ours).split("=")[0] == repr(theirs).split("=")[0]
    assert ours._fields == theirs.__match_args__
    assert type(pickle.loads(pickle.dumps(ours))) is getattr(wb.return_types, name)
    if "values" in ours._fields:
        assert repr(ours) == repr(theirs)


def test_a_result_can_be_saved(tmp_path):
    wb.save(wb.tensor([1, 5, 2]).max(0), tmp_path / "result.pt")
    loaded = wb.load(tmp_path / "result.pt", weights_only=False)
    assert (type(loaded), loaded.indices.item()) == (wb.return_types.max, 1)
