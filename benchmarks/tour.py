"""Run the tour notebook's code without Jupyter, and report how long it waited for compiles."""

import contextlib
import io
import json
import time
from pathlib import Path

from benchmarks.report import duration
from workbench import kernels

TOUR = Path(__file__).resolve().parent.parent / "notebooks" / "01_tour.ipynb"


def code_cells(notebook: Path) -> list[str]:
    """The source of each code cell, less IPython's magics."""
    sources = []
    for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            lines = "".join(cell["source"]).splitlines()
            sources.append("\n".join(line for line in lines if not line.startswith("%")))
    return sources


def main() -> None:
    # IPython provides `display` without an import.
    namespace = {"__name__": "__main__", "display": print}
    start = time.perf_counter()
    with contextlib.chdir(TOUR.parent), contextlib.redirect_stdout(io.StringIO()):
        for number, source in enumerate(code_cells(TOUR), start=1):
            exec(compile(source, f"<{TOUR.name}, code cell {number}>", "exec"), namespace)
    total = time.perf_counter() - start
    print(f"Tour: {duration(kernels.compile_seconds())} compiling, {duration(total)} in all")


if __name__ == "__main__":
    main()
