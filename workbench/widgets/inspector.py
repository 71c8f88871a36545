"""`inspect`: a model as a diagram, in which a click opens any layer's or op's tensors."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from html import escape
from typing import Any

from workbench.debug.model_run import ModelRun, Step, Value
from workbench.debug.summary_numbers import numbers_of
from workbench.display.diagram import Box, Diagram, Group
from workbench.display.facts import gist
from workbench.display.folding import Part, Path, unfolded
from workbench.display.markup import badge, faint, note, shortened
from workbench.display.notation import brief, counted
from workbench.display.recognition import guessed_kind, kind_from_names
from workbench.inspection.snapshots import snapshot_of
from workbench.nn.modules.module import Module
from workbench.tensor import Tensor
from workbench.widgets import front_end
from workbench.widgets.explorer import Explorer
from workbench.widgets.selection import Choice

HEIGHT = 620
MOST_BOXES = 12  # before the layers in a picture stay folded
MOST_OF_A_KIND = 6
STATIC_BYTES = 120_000


def inspect(
    model: Module,
    /,
    *args: Any,
    loss: Callable[[Any], Tensor] | None = None,
    tokens: Sequence[Any] | None = None,
    **kwargs: Any,
) -> Inspection:
    """Run `model(*args, **kwargs)`, and browse all that it computed. Make it a cell's last line.

    Gradients are those of `loss(output)`, or else of a fixed random mixture of the outputs; under
    `no_grad` there are none. `tokens` label attention maps. A copy of the model is what runs, so
    the model, the inputs and the random generator stay as they were.
    """
    if not isinstance(model, Module):
        raise TypeError(f"inspect(): model must be a Module, not {type(model).__name__}")
    if loss is not None and not callable(loss):
        raise TypeError(
            f"inspect(): loss must be a function of the model's output, not {type(loss).__name__}"
        )
    if isinstance(tokens, str):
        raise TypeError("inspect(): tokens must be a list of labels, not one string")
    run = ModelRun(model, args, kwargs, loss)
    return Inspection(run, type(model).__name__, None if tokens is None else list(tokens))


class Inspection(front_end.Interactive, Mapping[str, Step]):
    """What `inspect` returns: each step by its name, such as "blocks.0" or "blocks.0:softmax".

    `selected` is the step on show, and `error` what ended the run early, if anything did.
    """

    def __init__(self, run: ModelRun, title: str, tokens: list[Any] | None) -> None:
        self.error = run.error
        self._title, self._tokens, self._has_gradients = title, tokens, run.has_gradients
        self._top = run.top
        self._steps = {step.name: step for top in run.top.children for step in top.walk()}
        self._numbers = cache(lambda value: numbers_of(value.tensor))
        self._gradient_numbers = cache(lambda value: numbers_of(value.gradient))
        failed = [step for step in self._steps.values() if step.has_failed]
        self.selected: Step = failed[-1] if failed else self._steps.get("", run.top)
        self._explorer: Explorer | None = None

    def __getitem__(self, name: str) -> Step:
        if name not in self._steps:
            near = difflib.get_close_matches(str(name), self._steps, 5, 0.3)
            raise KeyError(f"no layer or op {name!r} ran; the nearest names are {near}")
        return self._steps[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def select(self, name: str) -> Inspection:
        """Show a step, as a click does."""
        self._choose(self[name])
        return self

    def __repr__(self) -> str:
        return "\n".join(filter(None, [repr(self._diagram), self._failure()]))

    def _failure(self) -> str:
        return "" if self.error is None else f"✕ {type(self.error).__name__}: {self.error}"

    def _failure_html(self) -> str:
        style = f"{front_end.FONT};white-space:pre-wrap;margin:6px 0"
        return f'<div style="{style}">{badge(self._failure())}</div>' if self.error else ""

    def _static_html(self) -> str:
        return self._failure_html() + self._diagram._repr_html_()

    # The diagram

    @cached_property
    def _boxed(self) -> dict[Step, Path]:
        """The steps that are boxes, with the frames around them. A layer of one op is one box."""
        boxed: dict[Step, Path] = {}

        def visit(step: Step, path: Path) -> None:
            is_single = len(step.children) == 1 and step.children[0].module is None
            if not step.children or (is_single and step.name):
                boxed[step] = path
                return
            for child in step.children:
                visit(child, (*path, step.name) if step.name else path)

        for step in self._top.children:
            visit(step, ())
        return boxed

    @cached_property
    def _diagram(self) -> Diagram:
        boxes: list[Box] = []
        places: dict[Step | None, int] = {}
        groups: dict[Path, Group] = {}
        for step, path in self._boxed.items():
            reads = [value for each in step.walk() for value in each.reads]
            sources = [places[value.source] for value in reads if value.source in places]
            places.update(dict.fromkeys(step.walk(), len(boxes)))
            is_layer = step.module is not None
            label = step.name if step.kind in ("input", "function") else step.kind
            if step.state and not step.reads and not is_layer:
                label += f"({step.local_name(step.state[0])})"
            role = "input" if step.kind == "input" else "layer" if is_layer else "op"
            boxes.append(
                Box(
                    f"{step.name} · {step.kind}" if is_layer and step.name else label,
                    detail=_shapes(step),
                    note=self._note(step),
                    inputs=tuple(dict.fromkeys(sources)),
                    group=path,
                    role=role,
                    state="alarm" if self._is_in_trouble(step) else "",
                )
            )
            for depth, name in enumerate(path, start=1):
                if path[:depth] not in groups:
                    layer = self._steps[name]
                    groups[path[:depth]] = Group(layer.kind, self._note(layer), _shapes(layer))
        return Diagram(boxes, self._title, groups, most_bytes=STATIC_BYTES)

    def _note(self, step: Step) -> str:
        """The spread of the output, and the typical size of its gradient."""
        if step.has_failed:
            return "raised an error"
        value = step.results[0] if step.results else None
        if value is None or not value.tensor.is_floating_point():
            return ""
        numbers, facts = self._numbers(value), []
        if numbers is not None:
            is_one = numbers.count == 1
            spread = brief(numbers.mean, 3) if is_one else f"std {brief(numbers.std, 2)}"
            facts.append(numbers.trouble or spread)
        if value.gradient is not None and (numbers := self._gradient_numbers(value)):
            facts.append(f"grad {brief(numbers.rms, 2)}")
        return " · ".join(facts)

    def _is_in_trouble(self, step: Step) -> bool:
        """Masks are made of -inf, so in an output that passes."""
        for value in step.results:
            numbers = self._numbers(value)
            if numbers is not None and ("NaN" in numbers.trouble or " inf" in numbers.trouble):
                return True
            numbers = None if value.gradient is None else self._gradient_numbers(value)
            if numbers is not None and not math.isfinite(numbers.norm):
                return True
        return step.has_failed

    @cached_property
    def _parts(self) -> dict[Step, Part]:
        root, leaves = self._diagram._tree
        parts = {self._steps[part.name]: part for part in root.walk() if part.path}
        for step, leaf in zip(self._boxed, leaves, strict=True):
            parts |= dict.fromkeys(step.walk(), leaf)
        return parts

    def _step_of(self, part: Part) -> Step | None:
        """None for a stretch of steps."""
        if part.box is not None:
            return list(self._boxed)[part.box]
        return self._steps[part.name] if part.path else None

    # The controls

    def _build(self) -> Any:
        import ipywidgets

        self._frame = self._diagram._tree[0]
        self._trail, self._picture = front_end.row(), front_end.html_widget()
        self._spots: list[Any] = []
        self._targets: list[Part] = []
        self._map = ipywidgets.Box().add_class("wb-map")
        self._details = ipywidgets.VBox(layout={"flex": "1 1 480px", "min_width": "0"})
        self._viewer = ipywidgets.VBox()
        search = ipywidgets.Combobox(
            placeholder="Go to a layer or op",
            options=[name for name in self._steps if name],
            layout={"width": "260px"},
        )
        search.observe(lambda x: x.new and x.new in self._steps and self.select(x.new), "value")
        scroller = ipywidgets.Box(
            [self._map],
            layout={
                "max_height": f"{HEIGHT}px",
                "max_width": "45%",
                "overflow": "auto",
                "flex": "0 0 auto",
                "align_items": "flex-start",
                "margin": "0 12px 0 0",
            },
        )
        body = ipywidgets.HBox([scroller, self._details], layout={"align_items": "flex-start"})
        self._widget = front_end.panel(
            front_end.row(search, self._trail), front_end.html_widget(self._failure_html()), body
        )
        self._choose(self.selected)
        return self._widget

    def _choose(self, step: Step, frame: Part | None = None) -> None:
        """Show a step's tensors. The diagram moves inside it, or else to where it can be seen."""
        self.selected = step
        if self._widget is None:
            return
        part = self._parts.get(step, self._diagram._tree[0])
        if frame is None and part.children:
            frame = part
        elif frame is None:
            frame = self._frame if part in self._targets else part.parent
        assert frame is not None
        self._draw(frame, part)
        self._list_tensors(step)

    def _on_click(self, part: Part) -> None:
        if (step := self._step_of(part)) is not None:
            self._choose(step)
        elif part.parent is None:
            self._choose(self._steps.get("", self._top), part)
        else:
            self._draw(part, self._parts.get(self.selected))

    def _draw(self, frame: Part, chosen: Part | None) -> None:
        """The picture is an image, under an unseen button for each box."""
        if frame is not self._frame or not self._targets:
            self._frame, picture = (
                frame,
                self._diagram.picture(frame, unfolded(frame, [], MOST_BOXES)),
            )
            self._picture.value, self._targets = picture.html, list(picture.places)
            while len(self._spots) < len(self._targets):
                action = partial(lambda at: self._on_click(self._targets[at]), len(self._spots))
                self._spots.append(front_end.button("", "", action).add_class("wb-spot"))
            for spot, (part, place) in zip(self._spots, picture.places.items(), strict=False):
                spot.description = spot.tooltip = self._name_of(part)
                with spot.layout.hold_sync():
                    for side, pixels in place._asdict().items():
                        setattr(spot.layout, side, f"{pixels}px")
            self._map.layout.width, self._map.layout.height = (f"{x + 2}px" for x in picture.size)
            self._map.children = [self._picture, *self._spots[: len(self._targets)]]
            way = [*reversed(list(frame.ancestors())), frame]
            crumbs = [
                front_end.button(self._crumb(part), "Go back up", partial(self._on_click, part))
                for part in way
            ]
            _replace_children(self._trail, crumbs)
        for spot, part in zip(self._spots, self._targets, strict=False):
            (spot.add_class if part is chosen else spot.remove_class)("wb-chosen")

    def _name_of(self, part: Part) -> str:
        step = self._step_of(part)
        return shortened(part.name if step is None else step.name, 100)

    def _crumb(self, part: Part) -> str:
        if part.parent is None:
            return shortened(self._title)
        outer = next((each.name for each in part.ancestors() if each.path), "")
        return "/ " + shortened(part.name.removeprefix(f"{outer}."))

    def _list_tensors(self, step: Step) -> None:
        entries: list[tuple[str, Tensor, Tensor | None]] = []
        inner = step.children[0] if step in self._boxed and step.children else step
        fused = [each for each in [inner, *step.children] if each.attention is not None]
        for each in fused[:1]:
            assert each.attention is not None
            entries.append(("attention", each.attention, None))
        state = step.state
        if step.module is not None and len(state) > MOST_OF_A_KIND:  # The rest are a click deeper.
            state = [value for value in state if "." not in step.local_name(value)]
        left_out = 0
        for word, values in (("output", step.results), ("input", step.reads), ("", state)):
            left_out += max(len(values) - MOST_OF_A_KIND, 0)
            for at, value in enumerate(values[:MOST_OF_A_KIND]):
                entries.append((_entry_name(step, word, at, values), value.tensor, value.gradient))

        rows = []
        self._tensor_buttons: dict[str, Any] = {}
        for name, tensor, gradient in entries:
            buttons = []
            for label, text, shown in (
                (name, name, tensor),
                (f"gradient of {name}", "grad", gradient),
            ):
                button = front_end.button(
                    shortened(text, 22), label, partial(self._view, label, shown)
                )
                button.disabled = shown is None
                button.layout.flex = "none"
                self._tensor_buttons[label] = button
                buttons.append(button)
            buttons[0].layout.width = f"{24 + 7 * max(len(shortened(x[0], 22)) for x in entries)}px"
            line = f"{escape(shortened(str(tensor._spec), 60))} {gist(snapshot_of(tensor))}"
            rows.append(front_end.row(*buttons, _text(line)))
            rows[-1].layout.flex_flow = "row"
        remarks = [f"{counted(left_out, 'more tensor')} in .selected"] if left_out else []
        remarks += [] if self._has_gradients else ["no gradients were computed"]
        heading = f"<b>{escape(shortened(step.name or self._title, 100))}</b> {faint(_about(step))}"
        parts = [_text(heading + "".join(map(note, remarks))), *rows]
        old = self._details.children[:-1]
        self._details.children = [*parts, self._viewer]
        for widget in old:
            front_end.close_all(widget)
        self._view(*(entries[0][:2] if entries else ("", None)))

    def _view(self, label: str, tensor: Tensor | None) -> None:
        for name, button in self._tensor_buttons.items():
            button.button_style = "primary" if name == label else ""
        self._explorer = None if tensor is None else self._explorer_of(tensor)
        _replace_children(self._viewer, [self._explorer.widget] if self._explorer else [])

    def _explorer_of(self, tensor: Tensor) -> Explorer:
        """Several heads or channels side by side say more than the first alone."""
        snapshot, shape = snapshot_of(tensor), tensor.shape
        kind = kind_from_names(snapshot) or guessed_kind(snapshot)
        tokens = self._tokens if self._tokens and shape[-2:] == (len(self._tokens),) * 2 else None
        explorer = Explorer(tensor, "", tokens)
        is_picture = tensor.ndim == 4 and not any(tensor.names) and min(shape[2:]) > 1
        if is_picture and kind != "image" and (tokens or kind or shape[2] == shape[3]):
            explorer._choices[1] = Choice("show", 0, 0, min(shape[1], 16))
            explorer._kind = "attention" if tokens or kind else "image"
        return explorer


def _entry_name(step: Step, word: str, at: int, values: list[Value]) -> str:
    if not word:
        return step.local_name(values[at]) or "weight"
    return word if len(values) == 1 else f"{word} {at}"


def _shapes(step: Step) -> str:
    specs = [str(tensor._spec) for tensor in step.outputs]
    return ", ".join(specs[:1]) + (f" and {len(specs) - 1} more" if len(specs) > 1 else "")


def _about(step: Step) -> str:
    if step.module is None:
        return "" if step.place is None else shortened(str(step.place), 200)
    size = sum(value.tensor.numel() for value in step.state if value.tensor.ndim)
    settings = shortened(step.module.extra_repr(), 160)
    return (f"{step.kind}({settings})" if settings else step.kind) + (
        f" · {size:,} weights" if size else ""
    )


def _text(html: str) -> Any:
    return front_end.html_widget(f'<div style="{front_end.FONT}">{html}</div>')


def _replace_children(box: Any, children: list[Any]) -> None:
    old, box.children = box.children, children
    for widget in old:
        front_end.close_all(widget)
