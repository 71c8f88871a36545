"""Keep a few compiled variants of a function, and choose one for each call."""

from __future__ import annotations

import copy
import functools
import inspect
import types
import warnings
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from workbench.core.base import Tensor, make_tensor
from workbench.core.graph import next_order
from workbench.jit.compiler.changes import Unrepeatable, check_for_hidden_inputs, note_changes
from workbench.jit.compiler.checking import compare_traces, fingerprint
from workbench.jit.compiler.guards import SHARED_MEMORY, Miss, family
from workbench.jit.compiler.replay import Replay, Variant, eager_variant
from workbench.jit.compiler.spots import is_dense_tensor
from workbench.jit.compiler.tracing import Obstacle, Trace
from workbench.kernels import recording
from workbench.kernels.storage import Storage
from workbench.modes import listener, on_calls, on_ops

if TYPE_CHECKING:
    from workbench.jit.compiler.explanation import Explanation

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

MOST_VARIANTS = 16
# Tracing costs as much as many calls. A function may be traced this often without earning it,
# and after that once for every so many calls.
FREE_TRACES = 16
CALLS_PER_TRACE = 25
_FIRST_CALL = Miss("it is the first call")


class CompileWarning(UserWarning):
    """A compiled function runs eagerly, or leaves out something that its Python code does."""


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
        self._checks, self._is_strict = check, fullgraph
        self._variants: list[Variant] = []  # The one last used comes first.
        self._latest: Callable[..., Any] = _always(_FIRST_CALL)
        self._calls = self._traces = 0
        self._made = next_order()
        self._history: deque[str] = deque(maxlen=4 * MOST_VARIANTS)
        self._warned: set[str] = set()
        # What earlier misses have taught: the variables whose tensors get replaced, and whether
        # the arguments are ever-changing parts of one tensor.
        self._moving: set[str] = set()
        self._separates = False

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if (on_calls or on_ops) and self._must_be_seen():
            return self.__wrapped__(*args, **kwargs)
        self._calls += 1
        result: Result = self._latest(args, kwargs)
        return self._after_miss(result, args, kwargs) if type(result) is Miss else result

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled function {self._name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> CompiledFunction[Parameters, Result]:
        return type(self)(
            copy.deepcopy(self.__wrapped__, memo), self._checks, self._is_strict, self._name
        )

    def explain(self) -> Explanation:
        """The latest graph before and after fusion, its kernels, and why each compile happened."""
        from workbench.jit.compiler.explanation import Explanation

        return Explanation(self._name, self._variants[:1], list(self._history))

    def _must_be_seen(self) -> bool:
        """Whether a trace, lazy mode or a debugging tool wants this call's ops one by one."""
        if (recorder := recording.current()) is not None:
            # One that a traced function has made is a local variable, and has no state to watch.
            if not isinstance(recorder, Trace) or self._made < recorder.started:
                recorder.watch(self.__wrapped__, self._name)
            return True
        recording.before_access(None)
        return any(map(listener, ("call", "op", "scope", "launch")))

    def _after_miss(self, miss: Any, args: Any, kwargs: Any) -> Any:
        expected = None
        for variant in list(self._variants):
            if (found := variant.check(args, kwargs)) is None:
                self._promote(variant)
                if not (self._checks and variant.executable):
                    return variant.replay(args, kwargs)
                expected = variant
                break
            miss = found if miss is _FIRST_CALL else miss
            if found.is_obsolete:
                self._variants = [each for each in self._variants if each is not variant]
        if expected is None:
            if miss.has_moved:
                self._moving.add(family(miss.label))
            self._separates |= miss.label == SHARED_MEMORY
            if not self._may_trace():
                self._warn(
                    f"it changes so often that new kinds of call run eagerly: {miss.reason()}",
                    "changing",
                )
                return self.__wrapped__(*args, **kwargs)
        return self._trace(miss, expected, args, kwargs)

    def _may_trace(self) -> bool:
        earned = self._calls // CALLS_PER_TRACE
        if self._traces >= FREE_TRACES + earned:
            return False
        self._traces = max(self._traces, earned) + 1
        return True

    def _accept(self, replay: Replay) -> None:
        """A subclass may raise `Obstacle` here."""

    def _trace(self, miss: Miss, expected: Variant | None, args: Any, kwargs: Any) -> Any:
        reason, given = miss.reason(), args
        del miss
        args = tuple(map(_apart, args)) if self._separates else args
        trace = Trace(self.__wrapped__, args, kwargs)
        try:
            return self._compile(trace, reason, expected)
        except BaseException:
            trace.abandon()
            raise
        finally:
            for original, used in zip(given, args, strict=True):
                if original is not used:
                    original._storage.version += used._storage.version

    def _compile(self, trace: Trace, reason: str, expected: Variant | None) -> Any:
        result = trace.run()
        try:
            counters = note_changes(trace)
            if trace.obstacle is not None:
                raise Obstacle(trace.obstacle)
            check_for_hidden_inputs(trace)
            replay = Replay(trace, result, self._moving, self._name)
            self._accept(replay)
        except Unrepeatable as change:
            trace.run_eagerly()
            self._history.append(f"Traced because {reason}; run eagerly because {change}.")
            self._latest = _always(Miss(str(change)))
            if trace.obstacle:
                self._report(trace.obstacle)
            return result
        except Obstacle as obstacle:
            trace.run_eagerly()
            self._history.append(f"Traced because {reason}; runs eagerly because {obstacle}.")
            if str(obstacle) != SHARED_MEMORY:
                if not self._is_strict:
                    self._promote(eager_variant(trace, self._moving))
                self._report(str(obstacle))
            return result
        summary = fingerprint(trace, replay, result) if self._checks else None
        del result
        if expected is not None:
            compare_traces(self._name, expected.fingerprint, summary)
            self._variants.remove(expected)
        else:
            self._history.append(f"Compiled because {reason}.")
        variant, result = replay.finish()
        variant.fingerprint = summary
        self._promote(variant)
        for label in counters:
            self._warn(f"{label} counts only the calls that are traced")
        return result

    def _promote(self, variant: Variant) -> None:
        others = [each for each in self._variants if each is not variant]
        self._variants = [variant, *others[: MOST_VARIANTS - 1]]
        if not self._checks:
            self._latest = variant.replay

    def _report(self, obstacle: str) -> None:
        if self._is_strict:
            raise RuntimeError(
                f"wb.compile({self._name}, fullgraph=True): it ran eagerly, because {obstacle}"
            )
        self._warn(f"it runs eagerly, because {obstacle}")

    def _warn(self, message: str, kind: str | None = None) -> None:
        if (kind or message) not in self._warned:
            self._warned.add(kind or message)
            code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
            file, line = (code.co_filename, code.co_firstlineno) if code else ("<unknown>", 0)
            warnings.warn_explicit(
                f"wb.compile({self._name}): {message}", CompileWarning, file, line
            )


def _always(miss: Miss) -> Callable[..., Miss]:
    return lambda args, kwargs: miss


def _apart(value: Any) -> Any:
    """A tensor over the same memory that a trace takes for a buffer of its own."""
    if not is_dense_tensor(value) or value.requires_grad or type(value) is not Tensor.public_class:
        return value
    storage: Storage = value._storage.with_own_version()
    storage.owner = (value._storage,)
    return make_tensor(storage, value._address, value._spec)
