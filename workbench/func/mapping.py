"""`vmap`: the way into a batch and out of it, for values and for gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from workbench.autograd.tangent_rules import PRODUCTS
from workbench.autograd.tangents import Tangents
from workbench.core.base import Tensor
from workbench.core.engine import BackwardPass, run_node
from workbench.core.generator import get_rng_state, set_rng_state
from workbench.core.grad_mode import state
from workbench.core.graph import Edges, Gradients, Node, ends_under
from workbench.core.op import routine
from workbench.core.pytree import PyTree, TreeSpec, tree_flatten, tree_structure
from workbench.core.views import View, node_of, refuse_writes
from workbench.func.batch import Batch
from workbench.modes import Args, Keywords, Mode, Proceed, listener
from workbench.ops.shapes.concatenation import cat
from workbench.spec.spec import Spec


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Turn a function of one example into a function of a batch. It runs once, with no loop.

        squares = wb.vmap(wb.dot)(x, x)  # x[i] @ x[i] for each i

    `in_dims` says which dimension of each argument to map over: a number, a name, or None for an
    argument that all examples share. `out_dims` says where that dimension goes in each result. If
    it had a name, it keeps it. Both may be nested as the arguments and the results are.

    Random numbers raise unless `randomness` is "different" or "same". With `chunk_size`, that many
    examples run at a time, to save memory.
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(
            f"vmap: randomness must be 'error', 'different' or 'same', got {randomness!r}"
        )
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size should be None or greater than 0, got {chunk_size}")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree_flatten(args)
        dims = _mapped_dims(in_dims, leaves, structure)
        size, name = _size_and_name(leaves, dims)

        def run(values: list[Any], count: int) -> tuple[list[Any], TreeSpec, list[int | None]]:
            batch = Batch(count, randomness)
            try:
                return _run(batch, name, func, structure, values, dims, kwargs, out_dims)
            finally:
                batch.seal()

        if chunk_size is None or size <= chunk_size:
            results, layout, _ = run(leaves, size)
            return layout.unflatten(results)
        return _in_chunks(run, leaves, dims, size, chunk_size, randomness)

    return transformed(mapped, func)


def transformed(wrapper: Callable[..., Any], func: Callable[..., Any]) -> Callable[..., Any]:
    """Name a transform's result after the function, which `wb.compile` finds as `__wrapped__`."""
    if not callable(func):
        raise TypeError(f"a transform takes a function, not {type(func).__name__}")
    return functools.update_wrapper(wrapper, func, updated=())


def _for_each_leaf(dims: PyTree, structure: TreeSpec, argument: str) -> list[Any]:
    """One of `dims` may stand for a whole branch of the structure."""
    own, layout = tree_flatten(dims)
    if any(not isinstance(dim, int | str | None) or isinstance(dim, bool) for dim in own):
        raise ValueError(f"vmap: {argument} must hold numbers, names or None, got {dims}")
    if layout.is_leaf():
        return own * structure.num_leaves
    try:
        branches = layout.flatten_up_to(structure.unflatten(range(structure.num_leaves)))
    except ValueError:
        raise ValueError(
            f"vmap: {argument}={dims} does not fit the structure {structure}"
        ) from None
    pairs = zip(own, branches, strict=True)
    return [dim for dim, branch in pairs for _ in range(tree_structure(branch).num_leaves)]


def _mapped_dims(in_dims: PyTree, leaves: list[Any], structure: TreeSpec) -> list[int | None]:
    given = tuple(in_dims) if isinstance(in_dims, list) else in_dims
    dims: list[int | None] = []
    for leaf, dim in zip(leaves, _for_each_leaf(given, structure, "in_dims"), strict=True):
        is_tensor = isinstance(leaf, Tensor)
        if isinstance(dim, str) and not (is_tensor and (dim in leaf.names or None in leaf.names)):
            dim = None  # Each of its dimensions is known to be another.
        if dim is not None and (not is_tensor or leaf._is_compound):
            raise ValueError(f"vmap cannot map over a {type(leaf).__name__}; give it in_dims=None")
        if isinstance(dim, int) and not -leaf.ndim <= dim < leaf.ndim:
            raise ValueError(f"vmap: in_dims={dim} is no dimension of {leaf._spec}")
        if isinstance(dim, str) and dim not in leaf.names:
            raise ValueError(
                f"vmap: {leaf._spec} has no dimension named {dim!r}; name all its dimensions, "
                "or give it an in_dims of its own"
            )
        dims.append(None if dim is None else leaf._spec.dim(dim))
    if all(dim is None for dim in dims):
        raise ValueError(f"vmap: in_dims={in_dims!r} leaves no tensor to map over")
    return dims


