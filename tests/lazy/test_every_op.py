"""Every op gives what it gives eagerly: recorded, and as a function of other inputs."""

import os
import re
from zlib import crc32

import numpy as np
import pytest

import workbench as wb
from support import calls

OPS = calls.public_ops()
UNREPEATABLE = "data_ptr empty_like new new_empty new_empty_strided storage untyped_storage cuda"
LEFT_OUT = {*calls.WITHOUT_AN_OPERAND, *calls.ABOUT_NAMES, *UNREPEATABLE.split()}
LINE = re.compile(r"  (\w+)_\d+ = \1(\[.*\])?\(.*\)|  return \w+ = [\w:]+")
pytestmark = pytest.mark.filterwarnings("ignore")


def one_in(count):
    labels = [label for label in OPS if calls.base_name(label) not in LEFT_OUT]
    is_full = os.environ.get("WORKBENCH_FULL") == "1"
    return [label for label in labels if is_full or crc32(label.encode()) % count == 0]


def mapped(change, value):
    if isinstance(value, tuple | list):
        items = [mapped(change, each) for each in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if isinstance(value, wb.Tensor) else value


def tensors_in(value):
    found = []
    mapped(found.append, value)
    return found


def run(label, args, kwargs):
    wb.manual_seed(0)
    # Copies, so that in lazy mode the operands are pending too.
    return OPS[label](*mapped(wb.clone, args), **kwargs)


def valid_call(label):
    for shape, dtype in calls.INPUTS:
        try:
            args, kwargs = calls.arguments(label, OPS[label], calls.sample(shape, dtype))
            return args, kwargs, run(label, args, kwargs)
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
            continue
    raise AssertionError(f"no input suits {label}")


def assert_same(actual, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, wb.Tensor):
        wb.testing.assert_close(actual, expected, equal_nan=True)
    else:
        np.testing.assert_equal(actual, expected)


def with_gradients(label, args, kwargs):
    leaves = mapped(lambda x: x.detach().requires_grad_(x.is_floating_point()), args)
    terms = [x.abs().sum() for x in tensors_in(run(label, leaves, kwargs)) if x.requires_grad]
    if terms:
        sum(terms).backward()
    return [x.grad for x in tensors_in(leaves) if x.grad is not None]


@pytest.mark.parametrize("label", one_in(40))
def test_values_and_gradients(label, on_numpy):
    args, kwargs, expected = valid_call(label)
    with wb.lazy.mode():
        actual = run(label, args, kwargs)
    assert_same(actual, expected)
    try:
        expected = with_gradients(label, args, kwargs)
    except (RuntimeError, TypeError, ValueError):
        return
    with wb.lazy.mode():
        actual = with_gradients(label, args, kwargs)
    assert_same(actual, expected)


@pytest.mark.parametrize("label", one_in(16))
def test_functions(label, on_numpy):
    args, kwargs, expected = valid_call(label)
    with wb.lazy.mode():
        actual = run(label, args, kwargs)
    results = [x for x in tensors_in(actual) if x.layout == wb.strided and not x.is_quantized]
    if results:
        runs = wb.lazy.stats().runs
        function = wb.lazy.function(results)
        assert all(map(LINE.fullmatch, str(function).splitlines()[2:-1])), function
        assert "<img" in function._repr_html_() and wb.lazy.stats().runs == runs
        assert_same(tensors_in(function(*function.inputs)), results)
        check_other_inputs(label, function, args, kwargs, was_cut=runs > 0)
    assert_same(actual, expected)


def check_other_inputs(label, function, args, kwargs, was_cut):
    if was_cut:  # Then its placeholders are intermediate results.
        return
    others = {x._address: x * 0.9 if x.is_floating_point() else x for x in tensors_in(args)}
    expected = run(label, mapped(lambda x: others[x._address], args), kwargs)
    actual = function(*[others.get(x._address, x) for x in function.inputs])
    assert_same(tensors_in(actual), tensors_in(expected))
