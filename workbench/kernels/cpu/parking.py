"""Keep a costly value from one pass over a row for the next, in the result's own memory.

Softmax needs `exp(x - max)` for the row's sum, and again for the result.
"""

import dataclasses

from workbench.kernels.expression import Expr, node, steps, substitute
from workbench.kernels.lowering import Body, Store

_COSTLY = ("exp", "log", "tanh", "erf", "pow")


def _is_fold(step: Expr) -> bool:
    return step.op == "fold"


def park_costly_value(body: Body) -> Body:
    read_slots = {step.detail[0] for step in body.steps if step.op == "load"}
    for store in body.stores:
        slot = body.slots[store.slot]
        if store.per_row or store.offset is not None or store.slot in read_slots or slot.parts > 1:
            continue
        direct = list(steps([store.value], stop=_is_fold))
        folds = [step for step in direct if _is_fold(step)]
        folded = set(steps(folds))
        for value in reversed(direct):
            is_repeated = value.varies and value in folded and value.op in _COSTLY
            if is_repeated and value.dtype is slot.dtype:
                parked = node("load", slot.dtype, detail=(store.slot, 0), varies=True)
                (final,) = substitute([store.value], {value: parked} | {f: f for f in folds})
                early = Store(store.slot, 0, value, per_row=False, offset=None)
                others = [each for each in body.stores if each is not store]
                stores = (early, dataclasses.replace(store, value=final), *others)
                return dataclasses.replace(body, stores=stores)
    return body
