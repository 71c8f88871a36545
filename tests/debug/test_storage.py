import random
import re

import pytest

import workbench as wb
from support.markup import visible_text
from workbench.display import memory


def test_the_text_gives_the_rule_and_the_positions():
    assert repr(wb.debug.storage(wb.arange(12).view(3, 4)[1:, ::2])).splitlines() == [
        "int64[2, 2] · strides (4, 2) · offset 4",
        "element [i, j] is at position 4 + 4·i + 2·j",
        "positions:",
        "   4   6",
        "   8  10",
        "the storage holds 12 elements (96 B), and the view reads 4",
        "not contiguous: reading row by row jumps, so contiguous() makes a copy",
    ]


@pytest.mark.parametrize("seed", range(60))
def test_positions_and_counts_match_the_elements_of_any_view(seed):
    choose = random.Random(seed)
    shape = [choose.choice([1, 2, 3, 14]) for _ in range(seed % 5)]
    strides = [choose.choice([0, 1, 2, 7, 50]) for _ in shape]
    view = wb.arange(3000).as_strided(shape, strides, choose.randrange(300))
    diagram, elements = wb.debug.storage(view), view.numpy()  # Each value is its own position.
    assert f"the view reads {len(set(elements.flat)):,}\n" in repr(diagram)
    first_row = repr(diagram).splitlines()[3].replace("...", "").split()
    assert list(map(int, first_row)) == elements.ravel()[: len(first_row)].tolist()
    assert ("overlap" in visible_text(diagram)) == (len(set(elements.flat)) < elements.size)
    assert int(re.search(r'<img width="(\d+)', diagram._repr_html_())[1]) < 900


def test_a_span_too_long_to_map_shows_the_same_cells(monkeypatch):
    view = wb.arange(3000).view(30, 100)[2:20:2, 5:90:3]
    mapped = wb.debug.storage(view)._repr_html_()
    monkeypatch.setattr(memory, "LONGEST_MAP", 10)
    unmapped = wb.debug.storage(view)._repr_html_()
    assert "where the view lies" in unmapped
    assert (
        mapped.split("%3Cimage")[0].split("src=")[1]
        == unmapped.split("%3Cimage")[0].split("src=")[1]
    )


def test_names_broadcasting_and_values_are_explained():
    view = wb.tensor([0.5, 1.5]).expand(3, 2).refine_names("batch", "feature")
    text = visible_text(wb.debug.storage(view))
    assert "0 + 0·batch + 1·feature" in text and "stepping along batch stays" in text
    assert "1.5" in text


def test_odd_tensors_show():
    huge = wb.empty(10**6, 10**6, device="meta")
    quantized = wb.quantize_per_tensor(wb.ones(3), 0.5, 0, wb.quint8)
    imaginary = wb.ones(3, dtype=wb.complex64).imag
    for view in (huge.T[5:], wb.ones(()), wb.ones(0, 3), wb.ones((2,) * 8), quantized, imaginary):
        assert f"strides {view.stride()}" in visible_text(wb.debug.storage(view))


def test_what_has_no_strides_is_refused():
    with pytest.raises(TypeError, match="sparse tensor has no strides"):
        wb.debug.storage(wb.eye(2).to_sparse())
    with pytest.raises(TypeError, match="must be Tensor, not list"):
        wb.debug.storage([1])