def _size_and_name(leaves: list[Any], dims: list[int | None]) -> tuple[int, str | None]:
    pairs = [(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True) if dim is not None]
    sizes = [leaf._spec.shape[dim] for leaf, dim in pairs]
    names = {leaf.names[dim] for leaf, dim in pairs} - {None}
    if len(set(sizes)) > 1:
        raise ValueError(
            f"vmap: Expected all tensors to have the same size in the mapped dimension, got {sizes}"
        )
    if len(names) > 1:
        raise ValueError(f"vmap: the mapped dimensions have different names, {sorted(names)}")
    return sizes[0], next(iter(names), None)


def _run(
    batch: Batch,
    name: str | None,
    func: Callable[..., Any],
    structure: TreeSpec,
    leaves: list[Any],
    dims: list[int | None],
    kwargs: Keywords,
    out_dims: PyTree,
) -> tuple[list[Any], TreeSpec, list[int | None]]:
    """The results' leaves, their structure, and where each has the batch."""
    pairs = list(zip(leaves, dims, strict=True))
    inputs = [leaf if dim is None else _enter(leaf, batch, dim) for leaf, dim in pairs]
    before = [(x, x._storage.version, x._node) for x in inputs if batch.has(x)]
    with batch.running():
        result = func(*structure.unflatten(inputs), **kwargs)
    for input, version, node in before:
        if input._storage.version != version and (
            (state.enabled and (node or input._node)) or _has_tangents()
        ):
            raise RuntimeError(
                "vmap: a derivative cannot follow a write to a mapped input; clone() it first"
            )
    results, layout = tree_flatten(result)
    if layout.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1:
        (out_dims,) = out_dims
    places = _for_each_leaf(out_dims, layout, "out_dims")
    for each, place in zip(results, places, strict=True):
        if place is None and batch.has(each):
            raise ValueError(f"vmap: out_dims is None for a {each._spec} that differs by example")
        if place is not None and (not isinstance(each, Tensor) or each._is_compound):
            raise ValueError(
                f"vmap: the function must return dense tensors, not {type(each).__name__}; "
                "give anything else out_dims=None"
            )
        if isinstance(place, str):
            raise ValueError(f"vmap: out_dims is a position, not a name such as {place!r}")
    chosen = [index for index, place in enumerate(places) if place is not None]
    for index, whole in zip(chosen, _leave([results[i] for i in chosen], batch), strict=True):
        names = (name, *results[index].names)
        whole = whole.rename(*names) if any(names) else whole
        results[index] = whole.movedim(0, places[index]) if places[index] else whole
    return results, layout, places


def _has_tangents() -> bool:
    return listener("op", Tangents) is not None


def _in_chunks(
    run: Callable[..., Any],
    leaves: list[Any],
    dims: list[int | None],
    size: int,
    chunk_size: int,
    randomness: str,
) -> PyTree:
    chunks = []
    stream = get_rng_state() if randomness == "same" else None
    for start in range(0, size, chunk_size):
        count = min(chunk_size, size - start)
        pairs = zip(leaves, dims, strict=True)
        if stream is not None:
            set_rng_state(stream)
        parts = [leaf if dim is None else leaf.narrow(dim, start, count) for leaf, dim in pairs]
        results, layout, places = run(parts, count)
        chunks.append(results)
    columns = zip(zip(*chunks, strict=True), places, strict=True)
    return layout.unflatten(x[0] if place is None else cat(x, place) for x, place in columns)


