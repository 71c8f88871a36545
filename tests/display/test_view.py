import numpy as np
import pytest

from workbench.display import show


def test_rows_notice_and_footer(snapshot_of):
    snapshot = snapshot_of(np.arange(100, dtype=np.float32))
    assert str(show(snapshot, n=2)) == (
        "0.\n1.\n... [98 more rows; use n=-1 to show all]\nfloat32[100] cpu"
    )
    assert len(repr(show(snapshot)).splitlines()) == 32
    for n in (-1, 100, 101):
        assert len(str(show(snapshot, n=n)).splitlines()) == 101


@pytest.mark.parametrize(
    ("values", "fields", "text"),
    [
        (np.float32(2), {"requires_grad": True}, "2.\nfloat32[] cpu requires_grad=True"),
        ([1 - 2j], {"grad_fn": "Mul"}, "1.-2.j\ncomplex128[1] cpu grad_fn=<Mul>"),
        ([[1, 20]], {"names": ("W", "H"), "device": "cuda:0"}, " 1  20\nint64[W=1, H=2] cuda:0"),
        ([[[1, 2]], [[3, 4]]], {}, "[0, 0]  1  2\n[1, 0]  3  4\nint64[2, 1, 2] cpu"),
        (np.zeros((3, 0)), {}, "float64[3, 0] cpu"),
        (np.zeros(3), {"read": None, "device": "meta"}, "float64[3] meta"),
    ],
)
def test_text(snapshot_of, values, fields, text):
    view = show(snapshot_of(values, **fields))
    assert str(view) == text
    assert fields.get("device", "cpu") in view._repr_html_()


def test_rows_continue_across_matrices(snapshot_of):
    lines = str(show(snapshot_of(np.arange(48).reshape(2, 4, 3, 2)), n=7)).splitlines()
    assert lines[6:8] == ["[0, 2, 0]  12  13", "... [17 more rows; use n=-1 to show all]"]


@pytest.mark.parametrize("shape", [(10**12,), (10**6, 10**6), (10**4, 7, 10**7)])
def test_cost_follows_n(snapshot_of, shape):
    reads = []
    view = show(snapshot_of(np.broadcast_to(1.0, shape), reads=reads), n=10)
    assert len(view._repr_html_()) < 10_000
    assert sum(reads) <= 200


def test_wide_rows_are_whole_only_on_request(snapshot_of):
    snapshot = snapshot_of(np.arange(100).reshape(1, 100))
    assert str(show(snapshot)).startswith(" 0   1   2   3   4  ...  95  96")
    assert "..." not in str(show(snapshot, n=-1))


@pytest.mark.parametrize("kind", [None, "heatmap", "image", "attention", "line", "histogram"])
def test_later_writes_do_not_show(snapshot_of, kind):
    values = np.arange(12.0).reshape(3, 4)
    view, expected = (show(snapshot_of(array), kind=kind) for array in (values, values.copy()))
    values[:] = np.nan
    assert (str(view), view._repr_html_()) == (str(expected), expected._repr_html_())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"n": -2}, "n must be"),
        ({"n": 1.5}, "n must be"),
        ({"n": True}, "n must be"),
        ({"kind": "pie"}, "kind must be one of .* 'pie'"),
        ({"kind": "image"}, "needs at least 2 dimensions"),
    ],
)
def test_bad_arguments(snapshot_of, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        show(snapshot_of([1, 2]), **arguments)
