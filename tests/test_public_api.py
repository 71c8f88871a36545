"""The public API is on record, and each part of it is documented."""

import inspect
import re
import textwrap
from pathlib import Path

import pytest

import workbench as wb
from support import public_api

RECORD = Path(__file__).with_name("public_api.txt")
OBJECTS = public_api.public_objects()


def test_nothing_on_record_has_gone_or_changed():
    """Released programs must keep working, so a line may only ever gain optional parameters."""
    assert sorted(set(RECORD.read_text().splitlines()) - set(public_api.listing())) == []


def test_everything_is_on_record():
    how = "PYTHONPATH=tests python -m support.public_api > tests/public_api.txt"
    assert sorted(set(public_api.listing()) - set(RECORD.read_text().splitlines())) == [], how


def test_everything_has_a_docstring():
    callables = {
        p: x for p, x in OBJECTS.items() if public_api.is_function(x) or isinstance(x, property)
    }
    assert [path for path, value in callables.items() if not inspect.getdoc(value)] == []


def examples():
    """Indented blocks of docstrings, except the tables among them."""
    found = {}
    for path, value in OBJECTS.items():
        text = inspect.cleandoc(value.__doc__ or "") if public_api.is_function(value) else ""
        for block in re.findall(r"\n\n((?:    .*\n?|\n(?=    ))+)", text):
            if "(" in block:
                found.setdefault(textwrap.dedent(block), path)
    return found


@pytest.mark.parametrize("example", examples(), ids=examples().values())
def test_docstring_example_runs(example):
    """An example may take a small classifier, its optimizer and a batch for granted."""
    model, x, y = wb.nn.Linear(4, 3), wb.randn(8, 4), wb.randint(3, (8,))
    scope = {"wb": wb, "nn": wb.nn, "F": wb.nn.functional, "model": model, "x": x, "y": y}
    scope |= {"optimizer": wb.optim.SGD(model.parameters()), "batches": [(x, y)] * 2}
    scope |= {"loss_function": wb.nn.CrossEntropyLoss(), "loss": wb.ones(())}
    scope |= {"Monitor": wb.widgets.Monitor}
    before = set(scope)
    exec(example, scope)
    assert set(scope) - before - {"__builtins__"} or model.weight.grad is not None
