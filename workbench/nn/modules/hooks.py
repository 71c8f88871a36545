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


class HookOptions(NamedTuple):
    with_kwargs: bool = False
    always_call: bool = False


def add_to(
    table: HookTable, hook: Hook, *others: dict[int, Any], prepend: bool = False
) -> RemovableHandle:
    """Enter a hook in `table`. Removing it also removes its entry from the `others`."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, got {type(hook).__name__}")
    handle = RemovableHandle(table, *others)
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not prepend)
    return handle


class HasHooks:
    """The part of `Module` that holds the hooks around a call."""

    def __init__(self) -> None:
        self._forward_pre_hooks: HookTable = OrderedDict()
        self._forward_hooks: HookTable = OrderedDict()
        self._backward_pre_hooks: HookTable = OrderedDict()
        self._backward_hooks: HookTable = OrderedDict()
        # An entry for each hook of any kind, so that one test tells whether there are any.
        self._hook_options: dict[int, HookOptions] = {}

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return other arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return both.
        """
        return self._add_hook(self._forward_pre_hooks, hook, prepend, HookOptions(with_kwargs))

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
        options = HookOptions(with_kwargs, always_call)
        return self._add_hook(self._forward_hooks, hook, prepend, options)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the outputs' gradients are known.

        It may return others in their place.
        """
        return self._add_hook(self._backward_pre_hooks, hook, prepend, HookOptions())

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` when the inputs' gradients are known.

        It may return another `grad_input`.
        """
        return self._add_hook(self._backward_hooks, hook, prepend, HookOptions())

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
        self, table: HookTable, hook: Hook, prepend: bool, options: HookOptions
    ) -> RemovableHandle:
        handle = add_to(table, hook, self._hook_options, prepend=prepend)
        self._hook_options[handle.id] = options
        return handle


# These run for every module, before its own.
global_hooks = HasHooks()


def _hooks_of(module: HasHooks, table: str) -> list[tuple[Hook, HookOptions]]:
    return [
        (hook, owner._hook_options.get(key, HookOptions()))
        for owner in (global_hooks, module)
        for key, hook in getattr(owner, table).items()
    ]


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
