"""Every check accepts right answers and says what is wrong with wrong ones.

`answers/` has a file for each module of exercises. Its `RIGHT` maps an exercise's name to answers,
and its `WRONG` maps the name to pairs of an answer and words that the verdict must hold.
"""

import functools
import importlib
import os
import pkgutil
import runpy
from pathlib import Path

import pytest

import workbench as wb
from workbench.course import Exercise, exercises

EXERCISES = [
    pytest.param(module.name, value, id=f"{module.name}.{name}")
    for module in pkgutil.iter_modules(exercises.__path__)
    for name, value in vars(importlib.import_module(f"{exercises.__name__}.{module.name}")).items()
    if isinstance(value, Exercise)
]
# Marking draws other inputs, on which right answers must pass too.
OTHER_SEEDS = range(0, 2000 if os.environ.get("WORKBENCH_FULL") else 100, 100)


@functools.cache
def answers(lesson):
    return runpy.run_path(str(Path(__file__).parent / "answers" / f"{lesson}.py"))


@pytest.mark.parametrize(("lesson", "exercise"), EXERCISES)
def test_right_answers_pass(lesson, exercise):
    right = answers(lesson)["RIGHT"][exercise.name]
    assert len(right) >= 2 and len(exercise.hints) >= 2
    state = wb.get_rng_state()
    assert exercise.check(exercise.reference)
    for index, answer in enumerate(right):
        for verdict in [exercise.check(answer), *(exercise.judge(answer, n) for n in OTHER_SEEDS)]:
            assert verdict, f"right answer {index}: {verdict!r}"
    assert wb.equal(wb.get_rng_state(), state)


@pytest.mark.parametrize(("lesson", "exercise"), EXERCISES)
def test_wrong_answers_are_told_why(lesson, exercise):
    wrong = answers(lesson)["WRONG"][exercise.name]
    assert len(wrong) >= 3
    for index, (answer, words) in enumerate(wrong):
        verdict = exercise.check(answer)
        assert verdict.status == "wrong", f"wrong answer {index}: {verdict!r}"
        assert words and words in repr(verdict), f"wrong answer {index}: {verdict!r}"
