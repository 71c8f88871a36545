"""`wb.debug.summary`: what each layer of a model does to one batch."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

from workbench.core.generator import default_generator
from workbench.core.pytree import tensors_in
from workbench.debug.summary_calls import Call, Rehearsal
from workbench.debug.summary_numbers import Numbers, numbers_of
from workbench.display.facts import sparkline
from workbench.display.markup import badge, framed, note
from workbench.display.notation import brief, counted
from workbench.display.outline import Outline, Row
from workbench.nn.modules.module import Module
from workbench.nn.modules.picture import census
from workbench.nn.parameter import UninitializedParameter
from workbench.tensor import Tensor

HEADINGS = ("layer", "type", "output", "parameters", "mean", "std", "zeros", "grad", "weight grad")


@dataclass(frozen=True, repr=False)
class ModelSummary:
    """A table of a model's layers. `error` is what stopped the run, if anything did.

    `outputs` and `gradients` hold, by dotted name, the `mean`, `std`, `zeros` and `rms` of each
    layer's first output and of its gradient; `gradients` has the parameters' too.
    """

    outputs: dict[str, Numbers]
    gradients: dict[str, Numbers]
    error: Exception | None
    _title: str
    _census: str
    _table: Outline
    _failure: str
    _legend: str

    def __repr__(self) -> str:
        lines = [f"{self._title}: {self._census}", self._table.text(), self._legend]
        if self.error is not None:
            lines.append(f"✕ {self._failure}\n{type(self.error).__name__}: {self.error}")
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        parts = [self._table.html(), note(self._legend)]
        if self.error is not None:
            message = escape(f"{type(self.error).__name__}: {self.error}")
            parts.append(
                f'<div style="margin:6px 0">{badge(f"✕ {self._failure}")}</div>'
                f'<div style="white-space:pre-wrap">{message}</div>'
            )
        return framed(self._title, self._census, *parts)


def summary(
    model: Module, /, *args: Any, loss: Callable[[Any], Tensor] | None = None, **kwargs: Any
) -> ModelSummary:
    """Call `model(*args, **kwargs)` and tabulate each layer's output and gradient.

    Gradients are those of `loss(output)`, or else of a fixed random mixture of the outputs; under
    `no_grad` there are none. A layer that raises ends the table instead of the program. A copy of
    the model is what runs, so the model, the inputs and the random generator stay as they were.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary(): model must be a Module, not {type(model).__name__}")
    if loss is not None and not callable(loss):
        raise TypeError(
            f"summary(): loss must be a function of the model's output, not {type(loss).__name__}"
        )
    rehearsal, random_state = Rehearsal(model), default_generator.get_state()
    error, stage, subject = None, "the forward pass", ""
    try:
        result = rehearsal.forward(args, kwargs)
        if loss is not None:
            stage = "the loss"
            result = loss(result)
            if not isinstance(result, Tensor):
                raise TypeError(f"loss must return a Tensor, not {type(result).__name__}")
        stage = "the backward pass"
        if outputs := [each for each in tensors_in(result) if each.requires_grad]:
            rehearsal.backward(outputs)
            subject = "the output" if loss is None else "the loss"
            if len(outputs) > 1 or outputs[0].numel() != 1:
                subject = f"a random mixture of {subject}"
    except Exception as raised:
        error = raised
    finally:
        default_generator.set_state(random_state)

    table = _Table(
        rehearsal, has_gradients=bool(subject), has_failed=rehearsal.root.outputs is None
    )
    rows = [table.call_row(rehearsal.root, None)]
    has_numbers = any(call.gradient for call in rehearsal.calls)
    return ModelSummary(
        table.outputs,
        table.gradients,
        error,
        model._get_name(),
        census(rehearsal.model),
        Outline(HEADINGS, "<<<>>>>>>", rows),
        table.failure or f"{stage} failed",
        f"grad: root mean square of the gradient of {subject}" if has_numbers else "",
    )


