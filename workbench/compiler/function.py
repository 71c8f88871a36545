"""For each call of a compiled function, choose: skip its Python, defer its kernels, or neither."""

from __future__ import annotations

import copy
import functools
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from workbench.compiler.control import call_as
from workbench.compiler.deferral import CHECK, GREW_LONG, HELD_MUCH, DeferredCall
from workbench.compiler.kinds import Kind, Kinds, bytes_in
from workbench.compiler.replay.gradient import HIGHER_ORDER
from workbench.compiler.replay.guards import SHARED_MEMORY, Miss, family
from workbench.compiler.replay.trace import Obstacle, Trace
from workbench.compiler.replay.variant import Variant
from workbench.compiler.report import Report
from workbench.compiler.splitting import Split, split
from workbench.compiler.stretches import Runner
from workbench.compiler.tape import Cut
from workbench.core.base import Tensor, make_tensor
from workbench.core.settings import Setting
from workbench.kernels import recording
from workbench.kernels.storage import Storage
from workbench.modes import listening, on_calls, on_ops

if TYPE_CHECKING:
    from workbench.compiler.explanation import Explanation

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Tracing costs as much as many calls. This many traces are free; after them a kind of call is
# traced at its 4th, 16th, 64th... miss.
FREE_TRACES = 16
# A kind of call whose state is still settling gets this many tries before that schedule.
FREE_FAILURES = 3
MOST_REASONS = 64
# Putting a kernel off takes about as long as moving this much memory.
BYTES_PER_LAUNCH = 128 << 10
# And fusing it with its neighbours, and binding it to new sizes, as long as moving this much.
BYTES_PER_FUSION = 4 << 20
_FIRST_CALL = Miss("it is the first call")


