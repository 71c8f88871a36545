"""The lessons are indexed and whole, and nbval is strict about them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_is_indexed_has_outputs_and_ends_in_an_exercise(lesson):
    notebook = json.loads(lesson.read_text())
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert f"({lesson.name})" in (lesson.parent / "README.md").read_text()
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert "widgets" not in notebook["metadata"]
    text = "\n".join("".join(cell["source"]) for cell in notebook["cells"])
    assert "assert" in text.partition("# Exercise")[2]
    assert "NBVAL_" not in text


def test_a_changed_result_fails(tmp_path):
    pytest.importorskip("nbval")
    notebook = json.loads((ROOT / "notebooks" / "26_your_own_op.ipynb").read_text())
    cell = next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    cell["source"] = "".join(cell["source"]).replace("height.max()", "height.max() + 1")
    (tmp_path / "changed.ipynb").write_text(json.dumps({**notebook, "cells": [cell]}))
    command = [sys.executable, "-m", "pytest", "-c", "pyproject.toml", "--nbval", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert "1 failed" in run.stdout
    assert "Cell outputs differ" in run.stdout
