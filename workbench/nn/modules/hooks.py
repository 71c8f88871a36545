"""Calling a module that has hooks: functions that watch or change what goes in and comes out."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from workbench.core.grad_mode import is_grad_enabled
from workbench.core.graph import Derivative, Gradients, RemovableHandle
from workbench.core.views import recording_edges
from workbench.tensor import Tensor

Hook: TypeAlias = Callable[..., Any]
HookTable: TypeAlias = "OrderedDict[int, Hook]"

CALL_TABLES = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
_OPTION_TABLES = (
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)


class HookOptions(NamedTuple):
    with_kwargs: bool = False
    always_call: bool = False


def add_to(
    table: HookTable, hook: Hook, *others: dict[int, Any], prepend: bool = False
) -> RemovableHandle:
    """Enter a hook in `table` and its id in the `others`, until the handle removes both."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, got {type(hook).__name__}")
    handle = RemovableHandle(table, *others)
    table[handle.id] = hook
    if prepend:
        table.move_to_end(handle.id, last=False)
    for other in others:
        other[handle.id] = True
    return handle


class HasHooks:
    """The part of `Module` that holds the hooks around a call."""

    _forward_pre_hooks: HookTable
    _forward_hooks: HookTable
    _backward_pre_hooks: HookTable
    _backward_hooks: HookTable
    # The ids of the hooks that were registered with each option.
    _forward_pre_hooks_with_kwargs: dict[int, bool]
    _forward_hooks_with_kwargs: dict[int, bool]
    _forward_hooks_always_called: dict[int, bool]
    _is_full_backward_hook: bool | None = None  # For libraries to read. All are full hooks here.

    def __init__(self) -> None:
        vars(self).update({name: OrderedDict() for name in (*CALL_TABLES, *_OPTION_TABLES)})

    def _restore_hook_options(self) -> None:
        """Pickles from version 0.1 hold the options of all hooks in one dict."""
        for name in _OPTION_TABLES:
            vars(self).setdefault(name, OrderedDict())
        for key, options in vars(self).pop("_hook_options", {}).items():
            table = "_forward_hooks" if key in self._forward_hooks else "_forward_pre_hooks"
            if options.with_kwargs:
                vars(self)[f"{table}_with_kwargs"][key] = True
            if options.always_call:
                self._forward_hooks_always_called[key] = True

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return other arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return both.
        """
        options = [self._forward_pre_hooks_with_kwargs] if with_kwargs else []
        return self._add_hook(self._forward_pre_hooks, hook, prepend, *options)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. It may return another output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs
        even if `forward` raises.
        """
        options = [self._forward_hooks_with_kwargs] if with_kwargs else []
        options += [self._forward_hooks_always_called] if always_call else []
        return self._add_hook(self._forward_hooks, hook, prepend, *options)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the outputs' gradients are known.

        It may return others in their place.
        """
        return self._add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` when the inputs' gradients are known.

        It may return another `grad_input`.
        """
        return self._add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Deprecated. It acts as `register_full_backward_hook`."""
        warnings.warn(
            "register_backward_hook acts as register_full_backward_hook: grad_input holds the "
            "gradients of the module's inputs, not those of its last op",
            FutureWarning,
            stacklevel=2,
        )
        return self.register_full_backward_hook(hook)

    def _add_hook(
        self, table: HookTable, hook: Hook, prepend: bool, *options: dict[int, bool]
    ) -> RemovableHandle:
        return add_to(table, hook, *options, prepend=prepend)


class _GlobalHooks(HasHooks):
    """The hooks that run for every module, before its own."""

    def _add_hook(
        self, table: HookTable, hook: Hook, prepend: bool, *options: dict[int, bool]
    ) -> RemovableHandle:
        return add_to(table, hook, global_hook_ids, *options, prepend=prepend)


global_hooks = _GlobalHooks()
global_hook_ids: dict[int, bool] = {}  # Of all four kinds, so that one test tells if there are any.


def hook_tables(module: HasHooks) -> list[HookTable]:
    """A module's own hooks around a call: before and after, forward and backward."""
    return [getattr(module, name) for name in CALL_TABLES]


def has_hooks(module: HasHooks) -> bool:
    """Whether calling the module runs any hook."""
    return bool(global_hook_ids) or any(hook_tables(module))


def _hooks_of(module: HasHooks, table: str) -> list[tuple[Hook, HookOptions]]:
    return [
        (hook, _options(owner, key))
        for owner in (global_hooks, module)
        for key, hook in getattr(owner, table).items()
    ]


