"""The widgets, worked with the mouse and the keyboard."""

import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from support.lab import pictures


def press(output, name):
    output.get_by_role("button", name=name).click()


def drag(page, handle, distance):
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + distance, box["y"], steps=5)
    page.mouse.up()


def test_explore(notebook, lab):
    output = notebook.run("explore")
    live = output.locator(".wb-live")
    code = live.locator("code")
    expect(code).to_have_text("video[{'frame': 0}]")
    expect(output.locator(".wb-static")).to_be_hidden()
    assert len(pictures(output)) == 2

    frame = live.get_by_role("slider").first
    frame.press("ArrowRight")
    expect(code).to_have_text("video[{'frame': 1}]")
    expect(live).to_contain_text(re.compile(r"mean\s+1\s*std"))
    drag(lab.page, frame, 500)
    expect(code).to_have_text("video[{'frame': 9}]")

    live.get_by_role("slider").last.press("ArrowLeft")
    expect(code).to_have_text("video[{'frame': 9, 'width': slice(0, 15)}]")
    live.get_by_role("combobox").first.select_option(label="mean")
    expect(code).to_have_text("video[{'width': slice(0, 15)}].mean('frame')")
    expect(live).to_contain_text(re.compile(r"mean\s+4.5\s*std"))

    for frame_index, rest in ((7, "height=3, width=12"), (9, "height=0, width=0")):
        press(live, "Next NaN")
        expect(live.get_by_role("status")).to_have_text(f"NaN at [frame={frame_index}, {rest}]")
        expect(code).to_contain_text(f"'frame': {frame_index}")
        expect(frame).to_have_attribute("aria-valuenow", f"{frame_index}.0")


def test_backward(notebook):
    live = notebook.run("backward").locator(".wb-live")
    expect(live).to_contain_text("step 0 of 3")
    assert "grad 11" not in pictures(live)[0]
    press(live, "Step")
    expect(live).to_contain_text("waits for 1 more term")
    press(live, "Step")
    expect(live).to_contain_text("sum of 2 terms")
    assert "grad 11" in pictures(live)[0] and "grad 22" not in pictures(live)[0]
    press(live, "Finish")
    expect(live).to_contain_text("22.")
    expect(live.get_by_role("button", name="Step")).to_be_disabled()
    live.get_by_role("slider").press("ArrowLeft")
    expect(live).to_contain_text("step 2 of 3")
    expect(notebook.run("after-backward")).to_have_text("before None after tensor(22.)")


def test_monitor_is_live_and_survives_an_interrupt(notebook):
    notebook.start("monitor")
    live = notebook.output("monitor").locator(".wb-live")
    try:
        expect(live).to_contain_text(re.compile(r"\d\d of 1,000,000 steps.*about .* left"))
        expect(live.get_by_role("progressbar")).to_be_visible()
        expect(live.locator("img:visible")).to_have_count(3)
        expect(live).not_to_have_text(live.text_content())
    finally:
        notebook.panel.get_by_role("button", name="Interrupt the kernel").click()
    output = notebook.wait_for("monitor")
    static = output.locator(".wb-static")
    expect(static).to_contain_text("of 1,000,000 steps, interrupted")
    assert len(pictures(static)) == 3
    expect(output).to_contain_text("KeyboardInterrupt")
    expect(notebook.run("after-monitor")).to_have_text("kept True [1.0, 0.5]")


def test_monitor_without_a_with_block_closes_with_its_cell(notebook):
    static = notebook.run("monitor-without-with").locator(".wb-static")
    expect(static).to_contain_text(re.compile("3 of 3 steps.*loss 3 → 1.*accuracy 0.5"))


def test_widgets_work_while_another_thread_trains(notebook):
    training = notebook.run("background")
    try:
        expect(training.locator(".wb-live img")).to_have_count(1)
        live = notebook.run("explore-background").locator(".wb-live")
        statistics = live.locator("div", has_text=re.compile(r"^max")).last
        before = statistics.text_content()
        expect(training).not_to_have_text(training.text_content())
        live.get_by_role("slider").first.press("ArrowRight")
        expect(live.locator("code")).to_have_text("weights[1]")
        expect(statistics).not_to_have_text(before)
    finally:
        notebook.run("stop-background")
    expect(training.locator(".wb-static")).to_contain_text("Background")


def test_inspect(notebook):
    live = notebook.run("inspect").locator(".wb-live").first
    for name in ("1", "1.self_attn"):
        live.get_by_role("button", name=name, exact=True).click()
    expect(live).to_contain_text("MultiheadAttention")
    expect(live.locator("img[alt^='Attention map']")).to_have_attribute("src", re.compile("cat"))
    expect(live.locator("code")).to_contain_text("wb.widgets.explored(")
    live.get_by_title("gradient of in_proj_weight").click()
    expect(live.locator("img[alt^=Heatmap]")).to_have_attribute("alt", re.compile("24, 8"))
    press(live, "Sequential")
    expect(live.get_by_role("button", name="2", exact=True)).to_be_visible()


def test_the_active_op_stays_on_a_small_screen(notebook, lab):
    size = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 1366, "height": 768})
    try:
        live = notebook.run("long-backward").locator(".wb-live")
        for name, step in (("Step", 1), ("Finish", 21)):
            press(live, name)
            expect(live).to_contain_text(f"step {step} of 21")
            live.evaluate("box => box.scrollIntoView()")
            screen = np.asarray(Image.open(io.BytesIO(lab.page.screenshot())).convert("RGB"))
            assert (screen == (0xCC, 0x52, 0)).all(-1).sum() > 1000, "the active box's colour"
            expect(live.get_by_role("button", name="Back")).to_be_in_viewport()
    finally:
        lab.page.set_viewport_size(size)


def test_health_and_two_runs(notebook):
    static = notebook.run("health").locator(".wb-static").last
    expect(static).to_contain_text(re.compile("lr 0.001.*lr 0.01.*1 ReLU.*100% dead"))
    assert len(pictures(static)) > 10
    expect(notebook.output("health").locator(".wb-ended:visible")).to_have_count(0)


def test_a_summary_writer_draws_its_scalars(notebook, lab):
    expect(notebook.run("writer").locator(".wb-static")).to_contain_text("train/loss 3 → 1")
    assert list(lab.folder.glob("runs/*/events.out.tfevents.*"))
