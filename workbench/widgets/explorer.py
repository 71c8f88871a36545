"""`explore`: a tensor of any size, seen one slice at a time."""

import itertools
import math
import weakref
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np

from workbench.core.base import expect_tensor
from workbench.display.card import card_html, picture_card
from workbench.display.facts import warnings_html
from workbench.display.layout import PICTURE_KINDS, plan, with_tokens
from workbench.display.markup import card, framed, letters, note, shape_text, short_names, shortened
from workbench.display.notation import labelled
from workbench.display.panels import MOST_MARKERS
from workbench.display.snapshot import Index, Snapshot
from workbench.display.summary import summarize
from workbench.inspection.snapshots import snapshot_of
from workbench.tensor import Tensor
from workbench.widgets import front_end, selection
from workbench.widgets.search import Test, find_next
from workbench.widgets.selection import MODES, Choice
from workbench.widgets.source import first_argument, package_name, variable_name

LARGEST_SPARSE = 1 << 26
LARGEST_COPY = 2 * selection.FIRST_VIEW

# Those whose tensors have no name, for as long as they are on show or in a variable.
_unnamed: "weakref.WeakValueDictionary[int, Explorer]" = weakref.WeakValueDictionary()
_numbers = itertools.count(1)


def explore(
    input: Tensor, name: str | None = None, *, tokens: Sequence[Any] | None = None
) -> "Explorer":
    """Browse a tensor with a slider for each dimension. Make it the last line of a cell.

    The tensor is not copied, so each view shows the values of that moment. `name` stands for the
    tensor in the indexing code; by default it is the argument as you wrote it, or `explored(n)` if
    that holds a call. `tokens` label attention maps, as in `Tensor.show`.
    """
    spec = expect_tensor(input, "explore")
    name = name or first_argument("explore")
    if name is None:
        name = variable_name(input) or ""
    if not input.sparse_dim() and not input.is_sparse:
        return Explorer(input, name, tokens)
    if spec.numel > LARGEST_SPARSE:
        raise ValueError(
            f"explore() makes a sparse tensor dense, and {spec} has more than {LARGEST_SPARSE:,} "
            "positions; explore its coalesce().values() instead"
        )
    return Explorer(input.detach().to_dense(), name and f"{name}.to_dense()", tokens)


def explored(number: int) -> Tensor:
    """The tensor of an explorer whose code starts with this call."""
    if (explorer := _unnamed.get(number)) is None:
        raise LookupError(f"explorer {number!r} is gone: run its cell again, and copy the new code")
    return explorer._tensor


