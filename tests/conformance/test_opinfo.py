"""PyTorch's own samples for each of its ops. docs/coverage.md describes the method."""

import os
import random

import pytest

pytest.importorskip("torch")

import workbench as wb
from support.opinfo import entries, matrix, record

SAMPLED_ENTRIES = 70
RECORDED = record.read_right_entries()


def pytest_generate_tests(metafunc):
    if "name" not in metafunc.fixturenames:
        return
    plan = {name: matrix.checks_for(name) for name in entries.ENTRIES}
    is_recording = metafunc.config.getoption("record_coverage", False)
    if not is_recording and os.environ.get("WORKBENCH_FULL") != "1":
        # An entry's checks share their kernels, but every further dtype compiles its own.
        choice = random.Random(0)
        left_out = {name: choice.sample(record.DTYPES, len(record.DTYPES) - 1) for name in plan}
        plan = {
            name: [check for check in plan[name] if check not in left_out[name]]
            for name in choice.sample(sorted(plan), SAMPLED_ENTRIES)
        }
    metafunc.parametrize(("name", "checks"), plan.items(), ids=list(plan))


def test_entry(name, checks, record_property):
    exists = entries.exists(entries.ENTRIES[name])
    outcomes = {check: matrix.run_check(name, check) for check in checks if exists}
    verdicts = {check: outcome.verdict for check, outcome in outcomes.items() if outcome.verdict}
    record_property("opinfo", {"name": name, "verdicts": verdicts, "total": len(entries.ENTRIES)})

    problems = [
        f"{name} [{check}] {failure.verdict}: {failure}"
        for check, outcome in outcomes.items()
        for failure in outcome.failures
        if failure.verdict == "wrong" or (name in RECORDED and check not in RECORDED[name])
    ]
    if problems:
        pytest.fail("\n".join(problems[:5]), pytrace=False)
    assert name not in RECORDED or record.entry_verdict(verdicts) == "right"


def test_every_recorded_entry_exists():
    assert [name for name in RECORDED if not entries.exists(entries.ENTRIES[name])] == []


def _refuse(input):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("stand_in", "check", "verdict"),
    [
        (lambda x: -x, "gradient", "right"),
        (lambda x: x * -1.001, "value", "wrong"),
        (lambda x: -x.double(), "value", "wrong"),
        (lambda x: -x[None], "value", "wrong"),
        (lambda x: x.neg_(), "value", "wrong"),
        (lambda x: -x.detach(), "gradient", "wrong"),
        (lambda x: x - 2 * x.detach(), "gradient", "wrong"),
        (_refuse, "value", "refused"),
    ],
)
def test_the_harness_notices_a_faulty_op(monkeypatch, stand_in, check, verdict):
    monkeypatch.setattr(wb, "neg", stand_in)
    assert matrix.run_check("neg", check).verdict == verdict
