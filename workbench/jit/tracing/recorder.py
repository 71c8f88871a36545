"""Runs one operator at a time, and adds its pure equivalent to the graph."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

from workbench.core.grad_mode import is_grad_enabled
from workbench.core.pytree import all_leaves, map_all_leaves, tensors_in
from workbench.ir.graph import Graph, Value
from workbench.jit import operators, types
from workbench.jit.tracing.aliases import LENIENT, Alias, Memory, Recipe
from workbench.jit.tracing.operator_graph import Builder
from workbench.jit.tracing.reports import refusal
from workbench.jit.tracing.sizes import TracedNumber, plain, symbolic
from workbench.jit.tracing.submodules import cut_out
from workbench.jit.types import TENSOR
from workbench.kinds.base import CompoundTensor
from workbench.modes import Mode, hiding
from workbench.nn.modules.lazy import _Lazy
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import all_attributes, dict_holding
from workbench.tensor import Tensor

# These change how a tensor views its memory, and no element.
_IN_PLACE_VIEWS = {
    "t_",
    "transpose_",
    "swapaxes_",
    "swapdims_",
    "squeeze_",
    "unsqueeze_",
    "detach_",
}
_UNTRACEABLE = {"resize_", "resize_as_", "set_", "as_strided_"}
# The operator without the underscore is missing, or means something else.
_WITHOUT_TWIN = {"normal_", "bernoulli_", "polygamma_"}
_CHANGES_DTYPE = re.compile(r"(eq|ne|[lg][te]|less.*|greater.*|not_equal|logical_.*|float_power)_")
# The positions of running statistics, which are written to when the argument after them is true.
_STATISTICS = {"aten::batch_norm": (3, 4), "aten::instance_norm": (3, 4)}


class Recorder(Mode):
    """Knows which value of the graph each tensor of the running program is."""

    def __init__(self, name: str, module: Module | None) -> None:
        self.builder = Builder(name)
        self._tracks_gradients = is_grad_enabled()
        # By id. Holding the tensor keeps its id from being used again.
        self._aliases: dict[int, tuple[Tensor, Alias]] = {}
        # The tensors from outside, by the id of their storage.
        self._outside: dict[int, list[tuple[Tensor, Memory]]] = {}
        self._has_written = False
        # Where the module keeps each of its tensors and descendants, by id.
        self.paths: dict[int, str] = {}
        self._attributes: dict[str, Value] = {}
        self._state: list[tuple[str, Module, str, Tensor]] = []
        # By id, what each submodule did at its first call. None if that cannot stand alone.
        self.forwards: dict[int, Graph | None] = {}
        if module is not None:
            self._attributes[""] = self.builder.graph.add_input(None, "self")
            for path, owner in module.named_modules():
                if isinstance(owner, _Lazy):
                    raise RuntimeError(f"cannot trace {type(owner).__name__} before its first call")
                self.paths[id(owner)] = path
                for key, item in all_attributes(owner).items():
                    if isinstance(item, Tensor):
                        self.paths.setdefault(id(item), f"{path}.{key}".lstrip("."))
                        self._state.append((path, owner, key, item))

    def attribute(self, path: str, type: types.Type | None = None) -> Value:
        """The module's member at a dotted path, read when the graph runs."""
        if path not in self._attributes:
            owner, _, name = path.rpartition(".")
            node = self.builder.add(
                "prim::GetAttr", [self.attribute(owner)], [type], attributes={"name": name}
            )
            self._attributes[path] = node.outputs[0]
            node.outputs[0].name = name if name.isidentifier() else ""
        return self._attributes[path]

    def knows(self, tensor: Tensor) -> bool:
        """Whether it can change from call to call."""
        if id(tensor) not in self._aliases:
            return id(tensor) in self.paths
        source = self._aliases[id(tensor)][1].base.read().node
        return source is None or source.kind != "prim::Constant"

    def admit(self, tensor: Tensor, value: Value, is_constant: bool = False) -> Alias:
        """Take in a tensor that the trace did not make."""
        if isinstance(tensor, CompoundTensor):
            raise refusal("sparse or quantized tensors")
        memory = Memory(self.builder, value, is_constant)
        self._aliases[id(tensor)] = tensor, memory
        self._outside.setdefault(id(tensor._storage.root()), []).append((tensor, memory))
        return memory

    def _alias(self, tensor: Tensor) -> Alias:
        if id(tensor) in self._aliases:
            return self._aliases[id(tensor)][1]
        with hiding(self):
            needs_gradient = tensor.requires_grad
        if id(tensor) in self.paths:
            return self.admit(
                tensor, self.attribute(self.paths[id(tensor)], TENSOR), not needs_gradient
            )
        if needs_gradient:
            raise refusal(
                f"the tensor {tensor._spec} as a constant, because it requires a gradient. "
                "Trace the module that it belongs to, make it an input, or detach it"
            )
        return self.admit(tensor, self.builder.value(tensor), True)

    def symbols(self, tree: Any) -> Any:
        """`tree` with the current value of each tensor and traced size in its place."""
        return map_all_leaves(
            lambda each: self._alias(each).read() if isinstance(each, Tensor) else symbolic(each),
            tree,
        )

    def number(self, name: str, number: int, *args: Any) -> Any:
        """A size, which the operator `name` gives."""
        return TracedNumber(number, self.builder.op(name, *self.symbols(args)), self.builder)

    def record(
        self, name: str, args: Any, kwargs: dict[str, Any], run: Callable[[], Any] | None = None
    ) -> Any:
        """Add the operator and run it, or else run `run`, which must mean the same."""
        values, named = self.symbols((args, kwargs))
        short = name.partition("::")[2]
        if short in _UNTRACEABLE:
            raise refusal(f"{short}(), which changes the memory that a tensor covers")
        with hiding(self):
            numbers, settings = map_all_leaves(plain, (args, kwargs))
            result = run() if run else operators.invoke(name, *numbers, **settings)
            if (
                isinstance(result, Tensor)
                and re.fullmatch(r".*[^_]_", short)
                and short not in _IN_PLACE_VIEWS
            ):
                self._write(result, self._pure(short, values, named, tensors_in((args, kwargs))))
                return result
            name = name[:-1] if short in _IN_PLACE_VIEWS else name
            name = LENIENT.get(name, name) if self._has_written else name
            written = [p for p in _STATISTICS.get(name, ()) if args[5] and args[p] is not None]
            values = [
                self.builder.op("clone", v) if p in written else v for p, v in enumerate(values)
            ]
            value = self.builder.op(name, *values, **named)
            for place in written:
                self._write(args[place], values[place], is_tracked=False)
            self.bind(result, value, tensors_in((args, kwargs)), (name, values, named))
        return result

    def _pure(self, name: str, values: Any, named: dict[str, Any], operands: list[Tensor]) -> Value:
        """What the in-place operator `name` leaves in its first argument."""
        op, target = self.builder.op, values[0]
        if name in ("copy_", "fill_"):
            source = values[1] if len(values) > 1 else next(iter(named.values()))
            if getattr(source, "type", None) != TENSOR:
                return op("full_like", target, source)
            return op("clone", op("expand_as", op("type_as", source, target), target))
        if name == "zero_":
            return op("zeros_like", target)
        if name in _WITHOUT_TWIN or not operators.exists(f"aten::{name[:-1]}"):
            return op(name, op("clone", target), *values[1:], **named)
        result, dtype = op(name[:-1], *values, **named), operands[0].dtype
        keeps_dtype = dtype.is_floating_point and not _CHANGES_DTYPE.fullmatch(name)
        if keeps_dtype and all(each.dtype is dtype for each in operands):
            return result
        return op("type_as", result, target)

    def _write(self, tensor: Tensor, value: Value, is_tracked: bool = True) -> None:
        self._has_written = True
        alias = self._alias(tensor)
        alias.base.is_tracked = is_tracked and not self._is_untracked()
        alias.write(value)

    def _is_untracked(self) -> bool:
        """Whether the program has turned gradients off for this part of itself."""
        return self._tracks_gradients and not is_grad_enabled()

    def bind(
        self, result: Any, value: Value, operands: list[Tensor], call: Any = None, part: Any = None
    ) -> None:
        """Note that the tensors in `result` are `value`, and which are views of the `operands`."""
        if isinstance(result, list | tuple):
            parts = self.builder.unpack(value, len(result))
            for place, (item, each) in enumerate(zip(result, parts, strict=False)):
                self.bind(item, each, operands, call, (place, len(result)))
            return
        if not isinstance(result, Tensor):
            return
        if isinstance(result, CompoundTensor):
            raise refusal("sparse or quantized tensors")
        value = value if value.type == TENSOR else self.builder.op("_unwrap_optional", value)
        base = next(
            (each for each in operands if each._storage.root() is result._storage.root()), None
        )
        if base is None or call is None:
            alias: Alias = Memory(self.builder, value)
        else:
            alias = Recipe(self._alias(base), value, *call)
            alias.part, alias.is_plain = part, base.dtype is result.dtype and not base.is_complex()
        if (
            self._is_untracked()
            and result is not base
            and (result.is_floating_point() or result.is_complex())
        ):
            detached = self.builder.op("detach", value)
            if isinstance(alias, Recipe):
                alias = Recipe(alias, detached, "aten::detach", (value,), {})
            else:
                alias = Memory(self.builder, detached)
        self._aliases[id(result)] = result, alias

    def first_call(self, module: Module, args: Any, run: Callable[[], Any]) -> Any:
        """Run a submodule, and keep what it adds to the graph as a `forward` of its own."""
        self.forwards[id(module)] = None
        if not all(isinstance(each, Tensor) and id(each) in self._aliases for each in args):
            return run()
        values, start = self.symbols(args), len(self.builder.graph.nodes)
        before, result = self._changes(args), run()
        is_plain = all(each is None or id(each) in self._aliases for each in all_leaves(result))
        # Only the whole graph writes back, and in `f(x, x)` no use of x says which it meant.
        if is_plain and self._changes(args) == before and len(set(values)) == len(args):
            parameters = inspect.signature(module.forward).parameters.values()
            names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
            output = self.builder.value(self.symbols(result))
            self.forwards[id(module)] = cut_out(
                self.builder.graph.nodes[start:],
                self.builder.effects,
                self._attributes.get(self.paths[id(module)]),
                dict(zip(values, names + [""] * len(values), strict=False)),
                output,
            )
        return result

    def _changes(self, args: Any) -> tuple[int, list[int]]:
        """It differs once `args` or an outside tensor is written to, or a member replaced."""
        memories = [self._alias(each).base for each in args]
        memories += [memory for group in self._outside.values() for _, memory in group]
        members = [id(dict_holding(owner, key).get(key)) for _, owner, key, _ in self._state]
        return sum(each.version for each in memories), members

    def written(self) -> list[Tensor]:
        """The tensors from outside that the program has written to."""
        groups = self._outside.values()
        return [tensor for group in groups for tensor, memory in group if memory.version]

    def finish(self, result: Any) -> Any:
        """Write back to inputs and buffers, and give the graph that returns `result`."""
        # Reading these first admits any tensor that only they mention.
        replaced = [
            (path, key, new)
            for path, owner, key, old in self._state
            if isinstance(new := dict_holding(owner, key).get(key), Tensor)
            and new is not old
            and (id(old) in self._aliases or key in owner._buffers)
        ]
        self.symbols([result, [new for _, _, new in replaced]])
        for group in self._outside.values():
            if not any(memory.version for _, memory in group):
                continue
            if len(group) > 1:
                specs = " and ".join(str(tensor._spec) for tensor, _ in group)
                raise refusal(f"a write to memory that {specs} shared before the trace began")
            group[0][1].write_back()
        for path, key, new in replaced:
            self.attribute(f"{path}.{key}".lstrip("."), TENSOR)
            inputs = [self.attribute(path), self.symbols(new)]
            self.builder.keep(
                self.builder.add("prim::SetAttr", inputs, [], attributes={"name": key})
            )
        return self.builder.finish(self.builder.value(self.symbols(result)))
