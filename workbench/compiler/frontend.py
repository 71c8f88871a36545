"""`wb.compile`, for functions and for modules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from workbench.compiler.function import CompiledFunction, Parameters, Result
from workbench.nn.modules.module import Module

AnyModule = TypeVar("AnyModule", bound=Module)


@overload
def compile(model: AnyModule, **settings: Any) -> AnyModule: ...
@overload
def compile(
    model: Callable[Parameters, Result], **settings: Any
) -> CompiledFunction[Parameters, Result]: ...
@overload
def compile(model: None = None, **settings: Any) -> Callable[[Any], Any]: ...
def compile(  # type: ignore[misc]
    model: Any = None,
    *,
    check: bool = False,
    fullgraph: bool = False,
    disable: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """Run a function or a module as one fused native program. It may be a whole training step.

        @wb.compile
        def step(x, y):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

    It does what the plain function does: the same values up to rounding, the same Python effects
    and the same exceptions. Where a traced call proves that the Python has no effects, later calls
    skip it and run only the kernels. Otherwise it runs each time, and the kernels between reads of
    values, such as `.item()`, are fused. `step.explain()` shows what was made of it.

    A compiled module shares its parameters, its mode and its `state_dict` keys with the original.

    `check=True` never skips the Python. As in PyTorch, `fullgraph=True` raises if a value is read,
    and `disable=True` compiles nothing. `dynamic`, `backend`, `mode` and `options` only ever
    affect speed, and do nothing here.
    """
    if model is None:
        return functools.partial(compile, check=check, fullgraph=fullgraph, disable=disable)
    if not callable(model) or isinstance(model, type):
        raise TypeError(f"wb.compile takes a function or a Module, not {model!r:.60}")
    if disable:
        return model
    if isinstance(model, Module):
        return _compiled_module(model, check, fullgraph)
    return CompiledFunction(model, check, fullgraph)


def _compiled_module(module: Module, check: bool, fullgraph: bool) -> Module:
    """An instance of a subclass whose `forward` is compiled, with the very same attributes."""
    kind: Any = type(module)
    if "forward" in vars(module):
        raise TypeError("this module's forward is an attribute; use wb.compile(module.forward)")
    # A script module makes its `forward` on demand, and its calls do not go through that.
    method = "forward" if callable(kind.forward) else "__call__"

    @functools.wraps(getattr(kind, method))
    def call(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(kind, method)(self, *args, **kwargs)  # A notebook may redefine it.

    def reduce(self: Module, protocol: int) -> Any:
        return functools.partial(compile, check=check, fullgraph=fullgraph), (_sharing(kind, self),)

    forward = CompiledFunction(call, check, fullgraph, kind.__name__)
    members = {
        "__module__": kind.__module__,
        method: forward,
        "__reduce_ex__": reduce,
        "explain": staticmethod(forward.explain),
        "_orig_mod": property(lambda self: _sharing(kind, self)),  # PyTorch's name for it.
    }
    return _sharing(type(kind)(kind.__name__, (kind,), members), module)


def _sharing(kind: type[Module], module: Module) -> Module:
    twin = object.__new__(kind)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
