"""Run tests as on Windows, under Wine, or as on 64-bit Arm, under QEMU, from Debian or Ubuntu.

    python tools/emulate.py windows            # a short sample; WORKBENCH_FULL=1 for a real share
    python tools/emulate.py arm tests/fft -x   # what follows the system goes to pytest

The first run installs the emulator with apt, and puts that system's Python and wheels in a folder,
which also keeps its compiled kernels.
"""

import argparse
import compileall
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARES = ROOT / "tests" / "emulated.toml"
PYTHON = "{}.{}".format(*sys.version_info)


def call(*command: str | Path, **environment: str) -> None:
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, env=os.environ | environment)


def apt_install(**programs: str) -> None:
    """Install the packages, given as keywords, whose programs are not on the path."""
    if missing := [name.replace("_", "-") for name, x in programs.items() if not shutil.which(x)]:
        apt = ["sudo"] * (os.geteuid() != 0) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        call(*apt, "update", "-qq")
        call(*apt, "install", "-qq", "--no-install-recommends", *missing)


def install_wheels(target: Path, version: str, platforms: list[str], *more: str) -> None:
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    options = ["--quiet", "--upgrade", "--no-compile", "--only-binary=:all:", "--target", target]
    options += [f"--python-version={version}", *(f"--platform={each}" for each in platforms)]
    call(sys.executable, "-m", "pip", "install", *options, *needs, "pytest-xdist", *more)


class Windows:
    def __init__(self, folder: Path) -> None:
        self.home, self.prefix = folder / "python", folder / "wine"
        self.python = ["wine", self.home / "python.exe"]
        self.environment = {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            # Microsoft's own C library, which conda-forge ships, and neither .NET nor a browser.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
            "WINEPATH": self.path(self.home / "Library" / "bin"),
            "LC_ALL": "C.UTF-8",  # Wine turns file names into this encoding.
        }

    def path(self, path: Path) -> str:
        return "Z:" + str(path).replace("/", "\\")

    def install_emulator(self) -> None:
        apt_install(wine="wine", wine64="wine", binutils_mingw_w64_x86_64="x86_64-w64-mingw32-ld")

    def install_python(self) -> None:
        if not shutil.which("micromamba"):
            sys.exit("Python for Windows comes from conda-forge, so this needs micromamba on PATH.")
        create = ["create", "-qy", "--no-pyc", "--platform=win-64", "--channel=conda-forge"]
        call("micromamba", *create, "--prefix", self.home, f"python={PYTHON}")
        # micromamba lays pure Python packages out as on Linux, and Wine would take `lib` for `Lib`.
        shutil.rmtree(self.home / "lib", ignore_errors=True)
        # pip reads markers such as `sys_platform` for this system, so it would leave colorama out.
        packages = self.home / "Lib" / "site-packages"
        install_wheels(packages, PYTHON, ["win_amd64"], "colorama", "ipykernel")
        # Rust's library, and so safetensors, needs a function that Wine 8 has by its older name.
        exports = self.home / "bcryptprimitives.def"
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        call("x86_64-w64-mingw32-ld", "--shared", "-e0", exports, "-o", exports.with_suffix(".dll"))
        call("wine", "winecfg", "-v", "win10", **self.environment)


class Arm:
    def __init__(self, folder: Path) -> None:
        self.home, self.apt = folder / "root", folder / "apt"
        self.python = [self.home / "usr" / "bin" / "python"]
        self.environment = {"QEMU_LD_PREFIX": str(self.home), "QEMU_CPU": "neoverse-n1"}
        # QEMU shows the host's /proc/cpuinfo, in which LLVM finds no Arm processor.
        self.environment |= {"NUMBA_CPU_NAME": "neoverse-n1", "NUMBA_CPU_FEATURES": "+neon"}

    def path(self, path: Path) -> str:
        return str(path)

    def install_emulator(self) -> None:
        apt_install(qemu_user_static="qemu-aarch64-static")

    def install_python(self) -> None:
        # With a state of its own, apt fetches Arm packages and leaves this system as it is.
        for name in ("lists", "archives"):
            (self.apt / name / "partial").mkdir(parents=True, exist_ok=True)
        settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1"]
        settings += [f"Dir::State={self.apt}", f"Dir::Cache={self.apt}"]
        settings += ["Dir::State::status=/dev/null", "APT::Sandbox::User=root"]
        apt = ["apt-get", "-qq", *(f"-o{each}" for each in settings)]
        call(*apt, "update")
        call(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
        for package in self.apt.glob("archives/*.deb"):
            call("dpkg-deb", "--extract", package, self.home)
        shutil.rmtree(self.apt)
        real = (self.home / "usr" / "bin" / "python3").resolve()
        # Python takes this script for itself, so the processes that it starts are emulated too.
        (script,) = self.python
        script.write_text(
            f'#!/bin/sh\nexec qemu-aarch64-static -0 "$0" {shlex.quote(str(real))} "$@"\n'
        )
        script.chmod(0o755)
        platforms = [f"manylinux_2_{minor}_aarch64" for minor in range(17, 35)]
        packages = self.home / "usr" / "lib" / "python3" / "dist-packages"
        install_wheels(packages, real.name.removeprefix("python"), platforms)


def set_up(system: Windows | Arm, stamp: Path) -> None:
    system.install_emulator()
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    if stamp.exists() and stamp.read_text() == repr(needs):
        return
    shutil.rmtree(system.home, ignore_errors=True)
    stamp.parent.mkdir(parents=True, exist_ok=True)
    system.install_python()
    # Bytecode is the same on every system, and far quicker to make here.
    compileall.compile_dir(system.home, rx=re.compile("/(tests?|scipy|jedi|debugpy)/"), quiet=2)
    stamp.write_text(repr(needs))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / ".venv" / "emulated")
    parser.add_argument("system", choices=["windows", "arm"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    # Users' folders have spaces and accents, so Python and the kernel cache are in one that does.
    folder = options.folder.resolve() / f"{options.system} émulé"
    system = Windows(folder) if options.system == "windows" else Arm(folder)
    set_up(system, folder / "installed")

    environment = os.environ | system.environment
    environment["WORKBENCH_CACHE_DIR"] = system.path(folder / "kernels")
    environment["PYTHONPATH"] = system.path(ROOT)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Parsing is slow under an emulator.
    # Here that chooses more files. Each still samples its own big matrices.
    is_full = environment.pop("WORKBENCH_FULL", "") == "1"
    shares = tomllib.loads(SHARES.read_text("utf-8"))
    tests = shares["sample"] + (shares["full"] + shares[options.system]) * is_full
    pytest = ["-m", "pytest", "-o", "addopts=--import-mode=importlib", "-p", "no:cacheprovider"]
    pytest += options.arguments or ["--numprocesses=2", *tests]
    compileall.compile_dir(ROOT / "workbench", quiet=2)
    # Python under Wine does not start if a standard stream is a file that was opened on Linux.
    with subprocess.Popen(
        [*system.python, *pytest],
        cwd=ROOT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        while output := os.read(process.stdout.fileno(), 4096):
            os.write(sys.stdout.fileno(), output)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
