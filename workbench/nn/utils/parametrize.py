"""Make a layer's parameter or buffer a function of other tensors, computed whenever it is read."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from workbench.core import mutation
from workbench.core.grad_mode import no_grad
from workbench.core.other_libraries import refuse_foreign
from workbench.kernels import recording
from workbench.nn.modules.container import ModuleDict, ModuleList
from workbench.nn.modules.module import Module
from workbench.nn.parameter import Parameter
from workbench.tensor import Tensor

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

Layer = TypeVar("Layer", bound=Module)


class _Thread(threading.local):
    cache: dict[Module, Tensor] | None = None


_thread = _Thread()


@contextmanager
def cached() -> Iterator[None]:
    """In this block each parametrized tensor is computed once, as a recurrent network wants."""
    outer = _thread.cache
    try:
        _thread.cache = {} if outer is None else outer
        yield
    finally:
        _thread.cache = outer


class ParametrizationList(ModuleList):
    """One tensor's parametrizations in order, and their input: `original`, or `original0`, ..."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList requires one or more modules.")
        super().__init__(modules)
        self.unsafe, like = unsafe, original.detach()
        with no_grad():
            parts: Any = original
            for module in reversed(modules):
                parts = _inverse_if_any(module, parts)
        self.is_tensor = isinstance(parts, Tensor)
        parts = _as_tensors(parts)
        self.ntensors = len(parts)
        if self.is_tensor:
            _expect_like(parts[0], like, "right_inverse", checks_shape=False)
            _overwrite(original, parts[0])  # The same object, which an optimizer may hold.
            parts = [original]
        elif isinstance(original, Parameter):
            parts = [Parameter(each.detach(), original.requires_grad) for each in parts]
        for name, part in zip(self._names(), parts, strict=True):
            _register(self, name, part)
        if not unsafe:
            _expect_like(self(), like, "a parametrization")

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the result is `value`."""
        parts: Any = value
        with no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    name = type(module).__name__
                    raise RuntimeError(f"parametrization {name} does not implement right_inverse.")
                parts = module.right_inverse(parts)
        parts = _as_tensors(parts)
        if len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must give {self.ntensors} tensors, not {len(parts)}")
        originals = [getattr(self, name) for name in self._names()]
        for original, part in zip(originals, parts, strict=True):
            _expect_like(part, original, "right_inverse", checks_shape=False)
        for original, part in zip(originals, parts, strict=True):
            _overwrite(original, part)

    def forward(self) -> Any:
        """The parametrized tensor."""
        values = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        return values[0]


def _inverse_if_any(module: Any, value: Any) -> Any:
    try:
        return module.right_inverse(value) if hasattr(module, "right_inverse") else value
    except NotImplementedError:
        return value


def _as_tensors(parts: Any) -> list[Tensor]:
    listed = list(parts) if isinstance(parts, Sequence) else [parts]
    if not all(isinstance(each, Tensor) for each in listed):
        raise ValueError(f"right_inverse must return a tensor or several, got {parts!r}")
    return listed


def _expect_like(value: Any, like: Tensor, source: str, checks_shape: bool = True) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"{source} must return a tensor, not {type(value).__name__}")
    if value.dtype is not like.dtype or (checks_shape and value.shape != like.shape):
        advice = ". Pass unsafe=True if that is meant" * checks_shape
        raise ValueError(f"{source} may not change {like._spec} into {value._spec}{advice}")


def _overwrite(tensor: Tensor, value: Tensor) -> None:
    if value is not tensor:
        mutation.set_data(tensor, value.detach().clone())


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _chains(module: Any) -> Any:
    return module.parametrizations


def _computed(name: str) -> property:
    def read(module: Module) -> Any:
        source, cache = _chains(module)[name], _thread.cache
        if cache is None:
            if recorder := recording.current():
                recorder.require(lambda: _thread.cache is None, "parametrizations are now cached")
            return source()
        recording.before_access(None, is_write=True)  # A replay would not look in the cache.
        if source not in cache:
            cache[source] = source()
        return cache[source]

    return property(read, lambda module, value: _chains(module)[name].right_inverse(value))


def _subclass(base: type) -> type:
    """A property must be in a class, so each parametrized layer gets a class of its own."""

    def deep_copy(module: Module, memo: dict[int, Any]) -> Module:
        kind = _subclass(base)
        for name in _chains(module):
            setattr(kind, name, _computed(name))
        twin: Module = object.__new__(kind)
        memo[id(module)] = twin
        vars(twin).update(copy.deepcopy(vars(module), memo))
        return twin

    def refuse(module: Module, protocol: int) -> NoReturn:
        raise RuntimeError("a parametrized module can be saved only through its state_dict()")

    members = {"__deepcopy__": deep_copy, "__reduce_ex__": refuse}
    return type(f"Parametrized{base.__name__}", (base,), members)


def register_parametrization(
    module: Layer, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Layer:
    """From now on `module.<tensor_name>` is `parametrization` of what it was.

    If that has a method `right_inverse`, the tensor keeps its value and can be assigned to. Unless
    `unsafe`, the result must have the tensor's shape and dtype.
    """
    refuse_foreign(module, "register_parametrization")
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            result = parametrization(value)
            _expect_like(result, value, "a parametrization")
            _expect_like(_inverse_if_any(parametrization, result), value, "right_inverse")
        _chains(module)[tensor_name].append(parametrization)
        _chains(module)[tensor_name].unsafe |= unsafe
        return module
    original = (module._parameters | module._buffers).get(tensor_name)
    if original is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    chain = ParametrizationList([parametrization], original, unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.__class__ = _subclass(type(module))
        module.parametrizations = ModuleDict()
    _chains(module)[tensor_name] = chain
    setattr(type(module), tensor_name, _computed(tensor_name))
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module has a parametrization, or any of them."""
    chains = getattr(module, "parametrizations", None)
    if not isinstance(chains, ModuleDict):
        return False
    return len(chains) > 0 if tensor_name is None else tensor_name in chains


def remove_parametrizations(
    module: Layer, tensor_name: str, leave_parametrized: bool = True
) -> Layer:
    """Make it a plain tensor again, with its present value or else with that of its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on {tensor_name!r}")
    chain = _chains(module)[tensor_name]
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            _overwrite(tensor, getattr(module, tensor_name))
    elif leave_parametrized:
        tensor = getattr(module, tensor_name).detach()
        if isinstance(chain.original0, Parameter):
            tensor = Parameter(tensor, chain.original0.requires_grad)
    else:
        raise ValueError("a tensor that is made from several needs leave_parametrized=True")
    delattr(type(module), tensor_name)
    del _chains(module)[tensor_name]
    _register(module, tensor_name, tensor)
    if not is_parametrized(module):
        delattr(module, "parametrizations")
        module.__class__ = type(module).__bases__[0]
    return module


def type_before_parametrizations(module: Module) -> type:
    """The module's own class, such as `Linear` for a `ParametrizedLinear`."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def transfer_parametrizations_and_params(
    from_module: Module, to_module: Layer, tensor_name: str | None = None
) -> Layer:
    """Give `to_module` the parametrizations of `from_module`, and share their originals."""
    chains = _chains(from_module) if is_parametrized(from_module) else {}
    for name in [each for each in chains if tensor_name in (None, each)]:
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name).detach()))
        for parametrization in chains[name]:
            register_parametrization(to_module, name, parametrization, unsafe=chains[name].unsafe)
        for part in chains[name]._names():
            setattr(_chains(to_module)[name], part, getattr(chains[name], part))
    return to_module