class Explorer(front_end.Interactive):
    """What `explore` returns. Its `view` and `code` follow the controls."""

    def __init__(self, tensor: Tensor, name: str, tokens: Sequence[Any] | None = None) -> None:
        # A handle of our own keeps its shape, whatever is done to the user's.
        self._tensor = tensor.detach()
        if not name:
            _unnamed[number := next(_numbers)] = self
            name = f"{package_name()}.explored({number})"
        self._name = name
        whole = snapshot_of(self._tensor)
        self._whole = whole if tokens is None else with_tokens(whole, tokens)
        self._choices = selection.first_choices(self._whole)
        self._kind = "auto" if tokens is None else "attention"
        self._found: dict[str, Index | None] = {}
        self._is_syncing = False

    @property
    def view(self) -> Tensor:
        """The tensor on show."""
        return selection.select(self._tensor, self._choices)

    @property
    def code(self) -> str:
        """The expression that gives `view`."""
        return selection.code(self._name, self._tensor, self._choices)

    def __repr__(self) -> str:
        whole = snapshot_of(self._tensor)
        return f"{self._name}: {whole.dtype}{shape_text(whole)}\n{self.code} =\n{self.view!r}"

    def _static_html(self) -> str:
        if self._whole.labels is not None:
            return picture_card(self._whole, "attention")
        return self._tensor._repr_html_()

    # The controls

    def _build(self) -> Any:
        import ipywidgets

        names = [shortened(name or f"dim {axis}") for axis, name in enumerate(self._tensor.names)]
        width = f"{8 * max(map(letters, [*names, 'picture'])) + 6}px"
        self._controls = [self._dimension_controls(axis) for axis in range(len(names))]
        kinds = ipywidgets.Dropdown(
            options=["auto", *PICTURE_KINDS],
            value=self._kind,
            tooltip="Picture",
            layout={"width": "110px"},
        )
        kinds.observe(self._on_kind, "value")
        self._heading = front_end.html_widget()
        self._status = front_end.html_widget()
        self._picture = front_end.html_widget()
        self._count_non_finite()
        self._refresh()
        return front_end.panel(
            self._heading,
            *(
                front_end.row(front_end.label(name, width=width), *controls)
                for name, controls in zip(names, self._controls, strict=True)
            ),
            front_end.row(
                front_end.label("picture", width=width),
                kinds,
                front_end.button(
                    "Next NaN", "Go to the next NaN", lambda: self._jump("NaN", np.isnan)
                ),
                front_end.button(
                    "Next inf", "Go to the next inf or -inf", lambda: self._jump("inf", np.isinf)
                ),
                self._status,
            ),
            self._picture,
        )

    def _dimension_controls(self, axis: int) -> tuple[Any, Any, Any]:
        import ipywidgets

        size, choice = self._tensor.shape[axis], self._choices[axis]
        shared = {
            "max": max(size - 1, 0),
            "disabled": size < 2,
            "layout": {"width": "450px", "flex": "1 1 240px", "max_width": "450px"},
        }
        menu = ipywidgets.Dropdown(options=MODES, disabled=size == 0, layout={"width": "110px"})
        position = ipywidgets.IntSlider(**shared)
        span = ipywidgets.IntRangeSlider(value=(0, max(choice.stop - 1, 0)), **shared)

        def on_change(_: object) -> None:
            if not self._is_syncing:
                first, last = span.value
                self._choices[axis] = Choice(menu.value, position.value, first, last + 1)
                self._status.value = ""
                self._refresh()

        for control in (menu, position, span):
            control.observe(on_change, "value")
        return menu, position, span

    def _on_kind(self, change: Any) -> None:
        self._kind = change.new
        self._refresh()

    def _refresh(self) -> None:
        """Make the controls and the picture agree with the choices."""
        self._is_syncing = True
        try:
            for choice, (menu, position, span) in zip(self._choices, self._controls, strict=True):
                menu.value, position.value = choice.mode, choice.index
                span.value = (choice.start, max(choice.stop - 1, 0))
                position.layout.display = None if choice.mode == "slice" else "none"
                span.layout.display = "none" if choice.mode == "slice" else None
        finally:
            self._is_syncing = False
        self._picture.value = self._view_html()

    # The pictures

    def _count_non_finite(self) -> set[str]:
        """Count each kind of value that is not finite, into the heading. Returns the kinds."""
        whole = snapshot_of(self._tensor)
        if not (whole.has_values and whole.dtype.startswith(("float", "bfloat", "complex"))):
            self._heading.value = card(whole)
            return set()
        summary = summarize(whole, plan(whole, "histogram").pooling)
        self._heading.value = card(whole, warnings_html(summary))
        return {kind.lstrip("-") for kind in summary.non_finite}

    def _view_html(self) -> str:
        try:
            view = _held_still(snapshot_of(self.view))
            view = replace(view, labels=selection.labels(self._whole, self._choices))
            html = card_html(view) if self._kind == "auto" else picture_card(view, self._kind)
        except (ValueError, RuntimeError, IndexError) as error:
            # Raised from a control, it would only reach a log that nobody reads.
            html = framed("no picture", "", note(str(error)))
        return (
            f'<div style="{front_end.FONT};margin:6px 0"><code title="Click to select" '
            'style="font:inherit;user-select:all;padding:3px 8px;border-radius:4px;'
            f'background:rgba(128,128,128,.15)">{escape(self.code)}</code></div>{html}'
        )

    def _jump(self, label: str, test: Test) -> None:
        whole, last = snapshot_of(self._tensor), self._found.get(label)
        seen = selection.covered(self._choices)
        found = None
        if label in self._count_non_finite():
            if last is not None and _is_crowded(whole, test, last, seen):
                found = find_next(whole, test, last, outside=seen)
            if found is None:
                found = find_next(whole, test, last)
        self._found[label] = found
        if found is None:
            message = f"no {label} in this tensor"
        else:
            self._choices = [
                _including(*each) for each in zip(self._choices, found, whole.shape, strict=True)
            ]
            message = f"{label} at [{labelled(short_names(whole), found)}]"
        self._status.value = (
            f'<div role="status" style="{front_end.FONT};margin-left:8px">{escape(message)}</div>'
        )
        self._refresh()


def _held_still(view: Snapshot) -> Snapshot:
    """Read a view once, so that its picture and its numbers agree while another thread trains."""
    if not view.has_values or view.count > LARGEST_COPY:
        return view
    values = np.array(view.values(tuple(slice(0, size) for size in view.shape)))
    return replace(view, read=lambda block: values[block])


def _is_crowded(whole: Snapshot, test: Test, last: Index, seen: tuple[slice, ...]) -> bool:
    """Whether the view holds the last match, and too many others to visit one by one."""
    return (
        all(part.start <= at < part.stop for part, at in zip(seen, last, strict=True))
        and math.prod(part.stop - part.start for part in seen) <= LARGEST_COPY
        and int(np.count_nonzero(test(whole.values(seen)))) > MOST_MARKERS
    )


def _including(choice: Choice, at: int, size: int) -> Choice:
    """A choice that has a position in view. A window that must move is centred on it."""
    if choice.mode != "show":
        return replace(choice, mode="slice", index=at)
    if choice.start <= at < choice.stop:
        return replace(choice, index=at)
    length = choice.stop - choice.start
    start = min(max(at - length // 2, 0), size - length)
    return Choice("show", at, start, start + length)
