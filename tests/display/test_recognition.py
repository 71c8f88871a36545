"""Pictures for tensors without names, the labels on their axes, and numbers in tables."""

import itertools
import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

import workbench as wb


@pytest.mark.parametrize(
    ("make", "picture"),
    [
        (lambda: wb.randn(64, 1, 28, 28), "Image"),
        (lambda: wb.rand(8, 3, 32, 32), "Image"),
        (lambda: wb.rand(8, 32, 32, 3), "Image"),
        (lambda: wb.rand(8, 32, 32, 1), "Image"),
        (lambda: wb.rand(64, 28, 28), "Image"),
        (lambda: wb.randn(2, 3, 9, 9).softmax(-1), "Attention map"),
        (lambda: wb.randn(2, 4, 5, 9).softmax(-1).bfloat16(), "Attention map"),
        (lambda: wb.randn(8, 16, 10).softmax(-1), "Heatmap"),
        (lambda: wb.randn(1, 16, 32), "Heatmap"),
        (lambda: wb.randn(2, 4, 9, 9), "Heatmap"),
    ],
)
def test_a_card_says_what_it_guessed(make, picture):
    html = make()._repr_html_()
    assert f'alt="{picture} of' in html
    assert ("guessed" in html and "show(kind=" in html) == (picture != "Heatmap")


@pytest.mark.parametrize("names", ["N C H W", "b c h w", "batch channels Height Width"])
def test_usual_names_need_no_guess(names):
    html = wb.rand(2, 3, 9, 9, names=names.split())._repr_html_()
    assert 'alt="Image of' in html and "guessed" not in html


def test_tokens_label_both_sides():
    html = unquote(wb.ones(2, 3).show(tokens=(["<a>", " b"], ["x", "y", "\n"]))._repr_html_())
    assert all(f">{text}</text>" in html for text in ("&lt;a&gt;", "␣b", "x", "↵"))
    with pytest.raises(ValueError, match="2 tokens for dim 1 of size 3"):
        wb.ones(2, 3).show(tokens=["a", "b"])


def boxes(drawing):
    for text in drawing.findall("{*}text"):
        length = 6 * len(text.text)
        start = -length * {"end": 1, "middle": 0.5}.get(text.get("text-anchor"), 0)
        if turned := text.get("transform"):
            x, y = map(float, re.findall(r"-?\d+", turned)[:2])
            yield text.text, x - 8, x + 1, y - start - length, y - start
        else:
            x, y = float(text.get("x")), float(text.get("y"))
            yield text.text, x + start, x + start + length, y - 8, y + 1


@pytest.mark.parametrize(
    "shape", [(3, 200), (2, 5000), (12, 150), (1000, 2), (150, 400), (4, 4, 100, 8), (40, 9, 9)]
)
@pytest.mark.parametrize("kind", ["heatmap", "image", "attention", "tokens"])
@pytest.mark.parametrize("is_named", [False, True])
def test_labels_neither_overlap_nor_leave_the_picture(shape, kind, is_named):
    x = wb.rand(
        shape, names=[f"a_long_name_{at}" if is_named else None for at in range(len(shape))]
    )
    tokens = [[f"t{at}" for at in range(size)] for size in shape[-2:]]
    view = x.show(tokens=tokens) if kind == "tokens" else x.show(kind=kind)
    assert len(view._repr_html_()) < 60_000
    for source in re.findall(r'svg\+xml,([^"]*)', view._repr_html_()):
        drawing = ElementTree.fromstring(unquote(source))
        found = list(boxes(drawing))
        for text, left, right, top, bottom in found:
            assert left >= -1 and right <= float(drawing.get("width")) + 1, text
            assert top >= -1 and bottom <= float(drawing.get("height")) + 1, text
        for a, b in itertools.combinations(found, 2):
            assert a[2] <= b[1] or b[2] <= a[1] or a[4] <= b[3] or b[4] <= a[3], (a, b)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.5, 1e-9, 0, -2], ["0.5000", "1.00e-09", "0.0000", "-2.0000"]),
        ([1.0, 5000, -1e9], ["1.", "5000.", "-1.00e+09"]),
        ([1e-9, 2e-9], ["1.0000e-09", "2.0000e-09"]),
        ([1 + 1e-9j, 0.5 - 2j], ["1.0000+1.00e-09j", "0.5000-2.j"]),
    ],
)
def test_one_tiny_value_leaves_the_others_readable(values, texts):
    assert re.findall(r">([^<]+)", wb.tensor(values)._repr_html_())[-len(texts) :] == texts
