"""A page of its own, which is reloaded while a monitor runs."""

import re

from playwright.sync_api import expect

from support.lab import Lab

LOOP = """
import pathlib, time, workbench as wb
with wb.widgets.Monitor() as monitor:
    while not pathlib.Path("stop").exists():
        monitor.step(1 / (1 + monitor.steps))
        time.sleep(0.02)
"""


def test_the_curves_return(lab):
    page = lab.page.context.browser.new_page()
    page.context.add_cookies(lab.page.context.cookies())
    page.on("dialog", lambda dialog: dialog.accept())
    try:
        page.goto(lab.page.url.partition("/lab")[0] + "/lab/workspaces/reload")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => {})")
        notebook = Lab(page, lab.folder).new_notebook("reload.ipynb", {"loop": LOOP})
        notebook.start("loop")
        live = page.locator(".wb-live")
        expect(live.locator("img")).to_be_visible()
        notebook.save()
        page.goto(lab.page.url.partition("/lab")[0] + "/lab/workspaces/reload/tree/reload.ipynb")
        expect(live.locator("img")).to_be_visible()
        expect(live).not_to_have_text(live.text_content())
        (lab.folder / "stop").touch()
        expect(live).to_contain_text(re.compile("ran for"))
        expect(live.locator("img")).to_be_visible()
    finally:
        (lab.folder / "stop").touch()
        page.close()
