import json
import sys

import pytest

from workbench import Tensor
from workbench.__main__ import main
from workbench.borrowed import names
from workbench.borrowed.check import lacking


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "torch.nothing"}, *code]})


def check(folder, capsys):
    return main(["check", str(folder)]), capsys.readouterr().out


def test_it_lists_what_is_lacking_by_file_and_runs_nothing(tmp_path, capsys):
    (tmp_path / "week1").mkdir()
    (tmp_path / "week1/fine.py").write_text(
        f"import torch.nn.functional as F, torch.onnx\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
        "F.relu(x).sum()\nfrom torch.optim.adam import Adam\nimport torch as t\nt.Tensor.view"
        "\nfrom torch.utils import data\nfor data in rows: data.size()\ndef f(F): F.shape"
    )
    (tmp_path / "week2.ipynb").write_text(
        notebook(
            "!pip install \\\n  torch\n%matplotlib inline\nimport torch as t\nimport torchaudio",
            "%%bash\nnot python at all",
            "%%time\nfiles = !ls\nif files:\n    %timeit -n 3 t.onnx.export(m)\nt.tanh?",
            "  from torch.nn import Nothing\n  x.to_mkldnn()\n  import not_installed_anywhere",
            "from torchvision import ops\nops.nms, ops.roi_pool",
        )
    )
    was_imported = "torch" in sys.modules
    status, text = check(tmp_path, capsys)
    assert status == 1
    assert "fine.py" not in text
    assert "cell 2, line 5: torchaudio: it is compiled against PyTorch; read sound" in text
    assert "cell 4, line 4: torch.onnx.export: save the state_dict" in text
    assert "cell 5, line 1: torch.nn.Nothing: it is not implemented" in text
    assert "cell 5, line 2: Tensor.to_mkldnn" in text
    assert "cell 6, line 2: torchvision.ops.roi_pool" in text
    assert "not installed here: not_installed_anywhere" in text
    assert "1 of 2 files" in text
    assert not (tmp_path / "ran").exists()
    assert ("torch" in sys.modules) == was_imported


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_files_as_editors_save_them(tmp_path, capsys, encoding):
    source = "import torch\r\ntorch.nothing('é')\r\n"
    if encoding == "latin-1":
        (tmp_path / "a.py").write_bytes(f"# coding: latin-1\r\n{source}".encode(encoding))
    else:
        (tmp_path / "a.ipynb").write_bytes(notebook(source).encode(encoding))
    assert "torch.nothing: it is not implemented" in check(tmp_path, capsys)[1]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.ipynb", "[1]"), ("a.ipynb", "{"), ("a.py", "print 'old'"), ("a.py", "(" * 9999)],
    ids=["list", "cut short", "python 2", "deep"],
)
def test_a_file_that_cannot_be_read_is_reported(tmp_path, capsys, name, text):
    (tmp_path / name).write_text(text)
    status, printed = check(tmp_path, capsys)
    assert status == 1
    assert "could not be read" in printed


def test_checkpoints_and_environments_are_left_out(tmp_path, capsys):
    for folder in (".ipynb_checkpoints", "env"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.py").write_text("import torch.nothing")
    (tmp_path / "env/pyvenv.cfg").touch()
    with pytest.raises(SystemExit, match="no notebooks"):
        check(tmp_path, capsys)
    (tmp_path / "a.py").write_text("import torch")
    assert check(tmp_path, capsys)[0] == 0


def test_every_supplied_name_is_there():
    paths = [f"{module}.{name}" for module, *_ in names.ROWS for name in names.supplied(module)]
    assert [path for path in paths if lacking(path)] == []


def test_the_hub_serves_only_torchvision(tmp_path):
    from workbench.borrowed.check import check

    (file := tmp_path / "hub.py").write_text(
        'import torch\ntorch.hub.load("pytorch/vision:v0.10", "vgg11")\ntorch.hub.load("a/b", "c")'
    )
    (finding,) = check(file, set())
    assert finding.startswith("line 3: torch.hub.load()")


def test_a_wrapper_subclass_is_known_to_be_lacking():
    assert "not implemented" in lacking("torch.Tensor._make_wrapper_subclass")
    with pytest.raises(AttributeError, match="PyTorch has it"):
        _ = Tensor._make_wrapper_subclass
