"""Saving a module's tensors in a dict, and loading them: all of them, or none."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.core import mutation
from workbench.core.grad_mode import no_grad
from workbench.core.other_libraries import refuse_foreign
from workbench.kinds.base import CompoundTensor
from workbench.kinds.compressed import CompressedTensor
from workbench.nn.modules.hooks import Hook
from workbench.nn.parameter import Parameter
from workbench.ops.composites import paired
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.nn.modules.module import Module

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict(..., strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        missing, unexpected = self
        return f"_IncompatibleKeys(missing_keys={missing}, unexpected_keys={unexpected})"


class Write(NamedTuple):
    """One entry of a state dict that has passed its checks and waits to be loaded."""

    module: Module
    name: str
    value: Any


def own_state(module: Module) -> Iterator[tuple[str, Tensor]]:
    """The parameters and persistent buffers of `module` itself."""
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


@no_grad()
def check_own_entries(
    module: Module,
    state: Mapping[str, Any],
    prefix: str,
    assign: bool,
    has_extra_state: bool,
    keys: IncompatibleKeys,
    errors: list[str],
) -> list[Write]:
    """Compare the entries for `module` itself with what it holds, and note every difference."""
    writes, expected = [], dict[str, Tensor | None](own_state(module))
    if has_extra_state:
        expected[EXTRA_STATE] = None
    for name, current in expected.items():
        key = prefix + name
        if key not in state:
            keys.missing_keys.append(key)
            continue
        value = state[key]
        if current is not None and isinstance(value, Tensor):
            value = value[0] if current.ndim == 0 and value.shape == (1,) else value
        if current is not None and (problem := _problem(key, value, current, assign)):
            errors.append(problem)
        else:
            writes.append(Write(module, name, value))
    children = {name for name, child in module._modules.items() if child is not None}
    for key in state:
        if key.startswith(prefix):
            first, dot, _ = key.removeprefix(prefix).partition(".")
            if first not in (children if dot else expected):
                keys.unexpected_keys.append(key)
    return writes


def _problem(key: str, value: object, current: Tensor, assign: bool) -> str | None:
    if not isinstance(value, Tensor):
        refuse_foreign(value, f'load_state_dict, entry "{key}"')
        return f'expected a Tensor for "{key}", but the checkpoint holds {type(value).__name__}.'
    try:
        value = value if assign else paired(value, current._spec, f'"{key}" in the checkpoint')
    except RuntimeError as error:
        return str(error)
    if value.shape != current.shape:
        return (
            f"size mismatch for {key}: copying a param with shape {value.shape} from checkpoint, "
            f"the shape in current model is {current.shape}."
        )
    if assign:
        can_learn = value.dtype.is_floating_point or value.dtype.is_complex
        if current.requires_grad and not can_learn:
            return f'"{key}" requires gradients, so it cannot become {value._spec}.'
        return None
    if (value.device.type == "meta") != (current.device.type == "meta"):
        return (
            f'cannot copy {value._spec} into {current._spec} for "{key}": a meta tensor holds no '
            "values. To take over the checkpoint's tensors, pass assign=True."
        )
    if (value.layout, value.is_quantized) != (current.layout, current.is_quantized):
        return f'"{key}" is sparse or quantized in only one of the checkpoint and the model.'
    if isinstance(current, CompoundTensor):
        return None
    try:
        mutation.check_writable(current, "copy_")
    except RuntimeError as error:
        return f'cannot write to "{key}": {error}'
    return None


@no_grad()
def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Check every entry first, and write only if all is well."""
    if not isinstance(state, Mapping):
        refuse_foreign(state, "load_state_dict")
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state).__name__}")
    if strange := [key for key in state if not isinstance(key, str)]:
        raise TypeError(f"the keys of a state_dict must be strings, got {strange[0]!r}")
    metadata = getattr(state, "_metadata", {})
    keys, errors = IncompatibleKeys([], []), list[str]()
    waiting: list[Write] = []
    undo: list[Write] = []
    afterwards: dict[Module, Callable[[], None]] = {}  # What a module does once all is loaded.
    post_hooks: list[tuple[Hook, Module]] = []

    def write_later(writes: list[Write], assign: bool) -> None:
        waiting.extend(writes)

    def write_now(writes: list[Write], assign: bool) -> None:
        undo[:0] = [_current(write, assign) for write in writes]
        write_all(writes, assign)

    try:
        for module, entries, prefix in _modules_with_entries(root, OrderedDict(state), ""):
            # A user's override may read the loaded values as soon as its `super()` call returns.
            is_ours = module._load_from_state_dict.__module__.startswith("workbench.")
            notes = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
            notes |= {"write": write_later if is_ours else write_now, "afterwards": afterwards}
            module._load_from_state_dict(entries, prefix, notes, True, *keys, errors)
            # In front, so that a child's hooks run before its parent's.
            hooks = module._load_state_dict_post_hooks.values()
            post_hooks[:0] = [(hook, module) for hook in hooks]
        if errors or not post_hooks:
            _raise_if_wrong(root, keys, errors, strict)
        # A post-hook sees the loaded values and may still excuse keys, so the verdict has to wait.
        # A compressed sparse tensor may yet refuse new indices.
        may_fail = post_hooks or any(isinstance(x.value, CompressedTensor) for x in waiting)
        (write_now if may_fail else write_all)(waiting, assign)
        for hook, module in post_hooks:
            hook(module, keys)
        _raise_if_wrong(root, keys, errors, strict)
    except BaseException:
        write_all(undo, assign)
        raise
    for action in afterwards.values():
        action()
    return keys


