"""What importing workbench adds to IPython: trees for containers, and short tracebacks."""

from __future__ import annotations

import sys
from types import TracebackType
from typing import Any

from workbench.core.call_sites import ipython_shell, is_library

LONGEST_TEXT = 20_000


def install() -> None:
    shell = ipython_shell()
    if shell is None or hasattr(shell, "_has_workbench"):
        return
    shell._has_workbench = True
    _show_containers(shell.display_formatter)
    if not shell.custom_exceptions:  # There is room for one handler, and the user's comes first.
        shell.set_custom_exc((Exception,), _show_traceback)


def _show_containers(formatter: Any) -> None:
    # A printer registered for `tuple` or `object` would win over a subclass's own HTML.
    usual = formatter.format

    def format(value: object, include: Any = None, exclude: Any = None) -> Any:
        data, metadata = usual(value, include=include, exclude=exclude)
        is_wanted = "text/html" in set(include or formatter.active_types) - set(exclude or ())
        if is_wanted and set(data) == {"text/plain"}:
            from workbench.display.tree import tree_html, tree_text
            from workbench.inspection.containers import holds_tensors, tree_of

            try:
                if holds_tensors(value):
                    data["text/html"] = tree_html(tree := tree_of(value))
                    if len(data["text/plain"]) > LONGEST_TEXT:
                        text = tree_text(tree).encode()[:LONGEST_TEXT]
                        data["text/plain"] = text.decode(errors="ignore")
            except Exception:  # As IPython does when a printer fails: the text is still shown.
                ipython_shell().showtraceback()
        return data, metadata

    formatter.format = format


def _show_traceback(
    shell: Any, kind: type, error: BaseException, whole: TracebackType, tb_offset: Any = None
) -> None:
    """Show the user's frames. `%tb` and `%debug` still get them all."""
    chain = [error]
    for each in chain:
        chain += [x for x in [each.__cause__ or each.__context__] if x and x not in chain]
    originals = [each.__traceback__ for each in chain]
    shortened = [_without_library(each) for each in originals]
    hidden = sum(count for _, count in shortened)
    if not hidden or shell.call_pdb or shell.InteractiveTB.mode == "Verbose":
        shell.showtraceback((kind, error, whole), running_compiled_code=True)
        return
    notes = vars(error).get("__notes__")
    try:
        for each, (traceback, _) in zip(chain, shortened, strict=True):
            each.__traceback__ = traceback
        vars(error)["__notes__"] = [*(notes or ()), "(%tb shows the frames inside workbench)"]
        shell.showtraceback((kind, error, error.__traceback__), running_compiled_code=True)
    finally:
        for each, traceback in zip(chain, originals, strict=True):
            each.__traceback__ = traceback
        vars(error).pop("__notes__")
        vars(error).update({} if notes is None else {"__notes__": notes})
        sys.last_traceback = whole


def _without_library(traceback: TracebackType | None) -> tuple[TracebackType | None, int]:
    """A copy that lacks the library's frames, and their number."""
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    kept = [each for each in entries if not is_library(each.tb_frame.f_code)]
    for each in reversed(kept):
        traceback = TracebackType(traceback, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return traceback, len(entries) - len(kept)
