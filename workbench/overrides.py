"""`__torch_function__`: PyTorch's protocol for changing what functions do, by class or by block."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from workbench import fft, linalg, special
from workbench.core import dispatch, namespaces
from workbench.core.pytree import all_leaves
from workbench.modes import Args, Function, Keywords, Mode, listener
from workbench.nn import functional
from workbench.tensor import Tensor


class TorchFunctionMode(Mode):
    """In a `with` block of this, every public function goes to its `__torch_function__`."""

    def __torch_function__(
        self, func: Any, types: tuple[type, ...], args: Args = (), kwargs: Keywords | None = None
    ) -> Any:
        """Return the call's result, such as `func(*args, **kwargs)`."""
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        types = tuple(map(type, _overriding(all_leaves((args, kwargs)))))
        result = self.__torch_function__(function, types, args, kwargs)
        return function(*args, **kwargs) if result is NotImplemented else result


def _overriding(values: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for each in values:
        if dispatch.has_override(type(each)):
            dispatch.add_in_order(each, found)
    return found


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a function of these arguments should call `handle_torch_function`."""
    return bool(listener("call", TorchFunctionMode) or _overriding(relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function(args)`."""
    return has_torch_function(args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Give a call of your own function to a mode, or to the classes of `relevant_args`."""
    if entry := listener("call", TorchFunctionMode):
        return entry.send("call", public_api, args, kwargs)
    return dispatch.call_overrides(public_api, _overriding(relevant_args), args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Function], Function]:
    """Let a function be overridden by the arguments that `dispatcher` picks from its own."""

    def decorate(body: Any) -> Any:
        @functools.wraps(body)
        def function(*args: Any, **kwargs: Any) -> Any:
            relevant = list(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(function, relevant, *args, **kwargs)
            return body(*args, **kwargs)

        return function

    return decorate


def is_tensor_like(inp: object) -> bool:
    """Whether `inp` is a tensor, or takes part in the protocol."""
    return hasattr(type(inp), "__torch_function__")


def is_tensor_method_or_property(func: Any) -> bool:
    """Whether `func` is a member of `Tensor`. A function such as `add` is its own method."""
    member = vars(Tensor).get(getattr(func, "__name__", ""))
    return member is not None and func in (member, getattr(member, "fget", member))


def get_default_nowrap_functions() -> set[Callable[..., Any]]:
    """The functions whose results keep their own class when a subclass calls them."""
    return {vars(Tensor)["grad"].fget}


def resolve_name(f: Any) -> str | None:
    """The full name of a public function, such as "torch.nn.functional.linear"."""
    name, module = getattr(f, "__name__", ""), getattr(f, "__module__", None) or ""
    if module.partition(".")[0] != "workbench":
        return None
    is_at_top = module == "workbench" or (".ops." in module and ".matrices." not in module)
    for space in () if is_at_top else (functional, linalg, fft, special):
        if getattr(space, name, None) is f:
            return f"{space.__name__.replace('workbench', 'torch')}.{name}"
    return f"torch.{f.__qualname__}"


__all__ = namespaces.defined_in(globals())
