"""List what a folder of notebooks and scripts uses that workbench lacks. Nothing in it is run."""

from __future__ import annotations

import argparse
import ast
import importlib.util
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from workbench.borrowed import names
from workbench.borrowed.finder import is_module, look_up
from workbench.core.missing import _Missing
from workbench.tensor import Tensor

LARGEST_FILE = 200 * 2**20
_NEEDS_LIBTORCH = "it is compiled against PyTorch"
_VISION_OPS = (
    "DeformConv2d PSRoIAlign PSRoIPool RoIPool deform_conv2d ps_roi_align ps_roi_pool roi_pool"
)
_LIBRARIES = {
    "torchaudio": f"{_NEEDS_LIBTORCH}; read sound with scipy.io.wavfile, and use torch.stft",
    "torchtext": f"{_NEEDS_LIBTORCH}; use the libraries tokenizers and datasets",
    **dict.fromkeys(
        ("bitsandbytes", "deepspeed", "dgl", "torch_scatter", "torch_sparse", "torchcodec", "vllm"),
        f"{_NEEDS_LIBTORCH}; run this file with PyTorch",
    ),
    **dict.fromkeys(
        ("flash_attn", "xformers"), f"{_NEEDS_LIBTORCH}; use F.scaled_dot_product_attention"
    ),
    **dict.fromkeys(
        (f"torchvision.ops.{name}" for name in _VISION_OPS.split()),
        f"{_NEEDS_LIBTORCH}; of these ops there are only nms and roi_align",
    ),
    "torchvision.models.quantization": "models cannot be quantized; use the float model",
    "torch.hub.load()": "it would run code from a repository other than pytorch/vision; install it",
    "functorch.compile": "it is part of PyTorch's compiler; use torch.compile",
    "torch_xla": "there is no back end for TPUs; use the device 'cpu' or 'cuda'",
    "triton": "its kernels take PyTorch's tensors; write the op with @workbench.pointwise",
}
# Methods that tensors lack, bar those whose names other objects have too.
_METHODS = {
    name
    for name in dir(Tensor)
    if name.endswith("_") or name.startswith(("to_", "unsafe_"))
    if isinstance(next(vars(k)[name] for k in Tensor.__mro__ if name in vars(k)), _Missing)
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="FOLDER", help="or single files")


def run(options: argparse.Namespace) -> int:
    """The result is 1 if anything is lacking, or a file could not be read."""
    for path in options.paths:
        if not path.exists():
            sys.exit(f"There is no folder or file {path}.")
    files = [file for path in options.paths for file in _programs(path)]
    if not files:
        sys.exit("There are no notebooks (.ipynb) or scripts (.py) there.")
    troubled, imported = 0, set[str]()
    for file in files:
        if findings := check(file, imported):
            troubled += 1
            print(file, *(f"  {finding}" for finding in findings), "", sep="\n")
    local = {part for file in files for part in (*file.parent.parts, file.stem)}
    outside = imported - local - {"torch", "functorch", "__main__", *_LIBRARIES}
    if wanted := sorted(name for name in outside if not importlib.util.find_spec(name)):
        print(f"Imported, and not installed here: {', '.join(wanted)}.")
        print("Run `python -m workbench placeholder` before you install them.\n")
    print(f"{len(files) - troubled} of {len(files)} files use nothing that workbench lacks.")
    return int(troubled > 0)


