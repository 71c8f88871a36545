"""The script language against PyTorch's, and each library running what the other saves."""

import functools
import importlib.util
import io
import sys

import pytest
import torch

import workbench as wb
from support.script_archives import saved
from support.script_cases import CALLS, MODULES, SOURCE, assert_same, call
from support.shared_files import shared_file

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def in_pytorch(compiled):
    return torch.jit.load(io.BytesIO(saved(compiled)))


def from_pytorch(compiled):
    torch.jit.save(compiled, file := io.BytesIO())
    return wb.jit.load(file.getvalue())


@pytest.fixture(scope="module")
def unit():
    return wb.jit.compile(SOURCE)


@pytest.fixture(scope="module")
def as_file(tmp_path_factory):
    """Runs source as a file that imports a library, since PyTorch takes classes no other way."""

    def run(source, library):
        path = tmp_path_factory.mktemp("scripts") / "cases.py"
        heading = f"import enum\nfrom typing import *\nimport {library.__name__} as torch\n"
        heading += f"from {library.__name__} import Tensor, nn\nF = nn.functional\n"
        path.write_text(heading + source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(f"cases_{path.parent.name}", path)
        patch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    with pytest.MonkeyPatch.context() as patch:
        yield functools.cache(run)


@pytest.mark.parametrize("name", CALLS)
def test_functions(name, unit, as_file):
    theirs, ours = torch.jit.script(getattr(as_file(SOURCE, torch), name)), getattr(unit, name)
    live = wb.jit.script(getattr(as_file(SOURCE, wb), name))
    ways = [(ours, wb), (live, wb), (from_pytorch(theirs), wb), (in_pytorch(ours), torch)]
    for arguments in CALLS[name]:
        expected = call(theirs, arguments, torch)
        for function, library in ways:
            assert_same(call(function, arguments, library), expected)


@pytest.mark.parametrize("name", ["Stateful", "Hooked", "Restored", "Quiet"])
def test_modules(name, as_file):
    def made(library):
        return library.jit.script(getattr(as_file(MODULES, library), name)())

    theirs = made(torch)
    rewritten = wb.jit.script(wb.nn.Sequential(from_pytorch(theirs)))
    ways = [(from_pytorch(theirs), wb), (in_pytorch(made(wb)), torch)]
    ways += [(in_pytorch(from_pytorch(theirs)), torch), (in_pytorch(rewritten), torch)]
    ways += [(made(wb), wb)]
    for size in (1, 2, 3):
        expected = theirs(torch.arange(3.0) * size)
        for module, library in ways:
            assert_same(module(library.arange(3.0) * size), expected)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("l1000_100_10.script.dat", (1000,)),
        ("generated/control_flow.pt", (3, 4)),
        ("generated/resnet_scripted.pt", (1, 3, 32, 32)),
        ("generated/resnet_traced.pt", (1, 3, 32, 32)),
    ],
)
def test_pytorch_runs_a_fixture_that_was_saved_again(name, shape):
    path, x = shared_file(f"fixtures/torchscript/{name}"), torch.randn(shape)
    expected, m = torch.jit.load(path).eval()(x), wb.jit.load(path).eval()
    # On its own it keeps its code. Within a new module, that is written from the graphs.
    for each in (m, wb.jit.script(wb.nn.Sequential(m))):
        assert_same(in_pytorch(each)(x), expected)
