"""`Module`: the base class of every layer and model."""

from __future__ import annotations

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from workbench.core.constructors import admit_arguments
from workbench.core.grad_mode import no_grad
from workbench.core.graph import RemovableHandle
from workbench.core.other_libraries import refuse_foreign
from workbench.modes import on_calls, send_scope
from workbench.nn.modules import state
from workbench.nn.modules.hooks import (
    HasHooks,
    Hook,
    HookTable,
    add_to,
    call_with_hooks,
    global_hook_ids,
    global_hooks,
)
from workbench.nn.modules.registration import TABLES, HasMembers
from workbench.nn.parameter import Parameter
from workbench.ops.tensors.copies import parse_destination
from workbench.ops.tensors.factories import empty_like
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike, Kind
from workbench.spec.strides import memory_format as MemoryFormat
from workbench.tensor import Tensor

register_module_forward_pre_hook = global_hooks.register_forward_pre_hook
register_module_forward_hook = global_hooks.register_forward_hook
register_module_full_backward_pre_hook = global_hooks.register_full_backward_pre_hook
register_module_full_backward_hook = global_hooks.register_full_backward_hook
_IncompatibleKeys = state.IncompatibleKeys


def _call_with_hooks(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    return call_with_hooks(module, args, kwargs)


class Module(HasMembers, HasHooks):
    """A function with parameters. Assign layers in `__init__`, and use them in `forward`.

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.hidden = nn.Linear(784, 64)
                self.output = nn.Linear(64, 10)

            def forward(self, x):
                return self.output(self.hidden(x).relu())

    A subclass that defines `get_extra_state()` and `set_extra_state(state)` has that state in its
    `state_dict` too.
    """

    _version = 1
    call_super_init = False  # Whether to initialise the base classes that are listed after this.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        admit_arguments(cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"Module.__init__() takes no arguments, got {[*args, *kwargs]}")
        HasMembers.__init__(self)
        HasHooks.__init__(self)
        self.training = True
        self._state_dict_pre_hooks: HookTable = OrderedDict()
        self._state_dict_hooks: HookTable = OrderedDict()
        self._load_state_dict_pre_hooks: HookTable = OrderedDict()
        self._load_state_dict_post_hooks: HookTable = OrderedDict()
        if self.call_super_init:
            super(HasHooks, self).__init__(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._restore_tables()

    def _restore_tables(self) -> None:
        super()._restore_tables()
        self._restore_hook_options()

    if TYPE_CHECKING:
        forward: Callable[..., Any]  # Each subclass has a signature of its own.
    else:

        def forward(self, *args, **kwargs):
            """What the module computes. Call the module itself, so that its hooks run too."""
            raise NotImplementedError(
                f'Module [{type(self).__name__}] is missing the required "forward" function'
            )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        own = self.__dict__
        try:
            if on_calls:
                return send_scope(Module.__call__, _call_with_hooks, (self, *args), kwargs)
            # `has_hooks`, written out because every call of every layer pays for it.
            if (
                global_hook_ids
                or own["_forward_hooks"]
                or own["_forward_pre_hooks"]
                or own["_backward_hooks"]
                or own["_backward_pre_hooks"]
            ):
                return call_with_hooks(self, args, kwargs)
            return self.forward(*args, **kwargs)
        except Exception as error:
            from workbench.nn.teaching.errors import explain

            __tracebackhide__ = True  # IPython then leaves this frame out.
            if "_forward_hooks" not in own:
                name = type(self).__name__
                raise AttributeError(f"start {name}.__init__ with super().__init__()") from None
            explain(error, self, args, kwargs)
            raise

    def compile(self, **settings: Any) -> None:
        """Compile this module's `forward` in place. The settings are those of `wb.compile`."""
        from workbench.compiler.frontend import compile

        self.forward = compile(self.forward, **settings)

    # Walking the tree.

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct children with their names, each child once."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """The direct children."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all beneath it, with dotted names such as `"encoder.0"`."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and all beneath it."""
        return (module for _, module in self.named_modules())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, tensor in get_members_fn(owner):
                if tensor is not None and id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Every parameter with its dotted name. A tied weight comes once."""
        return self._named_members(
            lambda each: each._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Every parameter: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Every buffer with its dotted name."""
        return self._named_members(
            lambda each: each._buffers.items(), prefix, recurse, remove_duplicate
        )

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Every buffer."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module with the dotted name `target`."""
        module = self
        for name in target.split(".") if target else ():
            module = module._member("module", name)
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at the dotted name `target`. If `strict`, it must replace another."""
        refuse_foreign(module, "set_submodule")
        if not target or not isinstance(module, Module):
            raise ValueError(f"expected a name and a Module, got {target!r} and {type(module)}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent._member("module", name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with the dotted name `target`."""
        path, _, name = target.rpartition(".")
        parameter: Parameter = self.get_submodule(path)._member("parameter", name)
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with the dotted name `target`."""
        path, _, name = target.rpartition(".")
        buffer: Tensor = self.get_submodule(path)._member("buffer", name)
        return buffer

    def _member(self, kind: str, name: str) -> Any:
        members = getattr(self, TABLES[kind])
        if name in members and (members[name] is not None or kind == "buffer"):
            return members[name]
        # A wrapper may pass on the members of the module that it wraps.
        found = getattr(self, name, None)
        if kind != "buffer" and isinstance(found, Module if kind == "module" else Parameter):
            return found
        raise AttributeError(f"{self._get_name()} has no {kind} `{name}`, only {list(members)}")

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first: a way to initialise weights."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training.

    def train(self, mode: bool = True) -> Self:
        """Put every module in training mode, which matters to dropout and batch norm."""
        if not isinstance(mode, bool):
            raise ValueError(f"training mode is expected to be boolean, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Put every module in evaluation mode. Ops are still recorded; `no_grad` stops that."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget every parameter's gradient, or fill it with zeros."""
        for parameter in self.parameters():
            grad = None if set_to_none else parameter.grad
            parameter.grad = None if grad is None else grad.detach().zero_()

    # Dtypes and devices.

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert every tensor. Parameters stay the same objects, so an optimizer keeps working."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for parameter in self._parameters.values():
            if parameter is None:
                continue
            with no_grad():
                grad, converted = parameter.grad, fn(parameter)
                if converted is not parameter:
                    parameter.grad = None
                    parameter.data = converted
                    parameter.grad = None if grad is None else fn(grad)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(
        self,
        *args: Any,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> Self:
        """Move the module to a device or dtype, in place. Integer tensors keep their dtype."""
        place, type, _ = parse_destination(*args, device=device, dtype=dtype)
        if type is not None and type.kind < Kind.FLOAT:
            raise TypeError(f"Module.to only accepts floating point or complex dtypes, got {type}")

        def convert(tensor: Tensor) -> Tensor:
            tensor = tensor.to(
                device=place, dtype=type if tensor.dtype.kind >= Kind.FLOAT else None
            )
            if memory_format is not None and tensor.ndim in (4, 5):
                return tensor.to(memory_format=memory_format)
            return tensor

        return self._apply(convert)

    def to_empty(self, *, device: DeviceLike | None, recurse: bool = True) -> Self:
        """Give every tensor fresh, uninitialised memory on `device`: the way off `meta`."""
        return self._apply(lambda tensor: empty_like(tensor, device=device), recurse)

    def share_memory(self) -> Self:
        """Call `share_memory_` on every parameter and buffer."""
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.share_memory_()
        return self

    def cpu(self) -> Self:
        """Move the module to the host's memory."""
        return self._apply(Tensor.cpu)

    def cuda(self, device: DeviceLike | None = None) -> Self:
        """Move the module to a GPU."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def type(self, dst_type: DTypeLike) -> Self:
        """Convert every tensor, even the integer ones."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def _floats_to(self, dtype: DTypeLike) -> Self:
        return self._apply(lambda x: x.to(dtype=dtype) if x.dtype.is_floating_point else x)

    def float(self) -> Self:
        """Convert the floating-point tensors to float32."""
        return self._floats_to(dtypes.float32)

    def double(self) -> Self:
        """Convert the floating-point tensors to float64."""
        return self._floats_to(dtypes.float64)

    def half(self) -> Self:
        """Convert the floating-point tensors to float16."""
        return self._floats_to(dtypes.float16)

    def bfloat16(self) -> Self:
        """Convert the floating-point tensors to bfloat16."""
        return self._floats_to(dtypes.bfloat16)

    # Checkpoints.

    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted name. They share the module's memory."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        notes = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = notes
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(
                    destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
                )
        for hook in self._state_dict_hooks.values():
            if (replacement := hook(self, destination, prefix, notes)) is not None:
                destination = replacement
        return destination

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in state.own_state(self):
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + state.EXTRA_STATE] = self.get_extra_state()

    def get_extra_state(self) -> Any:
        """Override this to put any object in the `state_dict`."""
        raise RuntimeError(f"{self._get_name()} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Override this to take back what `get_extra_state` gave."""
        raise RuntimeError(f"{self._get_name()} does not define set_extra_state")

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> state.IncompatibleKeys:
        """Copy a `state_dict` into the module, or with `assign` take over its tensors.

        If anything does not fit, the error lists every mismatch and the module is unchanged.
        Unless `strict`, missing and unexpected keys are returned and are no error.
        """
        return state.load(self, state_dict, strict, assign)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries. A subclass may edit them first."""
        lists = missing_keys, unexpected_keys, error_msgs
        for hook in self._load_state_dict_pre_hooks.values():
            hook(self, state_dict, prefix, local_metadata, strict, *lists)
        assign = local_metadata.get("assign_to_params_buffers", False)
        keys = _IncompatibleKeys(*lists[:2]) if strict else _IncompatibleKeys([], [])
        has_extra = type(self).set_extra_state is not Module.set_extra_state
        writes = state.check_own_entries(
            self, state_dict, prefix, assign, has_extra, keys, error_msgs
        )
        # `load_state_dict` passes a function that puts off writing until all entries are checked.
        local_metadata.get("write", state.write_all)(writes, assign)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict`."""
        return add_to(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict."""
        return self._register_state_dict_hook(partial(_call_for_effect, hook))

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        """The same, but the hook may return another dict."""
        return add_to(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata, strict, missing_keys,
        unexpected_keys, error_msgs)` before loading. It may edit the dict.
        """
        return add_to(self._load_state_dict_pre_hooks, hook)

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> RemovableHandle:
        """The same, but the hook's first argument is `state_dict` unless `with_module`."""
        hook = hook if with_module else partial(_call_without_module, hook)
        return self.register_load_state_dict_pre_hook(hook)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may edit both lists."""
        return add_to(self._load_state_dict_post_hooks, hook)

    # Printing.

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def _settings(self, *names: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), self._child_lines()
        if len(settings) <= 1 and not children:
            return f"{self._get_name()}({''.join(settings)})"
        body = textwrap.indent("\n".join(settings + children), "  ")
        return f"{self._get_name()}(\n{body}\n)"

    def _repr_html_(self) -> str | None:
        from workbench.nn.modules.picture import tree_html

        # A class that writes its own text has chosen how it wants to be seen.
        return tree_html(self) if type(self).__repr__ is Module.__repr__ else None


def _call_for_effect(hook: Hook, *args: Any) -> None:
    if hook(*args) is not None:
        raise RuntimeError("a state_dict post-hook must change the dict and return None")


def _call_without_module(hook: Hook, module: Module, *args: Any) -> None:
    hook(*args)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