def _modules_with_entries(
    module: Module, entries: dict[str, Any], prefix: str
) -> Iterator[tuple[Module, dict[str, Any], str]]:
    """Parents first, because a parent may edit the entries that its children will get."""
    yield module, entries, prefix
    for name, child in module._modules.items():
        if child is not None:
            inner = f"{prefix}{name}."
            theirs = {key: value for key, value in entries.items() if key.startswith(inner)}
            yield from _modules_with_entries(child, theirs, inner)


def _raise_if_wrong(root: Module, keys: IncompatibleKeys, errors: list[str], strict: bool) -> None:
    lines = [
        f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in found) + "."
        for kind, found in zip(("Missing", "Unexpected"), keys, strict=True)
        if found and strict
    ]
    if lines or errors:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *lines, *errors, "Nothing was loaded."]))


def _current(write: Write, assign: bool) -> Write:
    module = write.module
    if write.name == EXTRA_STATE:
        return write._replace(value=module.get_extra_state())
    tensor = getattr(module, write.name)
    return write._replace(value=tensor if assign else tensor.clone())


def _memory_of(value: object) -> int | None:
    if not isinstance(value, Tensor) or isinstance(value, CompoundTensor):
        return None
    return value._storage.address


def _may_change(value: object, overwritten: set[int | None]) -> bool:
    return isinstance(value, CompoundTensor) or _memory_of(value) in overwritten


@no_grad()
def write_all(writes: list[Write], assign: bool) -> None:
    targets = [getattr(module, name, None) for module, name, _ in writes]
    overwritten = {_memory_of(target) for target in targets} - {None}
    # An entry may be one of the module's own tensors, as when two layers trade weights.
    values = [
        value.clone() if not assign and _may_change(value, overwritten) else value
        for _, _, value in writes
    ]
    for (module, name, _), target, value in zip(writes, targets, values, strict=True):
        if not isinstance(target, Tensor):
            module.set_extra_state(value)
        elif not assign:
            target.copy_(value)
        elif isinstance(target, Parameter):
            parameter = value if isinstance(value, Parameter) else Parameter(value, False)
            setattr(module, name, parameter.requires_grad_(target.requires_grad))
        else:
            setattr(module, name, value)
