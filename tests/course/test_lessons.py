"""The lessons are whole, they stand being used as people use them, and nbval is strict."""

import ast
import builtins
import importlib
import json
import os
import re
import subprocess
import symtable
import sys
from pathlib import Path

import pytest

from support.mpi import need_mpi
from workbench.course import Exercise
from workbench.course.source import plain_source

ROOT = Path(__file__).resolve().parents[2]
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
CORE = [lesson for lesson in LESSONS if "02" <= lesson.name[:2] <= "14"]
# Running a lesson twice over takes as long as nbval does, so only a full run takes them all.
SAMPLE = [lesson for lesson in LESSONS if lesson.name[:2] in ("04", "13", "22")]
RERUN = LESSONS if os.environ.get("WORKBENCH_FULL") else SAMPLE


def over(lessons):
    return pytest.mark.parametrize("lesson", lessons, ids=lambda lesson: lesson.stem)


def read(lesson):
    notebook = json.loads(lesson.read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    return notebook


def cells(lesson, kind):
    return [cell for cell in read(lesson)["cells"] if cell["cell_type"] == kind]


def role(cell, name):
    return cell["metadata"].get("nbgrader", {}).get(name)


def exercises(lesson):
    module = importlib.import_module(f"workbench.course.exercises.{lesson.stem[3:]}")
    return {name: value for name, value in vars(module).items() if isinstance(value, Exercise)}


def scope(source):
    return symtable.symtable(re.sub(r"(?m)^%.*", "", source), "cell", "exec")


def bound(source):
    symbols = scope(source).get_symbols()
    return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}


def needed(table):
    own = {x.get_name() for x in table.get_symbols() if x.is_global() and x.is_referenced()}
    return own.union(*map(needed, table.get_children()))


@over(LESSONS)
def test_a_lesson_is_indexed_linked_and_has_clean_outputs(lesson):
    notebook, code, place = read(lesson), cells(lesson, "code"), LESSONS.index(lesson)
    assert f"({lesson.name})" in (lesson.parent / "README.md").read_text(encoding="utf-8")
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert "widgets" not in notebook["metadata"]
    assert not any("NBVAL_" in cell["source"] for cell in code)
    outputs = [output for cell in code for output in cell["outputs"]]
    assert not any("ename" in output or output.get("name") == "stderr" for output in outputs)

    before, after = LESSONS[:place][-1:], LESSONS[place + 1 :][:1]
    links = [*(x.name for x in before), "README.md", *(x.name for x in after)]
    for cell in (notebook["cells"][0], notebook["cells"][-1]):
        assert re.findall(r"\]\((.*?)\)", cell["source"]) == links
    prose = "\n".join(cell["source"] for cell in cells(lesson, "markdown"))
    for target in re.findall(r"\]\(([\w./]+\.(?:ipynb|md|py))", prose):
        assert (lesson.parent / target).exists(), target


@over(CORE)
def test_a_core_lesson_is_a_full_one(lesson):
    prose = "\n".join(cell["source"] for cell in cells(lesson, "markdown"))
    assert len(prose.split()) >= 1200 and "## Summary" in prose
    assert len(exercises(lesson)) >= 3


@over(LESSONS)
def test_each_exercise_is_unanswered_and_its_solution_fits_in(lesson):
    code, remaining, names = cells(lesson, "code"), exercises(lesson), set(dir(builtins))
    for index, cell in enumerate(code):
        if role(cell, "grade"):
            name, answer = role(cell, "grade_id"), code[index - 1]
            solution = plain_source(remaining.pop(name).reference)
            assert cell["source"].startswith(f"exercises.{name}.check(")
            assert role(answer, "solution") and answer["source"] == answer["metadata"]["starter"]
            assert "".join(cell["outputs"][-1]["data"]["text/plain"])[0] in "…✕"
            assert ast.parse(solution).body[0].name == name
            assert needed(scope(solution)) <= names
            # Or a copy whose answer was deleted could earn marks with the lesson's own code.
            assert [x for x in code if name in bound(x["source"])] == [answer]
        names |= bound(cell["source"])
    assert not remaining


def execute(sources):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    resources = {"metadata": {"path": ROOT / "notebooks"}}
    client = nbclient.NotebookClient(notebook, kernel_name="python3", resources=resources)
    return client.execute(env={**os.environ, "PYTHONPATH": str(ROOT)}).cells


@over(RERUN)
def test_every_cell_can_be_run_twice_with_the_solutions_pasted_in(lesson):
    if "several_processes" in lesson.name:
        need_mpi()
    if "borrowed" in lesson.name:
        pytest.importorskip("transformers")
    code, sources = cells(lesson, "code"), []
    for cell in code:
        source = cell["source"]
        if role(cell, "solution"):
            name = role(cell, "grade_id").removesuffix("-answer")
            source = plain_source(exercises(lesson)[name].reference)
        sources += [source, source]
    for cell, again in zip(code, execute(sources)[1::2], strict=True):
        if role(cell, "grade"):
            assert again.outputs[-1].data["text/plain"].startswith("✓")


def test_the_tour_holds_out_the_same_images_each_time():
    first, *rest = (cell["source"] for cell in cells(LESSONS[0], "code"))
    data = next(source for source in rest if "mnist_data()" in source)
    execute([first, data, "held_out = test_images", data, "assert test_images.equal(held_out)"])


def nbval(folder, *arguments):
    pytest.importorskip("nbval")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--nbval", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout.decode(
        "latin-1"
    )


def test_nbval_runs_from_any_folder(tmp_path):
    assert re.search(r"= \d+ passed", nbval(tmp_path, ROOT / "notebooks" / "33_modes.ipynb"))


def test_a_changed_result_fails(tmp_path):
    notebook = read(ROOT / "notebooks" / "26_your_own_op.ipynb")
    cell = next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    cell["source"] = cell["source"].replace("height.max()", "height.max() + 1")
    (tmp_path / "changed.ipynb").write_text(json.dumps({**notebook, "cells": [cell]}))
    report = nbval(ROOT, "-c", "pyproject.toml", tmp_path)
    assert "1 failed" in report and "Cell outputs differ" in report
