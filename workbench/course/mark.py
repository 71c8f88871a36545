"""Mark a folder of returned notebooks into a table. This runs the students' code as you."""

from __future__ import annotations

import argparse
import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from workbench.course.copies import Unreadable, lesson_of, read_copy, steps_of
from workbench.course.handouts import handout
from workbench.course.notebooks import Notebook, grade_id, read_lessons

MOST_CELL_ERRORS = 3


@dataclass
class Marks:
    """One copy's. `points` has an entry for each exercise, which is None if a person must judge."""

    lesson: str = ""
    points: list[float | None] = field(default_factory=list)
    out_of: float = 0.0
    notes: list[str] = field(default_factory=list)

    @property
    def total(self) -> float:
        return sum(each or 0.0 for each in self.points)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "returned", type=Path, metavar="FOLDER", help="searched with its subfolders"
    )
    parser.add_argument(
        "--lessons", nargs="+", type=Path, default=[Path("notebooks")], metavar="LESSON",
        help="what the hand-outs were made from (default: notebooks)",
    )  # fmt: skip
    parser.add_argument(
        "--to", type=Path, default=Path("marks.csv"), metavar="FILE", help="default: marks.csv"
    )
    parser.add_argument(
        "--timeout", type=int, default=120, metavar="SECONDS", help="for each cell (default: 120)"
    )


def run(options: argparse.Namespace) -> int:
    files = _returned(options.returned)
    if not files:
        raise SystemExit(f"{options.returned} is not a folder with files in it.")
    if options.timeout < 1:
        raise SystemExit("--timeout must be at least 1.")
    if options.to.exists():
        raise SystemExit(f"{options.to} exists and may hold your own changes. Choose another --to.")
    lessons = read_lessons(options.lessons)
    handouts = {name: handout(lesson) for name, lesson in lessons.items()}
    print("Marking runs the students' code, which can do whatever you can on this computer.")
    rows = {}
    options.to.parent.mkdir(parents=True, exist_ok=True)
    try:
        for file in files:
            rows[file] = marks = mark(options.returned / file, lessons, handouts, options.timeout)
            said = f"{marks.total:g} of {marks.out_of:g}" if marks.lesson else marks.notes[0]
            print(f"{file}: {said}", flush=True)
    finally:  # An interrupted run keeps what it has marked.
        _write(rows, options.to)
        print(f"Wrote {options.to}, with {len(rows)} of {len(files)} files")
    return 0


def _returned(folder: Path) -> list[Path]:
    """Without Jupyter's checkpoints, and what macOS and Python leave about."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    litter = (".", "__MACOSX", "__pycache__")
    return sorted(x for x in files if not any(part.startswith(litter) for part in x.parts))


def mark(
    path: Path, lessons: Mapping[str, Notebook], handouts: Mapping[str, Notebook], timeout: int
) -> Marks:
    from workbench.course.grading import run_steps

    try:
        cells = read_copy(path)
        name = lesson_of(cells, handouts)
    except Unreadable as error:
        return Marks(notes=[f"not marked, as {error}"])
    steps, notes = steps_of(cells, lessons[name], handouts[name])
    results = [(steps[at], result) for at, result in sorted(run_steps(steps, timeout).items())]

    marks = Marks(Path(name).stem)
    for cell in lessons[name].cells:
        if cell.metadata.get("nbgrader", {}).keys() >= {"points"}:
            tries = [result for step, result in results if step.check is cell]
            best = max(tries, key=lambda result: result.points, default=None)
            marks.points.append(None if best is None else best.points)
            marks.out_of += cell.metadata.nbgrader.points
            if best is None or best.error:
                marks.notes.append(f"{grade_id(cell)}: {best.error if best else 'mark by hand'}")
    errors = [f"{step.label}: {x.error}" for step, x in results if x.error and step.check is None]
    marks.notes += notes + errors[:MOST_CELL_ERRORS]
    return marks


def _write(rows: Mapping[Path, Marks], path: Path) -> None:
    width = max((len(marks.points) for marks in rows.values()), default=0)
    exercises = [f"exercise {number + 1}" for number in range(width)]
    # Excel needs the byte order mark to read names with accents.
    with path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        table = csv.writer(file)
        table.writerow(["file", "lesson", "points", "out of", *exercises, "notes"])
        for name, marks in rows.items():
            numbers = [marks.total, marks.out_of, *marks.points] if marks.lesson else []
            numbers += [None] * (width + 2 - len(numbers))
            texts = ["" if each is None else f"{each:g}" for each in numbers]
            notes = " | ".join(marks.notes)
            table.writerow(map(_as_text, [name.as_posix(), marks.lesson, *texts, notes]))


def _as_text(value: str) -> str:
    """A spreadsheet would take a file's name for a formula if it began like one."""
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
