"""Containers and tracebacks, in an IPython shell of the tests' own."""

import collections
import dataclasses
import sys

import pytest

import workbench as wb
from workbench.inspection import ipython

shells = pytest.importorskip("IPython.core.interactiveshell")


@pytest.fixture
def shell(monkeypatch, tmp_path):
    from traitlets.config import Config

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    config = Config(HistoryManager={"enabled": False})
    made = shells.InteractiveShell(config=config, ipython_dir=str(tmp_path), colors="nocolor")
    monkeypatch.setattr(ipython, "ipython_shell", lambda: made)
    ipython.install()
    made.user_ns["wb"] = wb
    return made


def html_of(shell, value):
    return shell.display_formatter.format(value)[0].get("text/html")


@dataclasses.dataclass
class Batch:
    pixels: object
    secret: str = dataclasses.field(default="hidden", repr=False)


def test_containers_of_tensors_fold(shell):
    x = wb.tensor([1.0, float("nan"), 3])
    value = {"<i>$a$": [x.topk(1), Batch(x)], 7: None, "lazy": wb.nn.LazyLinear(1).weight}
    value |= {"self": value, "sparse": wb.eye(2).to_sparse(), "meta": wb.ones(9, device="meta")}
    html = html_of(shell, value)
    for words in ("&lt;i&gt;$a$", "indices", "pixels", "1 NaN", "None", "sparse_coo", "float32[9]"):
        assert words in html
    assert x._repr_html_() in html and "<i>" not in html and "hidden" not in html


def test_other_values_are_left_alone(shell):
    class Own(list):
        def _repr_html_(self):
            return "own"

    loop = [1]
    loop.append(loop)
    for value in ((), {"a": [1]}, Batch(1), Batch, loop, list(range(10**5))):
        assert html_of(shell, value) is None
    assert html_of(shell, Own([wb.ones(1)])) == "own"


@pytest.mark.parametrize(("count", "key"), [(30, "w"), (600, "w"), (500, "<" * 80)])
def test_a_large_container_stays_small(shell, count, key):
    x = wb.randn(100, 100) if count < 100 else wb.randn(20)
    value = collections.OrderedDict((f"{at}{key}", x) for at in range(count))
    data = shell.display_formatter.format(value)[0]
    assert 100_000 < sum(len(each.encode()) for each in data.values()) < 200_000
    assert count > 100 or "no room" not in data["text/html"]


def test_a_traceback_has_the_library_on_request(shell, capsys):
    result = shell.run_cell("def f(a):\n    return a @ a\nf(wb.ones(2, 3))")
    short = capsys.readouterr().out
    assert "return a @ a" in short and "cannot be multiplied" in short
    assert ".py" not in short and len(short.splitlines()) < 18
    assert not hasattr(result.error_in_exec, "__notes__")
    shell.run_cell("%tb")
    assert "ops" in capsys.readouterr().out
    shell.run_cell("import json; json.loads('')")
    plain = capsys.readouterr().out
    assert "decoder.py" in plain and "%tb" not in plain
