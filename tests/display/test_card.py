import re
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

from support.markup import drawings
from workbench.display import card_html, show

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [(), (0,), (3, 0), (1,), (100,), (10, 10), (50, 2), (25, 2, 2), (101,), (1, 5000)]
SHAPES += [(5000, 1), (300, 300), (3, 134, 134), (16, 33, 33), (6, 3, 54, 54), (6, 3000), (3,) * 8]
NAMES = [(), ("height", "width"), ("channel", "height", "width"), ("query", "key"), ("time",)]


def noise(shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


def one_of(shape, *choices):
    return np.random.default_rng(0).choice(np.array(choices), shape)


FILLS = {
    "noise": noise,
    "bfloat16": lambda shape: noise(shape).astype(ml_dtypes.bfloat16),
    "bool": lambda shape: noise(shape) > 0,
    "complex": lambda shape: noise(shape) * np.exp(1e3j * noise(shape)),
    "constant": lambda shape: np.full(shape, 3, np.uint8),
    "all NaN": lambda shape: np.full(shape, np.nan, np.float16),
    "riddled": lambda shape: noise(shape) + one_of(shape, 0, 0, 0, 0, np.nan, np.inf, -np.inf),
    "huge": lambda shape: noise(shape) * 1.79e308,
    "tiny": lambda shape: one_of(shape, 0, 5e-324, -5e-324),
    "huge complex": lambda shape: one_of(shape, 1.7e308 + 1.7e308j, complex(np.inf, np.nan), 0),
    "int64 ends": lambda shape: one_of(shape, -(2**63), 2**63 - 1),
}


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_card_is_well_formed_and_within_budget(snapshot_of, shape, fill):
    values = np.asarray(FILLS[fill](shape))
    budget = 500 if shape == () else 6_000 if values.size <= 100 else 40_000
    for names in NAMES:
        if len(names) <= len(shape):
            html = card_html(snapshot_of(values, (None,) * (len(shape) - len(names)) + names))
            assert len(html.encode()) < budget
            assert not re.search("<script|<style|<svg|currentColor", html)
            assert html.count("<img") == len(re.findall(r'<img [^>]*alt="\w', html))
            for drawing in drawings(html):
                assert ElementTree.fromstring(drawing).tag.endswith("svg")


def test_small_tensors_are_tinted_numbers(snapshot_of):
    html = card_html(snapshot_of(noise((10, 10)), ("batch", "feat"), grad_fn="MulBackward0"))
    assert "float64[batch=10, feat=10]" in html
    assert "grad_fn=&lt;MulBackward0&gt;" in html
    assert html.count("<td style=background") > 80
    assert "more row" not in html


def test_a_cut_table_says_so_and_reports_what_it_hides(snapshot_of):
    values = np.zeros((50, 2))
    values[49, 1] = np.nan
    html = card_html(snapshot_of(values))
    assert "20 more rows" in html
    assert "1 NaN</b> at [49, 1]" in html


def test_trouble_in_a_large_tensor_is_counted_located_and_marked(snapshot_of):
    values = noise((900, 900))
    plain = drawings(card_html(snapshot_of(values)))[0]
    values[500, 7] = values[600, 3] = np.nan
    values[123, 456] = 1e6
    html = card_html(snapshot_of(values))
    assert "2 NaN</b>, first at [500, 7]" in html
    assert "1e+06" in html
    assert "at [123, 456]" in html
    assert (plain.count("stroke='#fff'"), drawings(html)[0].count("stroke='#fff'")) == (0, 2)


@pytest.mark.parametrize(
    ("names", "title"),
    [
        (None, "Heatmap"),
        (("height", "width", "channel"), "Image"),
        (("key", "query", "head"), "Attention map"),
        (("batch", "time", None), "Line plot"),
    ],
)
def test_names_choose_the_picture_and_kind_overrides_them(snapshot_of, names, title):
    snapshot = snapshot_of(noise((20, 20, 3)), names)
    assert f'alt="{title}' in card_html(snapshot)
    assert 'alt="Heatmap' in show(snapshot, kind="heatmap")._repr_html_()


@pytest.mark.parametrize("shape", [(2, 2, 2), (4, 20, 20), (40, 20, 20)])
def test_names_are_escaped(snapshot_of, shape):
    html = card_html(snapshot_of(noise(shape), ("<i>&", "\"'<i>\x00", "time")))
    assert "<i>" not in html
    for drawing in drawings(html):
        assert ElementTree.fromstring(drawing).find(".//{*}i") is None


def test_equal_values_give_equal_bytes_whatever_their_strides(snapshot_of):
    values = noise((200, 300))
    assert card_html(snapshot_of(values)) == card_html(snapshot_of(np.asfortranarray(values)))


def test_an_expanded_tensor_is_read_once(snapshot_of):
    reads = []
    values = np.broadcast_to(np.array([1, np.nan, 3]), (10**6, 10**6, 3))
    assert "1,000,000,000,000 NaN" in card_html(snapshot_of(values, reads=reads))
    assert sum(reads) < 300


def test_a_meta_tensor_shows_its_description(snapshot_of):
    html = card_html(snapshot_of(np.zeros((2, 3)), read=None, device="meta"))
    assert "float64[2, 3]" in html
    assert "no values" in html