def _programs(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, folders, files in os.walk(path):
        if "pyvenv.cfg" in files or "conda-meta" in folders:  # An environment.
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for file in (Path(folder, name) for name in sorted(files) if name[0] != "."):
            if file.suffix.lower() in (".py", ".ipynb") and file.is_file():
                yield file


def check(file: Path, imported: set[str]) -> list[str]:
    """One line for each thing that is lacking. The packages that it imports join `imported`."""
    try:
        cells = _cells(file)
    except (OSError, ValueError, SyntaxError, RecursionError) as error:
        return [f"could not be read: {error}"]
    findings: dict[str, str] = {}
    bound: dict[str, str] = {}
    for cell, source in cells:
        try:
            with warnings.catch_warnings(action="ignore"):  # Such as of a bad escape in a string.
                tree = _parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            findings[cell] = f"{cell}could not be read as Python: {error or 'it nests too deeply'}"
            continue
        for line, path in sorted(uses(tree, bound, imported)):
            if lack := lacking(path):
                findings.setdefault(lack, f"{cell}line {line}: {lack}")
    return list(findings.values())


def _cells(file: Path) -> list[tuple[str, str]]:
    """The code, in pieces that each have a label."""
    if file.stat().st_size > LARGEST_FILE:
        raise ValueError(f"it is larger than {LARGEST_FILE // 2**20} MiB")
    if file.suffix.lower() != ".ipynb":
        return [("", importlib.util.decode_source(file.read_bytes()))]
    try:
        notebook = json.loads(file.read_bytes())
        sheets = notebook.get("worksheets", [notebook])  # Format 3 has these.
        return [
            (f"cell {number}, ", "".join(cell.get("source") or cell.get("input") or ""))
            for sheet in sheets
            for number, cell in enumerate(sheet["cells"], 1)
            if cell["cell_type"] == "code"
        ]
    except (AttributeError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"it is not a notebook ({type(error).__name__}: {error})") from None


_PYTHON_MAGICS = ("time", "timeit", "capture", "prun", "writefile", "file", "px")
_TIMED = re.compile(r"%(?:time|timeit|prun)(?: +-[nrp] *\d+| +-\w)* +")
_ESCAPE = re.compile(r"(\s*)(?:[\w, ]+= *)?[%!?].*|(\s*)(?:pip|conda|cd|ls) .*|(\s*)[^#]*\?\s*")


def _parse(source: str) -> ast.Module:
    """Python, or a cell with IPython's magics, each of which is dropped when it fails to parse."""
    lines = source.split("\n")
    if magic := re.match(r"\s*%%(\w+)(.*)", source):
        is_other_file = magic[1] in ("writefile", "file") and not magic[2].strip().endswith(".py")
        if magic[1] not in _PYTHON_MAGICS or is_other_file:
            return ast.parse("")
    while True:
        try:
            return ast.parse("\n".join(lines))
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            if _TIMED.search(lines[at]):
                lines[at] = _TIMED.sub("", lines[at])
            elif escape := _ESCAPE.fullmatch(lines[at]):
                while lines[at].endswith("\\") and at + 1 < len(lines):
                    lines[at], at = "", at + 1
                lines[at] = "".join(filter(None, escape.groups())) + "pass"
            elif isinstance(error, IndentationError) and all(x[:1] in " \t" for x in lines):
                lines = [line[1:] for line in lines]  # IPython takes a cell that is all indented.
            else:
                raise


def uses(tree: ast.AST, bound: dict[str, str], imported: set[str]) -> Iterator[tuple[int, str]]:
    """Each dotted name that leads into an imported module, in full, with its line."""
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Import):
            for each in node.names:
                top = each.name.partition(".")[0]
                bound[each.asname or top] = each.name if each.asname else top
                imported.add(top)
                yield node.lineno, each.name
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.add(node.module.partition(".")[0])
            for each in node.names:
                path = f"{node.module}.{each.name}".removesuffix(".*")
                bound[each.asname or each.name] = path
                yield node.lineno, path
    # After `from torch.utils import data`, a variable called `data` is no longer that module.
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.pop(node.id, None)
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and id(node) not in inner:
            parts, line = [], node.lineno
            root = node if isinstance(node.ctx, ast.Load) else node.value
            while isinstance(root, ast.Attribute):
                parts.append(root.attr)
                root = root.value
            if isinstance(root, ast.Name) and root.id in bound and root.id not in parameters:
                yield line, ".".join([bound[root.id], *reversed(parts)])
        elif isinstance(node, ast.Call) and _loads_from_hub(node):
            yield node.lineno, "torch.hub.load()"
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _METHODS:
            yield node.lineno, f"torch.Tensor.{node.func.attr}"  # type: ignore[attr-defined]


def _loads_from_hub(call: ast.Call) -> bool:
    """Whether it is a `hub.load` that does not name the one repository that is served."""
    if not isinstance(call.func, ast.Attribute) or call.func.attr != "load":
        return False
    return ast.unparse(call.func.value) == "torch.hub" and "'pytorch/vision" not in ast.unparse(
        call
    )


def lacking(path: str) -> str | None:
    """What is missing along a dotted name, and the way round."""
    for library, why in _LIBRARIES.items():
        if f"{path}.".startswith(f"{library}."):
            return f"{library}: {why}"
    module, *rest = path.split(".")
    if module != "torch":
        return None
    for at, name in enumerate(rest):
        try:
            value = look_up(module, name)
        except AttributeError as error:
            module += f".{name}"
            if is_module(module):
                continue
            advice = str(error).partition("; ")[2]
            return f"{module}: {advice or 'it is not implemented'}"
        if isinstance(value, names.Absent):
            return f"{value._absent_path}: {value._absent_reason}"
        if value is Tensor and rest[at + 1 :] and not hasattr(Tensor, rest[at + 1]):
            return f"Tensor.{rest[at + 1]}: it is not implemented"
        return None
    return None
