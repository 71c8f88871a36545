"""Compiled against eager results, on PyTorch's own samples for each of its ops."""

import os
import random
import warnings

import pytest

pytest.importorskip("torch")

import workbench as wb
from support.opinfo import determined, entries, matrix, record
from support.opinfo.calls import Call
from support.opinfo.comparison import is_tensor, leaves

NAMES = sorted(
    name
    for name in record.read_right_entries()
    if entries.ENTRIES[name].name not in determined.UNINITIALISED
)
IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"
SAMPLES = 12 if IS_FULL else 3


def outcome(entry, sample, function):
    wb.manual_seed(0)
    call = Call(entry, sample, wb).run(function)
    results = [x.to_dense() if is_tensor(x) and x.is_sparse else x for x in leaves(call.result)]
    arguments = [x.detach() for x in call.convert.tensors if not x.is_sparse]
    chosen = [
        i for i, x in enumerate(leaves(call.determined())) if is_tensor(x) and x.requires_grad
    ]
    layouts = [x.stride() for x in results if is_tensor(x)]
    gradients = [x.to_dense() for x in call.gradients(chosen)]
    return (
        [x for x in results if is_tensor(x) or isinstance(x, int | float)],
        arguments,
        layouts,
        gradients,
    )


@pytest.mark.parametrize("name", NAMES if IS_FULL else random.Random(0).sample(NAMES, 25))
def test_entry(name, record_property):
    entry = entries.ENTRIES[name]
    samples = [sample for _, sample in matrix.cases(entry, "named")]
    function = entries.function(entry, wb)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for sample in random.Random(0).sample(samples, min(SAMPLES, len(samples))):
            expected, compiled = outcome(entry, sample, function), wb.compile(function)
            for _ in range(2):  # The traced call, and then a replay on other tensors.
                wb.testing.assert_close(outcome(entry, sample, compiled), expected, equal_nan=True)
            reasons = compiled.explain().reasons
            record_property("compiled", reasons[-1])
            is_new_function = any(map(callable, sample.kwargs.values()))  # Each call has its own.
            assert len(reasons) == 1 or "Python runs" in reasons[-1] or is_new_function, reasons
