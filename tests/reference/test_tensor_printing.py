"""What `repr` and `show` print."""

import pytest

import workbench as wb


def test_the_rows_that_are_left_out_are_counted():
    expected = "0.\n1.\n... [98 more rows; use n=-1 to show all]\nfloat32[100] cpu"
    assert str(wb.arange(100.0).show(n=2)) == expected


@pytest.mark.parametrize(
    ("length", "options", "shown"),
    [(100, {}, 30), (25, {}, 25), (30, {}, 30), (100, {"n": 50}, 50), (100, {"n": -1}, 100)],
)
def test_show_cuts_at_n_rows(length, options, shown):
    view = wb.arange(float(length)).show(**options)
    lines = str(view).splitlines()
    notice = [f"... [{length - shown} more rows; use n=-1 to show all]"] * (shown < length)
    assert [float(line) for line in lines[:shown]] == list(range(shown))
    assert lines[shown:] == [*notice, f"float32[{length}] cpu"]
    assert "<table" in view._repr_html_()


def test_show_reads_only_what_it_shows():
    assert str(wb.ones(1).expand(2**50).show(n=1)).startswith("1.\n... [")


def test_autograd_shows():
    x = wb.tensor([1.0, 2.0, 3.0])
    y = x.clone().requires_grad_()
    assert repr(x) == "tensor([1., 2., 3.])"
    assert repr(y) == "tensor([1., 2., 3.], requires_grad=True)"
    assert repr(wb.log(y)) == "tensor([0.0000, 0.6931, 1.0986], grad_fn=<LogBackward0>)"
    assert str(y.show()).endswith("\nfloat32[3] cpu requires_grad=True")


def test_complex_values_show():
    z = wb.complex(wb.ones(10), wb.full((10,), -2.0))
    assert repr(z[:1]) == "tensor([1.-2.j])"
    assert str(z.show()) == "1.-2.j\n" * 10 + "complex64[10] cpu"
    assert str(z.requires_grad_().show()).endswith("complex64[10] cpu requires_grad=True")
    assert str((2 * z).show()).endswith("2.-4.j\ncomplex64[10] cpu grad_fn=<MulBackward0>")


def test_names_show(has_gpu):
    x = wb.zeros(2, 2, names=("W", "H"))
    assert repr(x).endswith("names=('W', 'H'))")
    place = "cuda:0" if has_gpu else "cpu"
    assert str(x.to(place).show()).endswith(f"\nfloat32[W=2, H=2] {place}")


def test_the_shape_shows_when_elements_do_not():
    assert (
        repr(wb.arange(2000)) == "tensor([   0,    1,    2,  ..., 1997, 1998, 1999], shape=(2000,))"
    )
    assert "shape" not in repr(wb.arange(1000))


def test_print_options():
    try:
        wb.set_printoptions(precision=2)
        assert repr(wb.tensor([wb.pi])) == "tensor([3.14])"
    finally:
        wb.set_printoptions(profile="default")
