"""Each program in `programs/` prints the same on workbench as on PyTorch. Run by `make libraries`.

These run in an environment that has the libraries and the placeholder, and no PyTorch. The
variable WORKBENCH_PYTORCH names the site-packages folder of another environment that has it.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.printed import differences

HERE = Path(__file__).resolve().parent
PROGRAMS = sorted(path.stem for path in HERE.glob("programs/*.py") if path.stem != "showing")
SAMPLE = ["course_foundations", "fx_graphs", "hf_generate", "small_libraries", "vision_data"]
ON_WORKBENCH = ["-m", "workbench", "run"]

pytestmark = pytest.mark.skipif(
    "WORKBENCH_PYTORCH" not in os.environ, reason="`make libraries` runs these"
)


def start(folder, *words):
    folder.mkdir()
    with (folder / "printed").open("w") as printed, (folder / "errors").open("w") as errors:
        return subprocess.Popen(
            [sys.executable, *words],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(HERE.parents[1]), "MPLBACKEND": "agg"},
            stdout=printed,
            stderr=errors,
        )


def printed(process, folder):
    assert process.wait() == 0, (folder / "errors").read_text()[-4000:]
    return (folder / "printed").read_text()


def test_pytorch_is_absent():
    assert importlib.util.find_spec("torch") is None


@pytest.mark.parametrize("name", PROGRAMS if os.environ.get("WORKBENCH_FULL") else SAMPLE)
def test_it_prints_what_pytorch_prints(name, tmp_path):
    program, ours, theirs = HERE / f"programs/{name}.py", tmp_path / "ours", tmp_path / "theirs"
    with (
        start(theirs, HERE / "with_pytorch.py", os.environ["WORKBENCH_PYTORCH"], program) as oracle,
        start(ours, *ON_WORKBENCH, program) as process,
    ):
        got, wanted = printed(process, ours), printed(oracle, theirs)
    assert wanted
    assert differences(got, wanted) == []


def test_what_stands_in_for_torchvisions_compiled_code(tmp_path):
    folder = tmp_path / "ours"
    with start(folder, *ON_WORKBENCH, HERE / "compiled_torchvision.py") as process:
        assert printed(process, folder) == "All agree.\n"