class _Table:
    """Turns calls into rows, and notes the numbers by name on the way."""

    def __init__(self, rehearsal: Rehearsal, has_gradients: bool, has_failed: bool) -> None:
        self.rehearsal, self.has_gradients, self.has_failed = rehearsal, has_gradients, has_failed
        self.outputs: dict[str, Numbers] = {}
        self.gradients: dict[str, Numbers] = {}
        self.failure = ""
        self.listed: set[int] = set()
        self.called: set[int] = set()
        calls = [rehearsal.root]
        for call in calls:  # The list grows as it is read.
            self.called.add(id(call.module))
            calls += call.children

    def name(self, module: Module, parent: Module | None) -> str:
        if parent is None:
            return "model"
        names = self.rehearsal.names
        return names[id(module)].removeprefix(f"{names[id(parent)]}.")

    def call_row(self, call: Call, parent: Module | None) -> Row:
        module, path = call.module, self.rehearsal.names[id(call.module)]
        is_first = id(module) not in self.listed
        self.listed.add(id(module))
        children = self.parameter_rows(module, module) if is_first else []
        children += [self.call_row(child, module) for child in call.children]
        children += self.idle_rows(module, module) if is_first else []
        for table, numbers in ((self.outputs, call.output), (self.gradients, call.gradient)):
            if numbers is not None:
                table.setdefault(path, numbers)

        cells = [self.name(module, parent), module._get_name(), _shapes(call.outputs or [])]
        cells += [_size(module) if is_first else "", *_values(call.output), _rms([call.gradient])]
        cells.append(self.weight_gradient(module) if is_first else "")
        row = _judged(Row(cells, children), call.output, call.gradient)
        if call.repeats or not is_first:
            again = f"and {counted(call.repeats, 'more call')}" if call.repeats else "again"
            row.remark = ", ".join(filter(None, [row.remark, again]))
        if call.outputs is None and self.has_failed and not self.failure:
            row.alarm = "failed"
            self.failure = f"{path or 'the model'} ({module._get_name()}) failed"
            self.failure += f" on {', '.join(call.inputs)}" if call.inputs else ""
        return row

    def idle_rows(self, module: Module, parent: Module) -> list[Row]:
        """The layers that were never called. A list of layers that were gets no row itself."""
        rows = []
        for child in module.children():
            if id(child) in self.called or id(child) in self.listed:
                continue
            self.listed.add(id(child))
            if any(id(inner) in self.called for inner in child.modules()):
                rows += self.parameter_rows(child, parent) + self.idle_rows(child, parent)
                continue
            cells = [self.name(child, parent), child._get_name(), "", _size(child), "", "", "", ""]
            inner = self.parameter_rows(child, child) + self.idle_rows(child, child)
            is_used = any(id(each) in self.rehearsal.gradients for each in child.parameters())
            remark = "not reached" if self.has_failed else "" if is_used else "no call seen"
            rows.append(Row([*cells, self.weight_gradient(child)], inner, remark=remark))
        return rows

    def parameter_rows(self, module: Module, parent: Module) -> list[Row]:
        rows = []
        prefix = "" if module is parent else self.name(module, parent)
        for name, parameter in module.named_parameters(prefix, recurse=False):
            if isinstance(parameter, UninitializedParameter):
                continue
            values, gradient = numbers_of(parameter), self.rehearsal.gradients.get(id(parameter))
            cells = [name, "", _shapes([str(parameter._spec)]), f"{parameter._spec.numel:,}"]
            cells += [*_values(values), "", _rms([gradient])]
            row = _judged(Row(cells, is_minor=True), values, gradient)
            row.remark = "" if parameter.requires_grad else "frozen"
            is_missed = self.has_gradients and id(parameter) not in self.rehearsal.gradients
            if is_missed and parameter.requires_grad:
                row.alarm = row.alarm or "no gradient"
            if gradient is not None:
                self.gradients[f"{self.rehearsal.names[id(parent)]}.{name}".lstrip(".")] = gradient
            rows.append(row)
        return rows

    def weight_gradient(self, module: Module) -> str:
        return _rms([self.rehearsal.gradients.get(id(each)) for each in module.parameters()])


def _judged(row: Row, values: Numbers | None, gradient: Numbers | None) -> Row:
    """The row with a picture of its values, and a word on what is wrong with them."""
    if values is not None:
        row.alarm = values.trouble
        row.remark = "all zero" if values.zeros == values.count else ""
        row.picture = sparkline(values.histogram) if values.histogram else ""
    if gradient is not None and gradient.trouble and not row.alarm:
        row.alarm = f"{gradient.trouble} in the gradient"
    return row


def _size(module: Module) -> str:
    count = sum(parameter._spec.numel for parameter in module.parameters())
    return f"{count:,}" if count else ""


def _shapes(specs: list[str]) -> str:
    """Without the dtype that nearly all have, and without the device, which the heading gives."""
    texts = [spec[: spec.rindex("]") + 1].removeprefix("float32") for spec in specs]
    return ", ".join(texts[:3]) + (", …" if len(texts) > 3 else "")


def _values(numbers: Numbers | None) -> list[str]:
    if numbers is None or math.isnan(numbers.mean):
        return ["", "", ""]
    # The mean of centred values is rounding noise, which differs from machine to machine.
    is_centred = abs(numbers.mean) < 1e-5 * numbers.std
    percent = 100 * numbers.zeros / numbers.count
    zeros = "<1%" if percent < 1 else ">99%" if 99 < percent < 100 else f"{percent:.0f}%"
    return [
        "≈0" if is_centred else brief(numbers.mean, 3),
        "" if math.isnan(numbers.std) else brief(numbers.std, 3),
        zeros if numbers.zeros else "",
    ]


def _rms(parts: list[Numbers | None]) -> str:
    known = [part for part in parts if part is not None]
    if not known:
        return ""
    count = sum(part.count for part in known)
    return brief(math.hypot(*(part.norm for part in known)) / math.sqrt(count), 2)
