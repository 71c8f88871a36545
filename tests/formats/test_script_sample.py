"""A script archive from an earlier release keeps loading."""

from pathlib import Path

import workbench as wb


def test_the_saved_sample():
    extra = {"note.txt": ""}
    m = wb.jit.load(Path(__file__).with_name("sample.script.pt"), _extra_files=extra)
    assert extra == {"note.txt": b"sample"}
    assert list(m.state_dict()) == ["calls", "layer.weight", "layer.bias"]
    assert m(wb.tensor([1.0, 2.0])).tolist() == [6]
    assert m(wb.tensor([1.0, 2.0]), times=2).tolist() == [18]
    assert (m.calls.item(), m.factors, m.describe()) == (2, [2, 3], "2 calls")
