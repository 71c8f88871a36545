"""Recording each call as an event, all the time or by a schedule of steps."""

from __future__ import annotations

import enum
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from workbench import cuda, debug, optim
from workbench.core.call_sites import user_call_site
from workbench.core.graph import Edges, Gradients, Node
from workbench.core.pytree import dense_tensors
from workbench.modes import Args, Keywords, Proceed, listening
from workbench.profiler.events import EventList, FunctionEvent
from workbench.spec.caching import planning


class ProfilerActivity(enum.Enum):
    """A kind of device. All are always measured."""

    CPU, XPU, CUDA = range(3)


class ProfilerAction(enum.Enum):
    """What a schedule asks of one step."""

    NONE, WARMUP, RECORD, RECORD_AND_SAVE = range(4)


_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def supported_activities() -> set[ProfilerActivity]:
    """The kinds of device that there are."""
    return {ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * cuda.is_available()}


class _Timeline(debug.profile):
    """Besides the totals, it keeps each call. Its clock stops while kernels are compiled."""

    tag = "profiler_call"

    def __init__(self, has_shapes: bool, has_memory: bool, has_source: bool) -> None:
        super().__init__()
        self.events = EventList()
        self.has_shapes, self.has_memory, self.has_source = has_shapes, has_memory, has_source
        self._open: list[FunctionEvent] = []
        self._origin = time.perf_counter() - planning.seconds

    def _now(self) -> float:
        return (time.perf_counter() - planning.seconds - self._origin) * 1e6

    def span(self, name: str, inputs: Any = ()) -> AbstractContextManager[None]:
        event = FunctionEvent(name)
        if self.has_shapes:
            event.input_shapes = [list(each._spec.shape) for each in dense_tensors(inputs)]
        if self.has_source:
            event.stack = [str(user_call_site())]
        return self._timing(event)

    @contextmanager
    def _timing(self, event: FunctionEvent) -> Iterator[None]:
        outer, allocated = self._open[-1:], self.allocated_bytes
        self.events.append(event)
        self._open.append(event)
        event.start = self._now()
        try:
            yield
        finally:
            event.cpu_time_total = self._now() - event.start
            event.cpu_memory_usage = (self.allocated_bytes - allocated) * self.has_memory
            self._open = [each for each in self._open if each is not event]
            for each, sign in zip([event, *outer], (1, -1), strict=False):
                each.self_cpu_time_total += sign * event.cpu_time_total
                each.self_cpu_memory_usage += sign * event.cpu_memory_usage

    def _on_op(self, name: str, function: Any, proceed: Proceed, args: Args, kw: Keywords) -> Any:
        with self.span(name, (args, kw)):
            return super()._on_op(name, function, proceed, args, kw)

    def _on_node(self, node: Node, proceed: Proceed, grad: Any, wanted: Edges) -> Gradients:
        with self.span(node.name, grad):
            return super()._on_node(node, proceed, grad, wanted)

    def _on_step(self, optimizer: optim.Optimizer, run: Callable[[], Any]) -> Any:
        with self.span(f"Optimizer.step#{type(optimizer).__name__}.step"):
            return super()._on_step(optimizer, run)


class record_function(ContextDecorator):
    """Give a block or a function a row of its own in whichever profile is being recorded."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name = name
        self._blocks: list[ExitStack] = []

    def __enter__(self) -> Self:
        self._blocks.append(block := ExitStack())
        for mode in listening("allocated"):
            if isinstance(mode, _Timeline):
                block.enter_context(mode.span(self.name))
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().close()


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    """Record `active` steps after every `wait + warmup`, `repeat` times or else for ever."""
    if min(wait, warmup, active - 1, repeat, skip_first) < 0:
        raise AssertionError("a schedule needs an active step, and no count below 0")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first, wait + warmup + active)
        if cycle < 0 or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return _RECORDING[place == wait + warmup + active - 1]

    return action


class profile:
    """Record this thread's ops in a block, or from `start()` to `stop()`.

        with wb.profiler.profile(record_shapes=True) as recorded:
            model(x)
        print(recorded.key_averages().table(sort_by="cpu_time_total", row_limit=10))

    With a `schedule`, call `step()` after each batch. `on_trace_ready` is called with the profile
    at the end of each recording. `with_stack` notes the line that called each op.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[Any], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        if with_flops:
            raise NotImplementedError("with_flops is not supported")
        self.schedule, self.on_trace_ready, self.acc_events = schedule, on_trace_ready, acc_events
        self.step_num = 0
        self._details = record_shapes, profile_memory, with_stack
        self._events, self._step = EventList(), ExitStack()
        self._timeline: _Timeline | None = None

    @property
    def current_action(self) -> ProfilerAction:
        """What the schedule asks of this step."""
        return self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD

    def start(self) -> None:
        """Begin, as entering the block does."""
        if self.current_action not in _RECORDING:
            return
        if self._timeline is None:
            self._timeline = _Timeline(*self._details).__enter__()
        if self.schedule:
            self._step.enter_context(self._timeline.span("ProfilerStep*"))

    def stop(self) -> None:
        """End the recording, if one is going on."""
        self._step.close()
        timeline, self._timeline = self._timeline, None
        if timeline is not None:
            timeline.__exit__(None, None, None)
            self._events = EventList(self._events * self.acc_events + timeline.events)
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def step(self) -> None:
        """Say that the next step of the schedule begins."""
        self._step.close()
        is_last = self.current_action is ProfilerAction.RECORD_AND_SAVE
        self.step_num += 1
        if is_last or self.current_action not in _RECORDING:
            self.stop()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> EventList:
        """Each call in the latest recording that has ended."""
        return self._events

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> EventList:
        """The events added up by name."""
        return self._events.key_averages(group_by_input_shape, group_by_stack_n)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the timeline as JSON for Perfetto or chrome://tracing."""
        self._events.export_chrome_trace(path)


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each recording into a folder, as a Chrome trace."""

    def write(recorded: profile) -> None:
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        name = f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json" + ".gz" * use_gzip
        recorded.export_chrome_trace(Path(dir_name, name))

    return write
