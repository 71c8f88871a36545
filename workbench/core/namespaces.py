"""What PyTorch's namespaces have under another path here, or lack."""

from __future__ import annotations

import ast
import sys
from pathlib import Path
from types import ModuleType

_WAYS_ROUND = {
    "fx": "it is torch.fx, after wb.as_torch(); wb.jit.trace also gives a graph",
    "load": "hub.load runs downloaded code; build the model, and use load_state_dict_from_url",
    "onnx": "save the state_dict, and export it from PyTorch",
    "range": "use wb.arange, which leaves out the end",
    "set_default_tensor_type": "use wb.set_default_dtype and wb.set_default_device",
}


def not_implemented(module: str, name: str) -> AttributeError:
    """The error for a name that a module lacks, with what to do instead if that is known."""
    advice = f"; {_WAYS_ROUND[name]}" if name in _WAYS_ROUND else ""
    return AttributeError(
        f"module {module!r} has no attribute {name!r}: it is not implemented{advice}"
    )


def exports(namespace: dict[str, object]) -> list[str]:
    """The `__all__` of a package that imports just what it exports, as `from a import b as b`."""
    public = (name for name in namespace if not name.startswith("_"))
    return sorted(name for name in public if not isinstance(namespace[name], ModuleType))


def defined_in(namespace: dict[str, object]) -> list[str]:
    """The `__all__` of a module that exports just the public functions and classes it defines."""
    own = namespace["__name__"]
    return [
        name for name in exports(namespace) if getattr(namespace[name], "__module__", "") == own
    ]


def deferred_imports(file: str) -> dict[str, str]:
    """The module of each name that a file imports under `if TYPE_CHECKING`.

    Editors follow those imports, and the file's `__getattr__` carries each out at first use.
    """
    return {
        alias.name: line.module
        for block in ast.parse(Path(file).read_bytes()).body
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING")
        for line in block.body
        if isinstance(line, ast.ImportFrom) and line.module
        for alias in line.names
    }


def add_submodules(package: str, **modules: ModuleType) -> None:
    """Let `package.name` be imported as if it were a file, as `os.path` can be."""
    for name, module in modules.items():
        setattr(sys.modules[package], name, module)
        sys.modules[f"{package}.{name}"] = module
