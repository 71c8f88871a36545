"""The ways in. Each runs in a process of its own, since the alias cannot be switched off."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def python(tmp_path):
    """Runs Python beside a stand-in for an installed PyTorch."""
    (tmp_path / "installed/torch").mkdir(parents=True)
    (tmp_path / "installed/torch/__init__.py").write_text("is_real = True")
    path = os.pathsep.join([str(ROOT), str(tmp_path / "installed")])

    def run(*words, program="", status=0):
        (tmp_path / "program.py").write_text(textwrap.dedent(program))
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_the_alias_is_off_until_asked_for_and_refuses_to_follow_pytorch(python):
    program = """
        import workbench, torch
        assert torch.is_real
        workbench.as_torch()
    """
    assert "PyTorch is already imported" in python("program.py", program=program, status=1)


def test_torch_is_workbench(python):
    program = """
        import importlib.metadata, io, pickle, typing
        import pytest
        import workbench as wb
        wb.as_torch()
        import torch.nn.functional as F
        import torch, torch.onnx, torch.distributed.fsdp.api
        from torch.nn.modules.sparse import Embedding
        from torch.optim.adamw import AdamW
        from torch.utils.data.dataloader import default_collate
        from torch.nn import *
        from functorch import vmap
        wb.as_torch()

        assert (torch.Tensor, F.relu, Linear) == (wb.Tensor, wb.nn.functional.relu, wb.nn.Linear)
        assert (Embedding, AdamW) == (wb.nn.Embedding, wb.optim.AdamW)
        assert pickle.loads(pickle.dumps(F)) is F
        assert vmap is wb.vmap
        assert torch.nn.functional is F and torch.tensor is wb.tensor and "cuda" in dir(torch)
        assert torch.__version__ >= (2, 2) and torch.__version__ > "2.9" and wb.__version__ < "1"
        assert importlib.metadata.version("torch") == str(torch.__version__)
        assert not any(hasattr(wb, name) for name in ("fx", "onnx", "_dynamo", "version"))
        assert "training" not in typing.get_type_hints(Embedding)

        torch.backends.cudnn.benchmark = True
        assert wb.backends.cudnn.benchmark
        wb.backends.cudnn.benchmark = False
        assert not torch.backends.cudnn.benchmark

        class Tracer(torch.export.Dim):
            graph: torch.export.ExportedProgram | None

        assert not isinstance(1, torch.SymInt)
        for use in (Tracer, torch.onnx.export, lambda: list(torch.fx.experimental.Node)):
            with pytest.raises(NotImplementedError, match=r"workbench has no torch\\S+: \\w+"):
                use()
        with pytest.raises(ModuleNotFoundError):
            import torch.nothing
        assert not hasattr(torch, "nothing")

        model = Sequential(Linear(3, 2))
        with pytest.raises(RuntimeError) as caught:
            model(torch.ones(4))
        assert "Linear" in "".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
        torch.save([model, torch.__version__], file := io.BytesIO())
        file.seek(0)
        loaded, version = torch.load(file, weights_only=False)
        assert torch.equal(loaded[0].weight, model[0].weight) and version == torch.__version__

        def double(x: torch.Tensor) -> torch.Tensor:
            return torch.ops.aten.add(F.relu(x), torch.abs(x))

        assert torch.jit.script(double)(torch.ones(1)).item() == 2

        def step(x):
            return torch.special.expit(torch.nn.functional.relu(x)) + torch.pi

        compiled = torch.compile(step)
        assert torch.allclose(step(torch.ones(2)), compiled(torch.ones(2)))
        assert "Its Python is skipped" in str(compiled.explain())
    """
    python("program.py", program=program)


def test_run_passes_on_arguments_and_status_and_reaches_spawned_workers(python):
    program = """
        import sys
        import torch
        from torch.utils.data import DataLoader

        def collate(rows):
            import torch.nn
            return torch.tensor(rows)

        if __name__ == "__main__":
            assert sys.argv == ["program.py", "-h", "--", "-m"], sys.argv
            loader = DataLoader([1, 2], 2, num_workers=1, collate_fn=collate,
                                multiprocessing_context="spawn")
            sys.exit(next(iter(loader)).sum().item())
    """
    python("-m", "workbench", "run", "program.py", "-h", "--", "-m", program=program, status=3)


def test_run_takes_a_module_and_names_a_missing_file(python):
    program = "import torch; print(torch.Tensor.__module__)"
    assert python("-m", "workbench", "run", "-m", "program", program=program).startswith(
        "workbench"
    )
    assert "no file gone.py" in python("-m", "workbench", "run", "gone.py", status=1)


def test_the_extension(python):
    pytest.importorskip("IPython")
    cell = "%load_ext workbench\nimport torch\nprint(bool(torch.ones(2)._repr_html_()))"
    assert python("-m", "IPython", "--ipython-dir=.", "-c", cell).strip() == "True"


def test_the_placeholder_refuses_to_replace_pytorch(python):
    message = python("-m", "workbench", "placeholder", status=1)
    assert "PyTorch is installed here" in message
    assert "uninstall torch" in message


def test_the_placeholder_installs_and_holds_no_code(python, tmp_path):
    pytest.importorskip("pip")
    wheel = python("-m", "workbench", "placeholder", "--wheel", "wheels").strip()
    python("-m", "pip", "install", "--no-index", "--no-deps", "--target", "target", wheel)
    assert [x.name for x in (tmp_path / "target").iterdir()] == ["torch-2.13.0+workbench.dist-info"]


def test_names_in_a_traced_graph_stay_text(python):
    program = """
        import pickle, pytest, torch

        odd = "a\\n'\\"); raise SystemExit(3) #"

        class Odd(torch.nn.ModuleDict):
            def forward(self, x, *rest):
                x.add_(1)
                return {odd: (-2) ** self[odd](x)}

        traced = torch.fx.symbolic_trace(Odd({odd: torch.nn.ReLU()}))
        assert not traced.graph.eliminate_dead_code()
        assert pickle.loads(pickle.dumps(traced))(torch.ones(1))[odd].item() == 4
        with pytest.raises(TypeError):
            traced(torch.ones(1), 2)
        with pytest.raises(NotImplementedError, match="would run code from a/b"):
            torch.hub.load("a/b", "c")
    """
    python("-m", "workbench", "run", "program.py", program=program)
