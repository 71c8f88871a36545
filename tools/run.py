"""Set up `.venv` if need be, and then open the lab or run the tests. It works on any system.

python tools/run.py lab     # further arguments go to JupyterLab
python tools/run.py test    # further arguments go to pytest, in place of the whole suite
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# What can be installed besides the project's own extras.
ORACLES = {"torch": ["torch==2.13.0", "expecttest"], "jax": ["jax"]}
# Every worker has a kernel thread pool of its own, so more than a few only compete.
PARALLEL = ["--numprocesses=logical", "--maxprocesses=4"]


def call(*command: str | Path) -> None:
    process = subprocess.Popen(command, cwd=ROOT)
    while process.returncode is None:
        try:
            process.wait()
        except KeyboardInterrupt:  # The program has it too, and JupyterLab asks before it stops.
            continue
    if process.returncode:
        sys.exit(process.returncode)


def install(venv: str, extras: list[str]) -> Path:
    """The Python of an environment that has these extras. With no `venv`, this one as it is."""
    if not venv:
        return Path(sys.executable)
    home = ROOT / venv
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": home}))
    python = scripts / f"python{sysconfig.get_config_var('EXE')}"
    if not list(scripts.glob("pip*")):
        call(sys.executable, "-m", "venv", home)
    changed = max(each.stat().st_mtime for each in (ROOT / "pyproject.toml", Path(__file__)))
    for extra in extras:
        stamp = home / ".stamps" / extra.rstrip(".*")
        if not stamp.exists() or stamp.stat().st_mtime < changed:
            print(f"Installing `{extra}` into {venv}, which may take a few minutes.", flush=True)
            wanted = [extra] if "==" in extra else ORACLES.get(extra, ["-e", f".[{extra}]"])
            call(python, "-m", "pip", "install", "--quiet", "--prefer-binary", *wanted)
            stamp.parent.mkdir(exist_ok=True)
            stamp.touch()
    # Jupyter starts its kernels as plain `python`.
    os.environ["PATH"] = f"{scripts}{os.pathsep}{os.environ['PATH']}"
    return python


def lab(python: Path, arguments: list[str]) -> None:
    options = ["--allow-root", "--LabApp.default_url=/lab/tree/notebooks/01_tour.ipynb"]
    call(python, "-m", "jupyterlab", *options, *arguments)


def test(python: Path, arguments: list[str]) -> None:
    os.environ["PYTHONUTF8"] = "1"  # Tests read the manual, which Windows would take for Latin-1.
    pytest = [python, "-m", "pytest", *PARALLEL]
    if arguments:
        call(*pytest, *arguments)
    else:
        call(*pytest, "tests", "--ignore=tests/conformance", "--ignore=tests/browser")
        call(*pytest, "--dist=loadscope", "--nbval", "notebooks")


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (macOS comes with 3.9)
        sys.exit(f"workbench needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--venv", default=".venv", help="if empty, nothing is installed")
    parser.add_argument("--extras", help="what to install, such as 'dev mpi numba==0.65.*'")
    parser.add_argument("command", choices=["lab", "test", "install"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    usual = "lab" if options.command == "lab" else "lab dev"
    python = install(options.venv, (options.extras or usual).split())
    if options.command == "lab":
        lab(python, options.arguments)
    elif options.command == "test":
        test(python, options.arguments)


if __name__ == "__main__":
    main()