def _options(owner: HasHooks, key: int) -> HookOptions:
    return HookOptions(
        key in owner._forward_pre_hooks_with_kwargs or key in owner._forward_hooks_with_kwargs,
        key in owner._forward_hooks_always_called,
    )


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`module.forward(*args, **kwargs)`, with all its hooks."""
    output = None
    waiting: list[tuple[Hook, HookOptions]] | None = None

    def call_forward_hook(hook: Hook, options: HookOptions) -> Any:
        return hook(module, args, *([kwargs] if options.with_kwargs else []), output)

    try:
        for hook, options in _hooks_of(module, "_forward_pre_hooks"):
            args, kwargs = _call_pre_hook(hook, options, module, args, kwargs)
        backward = _BackwardHooks(module)
        args = backward.watch_inputs(args)
        output = module.forward(*args, **kwargs)
        waiting = _hooks_of(module, "_forward_hooks")
        while waiting:
            replacement = call_forward_hook(*waiting.pop(0))
            output = output if replacement is None else replacement
    except Exception:
        for hook, options in _hooks_of(module, "_forward_hooks") if waiting is None else waiting:
            if options.always_call:
                try:
                    call_forward_hook(hook, options)
                except Exception as error:
                    warnings.warn(f"an always_call hook failed too: {error!r}", stacklevel=3)
        raise
    return backward.watch_outputs(output)


def _call_pre_hook(
    hook: Hook, options: HookOptions, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook(module, args, kwargs) if options.with_kwargs else hook(module, args)
    if result is None:
        return args, kwargs
    if not options.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(
            f"a forward pre-hook with kwargs must return None or (args, kwargs), got {result!r}"
        )
    return result


class _BackwardHooks:
    """Puts a node before and after one call of a module, to see the gradients that pass."""

    def __init__(self, module: HasHooks) -> None:
        self.module = module
        self.pre_hooks = [hook for hook, _ in _hooks_of(module, "_backward_pre_hooks")]
        self.hooks = [hook for hook, _ in _hooks_of(module, "_backward_hooks")]
        self.is_active = bool(self.pre_hooks or self.hooks) and is_grad_enabled()
        self.copies: list[tuple[Tensor, Tensor, int]] = []
        self.grad_output: Gradients | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not (self.is_active and self.hooks):
            return args
        watched = _through_node(args, self.at_inputs)
        pairs = zip(args, watched, strict=True)
        self.copies = [(old, new, new._storage.version) for old, new in pairs if new is not old]
        self.inputs, self.inputs_are_watched = len(args), bool(self.copies)
        return watched

    def watch_outputs(self, output: Any) -> Any:
        if not self.is_active:
            return output
        while self.copies:  # An in-place layer has written to a copy of its input.
            original, copy, version = self.copies.pop()
            if copy._storage.version != version:
                original.copy_(copy)
        if isinstance(output, Tensor):
            return _through_node((output,), self.at_outputs)[0]
        if not isinstance(output, tuple):
            warnings.warn(
                f"backward hooks need a tensor or a tuple as output, got {type(output).__name__}",
                stacklevel=4,
            )
            return output
        return getattr(type(output), "_make", tuple)(_through_node(output, self.at_outputs))

    def at_outputs(self, grads: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grads = _replaced(grads, hook(self.module, grads))
        self.grad_output = grads
        if self.hooks and not self.inputs_are_watched:
            self.at_inputs((None,) * self.inputs)
        return grads

    def at_inputs(self, grads: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        for hook in self.hooks if grad_output is not None else ():
            grads = _replaced(grads, hook(self.module, grads, grad_output))
        return grads


def _replaced(grads: Gradients, result: Any) -> Gradients:
    if result is None:
        return grads
    if not isinstance(result, tuple | list) or len(result) != len(grads):
        raise RuntimeError(f"a backward hook must return None or a tuple of {len(grads)} gradients")
    for old, new in zip(grads, result, strict=True):
        if new is not None and not isinstance(new, Tensor):
            raise TypeError(f"a gradient must be a Tensor or None, not {type(new).__name__}")
        if new is not None and old is not None and new.shape != old.shape:
            raise RuntimeError(f"a hook has changed a gradient from {old._spec} to {new._spec}")
    return tuple(result)


def _through_node(
    values: Sequence[Any], function: Callable[[Gradients], Gradients]
) -> tuple[Any, ...]:
    """The same values, whose gradients will all pass through `function` together."""
    edges = recording_edges(values)
    if edges is None:
        return tuple(values)
    count = len(values)

    def backward(grads: dict[int, Tensor]) -> Gradients:
        results = function(tuple(grads.get(index) for index in range(count)))
        return [
            each.rename(None) if each is not None and each.has_names() else each for each in results
        ]

    node = Derivative("BackwardHookFunctionBackward", edges, None, backward)
    node.runs_user_code = True
    results = list(values)
    for index, edge in enumerate(edges):
        if edge is not None:
            # A copy, because a write to a view would lead the graph around this node.
            copy = results[index] = values[index].detach().clone()
            copy._node = node.output_node(index, copy._spec)
    return tuple(results)
