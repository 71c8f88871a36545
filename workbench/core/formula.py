"""The families of ops that are declared by a scalar formula: `Pointwise` and `RowOp`.

    TANH = Pointwise("tanh", int_to_float, scalar.tanh)

That one line gives the op its kernels on every device, its in-place form, its name rule, and
derivatives of every order.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, TensorData, expect_tensor, new
from workbench.core.execution import Signature, common_device, launch, signatures, stored_dtype
from workbench.core.grad_mode import state
from workbench.core.graph import node_name
from workbench.core.host import NUMBER_TYPES, expect_operand
from workbench.core.op import Op, Routine
from workbench.core.plan import FormulaNode, Plan, Space
from workbench.core.promotion import DTypeRule, common_dtype
from workbench.core.typed_formula import TypedFormula
from workbench.core.views import node_of, recording_edges
from workbench.kernels.expression import Expr, cast, operand
from workbench.kernels.program import Output, Program
from workbench.modes import listener, on_ops
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.caching import PlanTable
from workbench.spec.devices import CPU, device
from workbench.spec.dtypes import dtype
from workbench.spec.names import Names
from workbench.spec.spec import Spec, describe
from workbench.spec.strides import may_overlap


class Formula(Op):
    """What the two families share.

    `formula` gets a symbolic scalar for each operand, all converted to the dtype that `rule`
    chooses, and returns one value or a tuple. Its derivatives are worked out from it, unless
    `gradient(grad, out, *operands)` gives better ones for the first output's gradient `grad`.

    Operands named in `own_dtype` take no part in promotion and are not converted; those in
    `settings`, such as `alpha`, take no part but are. With `float32_outputs`, outputs after
    the first keep the precision that a half type is computed in.
    """

    def __init__(
        self,
        name: str,
        rule: DTypeRule,
        formula: Callable[..., Any],
        gradient: Callable[..., Any] | None = None,
        *,
        node: str | None = None,
        own_dtype: Sequence[str] = (),
        settings: Sequence[str] = (),
        per_row: Sequence[str] = (),
        float32_outputs: bool = False,
    ) -> None:
        self.name = name
        self.rule, self.formula, self.gradient = rule, formula, gradient
        self.node_name = node or node_name(name)
        self.float32_outputs = float32_outputs
        parameters = list(inspect.signature(formula).parameters)
        self.own_dtype, self.settings, self.per_row = (
            {parameters.index(each) for each in group} for group in (own_dtype, settings, per_row)
        )
        self._typed: dict[object, TypedFormula] = {}

    def typed(self, operands: Sequence[Signature]) -> TypedFormula:
        apart = self.own_dtype | self.settings
        common = self.rule(common_dtype([x for i, x in enumerate(operands) if i not in apart]))
        for setting in (stored_dtype(operands[index]) for index in self.settings):
            if setting.kind > max(common.kind, dtypes.Kind.INTEGER):
                raise RuntimeError(f"a {setting.name} setting does not suit a {common.name} result")
        # Among floats a Python int travels as a float, since 2**63 would not fit an int64.
        as_float = common.kind >= dtypes.Kind.FLOAT
        stored = tuple(
            stored_dtype(float if as_float and each is int and i not in self.own_dtype else each)
            for i, each in enumerate(operands)
        )
        if (common, stored) not in self._typed:
            self._typed[common, stored] = self._trace(common, stored)
        return self._typed[common, stored]

    def _trace(self, common: dtype, stored: tuple[dtype, ...]) -> TypedFormula:
        working = dtypes.in_registers(common)
        leaves = [operand(i, type, per_row=i in self.per_row) for i, type in enumerate(stored)]

        def convert(target: dtype) -> list[Expr]:
            return [
                leaf if i in self.own_dtype or stored[i] is target else cast(leaf, target)
                for i, leaf in enumerate(leaves)
            ]

        inputs = convert(working)
        result = self.formula(*inputs)
        if isinstance(result, Expr) and result.dtype is dtypes.bool and working is not common:
            # To compare a half with 0.1, round 0.1 to a half as well.
            inputs = convert(common)
            result = self.formula(*inputs)
        outputs: list[Output] = []
        for value in result if isinstance(result, tuple) else (result,):
            is_rounded = value.dtype is working and not (outputs and self.float32_outputs)
            per_row = isinstance(self, RowOp) and not value.varies
            outputs.append(Output(value, common if is_rounded else value.dtype, per_row))

        def explicit(grad: Expr) -> Sequence[Expr | None]:
            assert self.gradient is not None
            found = self.gradient(grad, result, *inputs)
            return (*(found if isinstance(found, tuple) else (found,)), *[None] * len(inputs))

        program = Program(self.name, stored, tuple(outputs))
        return TypedFormula(program, leaves, self.node_name, explicit if self.gradient else None)

    def explained(self, error: Exception, operands: Sequence[Signature]) -> Exception:
        return type(error)(f"{self.name}: {error}; the operands are {describe(operands)}")

    def checked(self, values: Sequence[object]) -> Sequence[Operand]:
        return [expect_operand(value, self.name) for value in values]


class Pointwise(Formula):
    """An op that computes each element of its result from the operands' elements there."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # None for operands that must be converted or rearranged first.
        self.plans: PlanTable[Plan | None] = PlanTable(self._plan)
        self._in_place_name = f"{self.name}_"
        self._unary_plans: PlanTable[Any] = PlanTable(lambda spec: self.plans[spec,])

    def __call__(self, *operands: Operand, out: Tensor | None = None) -> Tensor:
        if on_ops and (entry := listener("op")):
            result = entry.send("op", self, operands)
        elif (plan := self.plans[signatures(operands)]) is not None:
            result = plan.apply(operands)[0]
        else:
            result = self.all_outputs(*operands)[0]
        return result if out is None else mutation.deliver(result, out)

    def all_outputs(self, *operands: Operand) -> list[Tensor]:
        if on_ops and (entry := listener("op")):
            return entry.send("op", Routine(self.name, self.all_outputs, self), operands)
        if (plan := self.plans[signatures(operands)]) is None:
            return self.all_outputs(*_arranged(self.checked(operands)))
        return plan.apply(operands)

    # Small tensors spend most of their time in these two, so they do without helpers.

    def unary(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        is_plain = out is None and isinstance(x, Tensor) and not on_ops
        if not is_plain or (plan := self._unary_plans[x._spec]) is None:
            expect_tensor(x, self.name)
            return self(x, out=out)
        result = new(TensorData.public_class)
        result._storage = storage = plan.allocate()
        result._address = address = storage.address
        result._spec = plan.spec
        result._node = result._base = result._grad = result._leaf = None
        if status := plan.launch.run(x._address, address):
            raise plan.failure(status)
        edge = x._node if x._base is None else node_of(x)
        if edge and plan.is_differentiable and state.enabled:
            result._node = FormulaNode(plan, (edge,), (True,), (x, result))
        return result

    def binary(self, a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
        if out is not None or not isinstance(a, Tensor) or on_ops:
            return self(a, b, out=out)
        argument: dtypes.Number
        if isinstance(b, Tensor):
            plan, argument = self.plans[a._spec, b._spec], b._address
            right = b._node if b._base is None else node_of(b)
        else:
            plan = self.plans[a._spec, type(b)] if type(b) in NUMBER_TYPES else None
            argument, right = b, None
        if plan is None:
            return self(a, b)
        result = new(TensorData.public_class)
        result._storage = storage = plan.allocate()
        result._address = address = storage.address
        result._spec = plan.spec
        result._node = result._base = result._grad = result._leaf = None
        if status := plan.launch.run(a._address, argument, address):
            raise plan.failure(status)
        left = a._node if a._base is None else node_of(a)
        if (left or right) and plan.is_differentiable and state.enabled:
            needed = (left is not None, right is not None)
            result._node = FormulaNode(plan, (left, right), needed, (a, b, result))
        return result

    def in_place(self, target: Tensor, *others: Operand) -> Tensor:
        name, spec = self._in_place_name, target._spec
        operands: Sequence[Operand] = (target, *others)
        if on_ops and (entry := listener("op")):
            return entry.send("op", Routine(name, self.in_place, self), operands)
        if (plan := self.plans[signatures(operands)]) is None:
            operands = self.checked(operands)
            plan = self.plans[signatures(operands)]
        is_direct = plan is not None and plan.spec.dtype is spec.dtype and spec.names is None
        overlaps = not spec.is_dense and may_overlap(spec.shape, spec.strides)
        if plan is None or not is_direct or plan.formula.program.can_fail or overlaps:
            return mutation.apply_in_place(self, target, *operands[1:])
        if plan.spec.shape != spec.shape:
            mutation.check_result_fits(plan.spec, spec, name)
        mutation.check_writable(target, name)
        if mutation.any_shares_memory(others, target):
            operands = [target] + [
                mutation.safe_to_read(each, target, name, elementwise=True) for each in operands[1:]
            ]
            plan = self.plans[signatures(operands)]
            assert plan is not None
        node = None
        if state.enabled and plan.is_differentiable and (edges := recording_edges(operands)):
            mutation.check_recordable(target, name)
            node = FormulaNode.before_write(plan, edges, operands)
        launch(plan.in_place_launch, *operands)
        mutation.finish_write(target, node)
        return target

    def _plan(self, operands: Sequence[Signature]) -> Plan | None:
        specs = [each for each in operands if isinstance(each, Spec)]
        if _needs_converting(operands) or _alignment(specs) or _device_for_scalars(specs):
            return None
        place = common_device(specs, self.name) if specs else CPU
        try:
            shape = shapes.broadcast(spec.shape for spec in specs)
            names = name_rules.pair_from_right((spec.names for spec in specs), len(shape))
            return Plan(self.typed(operands), Space(place, shape), operands, names)
        except RuntimeError as error:
            raise self.explained(error, operands) from None


class RowOp(Formula):
    """An op whose formula folds rows: a reduction, or something like softmax that contains one.

    The first operand gives the shape, and the others broadcast to it. Those named in `per_row`
    hold one value for each row, and are shaped like a per-row result.
    """

    def __init__(self, *args: Any, contiguous: bool = False, **options: Any) -> None:
        super().__init__(*args, **options)
        self.contiguous = contiguous
        # None for operands that must be converted first.
        self.plans: PlanTable[Plan | None] = PlanTable(self._plan)

    def __call__(self, dims: tuple[int, ...], keepdim: bool, *operands: Operand) -> list[Tensor]:
        """All outputs, for rows along the distinct, non-negative `dims`."""
        if on_ops and (entry := listener("op")):
            return entry.send("op", self, (dims, keepdim, *operands))
        if (plan := self.plans[dims, keepdim, signatures(operands)]) is None:
            return self(dims, keepdim, *map(mutation.resolved, self.checked(operands)))
        return plan.apply(operands)

    def unary(self, dims: tuple[int, ...], keepdim: bool, x: Tensor) -> Tensor:
        """The first output for one tensor, sooner."""
        plan = self.plans[dims, keepdim, (x._spec,)]
        return (self(dims, keepdim, x) if on_ops or plan is None else plan.apply((x,)))[0]

    def _plan(self, key: tuple[tuple[int, ...], bool, Sequence[Signature]]) -> Plan | None:
        dims, keepdim, operands = key
        if _needs_converting(operands):
            return None
        specs = [each for each in operands if isinstance(each, Spec)]
        first = specs[0]
        reduced = tuple(sorted(dims)) if first.ndim else ()
        space = Space(common_device(specs, self.name), first.shape, reduced, bool(keepdim))
        try:
            for index, each in enumerate(operands):
                room = space.row_shape() if index in self.per_row else space.shape
                if isinstance(each, Spec) and not shapes.can_expand(each.shape, room):
                    raise RuntimeError(f"{each} does not broadcast to {list(room)}")
            return Plan(self.typed(operands), space, operands, first.names, self.contiguous)
        except RuntimeError as error:
            raise self.explained(error, operands) from None


def _needs_converting(operands: Sequence[Signature]) -> bool:
    return any(x.is_flipped if isinstance(x, Spec) else x not in NUMBER_TYPES for x in operands)


def _alignment(specs: Sequence[Spec]) -> Names:
    """The order to line fully named operands up in, unless they are lined up already."""
    named = [spec.names for spec in specs if spec.names is not None and None not in spec.names]
    if len(named) < 2 or len(named) < sum(spec.ndim > 0 for spec in specs):
        return None
    order = name_rules.union(named)
    return None if all(order[-len(names) :] == names for names in named) else order


def _device_for_scalars(specs: Sequence[Spec]) -> device | None:
    """The device that 0-d CPU operands must move to: they may join tensors from anywhere."""
    elsewhere = [spec.device for spec in specs if spec.device is not CPU]
    has_scalars = any(spec.device is CPU and spec.ndim == 0 for spec in specs)
    return elsewhere[0] if elsewhere and has_scalars else None


def _arranged(operands: Sequence[Operand]) -> list[Operand]:
    specs = [each._spec for each in operands if isinstance(each, Tensor)]
    order, place = _alignment(specs), _device_for_scalars(specs)

    def arrange(tensor: Tensor) -> Tensor:
        if tensor._spec.ndim == 0:
            return tensor.to(place) if place and tensor._spec.device is CPU else tensor
        return tensor.align_to(*order) if order else tensor

    return [arrange(mutation.resolved(x)) if isinstance(x, Tensor) else x for x in operands]
