"""A returned copy: which lesson it is, and what to run in order to mark it.

The teacher's lesson is the skeleton, and whatever the student wrote goes in where they wrote it.
So deleting, moving or editing the lesson's own cells neither costs a mark nor earns one.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from workbench.course.notebooks import Notebook, grade_id

MOST_BYTES = 100_000_000


class Unreadable(Exception):
    """Its message says why a file cannot be marked."""


@dataclass(frozen=True)
class Cell:
    """As much of a student's cell as marking needs."""

    source: str
    is_code: bool
    id: object
    grade_id: object


@dataclass(frozen=True)
class Step:
    """Code to run. `check` is the teacher's cell, if this step gives marks."""

    source: str
    label: str
    check: Notebook | None = None


def read_copy(path: Path) -> list[Cell]:
    """Any file name will do, since browsers and mail programs change them."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise Unreadable(f"it is larger than {MOST_BYTES // 10**6} MB")
        return [
            Cell(_tidy(cell["source"]), cell["cell_type"] == "code", cell.get("id"), grade_id(cell))
            for cell in json.loads(path.read_bytes())["cells"]
        ]
    except OSError as error:
        raise Unreadable(f"it cannot be read: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        advice = "unpack it first" if path.suffix == ".zip" else "ask for the whole .ipynb file"
        raise Unreadable(f"it is not a notebook: {advice}") from error


def _tidy(source: str | list[str]) -> str:
    return "".join(source).replace("\r\n", "\n").rstrip()


def lesson_of(cells: list[Cell], handouts: Mapping[str, Notebook]) -> str:
    """The hand-out with which the copy shares most cells and answers."""
    sources = {cell.source for cell in cells} - {""}
    defined = set(re.findall(r"^(?:def|class) (\w+)", "\n".join(sources), re.MULTILINE))
    shared = {
        name: sum((_tidy(cell.source) in sources) + (grade_id(cell) in defined) for cell in x.cells)
        for name, x in handouts.items()
    }
    best = max(shared, key=shared.__getitem__)
    if shared[best] < 2:
        raise Unreadable("it is like none of the lessons")
    return best


def steps_of(
    cells: list[Cell], lesson: Notebook, handout: Notebook
) -> tuple[list[Step], list[str]]:
    """What to run, and what the teacher should know."""
    from nbgrader.utils import is_grade, is_solution

    edited, added = defaultdict(list), defaultdict(list)
    place = -1
    for number, cell in enumerate(cells, 1):
        found = _origin(cell, handout, place)
        place = place if found is None else found
        if not cell.is_code or not cell.source:
            continue
        step = Step(cell.source, f"cell {number}")
        if found is None:
            added[place].append(step)
        elif is_solution(lesson.cells[place]) or cell.source != _tidy(handout.cells[place].source):
            edited[place].append(step)

    steps, notes = added[-1], []
    own = [step.source for group in (*edited.values(), *added.values()) for step in group]
    if any(re.search(r"\.(solution\(|reference\b)", source) for source in own):
        notes.append("a cell asks for a solution")
    for place, original in enumerate(lesson.cells):
        if original.cell_type != "code" or is_solution(original):
            steps += edited[place] + added[place]
        elif is_grade(original):
            check = Step(original.source, f"the check of {grade_id(original)}", original)
            notes += [f"{check.label} was edited, and is put back"] * bool(edited[place])
            # An answer in a new cell just below its check counts too.
            steps += [*edited[place], check, *added[place], *[check] * bool(added[place])]
        else:
            steps.append(Step(original.source, f"the lesson's cell {place + 1}"))
            steps += edited[place] + added[place]
    while steps and steps[-1].check is None:
        steps.pop()
    return steps, notes


def _origin(cell: Cell, handout: Notebook, after: int) -> int | None:
    """The hand-out's cell that this one was. Some editors drop metadata, and some renew ids."""
    for mine, theirs in (
        (cell.grade_id, map(grade_id, handout.cells)),
        (cell.source, (_tidy(each.source) for each in handout.cells)),
        (cell.id, (each.get("id") for each in handout.cells)),
    ):
        places = [place for place, each in enumerate(theirs) if mine and each == mine]
        if places:
            return next((place for place in places if place > after), places[0])
    return None
