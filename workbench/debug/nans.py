"""`find_nan`: stop at the op that first makes a NaN or an infinity."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

from workbench import optim
from workbench.core.base import alias
from workbench.core.call_sites import user_call_site
from workbench.core.execution import duplicate
from workbench.core.graph import Edges, Gradients, Node
from workbench.core.host import to_array
from workbench.core.pytree import dense_tensors
from workbench.debug import nan_evidence as evidence
from workbench.debug.nan_evidence import Finding
from workbench.debug.watching import Call, Watcher
from workbench.modes import Args, Keywords, Proceed, hiding
from workbench.optim.optimizer import all_params
from workbench.spec import shapes
from workbench.tensor import Tensor

Rows = list[tuple[str, object]]

# Their results hold whatever the memory held.
_UNINITIALISED = ("empty", "new_empty", "resize", "new", "frombuffer", "set_")
# They only move values, so a NaN among them may be one that is about to be left behind.
_MOVERS = frozenset(
    {"getitem", "setitem", "copy", "clone", "contiguous", "to", "cat", "stack", "where", "reshape"}
    | {"masked_fill", "index_select", "gather", "flatten", "float", "double", "cpu", "cuda"}
)
# Their weights and statistics run along dimension 1.
_BY_CHANNEL = frozenset({"batch_norm", "instance_norm", "group_norm", "prelu"})
# In these an infinity from a mask stays where it is, so a new one can be told from it.
_ELEMENTWISE = frozenset({"add", "sub", "mul", "div", "exp", "log", "pow"})
_SPOILT_STATE = "It was spoilt earlier: run training or loading inside this block too."
_SPOILT_STATISTICS = (
    "One earlier training batch with a NaN or an infinity spoils running statistics for good, and "
    "only eval() reads them. Find that batch, and call the layer's reset_running_stats()."
)


class NonFiniteError(RuntimeError):
    """What `find_nan` raises.

    `op` names the op or the optimizer, and `phase` is "forward", "backward" or "optimizer".
    `index` is that of the first bad element.
    """

    op: str
    phase: str
    index: tuple[int, ...]


class _Input(NamedTuple):
    name: str
    value: object
    version: int = 0


class find_nan(Watcher):
    """Raise `NonFiniteError` at the first op that makes a NaN or an infinity.

        with wb.debug.find_nan():
            loss_function(model(x), y).backward()
            optimizer.step()

    The forward pass, the backward pass and optimizers are all checked, in this thread. An
    infinity that the program asks for, as in `masked_fill(mask, -inf)`, passes, and so does what
    follows from it, unless that is a NaN. With `inf=False` only NaN is an error.
    """

    tag = "nan_search_call"

    def __init__(self, *, inf: bool = True) -> None:
        super().__init__()
        self._inf = inf

    def _recreate_cm(self) -> find_nan:
        # A decorated function may run in several threads, each of which needs its own state.
        return find_nan(inf=self._inf)

    def _is_checking(self) -> bool:
        return True

    def _on_op(self, name: str, function: Any, proceed: Proceed, args: Args, kw: Keywords) -> Any:
        if not self._is_checking():
            return proceed(*args, **kw)
        writes = name.endswith("_") or name == "setitem"
        targets = list(dense_tensors(args[:1] if writes else kw.get("out")))
        with hiding():
            inputs = _inputs(function, args, kw, targets)
        call = Call(name, self._labels, user_call_site(), inputs)
        result = self._recorded(call, proceed, args, kw)
        if not name.startswith(_UNINITIALISED):
            with hiding():
                given = list(dense_tensors([args, kw]))
                old = {id(tensor._storage) for tensor in given}
                made = [each for each in dense_tensors(result) if id(each._storage) not in old]
                for output in targets or made:
                    self._check_output(call, output, given)
        return result

    def _check_output(self, call: Call, output: Tensor, given: Sequence[Tensor]) -> None:
        if evidence.is_finite(output):
            return
        name, values = call.op.rstrip("_"), to_array(output)
        arrays = list(evidence.float_arrays([each.value for each in call.inputs]))
        found = evidence.first_of(output, np.isnan(values))
        if found is not None and evidence.holds(np.isnan, arrays):
            # Missing data may be on its way to being cleaned, until it meets something learned.
            is_learned = self._phase == "forward" and any(each.requires_grad for each in given)
            tensors = dense_tensors([each.value for each in call.inputs])
            if self._phase == "forward" and name not in _MOVERS:
                self._check_state(call, found, given)
            if is_learned and name not in _MOVERS and not all(map(evidence.is_finite, tensors)):
                hint = "No op in this block made it. Check the data and the weights."
                self._fail_op(f"{call.op} was given a NaN", call, found, hint)
            found = None
        if found is None and self._inf:
            is_new = np.isinf(values)
            for array in arrays:
                is_given = np.isinf(array) & (array.real > 0 if name in ("exp", "log") else True)
                is_aligned = name in _ELEMENTWISE and shapes.can_expand(array.shape, values.shape)
                is_named = array.ndim > 0 and output._spec.names is not None
                is_new = is_new & ~(is_given if is_aligned and not is_named else is_given.any())
            found = evidence.first_of(output, is_new)
        if found is not None:
            cause = evidence.hint_for(call.op, "forward", found.word)
            self._fail_op(f"{call.op} made the first {found.word}", call, found, cause)

    def _check_state(self, call: Call, found: Finding, given: Sequence[Tensor]) -> None:
        """Name a buffer or a parameter of the running model that brought the NaN in."""
        spoilt = {
            id(tensor._storage)
            for tensor in given
            if evidence.first_bad(tensor, inf=False) is not None
        }
        # A training step of a norm layer spoils its own buffers, if its input has a NaN.
        for each in call.inputs[:1]:
            if call.op.endswith("_norm") and not all(
                map(evidence.is_finite, dense_tensors(each.value))
            ):
                spoilt &= {id(tensor._storage) for tensor in given[:1]}
        for path, module in reversed(self._layers):
            members = {
                "buffer": module.named_buffers(path),
                "parameter": module.named_parameters(path),
            }
            for kind, named in members.items():
                for name, member in named:
                    if any(id(each._storage) in spoilt for each in dense_tensors(member)):
                        hint = "No op in this block made it. "
                        hint += _SPOILT_STATISTICS if "running_" in name else _SPOILT_STATE
                        headline = f"{call.op} was given a NaN in the {kind} {name}"
                        self._fail_op(headline, call, found, hint)

    def _fail_op(self, headline: str, call: Call, found: Finding, hint: str | None) -> NoReturn:
        rows: Rows = [*_whereabouts(call), ("result", found), *_input_rows(call, found)]
        self._fail(headline, call.op, found, [*rows, ("hint", hint)])

    def _fail(self, headline: str, op: str, found: Finding, rows: Rows) -> NoReturn:
        during = "optimizer's step" if self._phase == "optimizer" else f"{self._phase} pass"
        lines = [f"  {label}: {text}" for label, text in rows if text is not None]
        error = NonFiniteError("\n".join([f"{headline}, in the {during}", *lines]))
        error.op, error.phase, error.index = op, self._phase, found.index
        raise error

    def _on_node(self, node: Node, proceed: Proceed, grad: Any, wanted: Edges) -> Gradients:
        call = self._call_of(node)
        try:
            # With `create_graph`, this step is an op in its own right.
            own = replace(call) if call else Call(node.name)
            grads: Gradients = self._recorded(own, proceed, (node, grad, wanted), {})
        except Exception as error:
            if call is not None:
                error.add_note(f"This is the backward step of {call.op}, called at {call.place}")
            raise
        for position, (edge, result) in enumerate(zip(wanted, grads, strict=True)):
            # A gradient that stays inside one op may yet be masked out there.
            is_leaving = edge is not None and (call is None or self._call_of(edge) is not call)
            if is_leaving and isinstance(result, Tensor) and self._is_checking():
                with hiding():
                    for each in dense_tensors(result):
                        if found := evidence.first_bad(each, inf=self._inf):
                            self._fail_node(node, position, grad, found)
        return grads

    def _fail_node(self, node: Node, position: int, grad: object, found: Finding) -> NoReturn:
        call = self._call_of(node)
        op = call.op if call else node.name.rpartition("Backward")[0].lower() or node.name
        rows: Rows = _whereabouts(call) if call else [("at", "a line that ran before this block")]
        rows.append((f"gradient from {node.name}", found))
        arrived = list(dense_tensors(grad))
        shape = found.tensor._spec.shape
        rows += [("incoming gradient", evidence.describe(x, found.index, shape)) for x in arrived]
        rows += _input_rows(call, found) if call else []
        rows.append(("hint", evidence.hint_for(op, "backward", found.word)))
        self._fail(self._node_headline(op, node, position, found), op, found, rows)

    def _node_headline(self, op: str, node: Node, position: int, found: Finding) -> str:
        return f"the gradient of {op} made the first {found.word}"

    def _on_step(self, optimizer: optim.Optimizer, run: Callable[[], Any]) -> Any:
        with hiding():
            params = list(dense_tensors(all_params(optimizer)))
            before = [duplicate(param) for param in params]
        result = run()
        with hiding():
            for number, (param, old) in enumerate(zip(params, before, strict=True)):
                if param._grad is not None:
                    self._check_update(optimizer, number, param, old)
        return result

    def _check_update(
        self, optimizer: optim.Optimizer, number: int, param: Tensor, old: Tensor
    ) -> None:
        found, part = None, ""
        if not evidence.is_finite(param):
            new, was = to_array(param), to_array(old)
            is_infinite = np.isinf(new) & ~np.isinf(was) & self._inf
            found = evidence.first_of(param, np.isnan(new) & ~np.isnan(was) | is_infinite)
        for key, value in optimizer.state.get(param, {}).items():
            for tensor in dense_tensors(value) if isinstance(value, Tensor) else ():
                if found is None and (found := evidence.first_bad(tensor, inf=self._inf)):
                    part = f"the {key} of "
        if found is None:
            return
        op, shape = f"{type(optimizer).__name__}.step", found.tensor._spec.shape
        group = next(g for g in optimizer.param_groups if any(p is param for p in g["params"]))
        hint = "The update overflowed or divided by 0. Lower lr, clip the gradients, or raise eps."
        if not all(map(evidence.is_finite, dense_tensors(param._grad))):
            hint = "The gradient was not finite. Put the backward pass inside this block too."
        rows: Rows = [
            ("at", user_call_site()),
            (part + self._name_of(param, number), found),
            ("parameter before", evidence.describe(old, found.index, shape)),
            *[
                ("gradient", evidence.describe(x, found.index, shape))
                for x in dense_tensors(param._grad)
            ],
            ("lr", group.get("lr")),
            ("hint", hint),
        ]
        self._fail(f"{op} made the first {found.word}", op, found, rows)

    def _name_of(self, param: Tensor, number: int) -> str:
        owner = param._leaf.owner() if param._leaf and param._leaf.owner else None
        for model in [*self._models.values(), *([] if owner is None else [owner])]:
            for name, each in model.named_parameters():
                if each is param:
                    return name
        return f"parameter {number}"


class AnomalyMode(find_nan):
    """PyTorch's anomaly detection, which minds only NaN, and only in the backward pass."""

    tag = "anomaly_call"

    def __init__(self) -> None:
        super().__init__(inf=False)
        self.check_nan = True

    def _check_output(self, call: Call, output: Tensor, given: Sequence[Tensor]) -> None:
        pass

    def _on_step(self, optimizer: optim.Optimizer, run: Callable[[], Any]) -> Any:
        return run()

    def _is_checking(self) -> bool:
        return self.check_nan or self._phase != "backward"

    def _node_headline(self, op: str, node: Node, position: int, found: Finding) -> str:
        return f"Function '{node.name}' returned nan values in its {position}th output"


