"""The static displays and the debugging tools, as the user of a running notebook meets them."""

import re

import pytest
from playwright.sync_api import expect

from support.lab import pictures


def test_the_card_locates_one_nan_in_a_hundred_million(notebook):
    output = notebook.run("card")
    expect(output).to_contain_text("1 NaN at [6123, 4567]")
    assert len(pictures(output)) == 2


def test_odd_tensors_all_have_cards(notebook):
    notebook.run("card")
    output = notebook.run("odd-cards")
    expect(output.locator(".jp-RenderedHTML")).to_have_count(8)
    for words in ("no elements", "2.5", "400 NaN", "meta", "complex64", "sparse_coo", "qint8"):
        expect(output).to_contain_text(words)
    assert pictures(output)


def test_a_module_folds(notebook):
    output = notebook.run("module")
    expect(output).to_contain_text("seen")
    branch = output.locator("summary", has_text="Sequential")
    layer = output.get_by_text("Conv2d").first
    was_visible = layer.is_visible()
    branch.click()
    expect(layer).to_be_visible(visible=not was_visible)


def test_a_summary_has_shapes_even_up_to_a_failing_layer(notebook):
    expect(notebook.run("summary")).to_contain_text(re.compile(r"2, 8, 26, 26.*2, 10", re.DOTALL))
    output = notebook.run("failing-summary").locator(".jp-RenderedHTML")
    expect(output).to_contain_text(re.compile(r"2, 8, 26, 26.*1352", re.DOTALL))


def test_the_graph_names_parameters_and_gradients(notebook):
    picture = pictures(notebook.run("graph"))[0]
    assert "fc.weight" in picture and "float32[10, 5408]" in picture and "grad norm" in picture


def test_a_thousand_nodes_fold_into_one_legible_picture(notebook):
    output = notebook.run("long-graph")
    assert len(pictures(output)) == 1
    image = output.locator("img").first
    assert image.bounding_box()["height"] < 2000
    assert image.evaluate("image => image.width == image.naturalWidth"), "it has been shrunk"
    output.locator("summary").first.click()
    assert len(pictures(output)) == 2


def test_the_storage_diagram(notebook):
    output = notebook.run("storage").locator(".jp-RenderedHTML")
    expect(output).to_contain_text(re.compile(r"strides \(6, 2\)"))
    expect(output).to_contain_text("offset 6")


def test_compare_sees_a_transpose(notebook):
    expect(notebook.run("compare").locator(".jp-RenderedHTML")).to_contain_text("transposed")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("shape-error", r"fc expects 1352 features but got 5408 = 8×26×26"),
        ("find-nan", r"exp made the first inf.*wb\.exp\(scores\).*\[1\].*100"),
        ("overwritten", r"inplace operation.*powers\[0\] = 7"),
        ("broadcast-warning", r"Warning.*5, 1"),
        ("stale-optimizer", r"Warning.*optimizer"),
    ],
)
def test_mistakes_are_explained(notebook, cell, message):
    expect(notebook.run(cell)).to_contain_text(re.compile(message, re.DOTALL))


def test_the_profile_lists_ops_and_layers(notebook):
    output = notebook.run("profile").locator(".jp-RenderedHTML")
    for words in ("conv2d", "fc", "compil"):
        expect(output).to_contain_text(words)


def test_a_container_opens_to_cards(notebook):
    output = notebook.run("containers")
    expect(output).to_contain_text("<img src=x")
    line = output.locator("summary", has_text="fc.weight")
    expect(line).to_contain_text(re.compile(r"float32\[10, 5408\].*std"))
    before = len(pictures(output))
    line.click()
    assert len(pictures(output)) == before + 2


def test_images_and_attention_are_recognised(notebook):
    output = notebook.run("guessed")
    expect(output).to_contain_text(re.compile("guessed.*images.*guessed.*attention", re.DOTALL))
    assert "&lt;img" in pictures(output)[4]


def test_a_traceback_shows_the_users_line(notebook):
    short = notebook.run("bare-error").inner_text()
    assert "wb.ones(2, 3) @" in short and len(short.splitlines()) < 10
    expect(notebook.run("whole-traceback")).to_contain_text(re.compile(r"workbench.ops"))
