"""Install an empty distribution called torch, so that libraries install without PyTorch."""

from __future__ import annotations

import argparse
import base64
import hashlib
import importlib.metadata
import importlib.util
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

VERSION = "2.13.0+workbench"
# Libraries count on PyTorch to bring jinja2, as for chat templates.
METADATA = f"""\
Metadata-Version: 2.1
Name: torch
Version: {VERSION}
Summary: An empty placeholder, made by `python -m workbench placeholder`. It is not PyTorch.
Requires-Dist: jinja2
"""
_WHEEL = "Wheel-Version: 1.0\nGenerator: workbench\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wheel", type=Path, metavar="FOLDER", help="only write the wheel there; install nothing"
    )


def run(options: argparse.Namespace) -> int:
    if options.wheel:
        options.wheel.mkdir(parents=True, exist_ok=True)
        print(write_wheel(options.wheel))
        return 0
    install, uninstall = _pip("install"), shlex.join([*_pip("uninstall"), "torch"])
    if real := _real_pytorch():
        sys.exit(
            f"PyTorch is installed here ({real}), and the placeholder would replace it. None is "
            "needed: workbench.as_torch() wins over it. To be rid of it, first run\n"
            f"    {uninstall}"
        )
    with tempfile.TemporaryDirectory() as folder:
        if status := subprocess.call([*install, "--quiet", str(write_wheel(Path(folder)))]):
            return status
    print(
        f"Installed torch {VERSION}, which holds no code. Install libraries as usual, but without\n"
        f"--upgrade, which may replace it. To undo this, or before you install PyTorch, run\n"
        f"    {uninstall}"
    )
    return 0


def write_wheel(folder: Path) -> Path:
    """It has no package, so that libraries see no PyTorch until the alias is on."""
    info = f"torch-{VERSION}.dist-info"
    path = folder / f"torch-{VERSION}-py3-none-any.whl"
    record = f"{info}/RECORD,,\n"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in (("METADATA", METADATA), ("WHEEL", _WHEEL)):
            wheel.writestr(f"{info}/{name}", text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
            record += f"{info}/{name},sha256={digest.rstrip('=')},{len(text)}\n"
        wheel.writestr(f"{info}/RECORD", record)
    return path


def _real_pytorch() -> str | None:
    for distribution in importlib.metadata.distributions(name="torch"):
        if not distribution.version.endswith("+workbench"):
            return f"version {distribution.version}"
    spec = importlib.util.find_spec("torch")
    return spec.origin if spec else None


def _pip(action: str) -> list[str]:
    """An environment that uv made has no pip."""
    if not importlib.util.find_spec("pip") and shutil.which("uv"):
        return ["uv", "pip", action, "--python", sys.executable]
    return [sys.executable, "-m", "pip", action]
