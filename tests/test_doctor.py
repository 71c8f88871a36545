"""`python -m workbench doctor`, and the script that runs it with the GPU tests."""

import os
import runpy
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.__main__ import main
from workbench.doctor import checks
from workbench.doctor.worker import Worker
from workbench.kernels.cuda import devices

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture
def simulator(monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    monkeypatch.setattr(devices, "opened", {})


def test_the_report_says_what_is_missing(monkeypatch, capsys, tmp_path):
    def no_driver():
        raise RuntimeError("no NVIDIA driver is installed")

    (tmp_path / "file").touch()
    monkeypatch.setenv("WORKBENCH_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(devices, "opened", {})
    monkeypatch.setattr(devices, "_count_or_raise", no_driver)
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    for text in ("no NVIDIA driver", "NOT WRITABLE", f"{wb.get_num_threads()}, on", "numba 0."):
        assert text in report


def test_checks_go_on_after_one_that_fails(simulator, monkeypatch, capsys):
    monkeypatch.setitem(checks.CHECKS, "unknown_to_the_worker", checks.copies)
    assert main(["doctor", "--only", "unknown_to_the_worker", "copies", "--timeout", "600"]) == 1
    report = capsys.readouterr().out
    assert "FAILED" in report and "KeyError" in report and "1 of 2 checks passed" in report


def test_a_hang_and_a_crash_are_reported(simulator):
    worker = Worker()
    assert worker.check("copies", 0) == "no answer in 0 s"
    assert worker.check("copies", 600) is None
    worker._process.kill()
    assert "the process ended with status" in worker.check("copies", 600)


def test_a_wrong_value_fails():
    with pytest.raises(AssertionError, match="result 1"):
        checks.compare(lambda device: (wb.ones(2), wb.ones(2) + 0.01 * (device == "cpu")))


@pytest.mark.skipif(os.name != "posix", reason="it uses process groups")
def test_the_report_script_saves_each_step_and_goes_on(monkeypatch, tmp_path):
    script = runpy.run_path(str(ROOT / "tools" / "gpu_report.py"))
    named = [each for step, _ in script["STEPS"].values() for each in step if each.endswith(".py")]
    assert all((ROOT / each).exists() for each in named)
    script["STEPS"].clear()
    script["STEPS"].update(
        slow=(["timeit", "import time; time.sleep(999)"], 1),
        broken=(["absent_module"], 5000),
        fine=(["this"], 5000),
    )
    monkeypatch.setattr(sys, "argv", ["gpu_report.py", str(tmp_path)])
    with pytest.raises(SystemExit, match="True"):
        script["main"]()
    lines = (tmp_path / "summary.txt").read_text().splitlines()
    assert [line.split(" s  ")[1] for line in lines] == [
        "OUT OF TIME",
        "FAILED with status 1",
        "ok",
    ]
    assert "Zen of Python" in (tmp_path / "fine.txt").read_text()