class CompiledFunction(Generic[Parameters, Result]):
    """What `wb.compile` makes of a function. `__wrapped__` is the function itself."""

    __wrapped__: Callable[Parameters, Result]

    def __init__(
        self,
        function: Callable[Parameters, Result],
        check: bool = False,
        fullgraph: bool = False,
        name: str = "",
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._name: str = name or getattr(function, "__name__", type(function).__name__)
        self._never_skips, self._refuses_cuts = check, fullgraph
        self._may_split = not fullgraph
        self._forget()
        _functions.add(self)

    def _forget(self) -> None:
        self._kinds = Kinds()
        self._variant: Variant | None = None
        self._latest: Callable[..., Any] = _no_variant
        self._runner = Runner(self._name, is_thrifty=True)
        self._report: Report | None = None
        self._split: tuple[Split, CompiledFunction[..., Any], CompiledFunction[..., Any]] | None
        self._split = None
        self._traces = 0
        # The traffic that fusion last saved, for each launch and each byte of the arguments.
        self._saving = 0.0
        self._reasons: deque[str] = deque(maxlen=MOST_REASONS)
        self._moving: set[str] = set()  # The variables whose tensors have been replaced.

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        if (on_calls or on_ops) and _is_watched():
            return call_as(True, self.__wrapped__, args, kwargs)
        result = self._latest(args, kwargs)
        return self._after_miss(result, args, kwargs) if type(result) is Miss else result

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled function {self._name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> CompiledFunction[Parameters, Result]:
        function = copy.deepcopy(self.__wrapped__, memo)
        return type(self)(function, self._never_skips, self._refuses_cuts, self._name)

    def explain(self) -> Explanation:
        """What became of the latest call: its kernels, its cuts, and whether its Python ran."""
        from workbench.compiler.explanation import Explanation

        report, reasons = self._report, list(self._reasons)
        if self._split and report and (first := self._split[1]._report) and not first.obstacle:
            report = report.after_skipping(first, self._split[2]._report, self._split[0].line)
            reasons += self._split[1]._reasons
        return Explanation(self._name, report, reasons)

    def _after_miss(self, miss: Miss, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        kind = self._kinds.of(args, kwargs, miss)
        separates = False  # Whether the arguments are ever-changing parts of one tensor.
        for variant in list(kind.variants):
            if type(found := variant.replay(args, kwargs)) is not Miss:
                self._promote(kind, variant)
                return found
            if found.label == HIGHER_ORDER:
                kind.python.obstacle = Obstacle(HIGHER_ORDER)
                return self._run_python(kind, args, kwargs)
            miss = found if miss is _FIRST_CALL else miss
            separates |= found.label == SHARED_MEMORY and variant.allows_twins
            if found.is_obsolete:
                kind.variants = [each for each in kind.variants if each is not variant]
        if miss.has_moved:
            self._moving.add(family(miss.label))
        kind.misses += 1
        is_free = self._traces < FREE_TRACES and kind.python.failures < FREE_FAILURES
        is_due = is_free or (kind.misses > 1 and _is_power_of_four(kind.misses))
        if not (is_due and self._kinds.make_room(kind)):
            return self._run_python(kind, args, kwargs)
        self._traces += is_free
        kind.python.is_worth_deferring = True  # Until a call shows otherwise.
        if self._never_skips or sys.gettrace():
            kind.python.failures += 1
            why = "check=True" if self._never_skips else "a debugger is following it"
            kind.python.obstacle = Obstacle(why)
            return self._run_python(kind, args, kwargs)
        reason = miss.reason() if miss is not _FIRST_CALL or not self._report else _NO_VARIANT
        del miss  # It may hold an argument's tensor.
        return self._trace(kind, reason, args, kwargs, separates)

    def _promote(self, kind: Kind, variant: Variant) -> None:
        kind.put_first(variant)
        self._variant, self._latest, self._report = variant, variant.replay, variant.report

    def _run_python(self, kind: Kind, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        # So large a call is fused at first sight, even if its shapes never come back.
        is_large = self._saving * (size := bytes_in(args, kwargs)) > BYTES_PER_FUSION
        if not (kind.python.is_worth_deferring or is_large or self._refuses_cuts):
            return call_as(True, self.__wrapped__, args, kwargs)
        call = DeferredCall(self._runner, is_large)
        with recording.recording_with(call):
            try:
                result = call_as(True, self.__wrapped__, args, kwargs)
            except BaseException:
                call.run_rest()  # The plain function would have got this far.
                raise
            call.finish("the call ended")
        kind.python.is_worth_deferring = call.bytes_saved / (call.launches + 1) > BYTES_PER_LAUNCH
        if call.executables:
            self._saving = call.bytes_saved / (call.launches + 1) / size
        obstacle = str(kind.python.obstacle or "it changes too often")
        self._latest = functools.partial(_resumed, weakref.proxy(self), self._variant)
        self._report = Report(list(call.executables), list(call.cuts), obstacle)
        self._report.is_worthwhile = kind.python.is_worth_deferring or self._refuses_cuts
        self._check_cuts(self._report.cuts)
        return result

    def _check_cuts(self, cuts: list[Cut]) -> None:
        for cut in cuts if self._refuses_cuts else ():
            if cut.cause not in (CHECK, GREW_LONG, HELD_MUCH):
                raise RuntimeError(f"wb.compile({self._name}, fullgraph=True): {cut}")

    def _trace(self, kind: Kind, reason: str, args: Any, kwargs: Any, separates: bool) -> Any:
        __tracebackhide__ = True
        twins = {id(x): _apart(x) for x in args} if separates else {}
        used = tuple([twins.get(id(x), x) for x in args])
        trace = self._new_trace(used, kwargs)
        kind.python.failures += 1
        try:
            result = trace.run()
            self._conclude(kind, reason, trace, result)
            return result
        finally:
            trace.close()
            for original, twin in zip(args, used, strict=True):
                if original is not twin:
                    original._storage.version += twin._storage.version

    def _conclude(self, kind: Kind, reason: str, trace: Trace, result: Any) -> None:
        try:
            variant = Variant(trace, result, self._moving, self._name)
        except Obstacle as obstacle:
            is_same = (
                kind.python.obstacle is not None and kind.python.obstacle.line == obstacle.line
            )
            kind.python.obstacle = Obstacle(str(obstacle), obstacle.line)  # Without its traceback.
            self._reasons.append(f"Traced because {reason}; its Python runs because {obstacle}.")
            self._variant, self._latest = None, _no_variant
            self._report = Report(trace.stretches(self._name), list(trace.cuts), str(obstacle))
            self._check_cuts(self._report.cuts)
            if is_same or not obstacle.is_change:  # A change may be a first call's setting up.
                kind.python.failures = FREE_FAILURES
                self._try_splitting(trace, obstacle.line)
        else:
            kind.python.failures, kind.python.obstacle = 0, None
            self._reasons.append(f"Compiled because {reason}.")
            size = bytes_in(trace.args, trace.kwargs)
            self._saving = variant.executable.bytes_saved / (trace.launches + 1) / size
            self._promote(kind, variant)

    def _new_trace(self, args: Any, kwargs: Any) -> Trace:
        return Trace(self.__wrapped__, args, kwargs)

    def _try_splitting(self, trace: Trace, line: int | None) -> None:
        """Worth it if most kernels come before the statement that needs Python."""
        parts = split(self.__wrapped__, line) if self._may_split and line else None
        if parts is None or 2 * trace.launches_before(parts.line) <= trace.launches:
            return
        head: Any = CompiledFunction(parts.head, name=self._name)
        tail: Any = CompiledFunction(parts.tail, check=True, name=self._name)
        head._may_split = False

        def run(args: Any, kwargs: Any) -> Any:
            __tracebackhide__ = True
            if parts.is_outdated():
                self._forget()
                return Miss("its code was replaced")
            return tail(**head(*args, **kwargs))

        self._split, self._latest = (parts, head, tail), run


_NO_VARIANT = "no variant fits the call"
_functions: weakref.WeakSet[CompiledFunction[..., Any]] = weakref.WeakSet()


def _no_variant(args: Any, kwargs: Any) -> Miss:
    return _FIRST_CALL


def _resumed(function: Any, variant: Variant | None, args: Any, kwargs: Any) -> Any:
    """The latest variant, after a call that left another report."""
    __tracebackhide__ = True
    result = _FIRST_CALL if variant is None else variant.replay(args, kwargs)
    if variant is not None and type(result) is not Miss:
        function._latest, function._report = variant.replay, variant.report
    return result


def reset() -> None:
    """Make every compiled function forget what it has compiled."""
    for function in list(_functions):
        function._forget()


def _is_watched() -> bool:
    """Whether some mode, such as lazy mode or an outer compiled call, wants the ops one by one."""
    for hook in ("call", "op", "scope", "launch", "allocated"):
        if not all(isinstance(mode, Setting) for mode in listening(hook)):  # Those are guarded.
            return True
    recording.before_access(None)
    return False


def _is_power_of_four(number: int) -> bool:
    return number.bit_count() == 1 and number.bit_length() % 2 == 1


def _apart(value: Any) -> Any:
    """A tensor over the same memory that a trace takes for a buffer of its own."""
    if type(value) is not Tensor.public_class or value.requires_grad or vars(value):
        return value
    storage: Storage = value._storage.with_own_version()
    storage.owner = (value._storage,)
    return make_tensor(storage, value._address, value._spec)
