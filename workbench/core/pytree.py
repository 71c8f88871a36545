"""Pytrees: nested containers, taken apart into their leaves and put together again.

This is `wb.utils._pytree`. As in PyTorch, the `tree_` functions look inside lists, tuples, dicts
and their standard kin, and the classes that are registered. The last four functions serve tools
that must miss no tensor, and so look inside any mapping, list, tuple or slice as well.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from workbench.core.base import Tensor

PyTree: TypeAlias = Any
Context: TypeAlias = Any  # What it takes, besides the children, to rebuild a container.
IsLeaf: TypeAlias = Callable[[PyTree], bool] | None


class NodeDef(NamedTuple):
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]]
    unflatten_fn: Callable[[list[Any], Context], Any]


def _items(mapping: Mapping[Any, Any]) -> tuple[Iterable[Any], Context]:
    return mapping.values(), list(mapping)


def _mapping(kind: type) -> NodeDef:
    return NodeDef(_items, lambda values, keys: kind(zip(keys, values, strict=True)))


SUPPORTED_NODES: dict[type, NodeDef] = {
    tuple: NodeDef(lambda tree: (tree, None), lambda items, _: tuple(items)),
    list: NodeDef(lambda tree: (tree, None), lambda items, _: list(items)),
    deque: NodeDef(lambda tree: (tree, tree.maxlen), deque),
    dict: _mapping(dict),
    OrderedDict: _mapping(OrderedDict),
    defaultdict: NodeDef(
        lambda tree: (tree.values(), [tree.default_factory, list(tree)]),
        lambda values, context: defaultdict(context[0], zip(context[1], values, strict=True)),
    ),
}
_NAMED_TUPLE = NodeDef(lambda tree: (tree, type(tree)), lambda items, kind: kind._make(items))


def register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, **for_export: Any) -> None:
    """Make `cls` a container: `flatten_fn(x)` gives `(children, context)`, and `unflatten_fn` x."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as a pytree node")
    SUPPORTED_NODES[cls] = NodeDef(flatten_fn, unflatten_fn)


def _definition(kind: type) -> NodeDef | None:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_make")
    return SUPPORTED_NODES.get(kind) or (_NAMED_TUPLE if is_named_tuple else None)


@dataclasses.dataclass(frozen=True)
class TreeSpec:
    """A pytree's structure, without its leaves. That of a leaf has no `type`."""

    type: type | None = None
    context: Context = dataclasses.field(default=None, hash=False)
    children_specs: tuple[TreeSpec, ...] = ()

    def is_leaf(self) -> bool:
        return self.type is None

    @property
    def num_leaves(self) -> int:
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    @property
    def num_children(self) -> int:
        return len(self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree of this structure with these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"{self} has {self.num_leaves} leaves, but got {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None or (node := _definition(self.type)) is None:
            return next(leaves)
        return node.unflatten_fn([x._build(leaves) for x in self.children_specs], self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The parts of `tree` that stand where this structure has its leaves."""
        if self.type is None or (node := _definition(self.type)) is None:
            return [tree]
        if type(tree) is self.type:
            if isinstance(tree, dict) and self.type is dict and set(tree) == set(self.context):
                tree = {key: tree[key] for key in self.context}  # The order need not match.
            children, context = node.flatten_fn(tree)
            if context == self.context and len(children := list(children)) == self.num_children:
                pairs = zip(self.children_specs, children, strict=True)
                return [part for spec, child in pairs for part in spec.flatten_up_to(child)]
        raise ValueError(f"expected a tree like {self}, but got {tree_structure(tree)}")

    def __repr__(self) -> str:
        if self.type is None:
            return "*"
        return f"TreeSpec({self.type.__name__}, {self.context}, {list(self.children_specs)})"


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves from left to right, and the structure that `tree_unflatten` needs."""
    leaves = []

    def visit(tree: PyTree) -> TreeSpec:
        node = _definition(type(tree))
        if node is None or (is_leaf and is_leaf(tree)):
            leaves.append(tree)
            return TreeSpec()
        children, context = node.flatten_fn(tree)
        return TreeSpec(type(tree), context, tuple(map(visit, children)))

    return leaves, visit(tree)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves from left to right."""
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The containers without the leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> Any:
    """A tree of `func(leaf, *others)`, where the others are at the same position in `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_only(
    type_or_types_or_pred: Any, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """`tree_map`, for the leaves of some types, or that pass a test. The others stay."""
    chosen = type_or_types_or_pred
    is_test = callable(chosen) and not isinstance(chosen, type)
    test = chosen if is_test else lambda leaf: isinstance(leaf, chosen)
    return tree_map(lambda leaf: func(leaf) if test(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf passes a test."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf passes a test."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


_SLICE = NodeDef(lambda s: ((s.start, s.stop, s.step), None), lambda parts, _: slice(*parts))


def _widest_definition(tree: PyTree) -> NodeDef | None:
    """An unregistered subclass of a container is rebuilt as the plain container."""
    if isinstance(tree, Tensor | int | float):
        return None
    if node := _definition(type(tree)):
        return node
    if isinstance(tree, Mapping):
        return SUPPORTED_NODES[dict]
    if isinstance(tree, list | tuple):
        return SUPPORTED_NODES[list if isinstance(tree, list) else tuple]
    return _SLICE if isinstance(tree, slice) else None


def all_leaves(tree: PyTree, fields: bool = False, around: tuple[int, ...] = ()) -> Iterator[Any]:
    """The leaves in containers that may even hold themselves. With `fields`, in dataclasses too."""
    if node := _widest_definition(tree):
        children = node.flatten_fn(tree)[0]
    elif fields and dataclasses.is_dataclass(type(tree)):
        children = [getattr(tree, each.name, None) for each in dataclasses.fields(tree)]
    else:
        yield tree
        return
    for child in () if id(tree) in around else children:
        yield from all_leaves(child, fields, (*around, id(tree)))


def map_all_leaves(function: Callable[[Any], Any], tree: PyTree) -> PyTree:
    """`tree_map`, through containers of any kind."""
    if (node := _widest_definition(tree)) is None:
        return function(tree)
    children, context = node.flatten_fn(tree)
    return node.unflatten_fn([map_all_leaves(function, each) for each in children], context)


def tensors_in(tree: PyTree) -> list[Tensor]:
    """The tensors in containers and dataclasses."""
    return [leaf for leaf in all_leaves(tree, fields=True) if isinstance(leaf, Tensor)]


def dense_tensors(tree: PyTree) -> list[Tensor]:
    """As `tensors_in`, but sparse and quantized ones are left out."""
    return [each for each in tensors_in(tree) if not each._is_compound]
