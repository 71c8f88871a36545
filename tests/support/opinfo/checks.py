"""The ways in which a sample is put to both libraries."""

import contextlib

import numpy as np
import torch

import workbench as wb
from support.opinfo import entries
from support.opinfo.calls import (
    Call,
    NoOracle,
    ask_pytorch,
    compare_results,
    is_elementwise,
    precisely,
)
from support.opinfo.comparison import Mismatch, compare_forms, compare_values, is_tensor, leaves
from support.opinfo.conversion import short_name, to_numpy
from workbench.kernels.cpu import loops
from workbench.spec.caching import clear_plans


class Difference(Exception):
    """No number is wrong, but strides, aliasing or an exception class are not PyTorch's."""


def _oracle(entry, sample):
    theirs = ask_pytorch(lambda: Call(entry, sample, torch).run())
    if theirs.result is NotImplemented:
        raise NoOracle
    return theirs


def _compare_inputs(ours, theirs):
    """An op must write into the arguments that PyTorch writes into, and no others."""
    if not theirs.is_random:
        try:
            pair = ours.convert.tensors, theirs.convert.tensors
            compare_values(*pair, lambda: None, elementwise=False)
        except Mismatch as mismatch:
            raise Mismatch(f"the arguments afterwards: {mismatch}") from None


def value(entry, sample):
    theirs, ours = _oracle(entry, sample), Call(entry, sample, wb).run()
    compare_results(ours, theirs)
    _compare_inputs(ours, theirs)


def gradient(entry, sample, **options):
    theirs, ours = _oracle(entry, sample), Call(entry, sample, wb, **options).run()
    compare_results(ours, theirs)
    results = enumerate(leaves(theirs.determined()))
    chosen = [index for index, each in results if is_tensor(each) and each.requires_grad]
    try:
        expected = theirs.gradients(chosen)
    except RuntimeError as error:
        if "not implemented" not in str(error):
            raise
        raise NoOracle from error
    try:
        if theirs.is_random:
            compare_forms(ours.gradients(chosen), expected)
        else:
            precise = precisely(theirs, lambda call: call.run().gradients(chosen))
            elementwise = is_elementwise(entry) and not sample.args
            compare_values(ours.gradients(chosen), expected, precise, elementwise=elementwise)
    except Mismatch as mismatch:
        raise Mismatch(f"gradient: {mismatch}") from None


def meta(entry, sample):
    theirs = _oracle(entry, sample)
    ask_pytorch(lambda: Call(entry, sample, torch, device="meta").run())
    compare_forms(Call(entry, sample, wb, device="meta").run().result, theirs.result)


def in_place(entry, sample):
    function = entries.in_place_function(entry, torch)
    if function is None or sample.broadcasts_input:
        raise NoOracle
    theirs = ask_pytorch(lambda: Call(entry, sample, torch).run(function))
    ours = Call(entry, sample, wb).run(entries.in_place_function(entry, wb))
    if theirs.result is theirs.args[0] and ours.result is not ours.args[0]:
        raise Mismatch("the result is not the tensor that was written to")
    compare_results(ours, theirs, function)


def out(entry, sample):
    expected = _oracle(entry, sample).result
    if not entry.supports_out or not all(map(is_tensor, leaves(expected))):
        raise NoOracle

    def run(library):
        targets = [
            library.ones(tuple(each.shape), dtype=getattr(library, short_name(each.dtype)))
            for each in leaves(expected)
        ]
        given = targets[0] if is_tensor(expected) else tuple(targets)
        call = Call(entry, sample, library).run(out=given)
        call.result = given
        return call

    theirs = ask_pytorch(lambda: run(torch))
    compare_results(run(wb), theirs)


def named(entry, sample):
    """The first tensor gets a name on every dimension."""
    gradient(entry, sample, named=True)


def _layouts(call):
    inputs = [each for each in call.convert.tensors if _is_dense(each)]

    def layout(result):
        strides = [
            step for size, step in zip(result.shape, result.stride(), strict=True) if size > 1
        ]
        shares = [np.may_share_memory(to_numpy(result), to_numpy(each)) for each in inputs]
        return f"strides {strides}, sharing {shares}"

    return [layout(each) for each in leaves(call.result) if _is_dense(each)]


def _is_dense(value):
    return is_tensor(value) and not getattr(value, "is_sparse", False) and value.numel() > 0


def layout(entry, sample):
    theirs, ours = _oracle(entry, sample), Call(entry, sample, wb).run()
    expected = ask_pytorch(lambda: _layouts(theirs))
    if _layouts(ours) != expected:
        raise Difference(f"got {_layouts(ours)}, expected {expected}")


def error(entry, case):
    """`case` is one of the entry's error inputs."""
    try:
        Call(entry, case.sample_input, torch).run()
    except case.error_type as raised:
        expected = f"expected {case.error_type.__name__}: {str(raised)[:150]}"
    else:
        raise NoOracle
    try:
        Call(entry, case.sample_input, wb).run()
    except case.error_type:
        return
    except Exception as raised:
        raise Difference(f"got {raised!r}, {expected}") from raised
    raise Difference(f"got no error, {expected}")


@contextlib.contextmanager
def forced_kernels():
    """Samples are small enough for the NumPy shortcut, which would leave kernels untested."""
    before, loops.TINY_ELEMENTS = loops.TINY_ELEMENTS, 0
    clear_plans()
    try:
        yield
    finally:
        loops.TINY_ELEMENTS = before
        clear_plans()