@cache
def _parameter_names(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return ["input" if name == "self" else name for name in names]


def _inputs(function: Any, args: Args, kwargs: Keywords, targets: list[Tensor]) -> list[_Input]:
    """An op's arguments by name, with a copy of any that it is about to overwrite."""
    at_risk = {id(target._storage) for target in targets}

    def kept(name: str, value: object) -> Iterable[_Input]:
        tensors = list(dense_tensors(value))
        if not tensors:
            yield _Input(name, value)
        for number, tensor in enumerate(tensors):
            # Without its node: the node will hold this, and graphs must have no cycles.
            tensor = duplicate(tensor) if id(tensor._storage) in at_risk else alias(tensor)
            label = name if isinstance(value, Tensor) else f"{name}[{number}]"
            yield _Input(label, tensor, tensor._storage.version)

    names = _parameter_names(function)
    names = names + [f"argument {number}" for number in range(len(args) - len(names))]
    named = [*zip(names, args, strict=False), *kwargs.items()]
    return [each for name, value in named if name != "out" for each in kept(name, value)]


def _whereabouts(call: Call) -> Rows:
    return [("at", call.place), ("layer", call.layers[-1] if call.layers else None)]


def _input_rows(call: Call, found: Finding) -> Rows:
    # A matrix product's input can have the result's shape without lining up with it.
    is_product = call.op in ("linear", "matmul", "mm", "bmm") or call.op.startswith("conv")
    shape = None if is_product else found.tensor._spec.shape
    rows: Rows = []
    for name, value, version in call.inputs:
        index, extent = found.index, shape
        if call.op in _BY_CHANNEL and name != "input" and shape is not None:
            index, extent = index[1:2], shape[1:2]
        if isinstance(value, float | complex) or type(value) is int:
            rows.append((name, value))
        for tensor in dense_tensors(value):
            is_current = tensor._storage.version == version
            text = evidence.describe(tensor, index, extent)
            rows.append((name, text if is_current else f"{tensor._spec}, overwritten since"))
    return rows[:8]
