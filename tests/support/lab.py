"""A real JupyterLab on localhost, and notebooks open in Chromium."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import nbformat
from nbformat.sign import NotebookNotary
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
# Generous, because a cell may have kernels to compile on a busy machine.
PATIENCE_MS = 120_000
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
    # Otherwise the cells that are out of sight are not in the page.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}


def find_chromium():
    return (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )


@contextmanager
def running_lab(folder, scale=1):
    """A server and a browser that keep all their files in `folder`, apart from the user's."""
    (folder / "notebooks").mkdir()
    for plugin, values in SETTINGS.items():
        package, name = plugin.split(":")
        path = folder / "settings" / package / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    token = secrets.token_hex(16)
    homes = {
        "IPYTHONDIR": "ipython",
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
    }
    environment = os.environ | {name: str(folder / home) for name, home in homes.items()}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        f"--ServerApp.root_dir={folder / 'notebooks'}",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
    ]
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            env=environment | {"JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT)},
            stdout=log,
            stderr=log,
        )
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=find_chromium(), args=CHROMIUM_FLAGS
            )
            expect.set_options(timeout=PATIENCE_MS / 2)
            page = browser.new_page(
                viewport={"width": 1240, "height": 1500}, device_scale_factor=scale
            )
            page.set_default_timeout(PATIENCE_MS)
            page.goto(f"{_address(server, folder)}lab?token={token}")
            page.wait_for_function("window.jupyterapp")
            page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
            yield Lab(page, folder / "notebooks")
            browser.close()
    finally:
        server.terminate()
        server.wait(60)


def _address(server, folder):
    """The server writes down its address, with the port that it was given, once it listens."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        for path in folder.glob("runtime/jpserver-*.json"):
            if (text := path.read_text()).rstrip().endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(folder / 'server.log').read_text()}")


class Lab:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})"
        self.page.evaluate(script, [name, arguments])

    def use_theme(self, theme):
        """Switch to "light" or "dark"."""
        name = f"JupyterLab {theme.title()}"
        self.command("apputils:change-theme", theme=name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def new_notebook(self, name, cells):
        """Write and open a notebook, given the source of its cells by their names."""
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(source, id=key) for key, source in cells.items()],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, self.folder / name)
        return Notebook(self, name, list(cells), with_kernel=True)


class Notebook:
    def __init__(self, lab, name, keys, with_kernel):
        self.lab, self.name, self.keys = lab, name, keys
        preference = {} if with_kernel else {"shouldStart": False, "canStart": False}
        panel = lab.page.evaluate(
            """async ([path, kernelPreference]) => {
                const panel = await jupyterapp.commands.execute(
                    "docmanager:open", {path, kernelPreference});
                await panel.context.ready;
                if (kernelPreference.canStart !== false) await panel.sessionContext.ready;
                return panel.id;
            }""",
            [name, preference],
        )
        self.panel = lab.page.locator(f'[id="{panel}"]')
        expect(self.panel.locator(".jp-CodeCell")).to_have_count(len(keys))

    def activate(self):
        self.lab.command("docmanager:open", path=self.name)

    def cell(self, key):
        return self.panel.locator(".jp-CodeCell").nth(self.keys.index(key))

    def output(self, key):
        return self.cell(key).locator(".jp-OutputArea")

    def start(self, key):
        """Run a cell as a user does, without waiting for it."""
        self.activate()
        self.cell(key).locator(".jp-InputPrompt").click()
        self.lab.page.keyboard.press("Control+Enter")

    def wait_for(self, key):
        """Wait until a cell has finished, and give its output area."""
        expect(self.cell(key).locator(".jp-InputPrompt")).to_have_text(
            re.compile(r"\[\d+\]"), timeout=PATIENCE_MS
        )
        return self.output(key)

    def run(self, key):
        """Run a cell unless it has run, and give its output area."""
        self.activate()
        if not re.search(r"\d", self.cell(key).locator(".jp-InputPrompt").inner_text()):
            self.start(key)
        return self.wait_for(key)

    def save(self):
        self.activate()
        self.lab.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.lab.folder / self.name, as_version=4)

    def reopened(self, name, trusted):
        """The saved notebook as someone else opens it: under another name, and with no kernel."""
        saved = self.save()
        saved.metadata["title"] = name  # Any change voids the signature.
        if trusted:
            with NotebookNotary(data_dir=str(self.lab.folder.parent / "data")) as notary:
                notary.sign(saved)
        nbformat.write(saved, self.lab.folder / name)
        return Notebook(self.lab, name, self.keys, with_kernel=False)


def pictures(output):
    """The markup of each visible picture, after checking that it has alt text and that it draws."""
    found = []
    for image in output.locator("img:visible").all():
        expect(image).to_have_attribute("alt", re.compile(r"\w+ \w+"))
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        found.append(unquote(image.get_attribute("src")))
    return found
