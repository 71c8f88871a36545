"""Finding and reading lessons, for the teachers' commands."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Notebook = Any  # nbformat's NotebookNode, as is a cell.


def read_lessons(paths: Iterable[Path]) -> dict[str, Notebook]:
    """The notebooks among these files and directly in these folders, by file name."""
    if importlib.util.find_spec("nbgrader") is None:
        raise SystemExit('This command needs nbgrader: pip install ".[teach]"')
    import nbformat
    from nbgrader.nbgraderformat import MetadataValidator

    lessons = {}
    for path in paths:
        files = sorted(path.glob("*.ipynb")) if path.is_dir() else [path]
        if not files or not path.exists():
            raise SystemExit(f"There is no lesson at {path}.")
        for file in files:
            if file.name in lessons:
                raise SystemExit(f"Two lessons are called {file.name}.")
            try:
                lessons[file.name] = nbformat.read(file, as_version=4)
                MetadataValidator().validate_nb(lessons[file.name])
            except Exception as error:
                reason = str(error).partition("\n")[0]
                raise SystemExit(f"{file} is not a valid lesson: {reason}") from error
    return lessons


def grade_id(cell: Notebook) -> str | None:
    found: str | None = cell.get("metadata", {}).get("nbgrader", {}).get("grade_id")
    return found
