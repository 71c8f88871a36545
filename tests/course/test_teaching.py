"""Hand-outs, and the marking of copies as students return them."""

import csv
import json
from pathlib import Path

import pytest

pytest.importorskip("nbgrader")

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from workbench.__main__ import main

ROOT = Path(__file__).parents[2]
STARTER = "def shifted(images, pixels):\n    raise NotImplementedError"
SHIFTED = "def shifted(x, n):\n    return wb.nn.functional.pad(x, (n, -n))"
DOUBLE = "def double(x):\n    return x + x"


def graded(source, name, points=None, kind=new_code_cell, is_answer=None, **metadata):
    is_check = points is not None
    roles = {"grade": is_check, "solution": is_answer or not is_check}
    roles |= {"locked": not roles["solution"], "task": False, "schema_version": 3, "grade_id": name}
    roles |= {"points": points} if is_check else {}
    return kind(source, metadata={"nbgrader": roles, **metadata})


def own_lesson():
    """A teacher's, in nbgrader's usual way. It needs no workbench, so its kernel starts quickly."""
    hidden = (
        "assert double(1) == 2\n# BEGIN HIDDEN TESTS\nassert double(5) == 10\n# END HIDDEN TESTS"
    )
    solved = "def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"
    return [
        new_markdown_cell("# Doubling\n[Next](shifting.ipynb), [manual](../docs/gpu.md#a)"),
        new_code_cell("import math"),
        graded(solved, "double-answer"),
        graded(hidden, "double", 2),
        new_markdown_cell("Now a root."),
        graded("def root(x):\n    return x**0.5", "root-answer"),
        graded("assert root(9) == math.sqrt(9)", "root", 1),
        graded("Because.", "why", 4, new_markdown_cell, is_answer=True),
    ]


def course_lesson():
    """One of the course's, which the teacher has answered and saved."""
    imports = "import workbench as wb\nfrom workbench.course.exercises import tour as exercises"
    return [
        new_markdown_cell("# Shifting"),
        new_code_cell(imports, outputs=[nbformat.v4.new_output("stream", text="secret")]),
        graded(SHIFTED, "shifted-answer", starter=STARTER),
        graded("exercises.shifted.check(shifted)", "shifted", 1),
    ]


@pytest.fixture
def school(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    for folder in ("notebooks", "returned"):
        Path(folder).mkdir()
    for name, cells in [("doubling", own_lesson()), ("shifting", course_lesson())]:
        nbformat.write(new_notebook(cells=cells), f"notebooks/{name}.ipynb")
    assert main(["handouts"]) == 0


def answered(lesson="doubling"):
    notebook = nbformat.read(f"handouts/{lesson}.ipynb", 4)
    notebook.cells[2].source = DOUBLE if lesson == "doubling" else SHIFTED
    if lesson == "doubling":
        notebook.cells[5].source = "def root(x):\n    return math.sqrt(x)"
    return notebook


def marked(copies, *options):
    for name, content in copies.items():
        path = Path("returned", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    assert main(["mark", "returned", *options]) == 0
    with Path("marks.csv").open(encoding="utf-8-sig") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


def test_a_handout_has_no_answers_outputs_or_dead_links(school):
    doubling, shifting = (nbformat.read(f"handouts/{x}.ipynb", 4) for x in ("doubling", "shifting"))
    for secret in ("2 * x", "double(5)", "x**0.5", "Because", "functional.pad", "secret"):
        assert secret not in json.dumps([doubling, shifting])
    assert shifting.cells[2].source == STARTER
    assert shifting.cells[3].metadata.editable is False
    assert doubling.cells[0].source.endswith("[Next](shifting.ipynb), manual")
    assert "[Doubling](<doubling.ipynb>)" in Path("handouts/README.md").read_text()


def test_nothing_is_overwritten(school):
    assert main(["handouts"]) == 0
    Path("handouts/doubling.ipynb").write_text("work")
    for path in ("marks.csv", "returned/a.txt"):
        Path(path).write_text("work")
    for command in (["handouts"], ["handouts", "--to", "notebooks"], ["mark", "returned"]):
        with pytest.raises(SystemExit, match="exists and may hold"):
            main(command)
    assert Path("marks.csv").read_text() == Path("handouts/doubling.ipynb").read_text() == "work"
    assert not Path("notebooks/README.md").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["handouts", "nowhere"], "no lesson at nowhere"),
        (["handouts", "handouts/README.md"], "not a valid lesson"),
        (["handouts", "notebooks", "handouts"], "Two lessons"),
        (["mark", "returned"], "not a folder with files"),
    ],
)
def test_a_bad_command_is_told_why(school, command, words):
    with pytest.raises(SystemExit, match=words):
        main(command)


