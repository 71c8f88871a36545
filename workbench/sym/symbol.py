"""The public class."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.formats.files import replacing
from workbench.ops.tensors import factories
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike, as_device
from workbench.spec.dtypes import DTypeLike, as_dtype
from workbench.spec.shapes import Shape, ShapeLike, integers
from workbench.sym.arithmetic import Arithmetic
from workbench.sym.conversion import from_json, to_json
from workbench.sym.executor import Executor, Values, requests, without_prefixes
from workbench.sym.module import SymbolModule
from workbench.sym.nodes import Entry, Node, check_known, listed, substitute, variables, walk
from workbench.sym.picture import diagram
from workbench.sym.shape_inference import infer_dtypes, infer_shapes, is_complete
from workbench.sym.to_ir import lower
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.display.diagram import Diagram
    from workbench.ir.graph import Graph

# For the arguments, the outputs and the auxiliary states.
Inferred: TypeAlias = tuple[Any, Any, Any]


class Symbol(Arithmetic):
    """One or more outputs of a graph that has no values yet. Start from `wb.sym.Variable`.

    Operators in lower case are also methods: `x.reshape((0, -1)).sum(axis=1)`.
    """

    @property
    def name(self) -> str | None:
        """The name of the last node, or None for a group."""
        node = self._node()
        return node.name if node else None

    def _node(self) -> Node | None:
        nodes = {entry.node for entry in self._heads}
        return nodes.pop() if len(nodes) == 1 else None

    def __repr__(self) -> str:
        if self.name is not None:
            return f"<Symbol {self.name}>"
        return f"<Symbol group [{', '.join(entry.node.name for entry in self._heads)}]>"

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator[Symbol]:
        return (Symbol([entry]) for entry in self._heads)

    def __getitem__(self, key: int | str | slice) -> Symbol:
        """Some outputs: by position, or by their name in `list_outputs()`."""
        if isinstance(key, str):
            found = list(dict.fromkeys(entry for entry in self._heads if entry.name == key))
            if len(found) != 1:
                like = [name for name in self.list_outputs() if name.startswith(key)]
                names = listed(like or self.list_outputs())
                raise ValueError(f"{len(found)} outputs are called {key!r}; there are {names}")
            return Symbol(found)
        chosen = self._heads[key] if isinstance(key, slice) else [self._heads[operator.index(key)]]
        if not chosen:
            raise IndexError(f"{key} selects none of the {len(self)} outputs")
        return Symbol(chosen)

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        from workbench.sym.functions import METHODS

        if name not in METHODS:
            raise AttributeError(f"'Symbol' object has no attribute {name!r}")
        return partial(METHODS[name], self)

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (self.tojson(),)

    # Structure

    def list_arguments(self) -> list[str]:
        """The names of the data, the labels and the weights, in the order of their first use."""
        return [node.name for node in variables(walk(self._heads))[0]]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that change without gradients, such as a moving mean."""
        return [node.name for node in variables(walk(self._heads))[1]]

    def list_inputs(self) -> list[str]:
        """The names of all variables: arguments and auxiliary states."""
        return [node.name for node in walk(self._heads) if node.operator is None]

    def list_outputs(self) -> list[str]:
        """The names of the outputs, such as `fc1_output`."""
        return [entry.name for entry in self._heads]

    def get_internals(self) -> Symbol:
        """A group of every value in the graph. Index it by name to cut a model short."""
        return Symbol([entry for node in walk(self._heads) for entry in node.outputs])

    def get_children(self) -> Symbol | None:
        """A group of the inputs of the last node, or None for a variable."""
        nodes = dict.fromkeys(entry.node for entry in self._heads)
        children = [entry for node in nodes for entry in node.inputs]
        return Symbol(children) if children else None

    def __call__(self, /, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> Symbol:
        """A copy in which other symbols take the place of arguments, given in order or by name."""
        given = self._by_variable(args, kwargs)
        copy = Symbol(substitute(self._heads, {v: only_entry(x) for v, x in given.items()}))
        if name is not None:
            last = copy._node()
            if last is None or any(entry.node in given for entry in self._heads):
                raise ValueError(f"{self!r} has no last node of its own to call {name!r}")
            last.name = Node(name).name
        return copy

    def _by_variable(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Node, Any]:
        arguments, states = variables(walk(self._heads))
        if args and kwargs:
            raise ValueError("give the arguments either in order or by name, not both ways")
        if len(args) > len(arguments):
            raise ValueError(f"got {len(args)} values for {len(arguments)} arguments")
        check_known(kwargs, arguments + states)
        given = dict(zip(arguments, args, strict=False))
        given |= {node: kwargs[node.name] for node in arguments + states if node.name in kwargs}
        return {node: value for node, value in given.items() if value is not None}

    # Attributes

    def attr(self, key: str) -> str | None:
        """An attribute or a setting of the last node, as text, or None."""
        node = self._node()
        return node.attribute(key) if node else None

    def set_attr(self, key: str, value: str) -> None:
        """Attach a string to the last node. It is saved, and never changes a result."""
        node = self._node()
        if node is None:
            raise ValueError("a group has no attributes; set them on its members")
        node.set_note(key, value)

    def list_attr(self) -> dict[str, str]:
        """The settings and attributes of the last node."""
        node = self._node()
        return node.texts | node.notes if node else {}

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The settings and attributes of every node that has any, by its name."""
        return {n.name: n.texts | n.notes for n in walk(self._heads) if n.texts or n.notes}

    # Inference

    def _shapes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Entry, Shape]:
        given = {node: integers(x) for node, x in self._by_variable(args, kwargs).items()}
        for node, shape in given.items():
            if min(shape, default=0) < -1:
                raise ValueError(f"{shape} is no shape for {node.name!r}")
        return infer_shapes(walk(self._heads), given)

    def _dtypes(self, args: Sequence[Any], kwargs: Mapping[str, Any], default: Any = None) -> Any:
        given = {node: as_dtype(x) for node, x in self._by_variable(args, kwargs).items()}
        return infer_dtypes(walk(self._heads), given, default)

    def _report(self, facts: Mapping[Entry, Any], unknown: object) -> Inferred:
        arguments, states = variables(walk(self._heads))
        return (
            [facts.get(Entry(node), unknown) for node in arguments],
            [facts.get(entry, unknown) for entry in self._heads],
            [facts.get(Entry(node), unknown) for node in states],
        )

    def _gaps(self, facts: Mapping[Entry, Any], is_known: Callable[[Any], bool]) -> str:
        entries = [*(Entry(v) for v in walk(self._heads) if v.operator is None), *self._heads]
        names = [entry.name for entry in entries if not is_known(facts.get(entry))]
        return listed(names) if names else ""

    def infer_shape(self, /, *args: ShapeLike | None, **kwargs: ShapeLike | None) -> Inferred:
        """The shapes of the arguments, outputs and auxiliary states, from those of a few.

        If too few are given, this warns and returns `(None, None, None)`.
        """
        shapes = self._shapes(args, kwargs)
        if gaps := self._gaps(shapes, is_complete):
            warnings.warn(f"cannot decide the shapes of {gaps}; give more of them", stacklevel=2)
            return None, None, None
        return self._report(shapes, ())

    def infer_shape_partial(
        self, /, *args: ShapeLike | None, **kwargs: ShapeLike | None
    ) -> Inferred:
        """As much as can be told: an unknown shape is `()`, and an unknown size is 0."""
        return self._report(self._shapes(args, kwargs), ())

    def infer_type(self, /, *args: DTypeLike | None, **kwargs: DTypeLike | None) -> Inferred:
        """As `infer_shape`, for dtypes."""
        types = self._dtypes(args, kwargs)
        if gaps := self._gaps(types, bool):
            warnings.warn(f"cannot decide the dtypes of {gaps}; give more of them", stacklevel=2)
            return None, None, None
        return self._report(types, None)

    def infer_type_partial(
        self, /, *args: DTypeLike | None, **kwargs: DTypeLike | None
    ) -> Inferred:
        """As `infer_type`, with None for each dtype that is unknown."""
        return self._report(self._dtypes(args, kwargs), None)

    # Running

    def bind(
        self,
        ctx: DeviceLike,
        args: Values,
        args_grad: Values | None = None,
        grad_req: str | Values = "write",
        aux_states: Values | None = None,
    ) -> Executor:
        """An executor over these tensors, given by name or in order, on the device `ctx`.

        `backward` puts gradients into `args_grad`. `grad_req` is "write", "add" or "null", for
        all arguments or for each.
        """
        return Executor(self._heads, as_device(ctx), args, args_grad, grad_req, aux_states)

    def simple_bind(
        self,
        ctx: DeviceLike,
        grad_req: str | Values = "write",
        type_dict: Mapping[str, DTypeLike] | None = None,
        **shapes: ShapeLike,
    ) -> Executor:
        """An executor over new tensors of zeros, whose shapes are inferred from `shapes`."""
        known = self._shapes((), shapes)
        if gaps := self._gaps(known, is_complete):
            raise RuntimeError(f"cannot decide the shapes of {gaps}; give more of them")
        types = self._dtypes((), type_dict or {}, dtypes.float32)
        arguments, states = variables(walk(self._heads))

        def zeros(nodes: Sequence[Node]) -> dict[str, Tensor]:
            entries = map(Entry, nodes)
            return {x.name: factories.zeros(known[x], dtype=types[x], device=ctx) for x in entries}

        wishes = zip(arguments, requests(grad_req, arguments), strict=True)
        grads = zeros([node for node, request in wishes if request != "null"])
        return self.bind(ctx, zeros(arguments), grads, grad_req, zeros(states))

    def eval(self, ctx: DeviceLike | None = None, **values: Any) -> list[Tensor]:
        """The outputs for these values of the variables, in inference mode and on their device."""
        values = without_prefixes(values)
        places = (value.device for value in values.values() if isinstance(value, Tensor))
        place = next(places, "cpu") if ctx is None else ctx
        return self.bind(place, values, aux_states=values).forward()

    def to_module(
        self, params: Mapping[str, Any] | None = None, inputs: Sequence[str] = ("data",)
    ) -> SymbolModule:
        """An `nn.Module` that takes `inputs`, with copies of `params` as its weights.

        It starts in training mode, like any module. Params that the graph does not use are left
        out. An output layer whose label is not among the inputs has an ordinary gradient.
        """
        names = [inputs] if isinstance(inputs, str) else inputs
        return SymbolModule(self._heads, params or {}, names)

    @property
    def graph(self) -> Graph:
        """The symbol in the IR that scripts and traces use, in inference mode."""
        arguments, states = variables(walk(self._heads))
        return lower(self._heads, arguments + states)

    # Files and pictures

    def tojson(self) -> str:
        """The graph as MXNet 1.9 writes it."""
        return to_json(self._heads)

    def save(self, fname: str | os.PathLike[str]) -> None:
        """Write `tojson()` to a file."""
        with replacing(fname) as draft:
            draft.write_bytes(self.tojson().encode())

    def show(self, /, **shapes: ShapeLike) -> Diagram:
        """A picture of the graph, with every shape that follows from `shapes`."""
        return self._diagram(self._shapes((), shapes))

    def _diagram(self, shapes: Mapping[Entry, Shape]) -> Diagram:
        return diagram(self._heads, walk(self._heads), shapes, self.name or "group")

    def _repr_html_(self) -> str:
        try:
            shapes = self._shapes((), {})
        except RuntimeError:  # A graph with a conflict is the one that most needs to be seen.
            shapes = {}
        return self._diagram(shapes)._repr_html_()


def _restore(text: str) -> Symbol:
    return Symbol(from_json(text))


def only_entry(value: object) -> Entry:
    """The one output of a symbol that is used as an input."""
    if not isinstance(value, Symbol):
        raise TypeError(
            f"expected a Symbol, not {type(value).__name__}; "
            "values enter a graph through a Variable, when it is bound"
        )
    return value._only_entry()
