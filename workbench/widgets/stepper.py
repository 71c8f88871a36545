"""`backward`: the backward pass, one op at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from html import escape
from typing import Any

from workbench.core.call_sites import user_variables
from workbench.core.differentiation import roots
from workbench.core.engine import BackwardPass, own_handle
from workbench.core.graph import Leaf, Node
from workbench.debug.graph_picture import autograd_diagram, gradient_note
from workbench.debug.summary_numbers import norm
from workbench.display.diagram import Diagram, Group
from workbench.display.markup import faint, note, shortened
from workbench.display.notation import counted
from workbench.nn.modules.module import Module
from workbench.tensor import Tensor
from workbench.widgets import front_end

MOST_INPUTS = 4
HEIGHT = 440  # With the buttons and a few lines of code, this fits on a small laptop's screen.


def backward(
    loss: Tensor, model: Module | None = None, *, gradient: Tensor | None = None
) -> Stepper:
    """Step through the backward pass of `loss`. Make it the last line of a cell.

    The pass runs once, now, as in `autograd.grad(..., retain_graph=True)`: hooks are called, no
    `.grad` changes, and `loss.backward()` still works afterwards. Tensors take their names from
    `model` and from the caller's variables. A `loss` that is not a scalar needs its `gradient`.
    """
    return Stepper(loss, model, gradient, user_variables())


class Stepper(front_end.Interactive):
    """What `backward` returns. Step 0 has the loss's own gradient; each later one runs an op."""

    def __init__(
        self, loss: Tensor, model: Module | None, gradient: Tensor | None, names: Mapping[str, Any]
    ) -> None:
        start = roots([loss], [gradient])
        diagram, nodes = autograd_diagram(loss, model, names)
        self._gradients = _all_gradients(start, nodes)
        self._notes = [
            ", ".join(map(gradient_note, grads)) or "no gradient" for grads in self._gradients
        ]
        self._is_finite = [
            all(math.isfinite(norm(grad) or 0) for grad in grads) for grads in self._gradients
        ]
        self._diagram = replace(
            diagram,
            # A module's note tells of its `.grad`, which has no part in this pass.
            groups={path: Group(group.kind) for path, group in diagram.groups.items()},
            note_width=max(map(len, self._notes)),
        )
        # Boxes are in the order of the forward pass.
        self._ops = [at for at in reversed(range(len(nodes))) if not isinstance(nodes[at], Leaf)]
        # For each box, the steps that send it a term of its gradient.
        self._arrivals: list[list[int]] = [[] for _ in nodes]
        for step, op in enumerate(self._ops, start=1):
            for source in diagram.boxes[op].inputs:
                self._arrivals[source].append(step)

    def __repr__(self) -> str:
        return repr(self._diagram_at(None))

    def _static_html(self) -> str:
        return self._diagram_at(None)._repr_html_()

    def _diagram_at(self, step: int | None) -> Diagram:
        """The graph after a step or, given None, with every gradient and no marks of progress."""
        reached = len(self._ops) if step is None else step
        states, notes = {}, {}
        for box, arrivals in enumerate(self._arrivals):
            arrived = sum(at <= reached for at in arrivals)
            if arrived < len(arrivals):
                states[box] = "waiting"
                notes[box] = f"{arrived} of {len(arrivals)} terms" if arrived else ""
            else:
                states[box], notes[box] = "" if self._is_finite[box] else "alarm", self._notes[box]
        if step:
            for box in self._ops[: step - 1]:
                states[box] = states[box] or "done"
            states[self._ops[step - 1]] = "active"
        return self._diagram.marked(states, notes)

    def _explanation(self, step: int) -> str:
        """What the op of this step received, and what it passed on."""
        if step == 0:
            last = len(self._gradients) - 1
            return self._section("The pass starts at", last, "with this gradient", step)
        op = self._ops[step - 1]
        sources = list(dict.fromkeys(self._diagram.boxes[op].inputs))
        parts = [self._section("▶", op, "receives this gradient", step)]
        for source in sources[:MOST_INPUTS]:
            terms = len(self._arrivals[source])
            remark = f"(sum of {terms} terms)" if terms > 1 else ""
            parts.append(self._section("and sends to", source, remark, step))
        if len(sources) > MOST_INPUTS:
            parts.append(note(f"and to {counted(len(sources) - MOST_INPUTS, 'more input')}"))
        return "".join(parts)

    def _section(self, lead: str, box: int, remark: str, step: int) -> str:
        name = escape(shortened(self._diagram.boxes[box].label, 60))
        if missing := sum(at > step for at in self._arrivals[box]):
            remark, body = "", note(f"which waits for {counted(missing, 'more term')} to add")
        else:
            body = "".join(grad._repr_html_() for grad in self._gradients[box])
        heading = f'<div style="margin-top:8px">{lead} <b>{name}</b> {faint(remark)}</div>'
        return heading + (body or note("no gradient flows this way"))

    def _build(self) -> Any:
        import ipywidgets

        last = len(self._ops)
        slider = ipywidgets.IntSlider(max=last, readout=False, layout={"width": "240px"})
        heading, picture = (
            front_end.html_widget(),
            front_end.html_widget(flex="0 1 auto", max_width="55%"),
        )
        explanation = front_end.html_widget(flex="1 1 300px")

        def go(step: int) -> None:
            slider.value = step  # which clamps it

        back = front_end.button("◀ Back", "Undo one op", lambda: go(slider.value - 1))
        onward = front_end.button("Step ▶", "Run the next op", lambda: go(slider.value + 1))
        restart = front_end.button("Restart", "Go to the start", lambda: go(0))
        finish = front_end.button("Finish", "Run every op", lambda: go(last))
        onward.style.font_weight = "bold"

        def refresh(_: object = None) -> None:
            step = slider.value
            back.disabled = restart.disabled = step == 0
            onward.disabled = finish.disabled = step == last
            active = self._ops[step - 1] if step else len(self._gradients) - 1
            where = "".join(f" · in {name}" for name in self._diagram.boxes[active].group[-1:])
            status = escape(f"step {step} of {last}{shortened(where, 60)}")
            heading.value = f'<div role="status" style="{front_end.FONT}">{status}</div>'
            picture.value = self._diagram_at(step).window(active, HEIGHT)
            explanation.value = (
                f'<div style="{front_end.FONT};max-height:{HEIGHT}px;overflow:auto">'
                f"{self._explanation(step)}</div>"
            )

        slider.observe(refresh, "value")
        refresh()
        body = ipywidgets.HBox([picture, explanation], layout={"align_items": "flex-start"})
        return front_end.panel(front_end.row(restart, back, onward, finish, slider, heading), body)


def _all_gradients(start: list[tuple[Node, Tensor]], nodes: list[Node]) -> list[list[Tensor]]:
    """For each node, the gradient of every output of its op that has one."""
    if freed := next((node for node in nodes if node.saved is None), None):
        raise RuntimeError(
            f"widgets.backward(): {freed.name} has already freed the values it saved. Call this "
            "before loss.backward(), or pass retain_graph=True to that."
        )
    ends = [_outputs(node) for node in nodes]
    run = BackwardPass(retain_graph=True, targets={end for group in ends for end in group})
    run.run(start, create_graph=False, into_grad=False)
    return [
        [
            own_handle(run.reached[end], end.spec.names)
            for end in group
            if end in run.reached and end.spec is not None
        ]
        for group in ends
    ]


def _outputs(node: Node) -> list[Node]:
    if node.spec is not None:
        return [node]
    references = sorted((node.output_nodes or {}).items())
    return [end for _, reference in references if (end := reference()) is not None]
