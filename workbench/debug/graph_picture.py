"""`wb.debug.graph`: the ops that autograd has recorded on the way to a tensor."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

from workbench.core.base import TensorData, expect_tensor
from workbench.core.call_sites import user_variables
from workbench.core.graph import Leaf, Node, OutputOf
from workbench.debug.summary_numbers import node_behind, norm
from workbench.display.diagram import Box, Diagram, Group, scopes
from workbench.display.folding import Path, shared
from workbench.display.notation import brief
from workbench.inspection.snapshots import snapshot_of
from workbench.nn.functional.classification import CROSS_ENTROPY
from workbench.nn.modules.module import Module
from workbench.tensor import Tensor

SHOWN_GRADIENT = 3

Norm = Callable[[Tensor], float | None]


def graph(tensor: Tensor, model: Module | None = None) -> Diagram:
    """The autograd graph of a tensor, with shapes, names and the gradients that exist so far.

    Ops are framed by the module whose parameters they use, and a large graph is folded. Tensors,
    and models unless `model` is given, take their names from the caller's variables.
    """
    return autograd_diagram(tensor, model, user_variables())[0]


def autograd_diagram(
    tensor: Tensor, model: Module | None = None, names: Mapping[str, Any] | None = None
) -> tuple[Diagram, list[Node]]:
    """The diagram, and the node of each of its boxes. `names` are variables to name things by."""
    spec = expect_tensor(tensor, "graph", "tensor")
    if model is not None and not isinstance(model, Module):
        raise TypeError(f"graph(): model must be a Module or None, not {type(model).__name__}")
    variables = {
        name: value
        for name, value in (names or {}).items()
        if name.isidentifier() and name[0] != "_"
    }
    title = next((name for name, value in variables.items() if value is tensor), "graph")
    root = node_behind(tensor)
    if root is None:
        alone = Box("tensor", str(spec), "does not require grad", role="constant")
        return Diagram([alone], title), []

    nodes, outputs = _recorded(root)
    labels = _variable_names(variables)
    owners, modules = _parameters(_models(model, variables, nodes), labels)
    paths = _place_in_modules(nodes, owners)
    positions = {node: position for position, node in enumerate(nodes)}
    size_of = cache(norm)
    boxes = []
    for node in nodes:
        ends = outputs.get(node, [node])
        grads = [grad for end in ends if (grad := _kept_gradient(end)) is not None]
        named = ", ".join(labels[end] for end in ends if end in labels)
        if isinstance(node, Leaf):
            label, role = named or "tensor", "parameter"
        else:
            label, role = f"{named} = {_op_name(node)}" if named else _op_name(node), "op"
        boxes.append(
            Box(
                label,
                detail=_specs(ends).replace(f" on {spec.device}", ""),
                note=", ".join(gradient_note(grad, size_of) for grad in grads),
                inputs=tuple(positions[_source(edge)] for edge in node.edges if edge is not None),
                group=paths[node],
                role="result" if node is _source(root) and role == "op" else role,
                state="" if all(math.isfinite(size_of(grad) or 0) for grad in grads) else "alarm",
            )
        )
    groups = {path: _group(module, size_of) for path, module in modules.items()}
    return Diagram(boxes, title, groups), nodes


def gradient_note(grad: Tensor, size_of: Norm = norm) -> str:
    """A gradient in a few letters: its values if they are very few, or else its norm."""
    size = size_of(grad)
    if size is None:
        return "has grad"
    if 0 < grad.numel() <= SHOWN_GRADIENT and not (grad.is_complex() or grad.is_sparse):
        values = snapshot_of(grad).values((slice(None),) * grad.ndim).ravel().tolist()
        text = ", ".join(brief(value, 3) for value in values)
        return f"grad [{text}]" if grad.ndim else f"grad {text}"
    return f"grad norm {brief(size, 3)}"


def _source(node: Node) -> Node:
    source = node.edges[0] if isinstance(node, OutputOf) else node
    assert source is not None
    return source


def _recorded(root: Node) -> tuple[list[Node], dict[Node, list[Node]]]:
    """The nodes from the oldest on, and the outputs in use of those that have several."""
    seen, stack = {root}, [root]
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge not in seen:
                seen.add(edge)
                stack.append(edge)
    outputs: dict[Node, list[Node]] = {}
    for end in sorted((n for n in seen if isinstance(n, OutputOf)), key=lambda end: end.index):
        outputs.setdefault(_source(end), []).append(end)
    nodes = (node for node in seen if not isinstance(node, OutputOf))
    return sorted(nodes, key=lambda node: node.order), outputs


def _specs(ends: Sequence[Node]) -> str:
    specs = [str(end.spec) for end in ends]
    return f"{len(specs)} × {specs[0]}" if len(set(specs)) == 1 < len(specs) else ", ".join(specs)


def _op_name(node: Node) -> str:
    """`LogSoftmaxBackward0` was recorded by `log_softmax`."""
    op: object = getattr(node, "op", None)
    if op is CROSS_ENTROPY:  # As in PyTorch, its last part names the node.
        return CROSS_ENTROPY.name
    name = re.sub(r"(?<=.)Backward\d*$", "", node.name)
    if node.runs_user_code:
        return name
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _kept_gradient(node: Node) -> Tensor | None:
    reference = node.tensor if isinstance(node, Leaf) else node.retained
    tensor = None if reference is None else reference()
    return None if tensor is None else tensor._grad


def _variable_names(variables: Mapping[str, Any]) -> dict[Node, str]:
    labels: dict[Node, str] = {}
    for name, value in variables.items():
        # By its type, since even `isinstance` can run a proxy's code.
        if issubclass(type(value), Tensor) and (node := _known_node(value)) is not None:
            labels.setdefault(node, name)
    return labels


def _known_node(tensor: Tensor) -> Node | None:
    try:  # The slot itself: other kinds of tensor leave it empty, and may act on being asked.
        node: Node | None = vars(TensorData)["_node"].__get__(tensor)
    except AttributeError:
        return None
    return node


def _models(
    model: Module | None, variables: Mapping[str, Any], nodes: Sequence[Node]
) -> dict[str, Module]:
    """The outermost modules that have a part in the graph, with the prefix for their names."""
    if model is not None:
        return {"": model}
    present = set(nodes)
    candidates = [
        (name, value)
        for name, value in variables.items()
        if issubclass(type(value), Module)
        and "_parameters" in vars(value)
        and any(_known_node(parameter) in present for parameter in value.parameters())
    ]
    found: dict[str, Module] = {}
    covered: set[int] = set()
    for name, module in sorted(candidates, key=lambda pair: -len(list(pair[1].modules()))):
        if id(module) not in covered:
            found[name] = module
            covered.update(map(id, module.modules()))
    return {"": found.popitem()[1]} if len(found) == 1 else found


def _parameters(
    models: Mapping[str, Module], labels: dict[Node, str]
) -> tuple[dict[Node, Path], dict[Path, Module]]:
    """Name the parameters in `labels`. Returns the module of each, and the modules by path."""
    owners: dict[Node, Path] = {}
    modules: dict[Path, Module] = {}
    for prefix, model in models.items():
        for dotted, module in model.named_modules(prefix=prefix):
            modules[scopes(dotted)] = module
            for name, parameter in module.named_parameters(dotted, recurse=False):
                if (node := _known_node(parameter)) is not None and node not in owners:
                    owners[node], labels[node] = scopes(dotted), name
    return owners, modules


def _place_in_modules(nodes: Sequence[Node], owners: Mapping[Node, Path]) -> dict[Node, Path]:
    """Guess each op's module, which nodes do not record because that would slow every op.

    An op belongs to the module whose parameters it reads, and any other op to the module that
    holds both the last such op before it and the next one after it. But an op that joins the
    results of two layers, as `q @ k` or a skip connection does, lies in the module of both.
    """
    known = dict(owners)
    weights = set(owners)  # Parameters and what is made from one alone, such as its transpose.
    for node in nodes:
        sources = [_source(edge) for edge in node.edges if edge is not None]
        if homes := [known[source] for source in sources if source in weights]:
            known[node] = homes[0]
            for home in homes:
                known[node] = shared(known[node], home)
            if len(node.edges) == 1 and _is_rearranged(node, sources[0]):
                weights.add(node)

    ops = [node for node in nodes if not isinstance(node, Leaf)]
    before: dict[Node, Path] = {}
    path: Path = ()
    for node in ops:
        path = before[node] = known.get(node, path)
    paths, path = {node: owners.get(node, ()) for node in nodes}, ()
    for node in reversed(ops):
        path = known.get(node, path)
        paths[node] = shared(before[node], path)

    origins: dict[Node, Path] = {}  # The module whose work a result carries.
    loose: list[Node] = []  # The ops since the last that has a certain place.
    for node in ops:
        sources = [_source(edge) for edge in node.edges if edge is not None]
        homes = list(dict.fromkeys(origins[each] for each in sources if each in origins))
        loose.append(node)
        if node in known or len(homes) > 1:
            if node not in known:
                joint = shared(reduce(shared, homes), before[node])
                paths.update({each: joint for each in loose if len(joint) > len(paths[each])})
            origins[node], loose = paths[node], []
        elif homes:
            origins[node] = homes[0]
    return paths


def _is_rearranged(node: Node, source: Node) -> bool:
    """Whether an op gives a weight again, unlike a lookup in an embedding or a penalty."""
    if node.spec is None or source.spec is None:
        return True
    return node.spec.numel == source.spec.numel


def _group(module: Module, size_of: Norm) -> Group:
    grads = [parameter._grad for parameter in module.parameters()]
    sizes = [size for grad in grads if grad is not None and (size := size_of(grad)) is not None]
    return Group(module._get_name(), f"grad norm {brief(math.hypot(*sizes), 3)}" if sizes else "")
