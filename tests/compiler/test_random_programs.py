"""Compiled and lazy code against eager code, on random programs."""

import os

import pytest

import workbench as wb
from support.programs import observe, random_function

SEEDS = range(300 if os.environ.get("WORKBENCH_FULL") == "1" else 8)


def assert_same(actual, expected, source):
    assert len(actual) == len(expected), source
    wb.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9, msg=lambda m: f"{m}\n{source}")


@pytest.mark.parametrize("seed", SEEDS)
def test_program(seed):
    function, source = random_function(seed)
    compiled, lazy = wb.compile(function), wb.lazy.mode()(function)
    deferred = wb.compile(function, check=True)
    for values in (seed, seed + 1):
        expected = observe(function, values)
        assert_same(observe(compiled, values), expected, source)
        assert_same(observe(deferred, values), expected, source)
        assert_same(observe(lazy, values), expected, source)
    explanation = compiled.explain()
    assert explanation.skips_python or "results" in explanation.obstacle, source
    assert len(explanation.reasons) == 1, source


def test_float16_between_float64_steps():
    def function(x):
        return x.tanh().float().half().double().softmax(1)

    x = wb.randn(4, 6, dtype=wb.float64)
    wb.testing.assert_close(wb.compile(function)(x), function(x))