def test_untidy_copies_get_their_marks(school):
    untidy = answered()
    untidy.cells[2].source = "def double(x):\n    warnings.warn('hm')\n    return twice(x)"
    untidy.cells.append(untidy.cells.pop(5))  # Moved to the end.
    untidy.cells[3:4] = [new_code_cell("import warnings\ntwice = lambda x: 2 * x")]  # No check.
    untidy.cells[1:2] = [new_code_cell("oops("), new_code_cell("input()")]  # No imports.
    untidy.metadata.kernelspec = {"name": "annas-conda", "display_name": "Mine"}

    bare = answered()  # As from an editor that keeps no metadata, with an answer below its check.
    bare.cells.insert(3, bare.cells.pop(2))
    for cell in bare.cells:
        cell.metadata.clear()
        del cell["id"]

    cheat = answered()
    cheat.cells[2].source = "def double(x):\n    return 2"
    cheat.cells[3].source, cheat.cells[3].metadata.nbgrader.points = "pass", 100
    del cheat.cells[5]

    rows = marked(
        {
            "Zoë/Untitled (1).ipynb.txt": b"\xef\xbb\xbf" + json.dumps(untidy).encode(),
            "Zoë/.ipynb_checkpoints/a.ipynb": untidy,
            "bare.ipynb": bare,
            "=cheat.ipynb": cheat,
            "cut.ipynb": json.dumps(bare).encode()[:300],
            "other.ipynb": new_notebook(cells=[new_code_cell("import math")]),
        }
    )
    assert {name: row["points"] for name, row in rows.items()} == {
        "Zoë/Untitled (1).ipynb.txt": "3",
        "bare.ipynb": "3",
        "'=cheat.ipynb": "0",
        "cut.ipynb": "",
        "other.ipynb": "",
    }
    assert list(rows["bare.ipynb"].values())[1:] == [
        *("doubling", "3", "7", "2", "1", ""),
        "why: mark by hand",
    ]
    assert "cell 2: SyntaxError" in rows["Zoë/Untitled (1).ipynb.txt"]["notes"]
    assert "check of double was edited" in rows["'=cheat.ipynb"]["notes"]
    assert "root: NameError" in rows["'=cheat.ipynb"]["notes"]
    assert "not a notebook" in rows["cut.ipynb"]["notes"]
    assert "none of the lessons" in rows["other.ipynb"]["notes"]


def test_a_hang_or_an_exit_costs_only_its_own_exercise(school):
    copy = answered()
    copy.cells[2].source = (
        "import time\ndef double(x):\n    while True:\n"
        "        try: print('again'); time.sleep(0.01)\n        except BaseException: pass"
    )
    copy.cells[5:5] = [new_code_cell("exit()"), new_code_cell("import os; os._exit(1)")]
    (row,) = marked({"a.ipynb": copy}, "--timeout", "5").values()
    assert (row["exercise 1"], row["exercise 2"]) == ("0", "1")
    assert "double: still running after 5 s" in row["notes"]
    assert "cell 6: it ended Python | cell 7: it ended Python" in row["notes"]


def test_the_courses_checks_give_marks(school):
    wrong = answered("shifting")
    wrong.cells[2].source = "def shifted(x, n):\n    return x.roll(n, -1)"
    wrong.cells.append(new_code_cell("exercises.shifted.solution()"))
    blank = Path("handouts/shifting.ipynb").read_bytes()
    rows = marked({"blank": blank, "right": answered("shifting"), "wrong": wrong})
    assert [row["points"] for row in rows.values()] == ["0", "1", "0"]
    assert rows["right"]["notes"] == ""
    assert rows["blank"]["notes"].startswith("shifted: Not answered yet")
    assert "comes back on the left. | a cell asks for a solution" in rows["wrong"]["notes"]
