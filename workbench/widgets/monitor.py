"""`Monitor`: watching a training loop, in a notebook or a terminal."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from ctypes import c_float
from html import escape
from time import perf_counter, thread_time
from types import TracebackType
from typing import Any, Self, SupportsFloat

from workbench.core.grad_mode import no_grad
from workbench.display.markup import framed, side_by_side
from workbench.display.notation import counted
from workbench.display.view import TensorView
from workbench.kernels.recording import recorders
from workbench.nn.modules.module import Module
from workbench.ops.reduction.statistics import norm
from workbench.spec.devices import CPU
from workbench.spec.dtypes import float32
from workbench.tensor import Tensor
from workbench.widgets import front_end
from workbench.widgets.curves import BLUE, total_norm
from workbench.widgets.health import Probe, layer_label
from workbench.widgets.health_table import health_html, health_lines
from workbench.widgets.record import GRADIENT_NORM, History, Record, curves_html
from workbench.widgets.reloading import answer_pages

# After drawing, wait this many times as long as it took, and at least this many seconds.
PATIENCE = 250
SHORTEST_WAIT = 0.25


class Monitor:
    """Live curves, gradient norms and a progress bar. In a script it is a tqdm bar.

        with Monitor(len(batches), model) as monitor:
            for x, y in batches:
                ...
                monitor.step(loss)

    However the block ends, it leaves the curves as a static output, and `history` stays readable.
    Entering it again carries on from there.

    Args:
        total: The number of steps to expect, for the bar and the time estimate.
        model: A module whose gradient norms to follow.
        title: What to call this run.
        gradient_every: Steps from one measurement of the gradients to the next. By default 10, and
            from step 250 on 4% of the steps so far.
        health: Whether those steps also measure each layer's activations, gradients and update.
        against: Earlier monitors, whose curves to draw with this one's.
    """

    def __init__(
        self,
        total: int | None = None,
        model: Module | None = None,
        *,
        title: str = "Training",
        gradient_every: int | None = None,
        health: bool = False,
        against: Monitor | Iterable[Monitor] = (),
    ) -> None:
        if model is not None and not isinstance(model, Module):
            raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
        if health and model is None:
            raise ValueError("health=True needs the model: Monitor(total, model, health=True)")
        self._probe = Probe(model) if health and model is not None else None
        self._against = _monitors([against] if isinstance(against, Monitor) else against)
        self._total = None if total is None else _count("total", total, least=0)
        self._gradient_every = (
            None if gradient_every is None else _count("gradient_every", gradient_every, least=1)
        )
        self._next_gradients = 1
        self._model, self._title = model, str(title)
        self._steps = 0
        self._record = Record()
        self._view: _NotebookView | _TerminalView | None = None
        self._ending = ""
        self._origin = copy_context()  # The kernel keeps the running cell in a context variable.
        self._next_drawing = 0.0

    @property
    def steps(self) -> int:
        """How often `step` has been called."""
        return self._steps

    @property
    def history(self) -> History:
        """Every value logged so far, by name. A model's norms are under "gradient norm"."""
        return self._record.history()

    @property
    def health(self) -> dict[str, History]:
        """The layers' "mean", "std", "gradient", "dead", "saturated" and "update", if measured."""
        records = self._probe.records if self._probe else {}
        return {measure: record.history() for measure, record in records.items()}

    def step(self, loss: SupportsFloat | None = None, **values: SupportsFloat) -> None:
        """Count one step and log its values. Call it while the gradients are still there."""
        if self._view is None:
            self._open(until_cell_ends=True)
        step = self._steps + 1
        if values:
            self._add(step, values if loss is None else {"loss": loss, **values})
        elif loss is not None:
            self._record.add("loss", step, _number("loss", loss))
        self._steps = step
        if step >= self._next_gradients and self._model is not None:
            self._next_gradients = step + (self._gradient_every or max(10, step // 25))
            self._measure_gradients(self._model)
        if self._probe is not None:
            self._probe.finish(step)
            self._watch_next_step()
        if perf_counter() >= self._next_drawing:
            self._draw()

    def log(self, **values: SupportsFloat) -> None:
        """Log values without counting a step, such as the accuracy after each epoch."""
        if self._view is None:
            self._open(until_cell_ends=True)
        self._add(self._steps, values)
        if perf_counter() >= self._next_drawing:
            self._draw()

    def close(self) -> None:
        """Stop, and leave the static output. Leaving the `with` block does this."""
        if self._probe is not None:
            self._probe.stop()
        view, self._view = self._view, None
        if view is not None:
            view.close()

    def __enter__(self) -> Self:
        if self._view is None:
            self._open(until_cell_ends=False)
            self._watch_next_step()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._ending = "interrupted"
        elif error is not None:
            self._ending = f"stopped by {type(error).__name__}"
        self.close()

    def __repr__(self) -> str:
        health = health_lines(self._probe) if self._probe else []
        return "\n".join([f"{self._title}: {self._progress()}", *self._record.lines(), *health])

    def _repr_html_(self) -> str:
        return framed(self._title, self._progress(), self._pictures(self._steps))

    def _pictures(self, last_step: int) -> str:
        runs = _by_title([*self._against, self]) if self._against else None
        longest = max([last_step, *(each.steps for each in self._against)])
        health = health_html(self._probe, last_step) if self._probe else ""
        return self._record.html(longest, runs) + health

    def _watch_next_step(self) -> None:
        is_due = self._steps + 1 >= self._next_gradients and self._steps != self._total
        if self._probe is not None and is_due:
            self._probe.start()

    def _log_at(self, step: int, name: str, value: float) -> None:
        """For a `SummaryWriter`, whose caller counts the steps."""
        self._steps = max(self._steps, step)
        self._record.add(name, step, value)
        if self._view is None:
            self._open(until_cell_ends=True)
        if perf_counter() >= self._next_drawing:
            self._draw()

    def _add(self, step: int, values: dict[str, SupportsFloat]) -> None:
        numbers = [_number(name, value) for name, value in values.items()]
        for name, number in zip(values, numbers, strict=True):
            self._record.add(name, step, number)

    def _progress(self) -> str:
        steps = counted(self._steps, "step")
        if self._total is not None:
            steps = f"{self._steps:,} of {counted(self._total, 'step')}"
        return f"{steps}, {self._ending}" if self._ending else steps

    def _open(self, until_cell_ends: bool) -> None:
        self._ending, self._next_drawing = "", 0.0
        shell = front_end.notebook_shell()
        self._view = _TerminalView(self) if shell is None else _NotebookView(self)
        # A loop in another thread outlasts the cell that started it.
        if shell and until_cell_ends and _is_main_thread():

            def on_cell_end(result: Any) -> None:
                shell.events.unregister("post_run_cell", on_cell_end)
                self.__exit__(None, getattr(result, "error_in_exec", None), None)

            shell.events.register("post_run_cell", on_cell_end)

    def _draw(self) -> None:
        # Processor time, so that waiting for a busy machine does not count as expense.
        started = thread_time()
        if (view := self._view) is not None:
            view.draw()
        self._next_drawing = perf_counter() + max(
            SHORTEST_WAIT, PATIENCE * (thread_time() - started)
        )

    @no_grad()
    def _measure_gradients(self, model: Module) -> None:
        layers: dict[str, list[float]] = {}
        for name, parameter in model.named_parameters():
            if (grad := parameter.grad) is not None and not grad.is_meta:
                layers.setdefault(layer_label(model, name.rpartition(".")[0]) or name, []).append(
                    _norm(grad)
                )
        norms = {layer: total_norm(parts) for layer, parts in layers.items()}
        if norms:
            self._record.add(GRADIENT_NORM, self._steps, total_norm(list(norms.values())))
        # With gradients accumulated over several steps, some steps have none.
        if norms or self._record.layer_norms is None:
            self._record.layer_norms = norms


def overlay(*monitors: Monitor) -> TensorView:
    """The curves of several runs on common axes, told apart by their titles."""
    runs, last = _by_title(_monitors(monitors)), max((each.steps for each in monitors), default=0)
    lines = [f"{title}: {line}" for title, record in runs.items() for line in record.lines()]
    key, *figures = curves_html(runs, last)
    html = framed(counted(len(runs), "run"), "", key, side_by_side(figures))
    return TensorView("\n".join(lines), lambda: html)


def _monitors(values: Iterable[Monitor]) -> list[Monitor]:
    values = list(values)
    for each in values:
        if not isinstance(each, Monitor):
            raise TypeError(f"a run to draw must be a Monitor, not {type(each).__name__}")
    return values


def _by_title(monitors: Sequence[Monitor]) -> dict[str, Record]:
    titles = [each._title for each in monitors]
    is_unique = all(titles) and len(set(titles)) == len(titles)
    return {
        each._title if is_unique else f"{number}. {each._title}": each._record
        for number, each in enumerate(monitors, start=1)
    }


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _norm(grad: Tensor) -> float:
    # A norm may not fit in a half type.
    return float(norm(grad.float() if grad.dtype.itemsize < 4 else grad))


def _count(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a number of steps, not {type(value).__name__}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, but got {value}")
    return operator.index(value)


def _number(name: str, value: Any) -> float:
    """A plain number, which keeps no graph alive."""
    if type(value) is Tensor and not recorders:  # Otherwise it may not have been computed yet.
        # The usual loss is read in place: `item` alone would take 2% of a small model's step.
        spec = value._spec
        if spec.dtype is float32 and spec.device is CPU and spec.numel == 1 and not spec.is_flipped:
            return c_float.from_address(value._address).value
    try:
        return float(value.item()) if isinstance(value, Tensor) else float(value.__float__())
    except (AttributeError, TypeError, RuntimeError) as error:
        what = value._spec if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name!r} must be one real number, but got {what}") from error


class _NotebookView:
    """One HTML widget. Changing a widget's value adds nothing to the cell's outputs."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.started, self.first_step = perf_counter(), monitor.steps
        # The first step may wait for kernels to compile, so the pace is measured from its end.
        self.paced_from: tuple[float, int] | None = None
        self.widget = front_end.html_widget(self.html("")) if front_end.has_widgets() else None
        if self.widget is not None:
            self.show(front_end.show_live, front_end.panel(self.widget))
            answer_pages(front_end.notebook_shell().kernel, self, True)

    def draw(self) -> None:
        monitor, now = self.monitor, perf_counter()
        remarks = [f"{_duration(now - self.started)} so far"]
        if self.paced_from is None:
            self.paced_from = (now, monitor.steps) if monitor.steps > self.first_step else None
        elif monitor.steps > self.paced_from[1]:
            pace = (now - self.paced_from[0]) / (monitor.steps - self.paced_from[1])
            if monitor._total is not None and monitor._total >= monitor.steps:
                remarks.append(f"about {_duration(pace * (monitor._total - monitor.steps))} left")
            remarks.append(f"{1 / pace:,.0f} steps/s" if pace < 0.2 else f"{pace:.2f} s/step")
        if self.widget is not None:
            self.widget.value = self.html(" · ".join(remarks))

    def html(self, timing: str) -> str:
        monitor = self.monitor
        total, bar = monitor._total, ""
        if total:
            percent = 100 * min(monitor.steps, total) / total
            bar = (
                f'<div role="progressbar" aria-label="{escape(monitor._title)}" '
                f'aria-valuenow="{percent:.0f}" style="max-width:584px;height:6px;margin:3px 0 6px;'
                'border-radius:3px;background:rgba(128,128,128,.2)">'
                f'<div style="width:{percent:.1f}%;height:6px;border-radius:3px;background:{BLUE}">'
                "</div></div>"
            )
        status = " · ".join(filter(None, [monitor._progress(), timing]))
        curves = monitor._pictures(max(total or 0, monitor.steps))
        return framed(monitor._title, status, bar, curves)

    def close(self) -> None:
        html = self.monitor._repr_html_()
        if self.widget is not None:
            answer_pages(front_end.notebook_shell().kernel, self, False)
            # The time stays in the widget, so that a saved notebook is the same on every run.
            self.widget.value = f'<div class="wb-ended" style="display:none">{html}</div>' + framed(
                "", f"ran for {_duration(perf_counter() - self.started)}"
            )
        self.show(front_end.show_static, repr(self.monitor), html)

    def show(self, function: Callable[..., None], *args: Any) -> None:
        """Another thread's output goes to the cell that made the monitor, not the latest to run."""
        context = copy_context() if _is_main_thread() else self.monitor._origin.copy()
        context.run(function, *args)


class _TerminalView:
    """A tqdm bar on standard error, with the latest values after it."""

    def __init__(self, monitor: Monitor) -> None:
        from tqdm import tqdm

        self.monitor = monitor
        self.bar = tqdm(
            desc=monitor._title,
            total=monitor._total,
            initial=monitor.steps,
            unit="step",
            mininterval=0,
            miniters=0,
        )

    def draw(self) -> None:
        self.bar.set_postfix(self.monitor._record.latest(), refresh=False)
        self.bar.update(self.monitor.steps - self.bar.n)

    def close(self) -> None:
        self.draw()
        self.bar.close()


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.{int(seconds < 10)}f} s"