# Autograd records one example's graph. Seen from outside, all of that is one node.


class _Entrance(Node):
    """Where a mapped input's part of the graph begins. It has no edge, so a pass stops here."""

    def __init__(self, source: Node, dim: int, spec: Spec) -> None:
        super().__init__("VmapInput", (), spec)
        self.source, self.dim = source, dim


@routine("enter_vmap")
def _enter(examples: Tensor, batch: Batch, dim: int) -> Tensor:
    tensor = batch.one(examples, dim)
    # Even under `no_grad`, which the function may lift.
    if source := node_of(examples):
        tensor._node = _Entrance(source, dim, tensor._spec)
        batch.entrances.add(tensor._node)
    return tensor


@routine("leave_vmap")
def _leave(tensors: Sequence[Tensor], batch: Batch) -> list[Tensor]:
    results = list(map(batch.all, tensors))
    roots = list(map(node_of, tensors))
    if state.enabled and any(roots):
        node = _MappedNode(batch, roots)
        for index, (result, tensor) in enumerate(zip(results, tensors, strict=True)):
            # A write to the result must spoil what the graph has saved under the placeholder.
            result._storage = result._storage.twin(tensor._storage)
            if roots[index] is not None:
                result._node = node.output_node(index, result._spec)
                if not batch.owns(tensor):  # It shows the memory of an input.
                    refuse_writes(result)
    return results


class _MappedNode(Node):
    """Its backward pass is the backward pass of one example, under `vmap` again."""

    def __init__(self, batch: Batch, roots: Edges) -> None:
        self.batch, self.saved = batch, roots
        self.ends = ends_under(filter(None, roots), batch.started)
        edges = [end.source if end in batch.entrances else end for end in self.ends]  # type: ignore[attr-defined]
        super().__init__("VmapBackward0", edges, None)

    def backward(self, grad: dict[int, Tensor], wanted: Edges) -> Gradients:
        batch, roots = self.batch, self.saved_values()
        ends = [end for end, edge in zip(self.ends, wanted, strict=True) if edge]
        batch.unseal()
        try:
            start = [(roots[index], _enter(each, batch, 0)) for index, each in grad.items()]
            if not state.enabled:
                for _, each in start:
                    each._node = None
            # A recorded pass points into this graph, so only `release` lets go of it.
            with batch.running(), _SharedWeights(batch):
                arrived = BackwardPass(True, set(ends)).propagate(start, False, batch.started)
            reached = [end for end in ends if end in arrived]
            wholes = _leave([arrived[end] for end in reached], batch)
        finally:
            batch.seal()
        found = dict(zip(reached, wholes, strict=True))
        return [self._gathered(end, found[end]) if end in found else None for end in self.ends]

    def _gathered(self, end: Any, grads: Tensor) -> Tensor:
        if end in self.batch.entrances:
            return grads.movedim(0, end.dim)
        size = self.batch.batch_size
        return grads[0] * size if size and not grads._spec.strides[0] else grads.sum(0)


class _SharedWeights(Mode):
    """A weight that all examples share needs no gradient for each: their mean will do for all."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is not run_node or state.enabled or not self.batch.batch_size:
            return proceed(*args, **kwargs)
        node, grad, wanted = args
        if getattr(getattr(node, "op", None), "name", None) not in PRODUCTS:
            return proceed(*args)
        shared = [index for index, edge in enumerate(wanted) if edge and self._is_shared(edge)]
        grads = list(
            proceed(node, grad, [None if i in shared else x for i, x in enumerate(wanted)])
        )
        batch = self.batch
        for index in shared:
            batch.is_summing, batch.has_summed = True, False
            try:
                only = [edge if i == index else None for i, edge in enumerate(wanted)]
                total = proceed(node, grad, only)[index]
            finally:
                batch.is_summing = False
            grads[index] = total / batch.batch_size if batch.has_summed else total
        return grads

    def _is_shared(self, node: Any) -> bool:
        while node.order > self.batch.started and isinstance(getattr(node, "op", None), View):
            node = node.edges[0]
        return bool(node.order < self.batch.started)
