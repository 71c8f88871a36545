"""An exercise and a slow compile, as a learner meets them."""

import subprocess
import sys

import nbformat
from playwright.sync_api import expect

# A stand-in for kernels that compile slowly: the last one waits until the test has seen the bar.
SLOW_COMPILE = """\
import pathlib, time
from workbench.compiler import progress
progress._PATIENCE_SECONDS = -1
print("before")
for kernel in progress.with_progress(range(3), "step"):
    while kernel == 2 and not pathlib.Path("seen").exists():
        time.sleep(0.05)
print("after")"""


def test_a_saved_lesson_passes_nbval_with_a_progress_bar_and_a_wrong_answer(lab):
    cells = {
        "compile": SLOW_COMPILE,
        "check": (
            "from workbench.course.exercises import tour as exercises\n"
            "exercises.shifted.check(lambda images, pixels: images.roll(pixels, -1))"
        ),
        "solution": "exercises.shifted.solution()",
    }
    notebook = lab.new_notebook("lesson.ipynb", cells)
    notebook.start("compile")
    expect(notebook.output("compile")).to_contain_text("Compiling step")
    (lab.folder / "seen").touch()
    expect(notebook.wait_for("compile")).not_to_contain_text("Compiling")

    verdict = notebook.run("check")
    expect(verdict).to_contain_text("comes back on the left")
    expect(verdict.get_by_text("Hint 2")).to_be_hidden()
    verdict.get_by_text("Hint 1").click()
    expect(verdict.get_by_text("Hint 2")).to_be_visible()
    expect(verdict.get_by_text("The width is the last")).to_be_hidden()
    expect(notebook.run("solution")).to_contain_text("def shifted(images, pixels):")

    assert "Compiling" not in nbformat.writes(notebook.save())
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "lesson.ipynb"]
    result = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True)
    assert "3 passed" in result.stdout, result.stdout
