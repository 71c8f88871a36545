"""Watch which lines of Python a call really runs, and report each line's names before it runs."""

from __future__ import annotations

import dis
import functools
import sys
import sysconfig
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from workbench.compiler.replay import allow_list
from workbench.compiler.replay.reachable import Reachable
from workbench.core.call_sites import is_library

_INSTALLED = ("<", *(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib")))
_DEPENDENCIES = sys.stdlib_module_names.union(
    ("workbench", "numpy", "scipy", "ml_dtypes", "numba", "numba_cuda", "cuda", "llvmlite", "tqdm")
)
_READS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_UNSEEN = {"LOAD_BUILD_CLASS", "MATCH_CLASS"}  # They read attributes that no instruction names.


@dataclass
class Names:
    """All the ways in which a line can get at an object that it was not handed."""

    globals: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)  # Among the attributes.
    refusal: str | None = None


@functools.lru_cache(maxsize=1024)
def names_by_line(code: CodeType) -> dict[int | None, Names]:
    lines: dict[int | None, Names] = defaultdict(Names)
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        names = lines[instruction.positions and instruction.positions.lineno]
        if operation.endswith("_GLOBAL"):
            names.globals.add(name)
        elif operation in _READS or operation in ("STORE_ATTR", "DELETE_ATTR"):
            names.attributes.add(name)
            names.assigned |= set() if operation in _READS else {name}
            if not allow_list.is_harmless_attribute(name):
                names.refusal = f"it uses .{name}"
        elif instruction.opcode in dis.hasname or operation in _UNSEEN:
            names.refusal = "it imports a module, or defines or matches a class"
        elif code.co_freevars:
            # Newer Pythons load a cell as they do a local, and sometimes two at once.
            used = name if isinstance(name, tuple) else (name,)
            names.cells.update(x for x in used if type(x) is str and x in code.co_freevars)
    return dict(lines)


def _serves_library(frame: FrameType, caller: FrameType) -> bool:
    """Whether it is a dependency's code or a back end's driver, and no override of a method."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    is_dependency = package in _DEPENDENCIES or package.startswith("namedtuple_")
    is_installed = frame.f_code.co_filename.startswith(_INSTALLED) and package != "__main__"
    if is_installed and (is_dependency or not is_library(caller.f_code)):
        return True
    while frame.f_back is not None and not is_library(frame.f_code):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("workbench.kernels.")


class Observer:
    """A trace function for `sys.settrace`. It calls `refuse` at anything that it cannot follow."""

    def __init__(
        self, state: Reachable, refuse: Callable[[str], None], on_line: Callable[[int], None]
    ) -> None:
        """`on_line` is told of each line that the outermost function comes to."""
        self.state, self.refuse, self.on_line = state, refuse, on_line
        self._seen: set[tuple[int, int | None, int]] = set()
        self._depth = 0  # Of the frames that are being watched.

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, caller = frame.f_code, frame.f_back
        assert caller is not None
        is_entry = caller.f_trace is not None or caller.f_code.co_name == "call_as"
        if is_library(code):
            if not allow_list.may_run(code.co_filename, code.co_qualname, is_entry):
                self.refuse(f"it calls {code.co_qualname.partition('.<')[0]}")
            elif allow_list.is_patchable(code.co_filename):
                self.state.library.add(code, frame.f_globals)
        elif self.state.knows(code):
            self._depth += 1
            self._report(frame, None)
            self._report(frame, frame.f_lineno)  # A generator resumes in the middle of a line.
            return self._on_event
        elif code is warnings._showwarnmsg.__code__:  # type: ignore[attr-defined]
            self.refuse("it gives a warning")
        elif "weakref" not in code.co_filename and (is_entry or not _serves_library(frame, caller)):
            self.refuse(f"it runs {code.co_qualname}, which it does not name")
        return None

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            if self._depth == 1 and frame.f_code is self.state.outermost:
                self.on_line(frame.f_lineno)
            self._report(frame, frame.f_lineno)
        elif event == "return":
            self._depth -= 1
        elif not issubclass(argument[0], StopIteration | GeneratorExit):
            # What was missing is not guarded, and may be there next time.
            self.refuse(f"it meets a {argument[0].__name__}")
        return self._on_event

    def _report(self, frame: FrameType, line: int | None) -> None:
        code = frame.f_code
        if (key := (id(code), line, id(frame.f_globals))) in self._seen or not sys.gettrace():
            return
        self._seen.add(key)
        if names := names_by_line(code).get(line):
            if names.refusal:
                self.refuse(names.refusal)
            self.state.add_variables(code, frame.f_globals, names.globals, names.cells)
            self.state.add_attributes(names.attributes, names.assigned)
