"""Make the students' copies of lessons: no outputs, no answers, and the checks locked."""

from __future__ import annotations

import argparse
import copy
import re
from collections.abc import Collection
from pathlib import Path

from workbench.course.notebooks import Notebook, read_lessons

_LOCAL_LINK = re.compile(r"(?<![!\w\]])\[([^\[\]]+)\]\(([\w./-]+\.(?:ipynb|md|py))(?:#[\w-]*)?\)")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "lessons", nargs="*", type=Path, default=[Path("notebooks")], metavar="LESSON",
        help="a notebook, or a folder of them (default: notebooks)",
    )  # fmt: skip
    parser.add_argument(
        "--to", type=Path, default=Path("handouts"), metavar="FOLDER", help="default: handouts"
    )


def run(options: argparse.Namespace) -> int:
    lessons = read_lessons(options.lessons)
    import nbformat

    texts = {"README.md": "# Lessons\n\n"}
    for name, lesson in lessons.items():
        try:
            notebook = handout(lesson)
        except (RuntimeError, ValueError) as error:
            raise SystemExit(f"{name}: {error}") from error
        _unlink(notebook, {*lessons, "README.md"})
        texts[name] = nbformat.writes(notebook) + "\n"
        texts["README.md"] += f"- [{_title(notebook) or name}](<{name}>)\n"
    for name, text in texts.items():
        path = options.to / name
        if path.exists() and path.read_bytes() != text.encode():
            raise SystemExit(f"{path} exists and may hold someone's work. Choose another --to.")
    options.to.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (options.to / name).write_bytes(text.encode())
    print(f"Wrote {len(lessons)} hand-out{'s' * (len(lessons) != 1)} and an index to {options.to}")
    return 0


def handout(lesson: Notebook) -> Notebook:
    """The same cells in the same order, as a student is to get them."""
    from nbgrader import preprocessors

    notebook = copy.deepcopy(lesson)
    # A teacher may have answered the exercises and saved, so each keeps its first text in metadata.
    starters = [
        (cell, cell.metadata.starter)
        for cell in notebook.cells
        if "starter" in cell.metadata and "BEGIN SOLUTION" not in cell.source
    ]
    for step in (
        "LockCells",
        "ClearSolutions",
        "ClearOutput",
        "ClearHiddenTests",
        "ClearMarkScheme",
    ):
        notebook, _ = getattr(preprocessors, step)().preprocess(notebook, {})
    for cell, starter in starters:
        cell.source = starter
    notebook.metadata.pop("widgets", None)
    return preprocessors.ComputeChecksums().preprocess(notebook, {})[0]


def _unlink(notebook: Notebook, present: Collection[str]) -> None:
    """A link to a file that is not handed out becomes its text."""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _LOCAL_LINK.sub(lambda x: x[0] if x[2] in present else x[1], cell.source)


def _title(notebook: Notebook) -> str | None:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# (.+)", prose, re.MULTILINE)
    return heading[1] if heading else None
