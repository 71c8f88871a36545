"""What is left when the kernel is gone, and what a hostile name can do."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from support.lab import pictures

STATIC = ["card", "module", "summary", "graph", "storage", "compare", "profile", "guessed"]
WIDGETS = ["explore", "backward", "monitor-without-with", "inspect", "health"]


@pytest.fixture(scope="module", params=["trusted", "untrusted"])
def saved(request, notebook):
    for cell in [*STATIC, *WIDGETS, "hostile"]:
        notebook.run(cell)
    assert "widgets" not in notebook.save().metadata
    is_trusted = request.param == "trusted"
    reopened = notebook.reopened(f"{request.param}.ipynb", is_trusted)
    # An untrusted notebook loses its style elements, which shows that it really is untrusted.
    expect(reopened.output("explore").locator(".wb-static")).to_be_visible()
    assert reopened.output("explore").locator("style").count() == is_trusted
    return reopened


def check_names_are_text(output):
    outputs = output.locator(".jp-RenderedHTML:visible, .wb-live:not(.wb-live *)")
    expect(output).to_contain_text("first NaN at step 1")
    assert outputs.count() >= 11
    for each in outputs.all():
        shown = each.text_content() + "".join(pictures(each)).replace("&lt;", "<")
        assert "<img src=x" in shown or "ran for" in shown or not shown
    expect(output).to_contain_text("$a$ & </div><b>=12")
    assert output.locator("img[src=x], [onerror], mjx-container").count() == 0
    assert output.page.evaluate("window.hacked") is None


def test_hostile_names_stay_text_in_a_running_notebook(notebook):
    output = notebook.run("hostile")
    expect(output.locator(".wb-live:not(.wb-live *)")).to_have_count(4)
    check_names_are_text(output)


def test_hostile_names_stay_text_in_a_saved_notebook(saved):
    saved.activate()
    check_names_are_text(saved.output("hostile"))


def test_each_widget_leaves_a_static_output_and_no_error(saved):
    saved.activate()
    for cell in WIDGETS:
        assert pictures(saved.output(cell))
        assert "widget" not in saved.output(cell).inner_text().lower()
    expect(saved.output("explore")).to_contain_text("2 NaN, first at [7, 3, 12]")
    assert "grad 22" in pictures(saved.output("backward"))[0]
    expect(saved.output("monitor-without-with")).to_contain_text("loss 3 → 1")


def test_a_box_opens_on_a_click_without_a_kernel(saved):
    saved.activate()
    output = saved.output("inspect")
    picture, box = output.locator("img").first.bounding_box(), output.locator("summary").first
    assert picture["x"] <= box.bounding_box()["x"] < picture["x"] + picture["width"]
    box.click()
    assert "MultiheadAttention" in pictures(output)[1]


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_display_suits_the_theme(saved, lab, theme):
    """No display brings a background of the other theme, and each has something to see."""
    lab.use_theme(theme)
    saved.activate()
    for cell in STATIC + WIDGETS:
        display = saved.output(cell).locator(".jp-RenderedHTML").last
        pictures(display)
        grey = np.asarray(Image.open(io.BytesIO(display.screenshot())).convert("L"))
        contrast = grey if theme == "dark" else 255 - grey
        assert (contrast > 200).mean() < 0.1, cell
        assert (contrast > 100).mean() > 0.001, cell


def test_widgets_pass_strict_nbval_with_no_sanitizer(lab):
    cells = {
        "explore": "import workbench as wb\nwb.widgets.explore(wb.arange(600.0).view(3, 10, 20))",
        "backward": "w = wb.ones(2, requires_grad=True)\nwb.widgets.backward((w * w).sum())",
        "monitor": (
            "layer = wb.nn.Linear(1, 1)\n"
            "with wb.widgets.Monitor(50, layer) as monitor:\n"
            "    for step in range(50):\n"
            "        layer(wb.ones(1)).backward()\n"
            "        monitor.step(1 / (1 + step))"
        ),
    }
    notebook = lab.new_notebook("checked.ipynb", cells)
    for cell in cells:
        expect(notebook.run(cell).locator(".wb-static")).to_have_count(1)
    notebook.save()
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "checked.ipynb"]
    result = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True)
    assert "3 passed" in result.stdout, result.stdout
