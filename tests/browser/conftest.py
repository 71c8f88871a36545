"""One JupyterLab, one browser and one running notebook serve all these tests."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

NEEDED = ("playwright", "jupyterlab", "ipywidgets")
if not all(map(find_spec, NEEDED)) and os.environ.get("CI") != "true":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    from support.lab import find_chromium, running_lab

    if find_chromium() is None:
        pytest.fail("put chromium on PATH, or set CHROMIUM to a Chromium or Chrome executable")
    with running_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture(scope="session")
def notebook(lab):
    """A cell for each `# %% name` of cells.txt. A test runs the cells that it needs."""
    sections = (Path(__file__).parent / "cells.txt").read_text(encoding="utf-8").split("# %% ")[1:]
    cells = dict(section.strip().split("\n", 1) for section in sections)
    opened = lab.new_notebook("live.ipynb", cells)
    assert opened.run("setup").inner_text() == ""
    return opened
